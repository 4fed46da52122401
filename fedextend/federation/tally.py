"""A count of what the sites were asked, for the record of a study."""

import threading

import msgspec

from fedextend.protocol.messages import Request, Sum
from fedextend.protocol.queries import PAD

_lock = threading.Lock()


class Asked(msgspec.Struct, frozen=True):
    """All rounds that held these queries, or this request that sums nothing."""

    queries: tuple[str, ...]
    rounds: int = 0
    # Tables, tests or columns, and the most columns in one of them.
    items: int = 0
    widest: int = 0
    # Of the replies of all sites.
    bytes: int = 0


class Tally:
    """Refused rounds count too, since the other sites answered them."""

    def __init__(self) -> None:
        self._asked: dict[tuple[str, ...], Asked] = {}

    def add(self, request: Request, received: int) -> None:
        queries = request.queries if isinstance(request, Sum) else ()
        names = tuple(dict.fromkeys(type(part).__name__ for part in queries or [request]))
        items = sum(len(query.columns) for query in queries)
        widths = [int((query.columns != PAD).sum(axis=1).max(initial=0)) for query in queries]
        with _lock:
            was = self._asked.get(names, Asked(names))
            widest = max([was.widest, *widths])
            self._asked[names] = Asked(
                names, was.rounds + 1, was.items + items, widest, was.bytes + received
            )

    def so_far(self) -> tuple[Asked, ...]:
        """In the order of first asking."""
        with _lock:
            return tuple(self._asked.values())
