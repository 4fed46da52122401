"""Means, spreads, shapes and cross-products of a few numbers at a time."""

from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.parts import part
from fedextend.protocol.queries.base import PAD, Query, triangle
from fedextend.protocol.queries.rows import NUMBER, Rows
from fedextend.protocol.schema import ROLES, Schema

# Normal scores in equal steps, of the 6th, 30th, 70th and 94th percentiles.
SHAPE_SCORES = (-1.572, -0.524, 0.524, 1.572)
SHAPE_HEAD = 3

_SPREADS = part(
    "Spreads",
    "moments",
    "means and spreads",
    "Each column's mean and spread, and how far the sites' means differ.",
    "Two totals that differ by one patient show that patient's value.",
)
_MOMENTS = part(
    "Moments",
    "moments",
    "sums and cross-products",
    "The columns' means and correlations. For yes/no columns, their two-way tables.",
    "Totals over rows that differ by one patient, as through a missing value, show that patient's "
    "values.",
)
_SHAPES = part(
    "Shapes",
    "summary",
    "the rough shape of each column of numbers",
    "Its zeros, four percentiles as means of several values, and its spread. A spread far beyond "
    "the percentiles shows roughly how large an extreme value is.",
    "Under other ranges or codes for a missing value, they can narrow down an extreme value.",
)


class Spreads(Query, frozen=True):
    """For each column: n, then n·mean, n·mean² and the centred sum of squares as wide numbers."""

    item_length = 1 + 3 * WIDE_LIMBS
    honours = frozenset({"survival"})
    parts = (_SPREADS,)

    def steps_per_row(self) -> float:
        return 8


class Moments(Query, frozen=True):
    """For each item, over its complete rows: the upper triangle of AᵀA.

    A is 1 beside the item's columns. `rows` has one term for each column, which standardises it.
    """

    rows: Rows
    parts = (_MOMENTS,)

    def item_size(self, n_sites: int) -> int:
        return triangle(self.columns.shape[1] + 1)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        columns = [term.column for term in self.rows.terms if term.code == NUMBER]
        return (
            len(set(columns)) == len(self.rows.terms)
            and set(self.columns.flat) - {PAD} <= set(columns) <= set(range(len(schema.columns)))
            and self.rows.are_sound(schema, columns)
        )

    def steps_per_row(self) -> float:
        return 12 * self.columns.shape[1]


class Shapes(Query, frozen=True):
    """For each column: its zeros, its other values, and those of them that are enough for a shape.

    Then that last count times four figures of its percentiles: the log of their span, the log of
    each tail's step over the middle one, and the asinh of the lowest over the span. Last, as a wide
    number, comes the sum of squares about the site's mean. All are of the values that are not zero.
    """

    item_length = SHAPE_HEAD + len(SHAPE_SCORES) + WIDE_LIMBS
    heavy = False
    honours = ROLES
    parts = (_SHAPES,)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.columns.shape[1] == 1 and not schema.levels[self.columns].any()

    def steps_per_row(self) -> float:
        return 30
