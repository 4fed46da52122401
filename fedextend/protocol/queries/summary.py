"""The summary of all columns, exact or differentially private."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from fedextend.arrays import Indices, Reals
from fedextend.errors import LimitError
from fedextend.limits import MAX_PRIVATE_TERMS
from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.queries.base import Count, Disclosure, Query
from fedextend.protocol.schema import ROLES, Schema
from fedextend.protocol.sensitivity import BINS

MARGIN_HEAD = 3


class Margins(Query, frozen=True):
    """For each column: the site's rows, those with a value, and 1 if there are any.

    Then the count of each level or, of a continuous column, Σx and Σx² as wide numbers. With
    clusters, a level's count is of the people who have it.
    """

    heavy = False
    honours = ROLES
    discloses = Disclosure(
        "each column's counts, or its mean and spread",
        "The rows, the missing values and the count of each level, however rare.",
        "Two totals that differ by one patient show that patient's value.",
    )

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        levels = schema.levels[self.columns[:, 0]]
        return MARGIN_HEAD + np.where(levels, levels, 2.0 * WIDE_LIMBS)

    def steps_per_row(self) -> float:
        return 8


class Masses(Query, frozen=True):
    """The site's people; then, as wide numbers, the total of its rows' weights in the summary, and
    of their squares by person and by row.

    With clusters, each column's variances between and within them follow, times their number.
    """

    honours = ROLES
    discloses = Disclosure(
        "the number of people, their total weight, and how alike a person's rows are",
        "The people, the spread of their weights and visits, and each column's intraclass "
        "correlation.",
        "Two totals that differ by one patient show that patient's weight and number of rows.",
    )

    def size(self, schema: Schema, n_sites: int) -> float:
        return 1.0 + WIDE_LIMBS * (3 + 2 * len(self.columns) * schema.is_clustered)


class BlockMoments(Query, frozen=True, omit_defaults=True):
    """The summary. Each item is one term: a level's indicator, or a polynomial of a number.

    `terms` has the level or the degree. The answer is the rows, the terms' sums, and the upper
    triangles of their cross-products about zero and about the site's own means. With `covariance`,
    gaps are filled from it, and the rows that have each pair of columns follow. The mean of a
    column that the site lacks is predicted from `means` and `covariance_of_means`.
    """

    terms: Indices
    centres: Reals
    scales: Reals
    covariance: Reals
    means: Reals
    covariance_of_means: Reals
    # What the rows' weights are divided by, so that in the whole study they add up to the rows.
    weight_unit: Annotated[float, Meta(gt=0, lt=1e200)] = 1.0
    # Columns to take on a log-like scale first, each with the origin and unit of `curves.bent`.
    bends: tuple[tuple[Count, float, Annotated[float, Meta(gt=0)]], ...] = ()
    honours = ROLES
    heavy = True
    reweights = True
    per_item = ("columns", "terms", "centres", "scales")
    discloses = Disclosure(
        "the summary: cross-products of all pairs of columns",
        "Every two-way table and group mean, and with few sites roughly each site's means. A "
        "level that one patient holds shows that patient's record, as can a very large weight.",
        "Summaries of about as many resamples as there are rows can give whole records. Other "
        "centres or fillings can isolate a patient with an extreme or a missing value.",
        has_width=False,
    )

    def size(self, schema: Schema, n_sites: int) -> float:
        width = len(self.columns)
        paired = len(np.unique(self.columns)) if self.covariance.size else 0
        return 1.0 + width + width * (width + 1) + paired * (paired + 1) // 2

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        width = len(self.columns)
        fields = (self.columns, self.terms, self.centres, self.scales)
        if any(field.shape != (width, 1) or not np.isfinite(field).all() for field in fields):
            return False
        matrices = (self.covariance, self.covariance_of_means)
        if {matrix.shape for matrix in matrices} not in ({(0, 0)}, {(width, width)}):
            return False
        if self.means.shape != (len(self.covariance), 1) or not np.isfinite(self.means).all():
            return False
        bent = [column for column, *_ in self.bends]
        if not set(bent) <= set(self.columns.flat) or schema.levels[bent].any():
            return False
        if not np.isfinite(self.bends).all():
            return False
        usable = all(schema.columns[column].kind != "unusable" for column in self.columns[:, 0])
        return usable and bool((self.scales > 0).all() and np.isfinite(matrices).all())

    def steps_per_row(self) -> float:
        return (8 + len(self.columns) / 30) * (4 if self.covariance.size else 1)


class Spending(Query, frozen=True):
    """A differentially private answer. It costs `rho`, towards a summary that costs `whole`."""

    rho: Annotated[float, Meta(ge=1e-14, le=1e9)]
    whole: Annotated[float, Meta(ge=0, le=1e9)]


class NoisyHistograms(Spending, frozen=True):
    """For each column: noisy counts of its levels, or of the bins of its window; then of gaps."""

    windows: Reals
    per_item = ("columns", "windows")
    discloses = Disclosure(
        "each column's histogram, with privacy noise",
        "At a site with a budget, no more about one patient than its epsilon and delta allow. At "
        "any other, the analyst can ask for almost no noise.",
        "The costs add up, and only a budget bounds their sum.",
    )

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        levels = schema.levels[self.columns[:, 0]]
        return np.where(levels, levels, BINS + 2.0) + 1

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if self.columns.shape[1] != 1 or self.windows.shape[1] != 2:
            return False
        return bool(np.isfinite(self.windows).all() and (np.diff(self.windows) > 0).all())


class NoisyMoments(Spending, frozen=True):
    """The private summary. Each item is a level's indicator, a number, or a mark of gaps.

    The answer is the noisy upper triangle of the clipped rows' products about the site's noisy
    mean; then that mean times the noisy rows, and the upper triangle of its products likewise.
    """

    terms: Indices
    centres: Reals
    scales: Reals
    heavy = True
    per_item = ("columns", "terms", "centres", "scales")
    discloses = NoisyHistograms.discloses._replace(
        sends="cross-products of all pairs of columns, with privacy noise", has_width=False
    )

    def size(self, schema: Schema, n_sites: int) -> float:
        return float(len(self.columns) * (len(self.columns) + 2))

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if len(self.columns) > MAX_PRIVATE_TERMS:
            raise LimitError(
                f"the summary has over {MAX_PRIVATE_TERMS:,} terms. Leave columns out."
            )
        fields = [getattr(self, field) for field in self.per_item]
        sound = all(field.shape[1] == 1 and np.isfinite(field).all() for field in fields)
        return sound and bool((self.scales > 0).all())
