"""The summary of all columns, exact or differentially private."""

import numpy as np

from fedextend.arrays import Reals
from fedextend.errors import LimitError
from fedextend.limits import MAX_COLUMNS, MAX_PRIVATE_TERMS
from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.parts import Part, part
from fedextend.protocol.queries.base import Noise, Query, triangle
from fedextend.protocol.queries.counts import NOISY_HISTOGRAMS
from fedextend.protocol.queries.rows import GAP, Rows, Term
from fedextend.protocol.schema import ROLES, Role, Schema

MARGIN_HEAD = 3

_MARGINS = part(
    "Margins",
    "summary",
    "each column's counts, or its mean and spread",
    "The rows, the missing values and the count of each level, however rare.",
    "Two totals that differ by one patient show that patient's value.",
)
_MASSES = part(
    "Margins.people",
    "summary",
    "the number of people, their total weight, and how alike a person's rows are",
    "The people, the spread of their weights and visits, and each column's intraclass correlation.",
    "Two totals that differ by one patient show that patient's weight and number of rows.",
)
_PRODUCTS = part(
    "Products",
    "summary",
    "the summary: cross-products of all pairs of columns",
    "Every two-way table and group mean, and with few sites roughly each site's means. A level "
    "that one patient holds shows that patient's record, as can a very large weight.",
    "Summaries of about as many resamples as there are rows can give whole records. Other centres "
    "or fillings can isolate a patient with an extreme or a missing value.",
    width=False,
)
_COMPARED = part(
    "Products.compared",
    "summary",
    "how much each cross-product varies within and between sites",
    "Which associations differ by site, and with few sites roughly each site's own. Values are "
    "cut off at three standard deviations.",
    _PRODUCTS.together,
    width=False,
)
_NOISY_PRODUCTS = part(
    "Products.noisy",
    "noisy",
    "cross-products of all pairs of columns, with privacy noise",
    NOISY_HISTOGRAMS.alone,
    NOISY_HISTOGRAMS.together,
    width=False,
)


class Margins(Query, frozen=True):
    """For each column: the site's rows, those with a value, and 1 if there are any.

    Then the count of each level or, of a continuous column, Σx and Σx² as wide numbers. With
    clusters, a level's count is of the people who have it.

    With `people`, each column's variances between and within clusters follow, times their number.
    The answer then ends with the site's people, and with the total of its rows' weights in the
    summary and of their squares by person and by row. All but the people are wide numbers.
    """

    people: bool = False
    heavy = False
    honours = ROLES

    @property
    def parts(self) -> tuple[Part, ...]:
        return (_MARGINS, _MASSES) if self.people else (_MARGINS,)

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        levels = schema.levels[self.columns[:, 0]]
        variances = 2 * WIDE_LIMBS * self.people
        return MARGIN_HEAD + np.where(levels, levels, 2.0 * WIDE_LIMBS) + variances

    def size(self, schema: Schema, n_sites: int) -> float:
        return super().size(schema, n_sites) + (1 + 3 * WIDE_LIMBS) * self.people

    def steps_per_row(self) -> float:
        return 8


class Products(Query, frozen=True):
    """The summary: the sums and cross-products of the terms. Each item is one of their columns.

    The exact answer is the rows, the terms' sums, and the upper triangles of their products about
    zero and about the site's own means. With a filling, the rows with each pair of columns follow.

    If `compared`, four upper triangles over the straight terms end it. With p the product of two
    terms, clipped about the site's means, in the n rows that have both: n, Σp, (Σp)² / n and Σp².

    The private one is the noisy upper triangle of the clipped rows' products about the site's noisy
    mean; then that mean times the noisy rows, and the upper triangle of its products likewise.
    """

    rows: Rows
    noise: Noise | None = None
    compared: bool = False
    heavy = True
    max_items = MAX_COLUMNS

    @property
    def parts(self) -> tuple[Part, ...]:
        if self.noise:
            return (_NOISY_PRODUCTS,)
        return (_PRODUCTS, _COMPARED) if self.compared else (_PRODUCTS,)

    @property
    def honours(self) -> frozenset[Role]:
        return frozenset(["survival"]) if self.compared else ROLES - {"matched"}

    @property
    def weightings(self) -> int:
        return 0 if self.noise else 1

    def size(self, schema: Schema, n_sites: int) -> float:
        width = len(self.rows.terms)
        if self.noise:
            return width + 2 * triangle(width)
        overlaps = triangle(len(self.columns)) * bool(self.rows.filling)
        straight = sum(not term.is_curved for term in self.rows.terms)
        return 1 + width + 2 * triangle(width) + overlaps + 4 * triangle(straight) * self.compared

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if self.noise and len(self.rows.terms) > MAX_PRIVATE_TERMS:
            raise LimitError(
                f"the summary has over {MAX_PRIVATE_TERMS:,} terms. Leave columns out."
            )
        columns = sorted({term.column for term in self.rows.terms})
        allowed = ("baselines",) if self.noise else ("bends", "weight_unit", "filling")
        # The usual residual of a time to an event depends on the other people's times.
        timed = [column for column in columns if self.noise and schema.is_survival(column)]
        return (
            [baseline.column for baseline in self.rows.baselines] == timed
            and all(baseline.is_sound() for baseline in self.rows.baselines)
            and self.columns.tolist() == [[column] for column in columns]
            and not (self.noise and self.compared)
            and self.rows.are_sound(schema, columns, *allowed)
            and all(self._takes(term, schema) for term in self.rows.terms)
        )

    def _takes(self, term: Term, schema: Schema) -> bool:
        """Only levels without an order have indicators, and only a private summary marks gaps."""
        column = schema.columns[term.column]
        if term.code == GAP or (term.is_curved and self.noise):
            return term.code == GAP and bool(self.noise)
        return term.is_level == (bool(column.levels) and not column.ordered)

    def steps_per_row(self) -> float:
        width = len(self.rows.terms)
        return width / len(self.columns) * (8 + width / 30) * (4 if self.rows.filling else 1)
