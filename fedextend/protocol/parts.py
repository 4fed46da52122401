"""What each answer gives away, in words for a steward.

The report, the audit and the dry run print these words. They hold of one site's rows in the clear,
and of all the sites' rows in a secure sum.
"""

import functools
import importlib
import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import NamedTuple


class Part(NamedTuple):
    """An answer, or a part of one that is asked for by itself."""

    # As logs and results hold it, so it never takes on another meaning.
    name: str
    # By which a policy offers or withholds it. A request that sums nothing has none.
    kind: str
    sends: str
    # What a curious analyst can learn from one answer, and from many.
    alone: str
    together: str
    # Whether an item names all the columns that its answer joins.
    has_width: bool = True


_PARTS: dict[str, Part] = {}


def part(name: str, kind: str, sends: str, alone: str, together: str, width: bool = True) -> Part:
    return _PARTS.setdefault(name, Part(name, kind, sends, alone, together, width))


def all_parts() -> Mapping[str, Part]:
    # The requests and queries declare the parts, and the caller may not have loaded them.
    importlib.import_module("fedextend.protocol.messages")
    return _PARTS


def part_named(name: str) -> Part:
    """A log or a result may name a part that was retired, or one of a later release."""
    unknown = "This release of fedextend cannot say."
    later = Part(name, "", "answers of an unknown kind", unknown, unknown)
    return all_parts().get(name) or _retired().get(name, later)


def by_words(names: Iterable[str]) -> dict[Part, list[str]]:
    """Each wording once, with the names of the parts that share it."""
    groups: dict[Part, list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault(part_named(name)._replace(name=""), []).append(name)
    return groups


@functools.cache
def _retired() -> dict[str, Part]:
    text = resources.files(__package__).joinpath("retired.toml").read_text(encoding="utf-8")
    return {name: Part(name, **words) for name, words in tomllib.loads(text).items()}
