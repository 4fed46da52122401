"""Tests that each site runs on its own rows. Their sum is the test given the site."""

from typing import ClassVar, Literal

from fedextend.protocol.parts import Part, part
from fedextend.protocol.queries.base import Query

COPULA_ORDERS = (1, 2, 3, 5, 7, 10)
CONDITIONAL_COPULA_ORDERS = (1, 2, 4)

_STATISTICS = part(
    "SiteTests",
    "statistics",
    "test statistics of correlations or ranks",
    "How strongly columns are related, and in how many rows. The total is one site's own if all "
    "others sit the test out.",
    "They narrow down the tables and correlations, and their rows differ by the patients with "
    "missing values.",
)
_OF_TABLES = part(
    "SiteTests.tables",
    "statistics",
    "test statistics of tables, with their expected means and spreads",
    "How strongly columns are related. It can show a small table of one stratum, and min_cell does "
    "not cover that.",
    _STATISTICS.together,
)
_LIKELIHOODS = part(
    "SiteTests.likelihood",
    "statistics",
    "each column's log-likelihood",
    "How evenly patients spread over a column's levels, and how much the sites differ in that.",
    "With levels merged in different ways, the count of each level.",
)
# For each test: its part, and the length of an item's answer.
_TESTS = {
    "gsq": (_OF_TABLES, 7),
    "chisq": (_OF_TABLES, 7),
    "likelihood": (_LIKELIHOODS, 2),
    "fisher_z": (_STATISTICS, 3),
    "copula": (_STATISTICS, 2 * len(COPULA_ORDERS) + 1),
}


class SiteTests(Query, frozen=True):
    """For each (x, y, *given): statistics in fixed point, their degrees of freedom, and the rows.

    - "gsq", "chisq": a score follows, with its null mean, variance and third moment, in `step`s.
    - "fisher_z": the statistic is z².
    - "copula": there is a statistic for each of `COPULA_ORDERS`.
    - "likelihood": of one column under the site's own shares, then only 1 if it has values.
    """

    test: Literal["gsq", "chisq", "likelihood", "fisher_z", "copula"]
    step: ClassVar[float] = 2.0**-16

    @property
    def parts(self) -> tuple[Part, ...]:
        return (_TESTS[self.test][0],)

    @property
    def is_of_tables(self) -> bool:
        return self.parts != (_STATISTICS,)

    @property
    def min_width(self) -> int:
        return 1 if self.test == "likelihood" else 2

    @property
    def max_items(self) -> int:
        return 2**13 if self.test == "copula" else super().max_items

    def item_size(self, n_sites: int) -> int:
        return _TESTS[self.test][1]

    def steps_per_row(self) -> float:
        width = self.columns.shape[1]
        costs = {"likelihood": 0.05, "fisher_z": 12 * width, "copula": 140 + 600 * (width - 2)}
        return costs.get(self.test, 2)
