"""Counts of rows, and the statistics of tables of them."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from fedextend.arrays import Array, Indices, Reals
from fedextend.protocol.queries.base import Count, Query
from fedextend.protocol.schema import Schema


class Tables(Query, frozen=True):
    """Items that are tables over categorical columns, the first column varying fastest."""

    def steps_per_row(self) -> float:
        return 0.25


class Counts(Tables, frozen=True):
    """Whole count tables, of complete rows unless a missing value is to count as a level."""

    with_gaps: bool = False

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        return schema.cells(self.columns, self.with_gaps)


class PackedCounts(Tables, frozen=True):
    """`Counts`, with several cells in each number. The study must have under 2 ** `bits` rows."""

    with_gaps: bool
    bits: Annotated[int, Meta(ge=1, le=48)]

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        """In cells, which is what bounds the work."""
        return schema.cells(self.columns, self.with_gaps)

    def slots(self, n_sites: int) -> int:
        """The cells in a number. The top bits are the headroom that every share must leave."""
        return (63 - (n_sites - 1).bit_length()) // self.bits

    def size(self, schema: Schema, n_sites: int) -> float:
        return float(np.ceil(self.item_sizes(schema, n_sites).sum() / self.slots(n_sites)))


class StratumCounts(Tables, frozen=True):
    """Part of one table that is too large to send whole.

    Each row of `strata` gives levels for the table's last columns. The answer counts, within
    each such stratum, the `width` columns just before those.
    """

    strata: Indices
    width: Count
    with_gaps: bool = False
    max_items = 1

    def counted(self) -> Indices:
        end = self.columns.shape[1] - self.strata.shape[1]
        return self.columns[:, max(end - self.width, 0) : end]

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        return schema.cells(self.counted(), self.with_gaps) * len(self.strata)


class TableTests(Tables, frozen=True):
    """For each (x, y, *given): the site's own statistic, degrees of freedom and rows."""

    pearson: bool
    min_width = 2
    item_length = 3


class TableScores(Tables, frozen=True):
    """As `TableTests`, then a score with its null mean, variance and third moment, in `step`s."""

    pearson: bool
    step: ClassVar[float] = 2.0**-16
    min_width = 2
    item_length = 7


class Deviations(Tables, frozen=True):
    """For each (x, y, *given): observed less expected sums over the strata, the upper triangle of
    their covariance, both in `step`s, and the rows. `trend` has a 1 for a side that is scored.
    """

    trend: Indices
    step: ClassVar[float] = 2.0**-24
    per_item = ("columns", "trend")
    min_width = 2

    def widths(self, schema: Schema) -> Array:
        """For each item, the number of measures of x and of y."""
        return np.where(self.trend, 1, np.maximum(schema.levels[self.columns[:, :2]] - 1, 1))

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        contrasts = self.widths(schema).prod(axis=1)
        return contrasts * (contrasts + 3) / 2 + 1


class Likelihoods(Tables, frozen=True):
    """For each column: its log-likelihood under the site's own shares, and 1 if it has values."""

    item_length = 2


class Completeness(Query, frozen=True):
    """For each column: the rows that have a value, and those that have none."""

    item_length = 2


class Overlaps(Query, frozen=True):
    """For each item: the rows that have a value in all its columns."""

    item_length = 1

    def steps_per_row(self) -> float:
        return 0.25


class Thresholds(Query, frozen=True):
    """For each column: the rows up to each of its ascending `cuts`, and those past the last."""

    cuts: Reals
    per_item = ("columns", "cuts")

    def item_size(self, n_sites: int) -> int:
        return self.cuts.shape[1] + 1
