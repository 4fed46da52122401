"""Counts of rows: in tables, with a value, and between cuts."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from fedextend.arrays import Array, Indices, Reals
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol.parts import Part, part
from fedextend.protocol.queries.base import Count, Noise, Query
from fedextend.protocol.schema import ROLES, Role, Schema
from fedextend.protocol.sensitivity import BINS, LIFE_CUTS

COUNTS = part(
    "Counts",
    "counts",
    "tables of counts",
    "A small count shows a few patients' values in those columns. A level that only one site has "
    "shows that site's counts.",
    "Overlapping tables narrow down wider ones, and enough of them give whole records.",
)
_DEVIATIONS = part(
    "Deviations",
    "counts",
    "observed less expected counts, summed over strata",
    "With one stratum, the table. Over a few small strata, hints of their sizes and margins. A "
    "level that only one site has shows that site's part.",
    COUNTS.together,
)
_PRESENCE = part(
    "Presence",
    "statistics",
    "the number of rows that have a value in a column, or in all of several",
    "The number of rows, how many lack each value, and how often columns are recorded together.",
    "Which values single patients lack, and counts of labels that the analyst reads as missing.",
)
_HISTOGRAMS = part(
    "Histograms",
    "quantiles",
    "counts of rows between trial cuts",
    "A histogram, at cuts that the analyst chooses.",
    "Ever closer cuts find one patient's exact value.",
)
NOISY_HISTOGRAMS = part(
    "Histograms.noisy",
    "noisy",
    "each column's histogram, with privacy noise",
    "At a site with a budget, no more about one patient than its epsilon and delta allow. At any "
    "other, the analyst can ask for almost no noise.",
    "The costs add up, and only a budget bounds their sum.",
)


class Tables(Query, frozen=True):
    """Items that are tables over categorical columns."""

    is_of_tables = True

    def steps_per_row(self) -> float:
        return 0.05 * self.columns.shape[1] ** 2


class Counts(Tables, frozen=True):
    """Count tables, of complete rows unless a missing value is to count as a level."""

    with_gaps: bool = False
    # Packs several cells into each number. The study must have under 2 ** `bits` rows.
    bits: Annotated[int, Meta(ge=0, le=48)] = 0
    # For one table that is too large to send whole. Each row gives levels for its last columns,
    # and the answer counts, within each such stratum, the `width` columns just before those.
    strata: Indices | None = None
    width: Count = 0
    parts = (COUNTS,)

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        """In cells, which is what bounds the work."""
        if self.strata is None:
            return schema.cells(self.columns, self.with_gaps)
        end = self.columns.shape[1] - self.strata.shape[1]
        counted = self.columns[:, end - self.width : end]
        return schema.cells(counted, self.with_gaps) * len(self.strata)

    def slots(self, n_sites: int) -> int:
        """The cells in a number. The top bits are the headroom that every share must leave."""
        return (63 - (n_sites - 1).bit_length()) // self.bits if self.bits else 1

    def size(self, schema: Schema, n_sites: int) -> float:
        return float(np.ceil(self.item_sizes(schema, n_sites).sum() / self.slots(n_sites)))

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if self.bits and self.item_sizes(schema, n_sites).sum() > MAX_ANSWER_NUMBERS:
            return False
        if self.strata is None:
            return True
        fits = 0 < self.width <= self.columns.shape[1] - self.strata.shape[1]
        return fits and len(self.columns) == 1 <= len(self.strata) and self.columns.min() >= 0


class Deviations(Tables, frozen=True):
    """For each (x, y, *given): observed less expected sums over the strata, the upper triangle of
    their covariance, both in `step`s, and the rows. `trend` has a 1 for a side that is scored.
    """

    trend: Indices
    step: ClassVar[float] = 2.0**-24
    per_item = ("columns", "trend")
    min_width = 2
    parts = (_DEVIATIONS,)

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


class Presence(Query, frozen=True):
    """For each item: the rows that have a value in all its columns, and the other rows."""

    item_length = 2
    honours = ROLES
    parts = (_PRESENCE,)

    def steps_per_row(self) -> float:
        return 8 if self.columns.shape[1] == 1 else 0.25


class Histograms(Query, frozen=True):
    """For each column: the rows between its ascending `cuts`, then below, above and missing.

    A bin holds its upper cut, and the first its lower one too. Only the private release counts
    the missing values, and counts a categorical column by its levels. In it, a time to an event
    has the events and then the time at risk between each two of the `LIFE_CUTS`.
    """

    cuts: Reals
    noise: Noise | None = None
    per_item = ("columns", "cuts")

    @property
    def parts(self) -> tuple[Part, ...]:
        return (NOISY_HISTOGRAMS if self.noise else _HISTOGRAMS,)

    @property
    def honours(self) -> frozenset[Role]:
        return ROLES if self.noise else frozenset({"survival"})

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        levels = schema.levels[self.columns[:, 0]] * bool(self.noise)
        timed = np.isin(self.columns[:, 0], list(schema.outcomes)) & bool(self.noise)
        bins = np.where(timed, 2 * (len(LIFE_CUTS) - 1), self.cuts.shape[1] + 1.0)
        return np.where(levels, levels, bins) + 1

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if self.columns.shape[1] != 1 or self.cuts.shape[1] < 2:
            return False
        # Among cuts out of order, one row's bin could depend on the row before it.
        ascend = bool((self.cuts[:, 1:] >= self.cuts[:, :-1]).all())
        return not self.noise or (ascend and self.cuts.shape[1] == BINS + 1)

    def steps_per_row(self) -> float:
        return 20
