"""The Gaussian BIC of a family, on a scatter in which each variable is a block of columns.

With n rows, and S the scatter about the study's mean or about each site's own,

    score(Y, X) = −(n / 2) log det S(Y given X) − the cost of the edges − the cost of the form.

Each of the two scatters is a form, and a family takes the better one. The score is that of BOSS
(Andrews et al., 2023), and one factor gives the gain of every single change, as in FLOP (Wienöbst
et al., 2025).

To factor a block of many columns anew for each family would take nearly all the time. So the
narrow columns are given each subset of the wide blocks once, and a family factors only its narrow
ones. Most studies have no wide block, and so only the empty subset.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.runtime import part_of_kernel
from fedextend.search.scorer import scoring_kernel, toggled
from fedextend.stats.blocks import RIDGE, Scatter, plus_diagonal

_WIDE_FROM = 12
_MOST_WIDE = 6
_MOST_NUMBERS = 2**24
_NO_CANDIDATES = np.zeros(0, np.int32), np.zeros(0)


class BlockScore(NamedTuple):
    """All that the score of any family needs.

    Attributes
    ----------
    matrices : array [subset, form, m, m]
        The scatter of the narrow columns, given a subset of the wide blocks.
    log_dets : array [subset, form]
        Of the scatter of those blocks.
    bits : array [d]
        The bit that stands for each wide variable in a subset, and 0 for a narrow one.
    widths : array [d]
    starts : array [d + 1]
        Where each variable's narrow columns start. A wide one has none.
    widest : int
        Of the narrow blocks.
    form_costs : array [form, d]
    edge_costs : array [d, d]
    half_rows : float
    most_columns : float
        No family may grow past so many columns.
    bars : bool
        Whether a family that has more scores minus infinity, as the sampler needs.
    """

    matrices: Reals
    log_dets: Reals
    bits: Integers
    widths: Integers
    starts: Integers
    widest: int
    form_costs: Reals
    edge_costs: Reals
    half_rows: float
    most_columns: float
    bars: bool = False


def block_score(
    white: Scatter, forms: tuple[bool, ...], penalty: float, edge_prior: float = 0.0
) -> BlockScore:
    """The score of a whitened scatter. Each of `forms` says if sites have their own intercepts.

    A parameter costs `penalty` × (log n) / 2. An edge costs `edge_prior` more, and so do a
    variable's intercepts. Filled values are not data: a chance gain grows as n over the rows that
    saw the pair, so the cost does too.
    """
    widths = np.diff(white.starts)
    price = penalty * math.log(max(white.rows, 2)) / 2
    inflation = white.rows / np.maximum(white.rows_of_pairs(), 1)
    intercepts = widths * (white.sites_of_variables() - 1)
    site_costs = (price * intercepts + edge_prior * (intercepts > 0)) * inflation.diagonal()
    bits = _bits_of_wide(widths)
    narrow_widths = np.where(bits, 0, widths)
    scatters = [with_ridge(white.about(by_site)) for by_site in forms]
    return BlockScore(
        *_given_each_subset(scatters, np.repeat(bits, widths)),
        bits=bits,
        widths=widths,
        starts=np.append(0, np.cumsum(narrow_widths)),
        widest=int(narrow_widths.max()),
        form_costs=np.outer(forms, site_costs),
        edge_costs=(price * np.outer(widths, widths) + edge_prior) * inflation,
        half_rows=white.rows / 2,
        # A family with nearly as many columns as there are rows fits anything.
        most_columns=(white.rows - (white.n_sites if any(forms) else 1)) / 2,
    )


def family_score(score: BlockScore, child: int, parents: Sequence[int] | Integers) -> float:
    """In the best form, and above that of the child with no parents and one intercept."""
    return score_blocks(score, child, np.array(parents, np.int32), *_NO_CANDIDATES)


def scores_by_form(score: BlockScore, parents: Flags) -> Reals:
    """At `[form, child]`, the score of each family of the DAG `parents[child, parent]`."""
    scores = np.empty_like(score.form_costs)
    for form, only in enumerate(np.eye(len(scores), dtype=bool)):
        in_form = score._replace(form_costs=np.where(only[:, None], score.form_costs, np.inf))
        for child, family in enumerate(parents):
            scores[form, child] = family_score(in_form, child, np.flatnonzero(family))
    return scores


def with_ridge(matrix: Reals) -> Reals:
    """Rounding or noise in the sums can leave negative eigenvalues, which are raised to zero."""
    try:
        linalg.cho_factor(plus_diagonal(matrix, RIDGE / 2).T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        matrix = (vectors * np.maximum(values, 0)) @ vectors.T
    return plus_diagonal(matrix, RIDGE)


def _bits_of_wide(widths: Integers) -> Integers:
    """The widest blocks count as wide, as far as the matrices of all their subsets have room."""
    wide = [v for v in np.argsort(-widths, kind="stable")[:_MOST_WIDE] if widths[v] >= _WIDE_FROM]
    while wide and 2 ** len(wide) * (widths.sum() - widths[wide].sum()) ** 2 > _MOST_NUMBERS:
        wide.pop()
    bits = np.zeros_like(widths)
    bits[wide] = 2 ** np.arange(len(wide))
    return bits


def _given_each_subset(scatters: list[Reals], bits_of_columns: Integers) -> tuple[Reals, Reals]:
    """The `matrices` and `log_dets` of a score: Schur complements, by Cholesky's factor."""
    narrow = np.flatnonzero(bits_of_columns == 0)
    if not bits_of_columns.any():
        return np.array([scatters]), np.zeros((1, len(scatters)))
    log_dets = np.empty((np.bitwise_or.reduce(bits_of_columns) + 1, len(scatters)))
    matrices = np.empty((*log_dets.shape, len(narrow), len(narrow)))
    for subset, form in np.ndindex(log_dets.shape):
        scatter, wide = scatters[form], np.flatnonzero(bits_of_columns & subset)
        factor = np.linalg.cholesky(scatter[np.ix_(wide, wide)])
        shared = scatter[np.ix_(wide, narrow)]
        explained = linalg.solve_triangular(factor, shared, lower=True) if shared.size else shared
        matrices[subset, form] = scatter[np.ix_(narrow, narrow)] - explained.T @ explained
        log_dets[subset, form] = 2 * np.log(factor.diagonal()).sum()
    return matrices, log_dets


@part_of_kernel
def _factorise(matrix: Reals, size: int) -> None:
    """Replace the lower triangle by its Cholesky factor."""
    # Unsigned indices spare a check for negative ones at each step.
    for column in range(np.uint64(size)):
        scale = 1.0
        for row in range(column, np.uint64(size)):
            left = matrix[row, column]
            for k in range(column):
                left -= matrix[row, k] * matrix[column, k]
            if row == column:
                left = max(left, RIDGE / 2)
                scale = 1 / math.sqrt(left)
            matrix[row, column] = left * scale


@part_of_kernel
def _log_det(matrix: Reals, columns: Integers, given: int, count: int, factor: Reals) -> float:
    """The log determinant of `columns[given:count]`, given the columns before them."""
    for row in range(count):
        for column in range(row + 1):
            factor[row, column] = matrix[columns[row], columns[column]]
    _factorise(factor, count)
    total = 0.0
    for row in range(given, count):
        total += 2 * math.log(factor[row, row])
    return total


@part_of_kernel
def _log_det_across(
    matrix: Reals, columns: Integers, given: int, count: int, factor: Reals, left: Reals
) -> float:
    """As `_log_det`, but each row of the factor is carried across the whole matrix.

    Under a column outside the family, `factor` gets the row that would append it. Under one inside,
    it gets the column of the inverse factor. `left` is the diagonal less the squares of the first
    `given` rows, and then of all rows. The diagonal counts as zero inside the family.
    """
    width, total = len(matrix), 0.0
    for k in range(width):
        left[0, k] = matrix[k, k]
    for row in range(count):
        column = columns[row]
        for k in range(width):
            factor[row, k] = matrix[column, k]
        pivot = matrix[column, column]
        for earlier in range(row):
            factor[row, columns[earlier]] = 0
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
            total += math.log(pivot)
    for row in range(given):
        for k in range(width):
            left[0, k] -= factor[row, k] ** 2
    for k in range(width):
        left[1, k] = left[0, k]
    for row in range(given, count):
        for k in range(width):
            left[1, k] -= factor[row, k] ** 2
    return total


@part_of_kernel
def _score_forms(
    score: BlockScore,
    child: int,
    parents: Indices,
    columns: Integers,
    factors: Reals,
    lefts: Reals,
    values: Reals,
) -> tuple[float, int]:
    """The family's best score, and its parents' subset of the wide blocks.

    Leaves each form's value. If there are `lefts`, it also leaves what `_log_det_across` does.
    """
    matrices, log_dets, bits, starts = score.matrices, score.log_dets, score.bits, score.starts
    subset, cost = 0, 0.0
    for parent in parents:
        subset |= bits[parent]
        cost += score.edge_costs[child, parent]
    given = count = 0
    for place in range(len(parents) + 1):
        variable = parents[place] if place < len(parents) else child
        given = count
        for column in range(starts[variable], starts[variable + 1]):
            columns[count] = column
            count += 1
    best = -np.inf
    for form in range(len(values)):
        matrix, factor = matrices[subset, form], factors[form]
        if bits[child]:
            # It has no column here, so its fit is the family's determinant over the parents'.
            whole, first = subset | bits[child], int(np.int64(0))
            log_det = log_dets[whole, form] - log_dets[subset, form]
            log_det += _log_det(matrices[whole, form], columns, first, count, factor)
            log_det -= _log_det(matrix, columns, first, count, factor)
        elif len(lefts):
            log_det = _log_det_across(matrix, columns, given, count, factor, lefts[form])
        else:
            log_det = _log_det(matrix, columns, given, count, factor)
        values[form] = -score.half_rows * log_det - cost - score.form_costs[form, child]
        best = max(best, values[form])
    return best, subset


@part_of_kernel
def _block_ratio(
    matrix: Reals, factor: Reals, given: int, start: int, width: int, inside: bool, work: Reals
) -> float:
    """What `left[0] / left[1]` is for one column, for a block: a ratio of two determinants."""
    for a in range(np.uint64(width)):
        for b in range(a + np.uint64(1)):
            first, second = np.uint64(start) + a, np.uint64(start) + b
            value = 0.0 if inside else matrix[first, second]
            for row in range(given):
                value -= factor[row, first] * factor[row, second]
            work[0, a, b] = -value if inside else value
            for row in range(np.uint64(given), np.uint64(len(factor))):
                value -= factor[row, first] * factor[row, second]
            work[1, a, b] = -value if inside else value
    _factorise(work[0], width)
    _factorise(work[1], width)
    ratio = 1.0
    for pivot in range(width):
        ratio *= work[0, pivot, pivot] / work[1, pivot, pivot]
    return ratio**2


@scoring_kernel
def score_blocks(
    score: BlockScore, child: int, parents: Indices, candidates: Indices, gains: Reals
) -> float:
    """The `family` of a `Scorer`. It leaves out most losses."""
    matrices, _, bits, widths, starts, widest, _, costs, half_rows, most_columns, bars = score
    room, given = most_columns - widths[child], 0
    for parent in parents:
        room -= widths[parent]
        given += starts[parent + 1] - starts[parent]
        if bars and room < 0 < widths[parent]:
            return -np.inf
    count = given + starts[child + 1] - starts[child]
    _, n_forms, _, width = matrices.shape
    columns, values = np.empty(count + widest, np.int64), np.empty(n_forms)
    factors = np.empty((n_forms, len(columns), width if len(candidates) else len(columns)))
    lefts = np.empty((n_forms if len(candidates) and not bits[child] else 0, 2, width))
    best, subset = _score_forms(score, child, parents, columns, factors, lefts, values)
    if not len(candidates):
        return best

    is_parent = np.zeros(len(widths), np.bool_)
    for parent in parents:
        is_parent[parent] = True
    work = np.empty((2, widest, widest))
    for form in range(len(lefts)):
        matrix, factor, left = matrices[subset, form], factors[form, :count], lefts[form]
        behind = best - values[form]
        for place in range(len(candidates)):
            other = np.uint32(candidates[place])
            start, inside = starts[other], is_parent[other]
            added = starts[other + 1] - start
            if added == 0 or (added > room and not inside):
                continue
            if added == 1:
                ratio = left[0, start] / left[1, start]
            else:
                ratio = _block_ratio(matrix, factor, given, start, added, inside, work)
            needed = behind + (-costs[child, other] if inside else costs[child, other])
            # Most changes fail on log(ratio) <= ratio - 1, which saves the logarithm.
            if half_rows * (ratio - 1) > needed and ratio > 0:
                gains[place] = max(gains[place], half_rows * math.log(ratio) - needed)

    # With a wide block at either end, the changed family is scored anew.
    if len(matrices) > 1:
        trial = np.empty(len(parents) + 1, np.int32)
        for place, other in enumerate(candidates):
            fits = is_parent[other] or 0 < widths[other] <= room
            if fits and (bits[child] or bits[other]):
                changed = trial[: toggled(parents, other, trial)]
                value, _ = _score_forms(score, child, changed, columns, factors, lefts[:0], values)
                gains[place] = value - best
    return best
