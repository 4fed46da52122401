"""The block BIC in its two forms, as the order search sees it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.runtime import part_of_kernel
from fedextend.search.scorer import scoring_kernel
from fedextend.stats.blocks import RIDGE, Scatter, edge_costs, site_costs


class BlockScore(NamedTuple):
    """A family scores the best of its forms. Each form has a matrix, and a cost for each child."""

    matrices: Reals
    form_costs: Reals
    edge_costs: Reals
    starts: Integers
    half_rows: float
    most_columns: float


def block_score(
    white: Scatter, forms: tuple[bool, ...], penalty: float, edge_prior: float
) -> BlockScore:
    """The score of a whitened scatter. Each of `forms` says if sites have their own intercepts."""
    for_sites = site_costs(white, penalty, edge_prior)
    if len(forms) > 1:
        for_sites[white.sites_of_variables() == 1] = np.inf
    # A family with nearly as many columns as there are rows fits anything.
    most_columns = (white.rows - (white.n_sites if any(forms) else 1)) / 2
    return BlockScore(
        np.array([_with_ridge(white.within if by_site else white.total) for by_site in forms]),
        np.array([np.where(by_site, for_sites, 0.0) for by_site in forms]),
        edge_costs(white, penalty, edge_prior),
        white.starts.astype(np.int64),
        white.rows / 2,
        float(most_columns),
    )


def _with_ridge(matrix: Reals) -> Reals:
    """Rounding or noise in the sums can leave negative eigenvalues, which are raised to zero."""
    ridge = RIDGE * np.eye(len(matrix))
    try:
        linalg.cho_factor((matrix + ridge / 2).T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        matrix = (vectors * np.maximum(values, 0)) @ vectors.T
    return matrix + ridge


@part_of_kernel
def _eliminate(matrix: Reals, columns: Integers, given: int, factor: Reals, left: Reals) -> float:
    """Build the Cholesky factor of `columns` a row at a time, across the whole matrix.

    Under a column that is not among them, `factor` holds the row that would append it. Under one
    that is, it holds the column of the inverse factor. `left` is the diagonal less the squares of
    the first `given` rows, and then of all rows; the diagonal counts as zero for `columns`.
    Returns the log determinant of the other columns given the first `given`.
    """
    width, log_det = len(matrix), 0.0
    for k in range(width):
        left[0, k] = matrix[k, k]
    for row in range(len(columns)):
        column = columns[row]
        for k in range(width):
            factor[row, k] = matrix[column, k]
        for earlier in range(row):
            factor[row, columns[earlier]] = 0
        pivot = matrix[column, column]
        for earlier in range(row):
            slope = factor[earlier, column]
            factor[earlier, column] = 0
            pivot -= slope * slope
            for k in range(width):
                factor[row, k] -= slope * factor[earlier, k]
        pivot = max(pivot, RIDGE / 2)
        factor[row, column], left[0, column] = 1, 0
        scale = 1 / math.sqrt(pivot)
        for k in range(width):
            factor[row, k] *= scale
        if row >= given:
            log_det += math.log(pivot)
    for row in range(given):
        for k in range(width):
            left[0, k] -= factor[row, k] ** 2
    for k in range(width):
        left[1, k] = left[0, k]
    for row in range(given, len(columns)):
        for k in range(width):
            left[1, k] -= factor[row, k] ** 2
    return log_det


@part_of_kernel
def _block_ratio(
    matrix: Reals, factor: Reals, given: int, start: int, width: int, inside: bool, work: Reals
) -> float:
    """A block's determinant after the first `given` rows of the factor, over that after all."""
    for a in range(width):
        for b in range(a + 1):
            value = 0.0 if inside else matrix[start + a, start + b]
            for row in range(given):
                value -= factor[row, start + a] * factor[row, start + b]
            work[0, a, b] = value
            for row in range(given, len(factor)):
                value -= factor[row, start + a] * factor[row, start + b]
            work[1, a, b] = value
    ratio = 1.0
    for pivot in range(width):
        ratio *= work[0, pivot, pivot] / work[1, pivot, pivot]
        for side in range(2):
            for a in range(pivot + 1, width):
                slope = work[side, a, pivot] / work[side, pivot, pivot]
                for b in range(pivot + 1, a + 1):
                    work[side, a, b] -= slope * work[side, b, pivot]
    return ratio


@scoring_kernel
def score_blocks(score: BlockScore, child: int, parents: Flags, free: Flags, gains: Array) -> float:
    """One factor for each form gives the family's score and the gain of every single change."""
    matrices, form_costs, costs, starts, half_rows, most_columns = score
    n_forms, width = len(matrices), matrices.shape[1]
    columns = np.empty(width, np.int64)
    given, widest, cost = 0, 1, 0.0
    for other in range(len(parents)):
        widest = max(widest, starts[other + 1] - starts[other])
        if parents[other]:
            cost += costs[child, other]
            for column in range(starts[other], starts[other + 1]):
                columns[given] = column
                given += 1
    count = given + starts[child + 1] - starts[child]
    for row in range(given, count):
        columns[row] = starts[child] + row - given

    factors, lefts = np.empty((n_forms, count, width)), np.empty((n_forms, 2, width))
    values, work, best = np.empty(n_forms), np.empty((2, widest, widest)), -np.inf
    for form in range(n_forms):
        log_det = _eliminate(matrices[form], columns[:count], given, factors[form], lefts[form])
        values[form] = -half_rows * log_det - cost - form_costs[form, child]
        best = max(best, values[form])

    for form in range(n_forms):
        matrix, factor, left = matrices[form], factors[form], lefts[form]
        behind = best - values[form]
        for other in range(len(parents)):
            start, added, inside = starts[other], starts[other + 1] - starts[other], parents[other]
            if not free[other] or added == 0 or (count + added > most_columns and not inside):
                continue
            if added == 1:
                ratio = left[0, start] / left[1, start]
            else:
                ratio = _block_ratio(matrix, factor, given, start, added, inside, work)
            needed = behind + (-costs[child, other] if inside else costs[child, other])
            # Most changes fail on log(ratio) <= ratio - 1, which saves the logarithm.
            if half_rows * (ratio - 1) > needed and ratio > 0:
                gains[other] = max(gains[other], half_rows * math.log(ratio) - needed)
    return best


def family_score(score: BlockScore, child: int, parents: Flags, form: int | None = None) -> float:
    """The local score in one form, or in the best."""
    if form is not None:
        only = slice(form, form + 1)
        score = score._replace(matrices=score.matrices[only], form_costs=score.form_costs[only])
    none = np.zeros(len(parents), bool)
    return score_blocks(score, child, parents, none, none.astype(np.float32))
