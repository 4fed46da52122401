"""What all queries share."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import Meta

from fedextend import limits
from fedextend.arrays import Array, Indices, Reals
from fedextend.protocol.schema import Role, Schema

PAD = -1
Count = Annotated[int, Meta(ge=0, le=limits.MAX_COLUMNS)]
Seed = Annotated[int, Meta(ge=0)]


def padded(rows: Sequence[Sequence[int]], width: int | None = None) -> Indices:
    """Rows of column indices as one matrix, short rows filled with `PAD`."""
    width = max(map(len, rows), default=0) if width is None else width
    filler = [PAD] * width
    # One flat list: a list for each row would keep the garbage collector busy.
    flat = [index for row in rows for index in (*row, *filler[len(row) :])]
    return np.array(flat, dtype=np.int32).reshape(len(rows), width)


class Disclosure(NamedTuple):
    """What an answer is and gives away, in words for a steward.

    They hold of one site's rows in the clear, and of all the sites' rows in a secure sum.
    """

    sends: str
    # What a curious analyst can learn from one answer, and from many.
    alone: str
    together: str
    # Whether an item names all the columns that its answer joins.
    has_width: bool = True


class Query(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """A self-contained batch. Each row of `columns` is an item, and answers follow in order.

    Every array in a query has two dimensions.
    """

    columns: Indices

    # Each query states its own. A class without one is only a base for others.
    discloses: ClassVar[Disclosure]
    # Whether the analyst steers the weight of each row in the sums, as by a model's coefficients.
    # Each new such query counts towards a site's `max_weightings`.
    reweights: ClassVar[bool] = False
    # The roles that its answer allows for. Under any other it is refused.
    honours: ClassVar[frozenset[Role]] = frozenset()
    # Whether answering is worth a thread for each site. If None, a long answer is.
    heavy: ClassVar[bool | None] = None
    # The fields that have one row for each item.
    per_item: ClassVar[tuple[str, ...]] = ("columns",)
    # Bounds the work in one request.
    max_items: ClassVar[int] = 2**18
    min_width: ClassVar[int] = 1
    # The numbers in the answer for each item, where that is fixed.
    item_length: ClassVar[int]

    def item_size(self, n_sites: int) -> int:
        return self.item_length

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        return np.full(len(self.columns), float(self.item_size(n_sites)))

    def size(self, schema: Schema, n_sites: int) -> float:
        """The length of the answer."""
        return float(self.item_sizes(schema, n_sites).sum())

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        """Whether the other fields fit `columns`, which a site has checked by then."""
        return True

    def take(self, items: slice | Array) -> Self:
        """The same query over some of the items."""
        fields = {name: getattr(self, name)[items] for name in self.per_item}
        return msgspec.structs.replace(self, **fields)

    def steps_per_row(self) -> float:
        """Nanoseconds of a core for an item: about half the true time, as sites refuse on it."""
        return 1


def members_of(family: type[Query]) -> Iterator[type[Query]]:
    """The queries below a class. None inherits its words, since each may give away more."""
    for query in family.__subclasses__():
        if "discloses" in vars(query):
            yield query
        elif not query.__subclasses__():
            raise TypeError(f"{query.__name__} must say in `discloses` what it gives away.")
        yield from members_of(query)
