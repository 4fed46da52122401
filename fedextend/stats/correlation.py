"""Fisher's z for partial correlations."""

import numpy as np

from fedextend.arrays import Reals

# A variable with less than this share of its variance left is fixed by the others.
_COLLINEAR = 1e-11


def fisher_z(scatter: Reals, rows: float) -> float | None:
    """The z-score of the first two variables given the rest, from centred cross-products.

    z = √(n − |Z| − 3) · atanh(r), for the partial correlation r.
    None where there is no test: too few rows, or x or y is constant given the rest.
    """
    left = scatter.copy()
    floor = _COLLINEAR * np.maximum(np.diag(scatter), 0)
    conditioned = 0
    for pivot in range(2, len(left)):
        if left[pivot, pivot] > floor[pivot]:
            left -= np.outer(left[pivot], left[pivot]) / left[pivot, pivot]
            conditioned += 1
    if rows - conditioned - 3 <= 0 or left[0, 0] <= floor[0] or left[1, 1] <= floor[1]:
        return None
    largest = 1 - np.finfo(float).eps
    correlation = np.clip(left[0, 1] / np.sqrt(left[0, 0] * left[1, 1]), -largest, largest)
    return float(np.sqrt(rows - conditioned - 3) * np.arctanh(correlation))
