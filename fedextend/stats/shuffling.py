"""Exact moments of Σ (O − E)² / (a row's divisor × a column's), given a table's margins.

That sum is Σ A[s, t] B[πs, πt] over pairs of rows, where the centred matrices A and B say which
rows share a level of X and of Y, and π is a shuffle. Its k-th power sums over 2k row indices. Sort
the terms by which indices are equal, and each mean is a sum over A times the same sum over B.
"""

import functools
import itertools

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.runtime import kernel

# A sum of products of entries of A, as (entries, free indices, diagonal entries). These are all in
# which no index occurs just once; the others are zero, because A is centred.
_SUMS = (
    (1, 1, 1),
    *((2, 1, 2), (2, 2, 2), (2, 2, 0)),
    *((3, 1, 3), (3, 2, 3), (3, 2, 1), (3, 2, 0), (3, 2, 2), (3, 3, 3), (3, 3, 1), (3, 3, 0)),
)
N_SUMS = len(_SUMS)
_MOST_INDICES = 6


@functools.cache
def moment_weights() -> Reals:
    """Entry [k, i, j] weighs sum i of A times sum j of B, in the terms with k + 1 distinct rows."""
    weights = np.zeros((_MOST_INDICES, N_SUMS, N_SUMS))
    for power in (1, 2, 3):
        patterns = _patterns(2 * power)
        free = np.zeros((len(patterns), N_SUMS))
        for row, pattern in enumerate(patterns):
            if min(map(pattern.count, pattern)) > 1:
                diagonal = sum(s == t for s, t in zip(pattern[::2], pattern[1::2], strict=True))
                free[row, _SUMS.index((power, max(pattern) + 1, diagonal))] = 1
        # A sum over free indices adds up the sums over distinct ones of every coarser pattern.
        equal = np.array([[s == t for s, t in itertools.combinations(p, 2)] for p in patterns])
        coarser = (equal[:, None] <= equal[None]).all(axis=2)
        for pattern, distinct in zip(patterns, np.linalg.solve(coarser, free).round(), strict=True):
            weights[max(pattern)] += np.outer(distinct, distinct)
    return weights


def _patterns(length: int) -> list[tuple[int, ...]]:
    """Every way in which so many indices can be equal, numbered by first appearance."""
    patterns: list[tuple[int, ...]] = [(0,)]
    for _ in range(length - 1):
        patterns = [(*pattern, last) for pattern in patterns for last in range(max(pattern) + 2)]
    return patterns


@kernel
def margin_sums(margin: Integers, total: int, floor: float, sums: Reals) -> None:
    """Fill in `_SUMS` for a margin whose divisors are its counts, raised to `floor`.

    For rows at levels i and j, A is [i = j] / divisor[i] − shift[i] − shift[j].
    """
    cubes = m1 = m2 = m3 = 0.0
    for count in margin:
        if count:
            eigenvalue, share = min(count / floor, 1.0), count / total
            cubes += eigenvalue**3
            m1 += share * eigenvalue
            m2 += share * eigenvalue**2
            m3 += share * eigenvalue**3
    # Sums over the rows, of powers of the diagonal (d) and of the shift (g).
    d1 = d2 = d3 = g1 = g2 = g3 = dg = dgg = level2 = level_d = level3 = level_dd = 0.0
    for count in margin:
        if count:
            inverse = 1 / max(count, floor)
            g = (inverse * count - m1 / 2) / total
            d = inverse - 2 * g
            d1 += count * d
            d2 += count * d**2
            d3 += count * d**3
            g1 += count * g
            g2 += count * g**2
            g3 += count * g**3
            dg += count * d * g
            dgg += count * d * g**2
            # What the pairs of rows within this level add.
            pairs = float(count) ** 2
            level2 += pairs * (d**2 - 4 * g**2)
            level_d += pairs * (d**2 - 4 * g**2) * d
            level3 += pairs * (d**3 + 8 * g**3)
            level_dd += pairs * d**2 * inverse
    squares = 2 * total * g2 + 2 * g1**2 + level2
    sums[0], sums[1], sums[2], sums[3] = d1, d2, d1**2, squares
    sums[4], sums[5] = d3, d1 * d2
    sums[6] = total * dgg + 2 * dg * g1 + d1 * g2 + level_d
    sums[7] = level3 - 2 * total * g3 - 6 * g1 * g2
    sums[8] = level_dd - 2 * d1 * dg
    sums[9], sums[10] = d1**3, d1 * squares
    sums[11] = cubes - 3 * m3 + 3 * m1 * m2 - m1**3


@kernel
def _form(weights: Reals, k: int, x_sums: Reals, y_sums: Reals, start: int, stop: int) -> float:
    value = 0.0
    for i in range(start, stop):
        row = 0.0
        for j in range(start, stop):
            row += weights[k, i, j] * y_sums[j]
        value += row * x_sums[i]
    return value


@kernel
def cumulants(
    x_sums: Reals, y_sums: Reals, total: int, weights: Reals
) -> tuple[float, float, float]:
    """The mean, variance and third central moment of `total` times the sum."""
    first = second = third = 0.0
    chance = 1.0
    for k in range(min(total, _MOST_INDICES)):
        chance /= total - k
        first += chance * _form(weights, k, x_sums, y_sums, 0, 1)
        second += chance * _form(weights, k, x_sums, y_sums, 1, 4)
        third += chance * _form(weights, k, x_sums, y_sums, 4, N_SUMS)
    n = float(total)
    mean, variance = n * first, max(n**2 * (second - first**2), 0.0)
    return mean, variance, n**3 * third - 3 * mean * variance - mean**3
