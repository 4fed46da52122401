"""What all queries share."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import Meta

from fedextend import limits
from fedextend.arrays import Array, Indices, Reals
from fedextend.protocol.parts import Part
from fedextend.protocol.schema import Role, Schema

PAD = -1
Count = Annotated[int, Meta(ge=0, le=limits.MAX_COLUMNS)]
Seed = Annotated[int, Meta(ge=0)]
# The bounds also keep out infinities and NaN.
Finite = Annotated[float, Meta(ge=-np.finfo(float).max.item(), le=np.finfo(float).max.item())]
Positive = Annotated[float, Meta(gt=0, le=np.finfo(float).max.item())]


def padded(rows: Sequence[Sequence[int]], width: int | None = None) -> Indices:
    """Rows of column indices as one matrix, short rows filled with `PAD`."""
    width = max(map(len, rows), default=0) if width is None else width
    filler = [PAD] * width
    # One flat list: a list for each row would keep the garbage collector busy.
    flat = [index for row in rows for index in (*row, *filler[len(row) :])]
    return np.array(flat, dtype=np.int32).reshape(len(rows), width)


def one_each(columns: Sequence[int] | Array) -> Indices:
    """An item for each of the columns."""
    return np.array(columns, np.int32).reshape(-1, 1)


def triangle(side: int) -> int:
    """The numbers in the upper triangle of a square matrix."""
    return side * (side + 1) // 2


class Noise(NamedTuple):
    """Asks for a statistic in its private release: bounded for each person, and noisy.

    It costs `rho`, towards a summary that costs `whole`. It is refused unless the budget also
    covers what is `to_follow`, without which it would be of no use.
    """

    rho: Annotated[float, Meta(ge=1e-14, le=1e9)]
    whole: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    to_follow: Annotated[float, Meta(ge=0, le=1e9)] = 0.0


class Query(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True, omit_defaults=True):
    """A self-contained batch. Each row of `columns` is an item, and answers follow in order.

    Every array in a query has two dimensions.
    """

    columns: Indices

    # The fields that have one row for each item, unless they are None.
    per_item: ClassVar[tuple[str, ...]] = ("columns",)
    # The numbers in the answer for each item, where that is fixed.
    item_length: ClassVar[int]

    # A query whose fields do not change these simply sets them.

    @property
    def parts(self) -> tuple[Part, ...]:
        """What its answer holds. All are of one kind."""
        raise NotImplementedError

    @property
    def honours(self) -> frozenset[Role]:
        """The roles that its answer allows for. Under any other it is refused."""
        return frozenset()

    @property
    def weightings(self) -> int:
        """How many of its sums weight the rows as the analyst chooses, as by coefficients."""
        return 0

    @property
    def shared_weighting(self) -> tuple[object, ...] | None:
        """All that sets one more weighting, if other queries can have the very same."""
        return None

    @property
    def heavy(self) -> bool | None:
        """Whether answering is worth a thread for each site. If None, a long answer is."""
        return None

    @property
    def is_of_tables(self) -> bool:
        """Whether each item is a table over categorical columns, the first varying fastest."""
        return False

    @property
    def min_width(self) -> int:
        return 1

    @property
    def max_items(self) -> int:
        """Bounds the work in one request."""
        return limits.MAX_ITEMS

    @property
    def kind(self) -> str:
        """The name by which a policy offers or withholds it."""
        return self.parts[0].kind

    def item_arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in self.per_item}
        return {name: array for name, array in arrays.items() if array is not None}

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
        fields = {name: array[items] for name, array in self.item_arrays().items()}
        return msgspec.structs.replace(self, **fields)

    def steps_per_row(self) -> float:
        """Nanoseconds of a core for an item: about half the true time, as sites refuse on it."""
        return 1
