"""One record for each query and kind. A query without one cannot be answered."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fedextend.arrays import Integers
from fedextend.errors import SiteError
from fedextend.protocol.queries import Query
from fedextend.site import answers as families
from fedextend.site.gate.seat import AnswerRule, Rule, Seat
from fedextend.site.table.sample import Sample

Answer = TypeVar("Answer", bound=Callable[..., Integers])


class Record(NamedTuple):
    rules: tuple[Rule, ...]
    answer: Callable[[Sample, Any, Seat], Integers]
    # What an answer must pass before it goes in the clear.
    in_clear: AnswerRule | None


_RECORDS: dict[tuple[type[Query], str], Record] = {}


def answers(
    query: type[Query], kind: str, *rules: Rule, in_clear: AnswerRule | None = None
) -> Callable[[Answer], Answer]:
    """Make the decorated function the answer to a query of this kind, under these rules."""

    def record(answer: Answer) -> Answer:
        _RECORDS[query, kind] = Record(rules, answer, in_clear)
        return answer

    return record


@functools.cache
def all_records() -> dict[tuple[type[Query], str], Record]:
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")
    return _RECORDS


def record_of(query: Query) -> Record:
    """By exact type, so that no query inherits the rules of another."""
    record = all_records().get((type(query), query.kind))
    if record is None:
        raise SiteError(f"it has no statistic that answers {type(query).__name__}.")
    return record
