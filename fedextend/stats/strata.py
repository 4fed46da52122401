"""G² and chi-square over many strata, judged by their moments given each stratum's margins.

A small table's statistic is biased, and over many strata the biases add up faster than the spread.
So the stratified p-value does not come from `statistic` and `dof`, which stay the classic sums.
Each stratum adds a score, and the score's mean, variance and third moment given the stratum's
margins:

- Where every cell expects 10 rows, the score is the statistic with the moments of chi-square, after
  Williams's correction for G² and a factor (n − 1) / n for Pearson's.
- Elsewhere it is Pearson's statistic with its exact moments, for G² too, whose moments have no
  closed form. Rare levels are weighed down until no (O − E)² is divided by less than ½, because one
  chance meeting of two rare levels would otherwise outweigh the other cells.

The p-value is the tail of the shifted gamma with those moments, with a continuity correction for
the cells that were weighed down. Well-filled tables give the classic p-value, but for those two
factors. A single small table has few possible values, so its level can be up to about twice the
nominal one.
"""

import math

import numpy as np
from scipy.special import gammaincc

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.limits import ROWS_PER_CELL
from fedextend.runtime import kernel, part_of_kernel
from fedextend.stats.contingency import table_statistic
from fedextend.stats.shuffling import N_SUMS, cumulants, margin_sums

# From this expected count in every cell on, a stratum's statistic is as good as chi-square.
WELL_FILLED = 10.0
# No cell's (O − E)² is divided by less. Otherwise one chance meeting of two rare levels outweighs
# all other cells, and no three moments describe the sum.
LEAST_DIVISOR = 0.5
# A sum that is skewed less, or to the left, is taken to be normal.
_LEAST_SKEWNESS = 1e-3


@kernel
def fill_margins(cells: Integers, x_margin: Integers, y_margin: Integers) -> int:
    """For one stratum laid out as [y, x]. Returns its rows."""
    total = 0
    for x in range(len(x_margin)):
        x_margin[x] = 0
    for y in range(len(y_margin)):
        y_total = 0
        for x in range(len(x_margin)):
            x_margin[x] += cells[y * len(x_margin) + x]
            y_total += cells[y * len(x_margin) + x]
        y_margin[y] = y_total
        total += y_total
    return total


@part_of_kernel
def _seen_and_rarest(margin: Integers, total: int) -> tuple[int, int]:
    seen, rarest = 0, total
    for count in margin:
        if count:
            seen, rarest = seen + 1, min(rarest, count)
    return seen, rarest


@part_of_kernel
def _williams_factor(margin: Integers, total: int) -> float:
    """n Σ 1/count − 1. Williams divides G² by 1 + the two margins' product / (6 n dof)."""
    factor = -1.0
    for count in margin:
        if count:
            factor += total / count
    return factor


@part_of_kernel
def _damped_pearson(
    cells: Integers, xs: Integers, ys: Integers, total: int, x_floor: float, y_floor: float
) -> float:
    """n Σ (O − E)² / (X's margin × Y's), with each margin raised to its floor."""
    value = 0.0
    for y in range(len(ys)):
        share, row = ys[y] / total, 0.0
        for x in range(len(xs)):
            row += (cells[y * len(xs) + x] - xs[x] * share) ** 2 / max(xs[x], x_floor)
        value += row / max(ys[y], y_floor)
    return total * value


@kernel
def batch_moments(
    counts: Integers,
    sizes: Integers,
    tables: Indices,
    levels: Integers,
    pearson: bool,
    weights: Reals,
) -> Reals:
    """For tables that lie end to end: a score, and its mean, variance and third central moment.

    A well-filled stratum scores its statistic, rescaled to the mean of chi-square. Any other scores
    Pearson's, since G² has no exact moments short of listing the tables.
    """
    found = np.zeros((len(tables), 4))
    margins, scratch = np.empty(2 * max(levels), np.int64), np.empty(2 * max(levels), np.int64)
    x_sums, y_sums = np.empty(N_SUMS), np.empty(N_SUMS)
    end = 0
    for item in range(len(tables)):
        x_levels, y_levels = levels[tables[item, 0]], levels[tables[item, 1]]
        xs, ys = margins[:x_levels], margins[x_levels : x_levels + y_levels]
        first, end = end, end + sizes[item]
        for start in range(first, end, x_levels * y_levels):
            cells = counts[start : start + x_levels * y_levels]
            total = fill_margins(cells, xs, ys)
            x_seen, x_rarest = _seen_and_rarest(xs, total)
            y_seen, y_rarest = _seen_and_rarest(ys, total)
            if x_seen < 2 or y_seen < 2:
                continue
            if x_rarest * y_rarest >= WELL_FILLED * total:
                score, dof, _ = table_statistic(cells, x_levels, y_levels, pearson, scratch)
                bias = _williams_factor(xs, total) * _williams_factor(ys, total) / (6 * total * dof)
                score /= total / (total - 1) if pearson else 1 + bias
                mean, variance, third = 1.0 * dof, 2.0 * dof, 8.0 * dof
            else:
                least = LEAST_DIVISOR * total
                x_floor = least / max(y_rarest, math.sqrt(least))
                y_floor = least / max(x_rarest, math.sqrt(least))
                score = _damped_pearson(cells, xs, ys, total, x_floor, y_floor)
                margin_sums(xs, total, x_floor, x_sums)
                margin_sums(ys, total, y_floor, y_sums)
                mean, variance, third = cumulants(x_sums, y_sums, total, weights)
            found[item, 0] += score
            found[item, 1] += mean
            found[item, 2] += variance
            found[item, 3] += third
    return found


def moment_pvalues(moments: Reals, dofs: Integers) -> Reals:
    """Upper tails of the shifted gamma with these moments, which for chi-square's is chi-square.

    With z the standardised score and a = 4 / skewness², p = Q(a, a + z √a).
    """
    scores, means, variances, thirds = moments.T
    varies = (dofs > 0) & (variances > 0)
    spreads = np.sqrt(np.where(varies, variances, 1))
    # Damped cells move the score in steps. Correct by half a step, times their share of the cells.
    damped = np.maximum(1 - means / np.maximum(dofs, 1), 0)
    z = (scores - means - damped / (2 * LEAST_DIVISOR)) / spreads
    root = 2 / np.maximum(thirds / spreads**3, _LEAST_SKEWNESS)
    return np.where(varies, gammaincc(root**2, np.maximum(root * (root + z), 0)), 1.0)


@kernel
def too_sparse(counts: Integers, sizes: Integers, tables: Indices, levels: Integers) -> Flags:
    """Whether chi-square is a poor guide to each of the tables that lie end to end.

    It is if a fifth of the cells expect under one row, or if those that expect under five are half
    of all, or so many that their biases, of about 0.1 each, add up to a fifth of the spread.
    So it is if most rows are alone in their strata.
    """
    sparse = np.zeros(len(tables), np.bool_)
    margins = np.empty(2 * max(levels), np.int64)
    end = 0
    for item in range(len(tables)):
        x_levels, y_levels = levels[tables[item, 0]], levels[tables[item, 1]]
        xs, ys = margins[:x_levels], margins[x_levels : x_levels + y_levels]
        first, end = end, end + sizes[item]
        cells = thin = nearly_empty = dof = rows = alone = 0
        for start in range(first, end, x_levels * y_levels):
            total = fill_margins(counts[start : start + x_levels * y_levels], xs, ys)
            rows, alone = rows + total, alone + (total == 1)
            x_seen, x_rarest = _seen_and_rarest(xs, total)
            y_seen, y_rarest = _seen_and_rarest(ys, total)
            if x_seen < 2 or y_seen < 2:
                continue
            cells, dof = cells + x_seen * y_seen, dof + (x_seen - 1) * (y_seen - 1)
            if x_rarest * y_rarest < ROWS_PER_CELL * total:
                for y_count in ys:
                    for x_count in xs:
                        thin += 0 < x_count * y_count < ROWS_PER_CELL * total
                        nearly_empty += 0 < x_count * y_count < total
        most_thin = min(cells / 2, 2 * math.sqrt(2 * dof))
        sparse[item] = 5 * nearly_empty > cells or thin > most_thin or 2 * alone > rows > 1
    return sparse
