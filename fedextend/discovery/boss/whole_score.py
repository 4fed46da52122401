"""The block BIC, as the sampler of graphs sees it."""

import math

import numpy as np

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.discovery.boss.score import BlockScore
from fedextend.runtime import part_of_kernel
from fedextend.search.scorer import scoring_kernel
from fedextend.stats.blocks import RIDGE


@part_of_kernel
def log_det_given(matrix: Reals, columns: Integers, given: int, count: int, factor: Reals) -> float:
    """The log determinant of `columns[given:count]`, given the columns before them."""
    total = 0.0
    for row in range(count):
        for earlier in range(row + 1):
            left = matrix[columns[row], columns[earlier]]
            for k in range(earlier):
                left -= factor[row, k] * factor[earlier, k]
            if earlier < row:
                factor[row, earlier] = left / factor[earlier, earlier]
            else:
                factor[row, row] = math.sqrt(max(left, RIDGE / 2))
        if row >= given:
            total += 2 * math.log(factor[row, row])
    return total


@scoring_kernel
def score_whole(score: BlockScore, child: int, parents: Flags, free: Flags, gains: Array) -> float:
    """Offers no gains, which saves most of the work, and bars what a search would not enter."""
    matrices, form_costs, costs, starts, half_rows, most_columns = score
    columns, given, cost = np.empty(starts[-1], np.int64), 0, 0.0
    for other in range(len(parents)):
        if parents[other]:
            cost += costs[child, other]
            for column in range(starts[other], starts[other + 1]):
                columns[given] = column
                given += 1
    count = given + starts[child + 1] - starts[child]
    if given and count > most_columns:
        return -np.inf
    for row in range(given, count):
        columns[row] = starts[child] + row - given
    factor, best = np.empty((count, count)), -np.inf
    for form in range(len(matrices)):
        log_det = log_det_given(matrices[form], columns, given, count, factor)
        best = max(best, -half_rows * log_det - cost - form_costs[form, child])
    return best
