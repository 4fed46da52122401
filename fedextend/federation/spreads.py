"""Study-wide means and spreads of numeric columns, found from sums."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import WIDE_LIMBS, from_wide

SumRows = Callable[[queries.Query], Integers]


class Spread(NamedTuple):
    rows: int
    mean: float
    deviation: float
    # The share of the variance that lies between the sites' means.
    between_sites: float


def pooled_spreads(sum_rows: SumRows, columns: Sequence[int]) -> list[Spread]:
    """Exact at any scale: the sums are wide enough for every double."""
    spreads = []
    for answer in sum_rows(queries.Spreads(queries.padded([[column] for column in columns]))):
        rows = max(int(answer[0]), 1)
        total, squared_means, within = map(from_wide, answer[1:].reshape(3, WIDE_LIMBS))
        between = max(squared_means - total**2 / rows, Fraction(0))
        share = float(between / (between + within)) if between + within else 0.0
        spreads.append(
            Spread(rows, float(total / rows), wide_root((between + within) / rows), share)
        )
    return spreads


def wide_root(value: Fraction) -> float:
    """A square root that works where the value itself would overflow a float."""
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(value / Fraction(4) ** half), half)
