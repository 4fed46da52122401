"""Counts of rows, and the statistics of tables of them."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from fedextend.arrays import Array, Indices, Reals
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol.queries.base import Count, Disclosure, Query
from fedextend.protocol.schema import ROLES, Schema


class Tables(Query, frozen=True):
    """Items that are tables over categorical columns, the first column varying fastest."""

    def steps_per_row(self) -> float:
        return 0.05 * self.columns.shape[1] ** 2


class Counts(Tables, frozen=True):
    """Whole count tables, of complete rows unless a missing value is to count as a level."""

    with_gaps: bool = False
    discloses = Disclosure(
        "tables of counts",
        "A small count shows a few patients' values in those columns. A level that only one site "
        "has shows that site's counts.",
        "Overlapping tables narrow down wider ones, and enough of them give whole records.",
    )

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        return schema.cells(self.columns, self.with_gaps)


class PackedCounts(Tables, frozen=True):
    """`Counts`, with several cells in each number. The study must have under 2 ** `bits` rows."""

    with_gaps: bool
    bits: Annotated[int, Meta(ge=1, le=48)]
    discloses = Counts.discloses

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        """In cells, which is what bounds the work."""
        return schema.cells(self.columns, self.with_gaps)

    def slots(self, n_sites: int) -> int:
        """The cells in a number. The top bits are the headroom that every share must leave."""
        return (63 - (n_sites - 1).bit_length()) // self.bits

    def size(self, schema: Schema, n_sites: int) -> float:
        return float(np.ceil(self.item_sizes(schema, n_sites).sum() / self.slots(n_sites)))

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return bool(self.item_sizes(schema, n_sites).sum() <= MAX_ANSWER_NUMBERS)


class StratumCounts(Tables, frozen=True):
    """Part of one table that is too large to send whole.

    Each row of `strata` gives levels for the table's last columns. The answer counts, within
    each such stratum, the `width` columns just before those.
    """

    strata: Indices
    width: Count
    with_gaps: bool = False
    max_items = 1
    discloses = Counts.discloses._replace(sends="parts of large tables of counts")

    def counted(self) -> Indices:
        end = self.columns.shape[1] - self.strata.shape[1]
        return self.columns[:, max(end - self.width, 0) : end]

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        return schema.cells(self.counted(), self.with_gaps) * len(self.strata)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        fits = 0 < self.width <= self.columns.shape[1] - self.strata.shape[1]
        return fits and len(self.strata) > 0 and self.columns.min() >= 0


class TableTests(Tables, frozen=True):
    """For each (x, y, *given): the site's own statistic, degrees of freedom and rows."""

    pearson: bool
    min_width = 2
    item_length = 3
    discloses = Disclosure(
        "test statistics of tables",
        "How strongly columns are related, and in how many rows. The total is one site's own if "
        "all others sit the test out.",
        "They narrow down the tables, and their rows differ by the patients with missing values.",
    )


class TableScores(Tables, frozen=True):
    """As `TableTests`, then a score with its null mean, variance and third moment, in `step`s."""

    pearson: bool
    step: ClassVar[float] = 2.0**-16
    min_width = 2
    item_length = 7
    discloses = Disclosure(
        "test statistics of tables, with their expected means and spreads",
        "How strongly columns are related. It can show a small table of one stratum, and min_cell "
        "does not cover that.",
        TableTests.discloses.together,
    )

    def steps_per_row(self) -> float:
        return 2


class Deviations(Tables, frozen=True):
    """For each (x, y, *given): observed less expected sums over the strata, the upper triangle of
    their covariance, both in `step`s, and the rows. `trend` has a 1 for a side that is scored.
    """

    trend: Indices
    step: ClassVar[float] = 2.0**-24
    per_item = ("columns", "trend")
    min_width = 2
    discloses = Disclosure(
        "observed less expected counts, summed over strata",
        "With one stratum, the table. Over a few small strata, hints of their sizes and margins. "
        "A level that only one site has shows that site's part.",
        Counts.discloses.together,
    )

    def widths(self, schema: Schema) -> Array:
        """For each item, the number of measures of x and of y."""
        return np.where(self.trend, 1, np.maximum(schema.levels[self.columns[:, :2]] - 1, 1))

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        contrasts = self.widths(schema).prod(axis=1)
        return contrasts * (contrasts + 3) / 2 + 1

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.trend.shape[1] == 2 and bool(np.isin(self.trend, (0, 1)).all())

    def steps_per_row(self) -> float:
        return 1.5


class Likelihoods(Tables, frozen=True):
    """For each column: its log-likelihood under the site's own shares, and 1 if it has values."""

    item_length = 2
    discloses = Disclosure(
        "each column's log-likelihood",
        "How evenly patients spread over a column's levels, and how much the sites differ in that.",
        "With levels merged in different ways, the count of each level.",
    )


class Completeness(Query, frozen=True):
    """For each column: the rows that have a value, and those that have none."""

    item_length = 2
    honours = ROLES
    discloses = Disclosure(
        "the number of missing values in each column",
        "The number of rows, and how many of them lack each value.",
        "With other labels read as missing, the count of each label.",
    )

    def steps_per_row(self) -> float:
        return 8


class Overlaps(Query, frozen=True):
    """For each item: the rows that have a value in all its columns."""

    item_length = 1
    honours = ROLES
    discloses = Disclosure(
        "the number of rows that have a value in all of some columns",
        "How often those columns are recorded together.",
        "Which values single patients lack, and counts of labels that the analyst reads as "
        "missing.",
    )

    def steps_per_row(self) -> float:
        return 0.25


class Thresholds(Query, frozen=True):
    """For each column: the rows up to each of its ascending `cuts`, and those past the last."""

    cuts: Reals
    per_item = ("columns", "cuts")
    honours = frozenset({"survival"})
    discloses = Disclosure(
        "counts of rows between trial cuts",
        "A histogram, at cuts that the analyst chooses.",
        "Ever closer cuts find one patient's exact value.",
    )

    def item_size(self, n_sites: int) -> int:
        return self.cuts.shape[1] + 1

    def steps_per_row(self) -> float:
        return 20
