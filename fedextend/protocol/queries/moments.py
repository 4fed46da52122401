"""Means, spreads and correlations of numbers."""

from fedextend.arrays import Reals
from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.queries.base import Disclosure, Query
from fedextend.protocol.schema import Schema


class Spreads(Query, frozen=True):
    """For each column: n, then n·mean, n·mean² and the centred sum of squares as wide numbers."""

    item_length = 1 + 3 * WIDE_LIMBS
    honours = frozenset({"survival"})
    discloses = Disclosure(
        "means and spreads",
        "Each column's mean and spread, and how far the sites' means differ.",
        "Two totals that differ by one patient show that patient's value.",
    )

    def steps_per_row(self) -> float:
        return 8


class Moments(Query, frozen=True):
    """For each item: the upper triangle of AᵀA, where A is 1 beside the standardised columns."""

    centres: Reals
    scales: Reals
    per_item = ("columns", "centres", "scales")
    discloses = Disclosure(
        "sums and cross-products",
        "The columns' means and correlations. For yes/no columns, their two-way tables.",
        "Totals over rows that differ by one patient, as through a missing value, show that "
        "patient's values.",
    )

    def item_size(self, n_sites: int) -> int:
        side = self.columns.shape[1] + 1
        return side * (side + 1) // 2

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.centres.shape == self.scales.shape == self.columns.shape

    def steps_per_row(self) -> float:
        return 12 * self.columns.shape[1]


class CorrelationTests(Query, frozen=True):
    """For each (x, y, *given): the site's own squared Fisher z, 1 if it has one, and its rows."""

    min_width = 2
    item_length = 3
    discloses = Disclosure(
        "test statistics of correlations",
        "The strength of a partial correlation, and its rows. The total is one site's own if all "
        "others sit the test out.",
        "They narrow down the correlations, and their rows differ by patients with missing values.",
    )

    def steps_per_row(self) -> float:
        return 12 * self.columns.shape[1]
