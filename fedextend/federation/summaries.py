"""Study-wide means, spreads and quantiles of numeric columns, found from sums."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import WIDE_LIMBS, from_wide

SumRows = Callable[[queries.Query], Integers]

_GRID = np.arange(1, 16) / 16
_MOST_REFINEMENTS = 12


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
        spreads.append(Spread(rows, float(total / rows), _root((between + within) / rows), share))
    return spreads


def _root(value: Fraction) -> float:
    """A square root that works where the value itself would overflow a float."""
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(value / Fraction(4) ** half), half)


def quantile_cuts(sum_rows: SumRows, bins: Mapping[int, int]) -> dict[int, tuple[float, ...]]:
    """Cut points that split each column's pooled rows as `pandas.qcut` would.

    A bracket around each quantile is narrowed until one end has just the right number of rows
    below it. Where ties make that impossible, bins that would be empty are merged.
    """
    spreads = dict(zip(bins, pooled_spreads(sum_rows, list(bins)), strict=True))
    wanted = [(column, step) for column, count in bins.items() for step in range(1, count)]
    columns = queries.padded([[column] for column, _ in wanted])
    rows, means, deviations = np.array([spreads[column][:3] for column, _ in wanted]).T
    counts = np.array([bins[column] for column, _ in wanted])
    targets = (rows - 1) * np.array([step for _, step in wanted]) // counts + 1
    # By Cantelli's inequality these brackets hold the quantiles.
    reach = 1.01 * deviations * np.sqrt(counts)
    ends = np.column_stack([means - reach, means + reach])
    below = np.column_stack([np.zeros(len(wanted)), np.full(len(wanted), np.inf)])
    for _ in range(_MOST_REFINEMENTS):
        unsettled = np.flatnonzero(below[:, 1] != targets)
        if not len(unsettled):
            break
        low, high = ends[unsettled, :1], ends[unsettled, 1:]
        grid = np.hstack([low, low + (high - low) * _GRID, high])
        reached = np.cumsum(sum_rows(queries.Thresholds(columns[unsettled], grid))[:, :-1], axis=1)
        upper = np.clip((reached < targets[unsettled, None]).sum(axis=1), 1, grid.shape[1] - 1)
        bracket = np.column_stack([upper - 1, upper])
        ends[unsettled] = np.take_along_axis(grid, bracket, axis=1)
        below[unsettled] = np.take_along_axis(reached, bracket, axis=1)
    by_count: dict[int, dict[float, float]] = {column: {} for column in bins}
    for item, (column, _) in enumerate(wanted):
        # Where ties at the top leave nothing above the upper end, cut just below them.
        end = int(below[item, 1] < rows[item])
        if 0 < below[item, end] < rows[item]:
            by_count[column].setdefault(below[item, end], float(ends[item, end]))
    return {column: tuple(sorted(cuts.values())) for column, cuts in by_count.items()}
