"""The generalised Cochran–Mantel–Haenszel statistic.

A side is measured by the indicators of all its levels but the last, or for a trend by the level's
position. A contrast is a measure of X times one of Y, with X varying fastest.
"""

import numpy as np

from fedextend.arrays import Flags, Indices, Integers, Reals, symmetric
from fedextend.runtime import kernel, part_of_kernel
from fedextend.stats.strata import fill_margins


@part_of_kernel
def _measure(margin: Integers, total: int, trend: bool, means: Reals, spread: Reals) -> None:
    """Fill in the means and the covariance of one side's measures, over a stratum's rows."""
    if trend:
        means[0] = spread[0, 0] = 0.0
        for level in range(len(margin)):
            means[0] += level * margin[level] / total
        for level in range(len(margin)):
            spread[0, 0] += (level - means[0]) ** 2 * margin[level] / total
        return
    for i in range(len(means)):
        means[i] = margin[i] / total
    for i in range(len(means)):
        for j in range(len(means)):
            spread[i, j] = means[i] * ((i == j) - means[j])


@kernel
def add_deviations(
    counts: Integers, levels: Integers, widths: Integers, trend: Indices, sums: Reals
) -> None:
    """Add each contrast's observed less expected sum, then their covariance's upper triangle.

    `counts` is laid out as [stratum, y, x]. The next three have an entry for X and one for Y.
    """
    (x_levels, y_levels), (x_width, y_width) = levels, widths
    xs, ys = np.empty(x_levels, np.int64), np.empty(y_levels, np.int64)
    x_means, x_spread = np.empty(x_width), np.empty((x_width, x_width))
    y_means, y_spread = np.empty(y_width), np.empty((y_width, y_width))
    for start in range(0, len(counts), x_levels * y_levels):
        cells = counts[start : start + x_levels * y_levels]
        total = fill_margins(cells, xs, ys)
        if total < 2:
            continue
        for y in range(y_levels if trend[1] else y_width):
            for x in range(x_levels if trend[0] else x_width):
                gap = cells[y * x_levels + x] - xs[x] * ys[y] / total
                contrast = (0 if trend[1] else y) * x_width + (0 if trend[0] else x)
                sums[contrast] += gap * (x if trend[0] else 1) * (y if trend[1] else 1)
        _measure(xs, total, trend[0] > 0, x_means, x_spread)
        _measure(ys, total, trend[1] > 0, y_means, y_spread)
        at, scale = x_width * y_width, total * total / (total - 1)
        for y in range(y_width):
            for x in range(x_width):
                for other_y in range(y, y_width):
                    for other_x in range(x if other_y == y else 0, x_width):
                        sums[at] += scale * y_spread[y, other_y] * x_spread[x, other_x]
                        at += 1


def cmh_statistics(
    sums: Reals, x_width: int, y_width: int, rounding: float
) -> tuple[Reals, Integers, Flags]:
    """For each row of sums: the statistic, the covariance's rank, and whether a cell is too rare.

    The statistic is dᵀ V⁻ d, for the summed deviations d and their covariance V, as in R's
    `mantelhaen.test(correct=FALSE)`.
    `rounding` is the size of the error in one sum. A variance that it could explain is none.
    """
    size = x_width * y_width
    covariances = symmetric(sums[:, size:], size)
    variances, directions = np.linalg.eigh(covariances)
    noise = np.maximum(2 * rounding * np.sqrt(size), 1e-13 * variances[:, -1:])
    real = variances > noise
    along = np.einsum("nij,ni->nj", directions, sums[:, :size])
    statistics = (along**2 / np.where(real, variances, np.inf)).sum(axis=1)
    # The last level's cells are minus the sum of the others.
    cells = np.kron(*(np.vstack([np.eye(width), np.ones(width)]) for width in (y_width, x_width)))
    of_cells = ((cells @ covariances) * cells).sum(axis=2)
    rare = (of_cells > noise * cells.sum(axis=1)) & (of_cells < 1)
    return statistics, real.sum(axis=1), rare.any(axis=1)
