"""The kinds of array that the package passes around."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Indices: TypeAlias = np.ndarray[Any, np.dtype[np.int32]]
Integers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Reals: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Flags: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]


def upper_triangle(width: int) -> Flags:
    """As an index it gives the entries row by row, faster than `np.triu_indices` does."""
    return ~np.tri(width, k=-1, dtype=bool)


def symmetric(upper: Array, width: int) -> Reals:
    """The matrix whose upper triangle, row by row, is the last axis of `upper`."""
    matrix = np.empty((*upper.shape[:-1], width, width))
    rows, columns = np.triu_indices(width)
    matrix[..., rows, columns] = matrix[..., columns, rows] = upper
    return matrix
