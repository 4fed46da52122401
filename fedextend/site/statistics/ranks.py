"""The empirical copula, and bases built on it. Matrices are laid out as [feature, row]."""

import numpy as np
from scipy.special import ndtri

from fedextend.arrays import Array, Reals
from fedextend.runtime import kernel

# A site with fewer complete rows than this takes no part in a test on ranks.
FEWEST_ROWS = 8


@kernel
def fill_copula(values: Reals, order: Array, tolerance: float, copula: Reals) -> None:
    """Average ranks over n + 1, from the sorting order. Values within `tolerance` tie."""
    n, start = len(values), 0
    while start < n:
        end = start + 1
        while end < n and not values[order[end]] - values[order[end - 1]] > tolerance:
            end += 1
        for position in range(start, end):
            copula[order[position]] = (start + end + 1) / (2 * n + 2)
        start = end


def copula_of(values: Reals, tolerance: float = 0.0) -> Reals:
    copula = np.empty(len(values))
    fill_copula(np.ascontiguousarray(values), np.argsort(values), tolerance, copula)
    return copula


@kernel
def cosines(copula: Reals, count: int) -> Reals:
    """cos(jπu) for j = 1 to `count`, by the recurrence of Chebyshev polynomials."""
    series = np.empty((count, len(copula)))
    for j in range(count):
        for row in range(len(copula)):
            if j == 0:
                series[j, row] = np.cos(np.pi * copula[row])
            else:
                before_last = series[j - 2, row] if j > 1 else 1.0
                series[j, row] = 2 * series[0, row] * series[j - 1, row] - before_last
    return series


def score_series(copula: Reals, count: int) -> Reals:
    """The normal score, then the cosines from the second on."""
    series = cosines(copula, count)
    series[0] = ndtri(copula)
    return series


def indicators(codes: Reals) -> Reals:
    """One row for each level that occurs, the most common first."""
    levels, counts = np.unique(codes, return_counts=True)
    return (codes == levels[np.argsort(-counts, kind="stable"), None]).astype(np.float64)


def whiten(features: Reals, negligible: float) -> Reals:
    """An orthonormal basis of the centred features, less the directions with little variance."""
    centred = features - features.mean(axis=1, keepdims=True)
    triangle = np.asarray(np.linalg.qr(centred.T, mode="r"))
    directions, spreads, _ = np.linalg.svd(triangle.T, full_matrices=False)
    kept = spreads**2 > max(negligible * spreads[0] ** 2, 1e-20 * features.shape[1])
    return (directions[:, kept] / spreads[kept]).T @ centred
