"""Each column's figures within the groups of another, for the first table of a paper."""

import numpy as np

from fedextend.arrays import Reals
from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.parts import Part, part
from fedextend.protocol.queries.base import Count, Noise, Query
from fedextend.protocol.queries.counts import NOISY_HISTOGRAMS
from fedextend.protocol.schema import ROLES, Schema

QUARTILES = (0.25, 0.5, 0.75)
GROUP_HEAD = 3
# The weight, Σx, Σx², the squares about the site's mean, and the quartiles with their weight.
_OF_A_NUMBER = 5 + len(QUARTILES)

_GROUPS = part(
    "Groups",
    "summary",
    "each column's counts, or its mean, spread and rough quartiles, by group",
    "Every two-way table with the groups, however small its cells, and each group's mean and "
    "spread. A quartile is a mean of several values at each site.",
    "Totals over groups that together leave out a few patients show those patients' values.",
)
_NOISY_GROUPS = part(
    "Groups.noisy",
    "noisy",
    "each column's counts, or its mean and spread, by group, with privacy noise",
    NOISY_HISTOGRAMS.alone,
    NOISY_HISTOGRAMS.together,
)


class Groups(Query, frozen=True):
    """For each column, and in it for each group: the rows without a value, with one, their people.

    Then for each level its rows and its people; and after those, as wide numbers, the weight at
    each level or the figures of a number. A survival outcome has the figures of its time, and the
    levels "no event" and "event".

    The private release has instead the people without a value, those at each level, and of a
    number the sums of 1, t and 2t² − 1, where t runs from −1 to 1 over the column's `windows`.
    """

    # A column and those of its levels that are the groups. Without one, all rows are one group.
    by: Count | None = None
    levels: tuple[Count, ...] = (0,)
    noise: Noise | None = None
    windows: Reals | None = None
    per_item = ("columns", "windows")
    honours = ROLES

    @property
    def parts(self) -> tuple[Part, ...]:
        return (_NOISY_GROUPS if self.noise else _GROUPS,)

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        shapes = np.array([shape_of(schema, column) for column in self.columns[:, 0].tolist()])
        if self.noise:
            return (1.0 + shapes[:, 0] + 3 * (shapes[:, 1] > 0)) * len(self.levels)
        return (GROUP_HEAD + shapes @ [2.0 + WIDE_LIMBS, WIDE_LIMBS]) * len(self.levels)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if self.by is not None and self.by >= len(schema.columns):
            return False
        groups = range(1 if self.by is None else schema.levels[self.by])
        return (
            self.columns.shape[1] == 1
            and (self.windows is not None and self.windows.shape[1] == 2) == bool(self.noise)
            and 0 < len(self.levels) == len(set(self.levels).intersection(groups))
            and all(schema.columns[column].kind != "unusable" for column in self.columns.flat)
        )

    def steps_per_row(self) -> float:
        return 30 + 4 * len(self.levels)


def shape_of(schema: Schema, column: int) -> tuple[int, int]:
    """The levels of a column in an answer, and its figures as a number."""
    levels = int(schema.levels[column])
    return 2 if schema.is_survival(column) else levels, 0 if levels else _OF_A_NUMBER
