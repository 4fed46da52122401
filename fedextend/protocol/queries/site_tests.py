"""Tests that each site runs on its own rows. Their sum is the test given the site."""

from typing import ClassVar, Literal

from fedextend.limits import MAX_COLUMNS
from fedextend.protocol.parts import Part, part
from fedextend.protocol.queries.base import PAD, Query
from fedextend.protocol.queries.rows import GAP, Rows
from fedextend.protocol.schema import Role, Schema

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
_SLOPES = part(
    "SiteSlopes",
    "statistics",
    "test statistics and weighted slopes of each site's own regressions",
    "How strongly two columns are related within sites, their mean slope, and how much it differs "
    "by site. The total is one site's own if all others sit the test out.",
    _STATISTICS.together,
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


class SiteSlopes(Query, frozen=True):
    """For each (x, y, *given): the site's own regression of y's terms on the others' terms.

    Only the given columns enter with curved terms: those of x and y would share what these miss.

    The answer, in fixed point, is Wilks's statistic for x, its degrees of freedom and the rows.
    Then come 1, w, wθ and wθ², for the slope θ of y's first term on x's, and its precision w.
    A site with too few complete rows answers zeros.
    """

    rows: Rows
    item_length = 7
    min_width = 2
    max_items = 2**13
    parts = (_SLOPES,)
    honours = frozenset[Role](["survival"])

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        terms = self.rows.terms
        columns = sorted({term.column for term in terms})
        return (
            self.rows.are_sound(schema, columns, "bends")
            and all(term.code != GAP for term in terms)
            and len(terms) <= MAX_COLUMNS
            and {*self.columns.ravel().tolist()} <= {PAD, *columns}
        )

    def steps_per_row(self) -> float:
        return 12 * self.columns.shape[1]
