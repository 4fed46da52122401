"""The empirical copula, and bases built on it. Matrices are laid out as [feature, row]."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from fedextend.arrays import Array, Reals
from fedextend.runtime import kernel, until_halted

# A site with fewer complete rows than this takes no part in a test on ranks.
FEWEST_ROWS = 8
RAREST_LEVEL = 5
# Cosines of one uniform variable are nearly collinear; weaker directions than this are noise.
NEGLIGIBLE_VARIANCE = 1e-12
# Permutations are drawn in blocks of about this many rows in all.
_BLOCK_ROWS = 2**16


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


@kernel
def orthonormalise(functions: Reals, most_kurtosis: float) -> Reals:
    """Centre and orthonormalise in order and in place, dropping the collinear functions.

    With a finite `most_kurtosis`, stop at the first that is collinear or heavy-tailed.
    """
    count, rows = functions.shape
    kept = 0
    for index in range(count):
        current, source = functions[kept], functions[index]
        mean = source.sum() / rows
        for row in range(rows):
            current[row] = source[row] - mean
        for earlier in range(kept):
            other = functions[earlier]
            overlap = np.dot(current, other)
            for row in range(rows):
                current[row] -= overlap * other[row]
        squares = np.dot(current, current)
        is_collinear = squares < 1e-9 * rows
        if most_kurtosis < np.inf:
            fourths = 0.0
            for row in range(rows):
                fourths += current[row] ** 4
            # The first function may be as heavy-tailed as the indicator of a rare level.
            limit = max(most_kurtosis, rows / RAREST_LEVEL) if index == 0 else most_kurtosis
            if is_collinear or rows * fourths > limit * squares**2:
                break
        if not is_collinear:
            scale = 1 / np.sqrt(squares)
            for row in range(rows):
                current[row] *= scale
            kept += 1
    return functions[:kept]


def principal_directions(features: Reals, negligible: float) -> tuple[Reals, Reals]:
    """An orthonormal basis of the centred features and its spreads, the largest first."""
    centred = features - features.mean(axis=1, keepdims=True)
    triangle = np.asarray(np.linalg.qr(centred.T, mode="r"))
    directions, spreads, _ = np.linalg.svd(triangle.T, full_matrices=False)
    kept = spreads**2 > max(negligible * spreads[0] ** 2, 1e-20 * features.shape[1])
    return (directions[:, kept] / spreads[kept]).T @ centred, spreads[kept]


def whiten(features: Reals, negligible: float) -> Reals:
    """An orthonormal basis of the centred features, less the directions with little variance."""
    return principal_directions(features, negligible)[0]


def permutations(
    basis: Reals, count: int, rng: np.random.Generator, keep_first: bool = False
) -> Iterator[Reals]:
    """The basis under so many uniform permutations of its rows, as blocks [draw, feature, row]."""
    rows = basis.shape[1]
    block = max(1, _BLOCK_ROWS // rows)
    for start in until_halted(range(0, count, block)):
        draws = rng.random((min(block, count - start), rows))
        yield permute(basis, draws, keep_first and start == 0)


@kernel
def permute(basis: Reals, draws: Reals, keep_first: bool) -> Reals:
    """The basis under one Fisher–Yates shuffle of its rows for each row of uniform draws."""
    count, rows = draws.shape
    permuted = np.empty((count, len(basis), rows))
    order = np.empty(rows, np.uint32)
    for draw in range(count):
        for row in range(rows):
            other = row if keep_first and draw == 0 else int(draws[draw, row] * (row + 1))
            order[row] = order[other]
            order[other] = row
        for feature in range(len(basis)):
            for row in range(rows):
                permuted[draw, feature, row] = basis[feature, order[row]]
    return permuted
