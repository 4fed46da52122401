"""The block BIC, as the sampler of graphs sees it."""

import math
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.runtime import kernel, part_of_kernel
from fedextend.search.order.hook import scores
from fedextend.stats.blocks import RIDGE


class WholeScore(NamedTuple):
    """A `BlockScore` that offers no gains, and bars the families that a search would not enter.

    The sampler asks only for whole families, and compiles and runs much faster on this.
    """

    matrices: Reals
    form_costs: Reals
    edge_costs: Reals
    starts: Integers
    half_rows: float
    most_columns: float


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


@scores(WholeScore)
@kernel
def score_whole(score: WholeScore, child: int, parents: Flags, free: Flags, gains: Array) -> float:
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
