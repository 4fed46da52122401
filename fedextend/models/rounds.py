"""Lets several models share each round.

Work that needs the sites is a `Task`: a generator that yields what it asks and is sent the totals.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from fedextend.arrays import Integers
from fedextend.errors import FedExtendError, PolicyError, SchemaError
from fedextend.federation import releases
from fedextend.federation.federation import Federation
from fedextend.protocol.queries import Query

Found = TypeVar("Found")


class Ask(NamedTuple):
    federation: Federation
    queries: Sequence[Query]


Task = Generator[Ask, list[Integers], Found]
Reply = list[Integers] | FedExtendError


def alone(task: Task[Found]) -> Found:
    return together([task])[0]


def together(tasks: Sequence[Task[Found]], same_sites: bool = False) -> list[Found]:
    """Run tasks of one study side by side. Those that ask the same sites share a request.

    If that is refused, each asks again by itself. With `same_sites`, a refusal of the first
    request goes to them all, so that all leave out the same sites and go on sharing their rounds.
    """
    found: dict[int, Found] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while replies:
        asks = {}
        for place, reply in sorted(replies.items()):
            go_on = tasks[place].throw if isinstance(reply, FedExtendError) else tasks[place].send
            try:
                asks[place] = go_on(reply)
            except StopIteration as end:
                found[place] = end.value
        replies = {}
        for batch in _batches(asks):
            replies |= zip(batch, _replies([asks[p] for p in batch], same_sites), strict=True)
        same_sites = False
    return [found[place] for place in range(len(tasks))]


def attempt(task: Task[Found]) -> Task[Found | PolicyError | SchemaError]:
    """The same task, which ends with its error if the rows or the policies do not allow it."""
    try:
        return (yield from task)
    except (PolicyError, SchemaError) as error:
        return error


def if_granted(task: Task[Found]) -> Task[Found | None]:
    """The same task, which gives up at the first refusal and so never needs rounds of its own."""
    try:
        ask = next(task)
        while True:
            ask = task.send((yield ask))
    except StopIteration as end:
        return end.value
    except (PolicyError, SchemaError):
        return None


def _batches(asks: dict[int, Ask]) -> Iterator[list[int]]:
    by_roster: dict[tuple[str, ...], list[int]] = {}
    for place, ask in asks.items():
        by_roster.setdefault(ask.federation.roster, []).append(place)
    for roster, places in by_roster.items():
        federation = asks[places[0]].federation
        most = releases.most_queries(federation.descriptions)
        batch, count, numbers = list[int](), 0, 0.0
        for place in places:
            asked = asks[place].queries
            size = sum(query.size(federation.schema, len(roster)) for query in asked)
            if batch and (count + len(asked) > most or numbers + size > federation.capacity):
                yield batch
                batch, count, numbers = [], 0, 0.0
            batch, count, numbers = [*batch, place], count + len(asked), numbers + size
        yield batch


def _replies(asks: list[Ask], share_refusal: bool) -> list[Reply]:
    try:
        totals = iter(asks[0].federation.sum(*(query for ask in asks for query in ask.queries)))
    except (PolicyError, SchemaError) as error:
        if len(asks) == 1 or (share_refusal and isinstance(error, PolicyError)):
            return [error] * len(asks)
        return [_replies([ask], False)[0] for ask in asks]
    return [[next(totals) for _ in ask.queries] for ask in asks]
