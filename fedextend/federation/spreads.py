"""Study-wide means and spreads of numeric columns, found from sums."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedextend.federation.federation import Federation
from fedextend.federation.rounds import Task, in_batches
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_wides


class Spread(NamedTuple):
    rows: int
    mean: float
    deviation: float
    # The share of the variance that lies between the sites' means.
    between_sites: float


def fetch_spreads(federation: Federation, columns: Sequence[int]) -> Task[list[Spread]]:
    """Exact at any scale: the sums are wide enough for every double."""
    spreads = []
    totals = yield from in_batches(federation, queries.Spreads(queries.one_each(columns)))
    for answer in np.concatenate(totals).reshape(len(columns), -1):
        rows = max(int(answer[0]), 1)
        total, squared_means, within = from_wides(answer[1:])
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
