"""The kinds of array that the package passes around."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Indices: TypeAlias = np.ndarray[Any, np.dtype[np.int32]]
Integers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Reals: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Flags: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]

_BLOCK_NUMBERS = 2**17
_FEWEST_BLOCK_ROWS = 1024


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Stretches of rows whose numbers stay in the processor's cache, unless they are very wide."""
    step = max(_BLOCK_NUMBERS // max(width, 1), _FEWEST_BLOCK_ROWS)
    return (slice(start, start + step) for start in range(0, rows, step))


def where_true(values: Array, flags: Flags) -> Array:
    """`values[flags]`, without the copy if that is all of them."""
    return values if flags.all() else values[flags]


def upper_triangle(width: int) -> Flags:
    """As an index it gives the entries row by row, faster than `np.triu_indices` does."""
    return ~np.tri(width, k=-1, dtype=bool)


def symmetric(upper: Array, width: int) -> Reals:
    """The matrix whose upper triangle, row by row, is the last axis of `upper`."""
    places, cells = np.empty((width, width), np.intp), upper_triangle(width)
    places[cells] = places.T[cells] = np.arange(width * (width + 1) // 2)
    return upper.take(places, axis=-1).astype(float, copy=False)
