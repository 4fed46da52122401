"""The scheduler, which lets several pieces of work share each round.

Work that needs the sites is a `Task`: a generator that yields what it asks and is sent the totals.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from fedextend.arrays import Integers
from fedextend.errors import FedExtendError, PolicyError, SchemaError
from fedextend.federation.federation import Federation
from fedextend.limits import MAX_QUERIES
from fedextend.protocol.queries import Query

Outcome = TypeVar("Outcome")


class Ask(NamedTuple):
    federation: Federation
    queries: Sequence[Query]


Task = Generator[Ask, list[Integers], Outcome]
Reply = list[Integers] | FedExtendError


def alone(task: Task[Outcome]) -> Outcome:
    return together([task])[0]


def together(tasks: Sequence[Task[Any]], same_sites: bool = False) -> list[Any]:
    """Run tasks of one study side by side. Those that ask the same sites share a request.

    If that is refused, each asks again by itself. With `same_sites`, a refusal of the first
    request goes to them all, so that all leave out the same sites and go on sharing their rounds.
    """
    outcomes: dict[int, Any] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while replies:
        asks = {}
        for place, reply in sorted(replies.items()):
            go_on = tasks[place].throw if isinstance(reply, FedExtendError) else tasks[place].send
            try:
                asks[place] = go_on(reply)
            except StopIteration as end:
                outcomes[place] = end.value
        replies = {}
        for batch in _batches(asks):
            replies |= zip(batch, _replies([asks[p] for p in batch], same_sites), strict=True)
        same_sites = False
    return [outcomes[place] for place in range(len(tasks))]


def in_batches(federation: Federation, query: Query) -> Task[list[Integers]]:
    """The totals for a query that may be too large for one round."""
    totals = []
    for batch in federation.sender.split(query):
        totals += yield Ask(federation, [batch])
    return totals


def _batches(asks: dict[int, Ask]) -> Iterator[list[int]]:
    by_roster: dict[tuple[str, ...], list[int]] = {}
    for place, ask in asks.items():
        by_roster.setdefault(ask.federation.roster, []).append(place)
    for places in by_roster.values():
        sender = asks[places[0]].federation.sender
        batch, count, numbers = list[int](), 0, 0.0
        for place in places:
            asked = asks[place].queries
            size = sum(map(sender.size, asked))
            if batch and (count + len(asked) > MAX_QUERIES or numbers + size > sender.capacity):
                yield batch
                batch, count, numbers = [], 0, 0.0
            batch, count, numbers = [*batch, place], count + len(asked), numbers + size
        yield batch


def _replies(asks: list[Ask], share_refusal: bool) -> list[Reply]:
    try:
        asked = (query for ask in asks for query in ask.queries)
        totals = iter(asks[0].federation.sender.sum(*asked))
    except (PolicyError, SchemaError) as error:
        if len(asks) == 1 or (share_refusal and isinstance(error, PolicyError)):
            return [error] * len(asks)
        return [_replies([ask], False)[0] for ask in asks]
    return [[next(totals) for _ in ask.queries] for ask in asks]
