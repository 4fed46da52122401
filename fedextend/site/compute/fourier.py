"""Random Fourier features, which FedIT-CS and FUIT share."""

import numpy as np

from fedextend.arrays import Array, Reals
from fedextend.site.table.sample import columns_of


def fourier_features(points: Reals, count: int, rng: np.random.Generator) -> Reals:
    """cos(wᵀx + b) for standard normal w, of points given as [dimension, row]."""
    frequencies = rng.standard_normal((count, len(points)))
    return np.cos(frequencies @ points + rng.uniform(-np.pi, np.pi, (count, 1)))


def sides_of(item: Array, side: int) -> tuple[list[int], list[int], list[int]]:
    """The columns of X, of Y and of Z."""
    return columns_of(item[:side]), columns_of(item[side : 2 * side]), columns_of(item[2 * side :])
