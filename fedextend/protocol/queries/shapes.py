"""The rough shape of a column of numbers."""

from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.queries.base import Disclosure, Query
from fedextend.protocol.schema import ROLES, Schema

# Normal scores in equal steps, of the 6th, 30th, 70th and 94th percentiles.
SHAPE_SCORES = (-1.572, -0.524, 0.524, 1.572)
SHAPE_HEAD = 3


class Shapes(Query, frozen=True):
    """For each column: its zeros, its other values, and those of them that are enough for a shape.

    Then that last count times four figures of its percentiles: the log of their span, the log of
    each tail's step over the middle one, and the asinh of the lowest over the span. Last, as a wide
    number, comes the sum of squares about the site's mean. All are of the values that are not zero.
    """

    item_length = SHAPE_HEAD + len(SHAPE_SCORES) + WIDE_LIMBS
    heavy = False
    honours = ROLES
    discloses = Disclosure(
        "the rough shape of each column of numbers",
        "Its zeros, four percentiles as means of several values, and its spread. A "
        "spread far beyond the percentiles shows roughly how large an extreme value is.",
        "Under other ranges or codes for a missing value, they can narrow down an extreme value.",
    )

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.columns.shape[1] == 1 and not schema.levels[self.columns].any()

    def steps_per_row(self) -> float:
        return 30
