"""Sums on which no row has more than a stated influence. They are exact, in integers."""

import math
from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.protocol import sensitivity
from fedextend.protocol.sensitivity import UNIT
from fedextend.runtime import until_halted

# Products of so many clipped rows stay below 2⁵³, so floats add them exactly.
_BLOCK_ROWS = 2**14


def clipped(rows: Reals, longest: int) -> Iterator[Reals]:
    """Blocks of the rows in whole units, each of a squared length of at most `longest`."""
    for start in until_halted(range(0, len(rows), _BLOCK_ROWS)):
        block = np.nan_to_num(rows[start : start + _BLOCK_ROWS]).clip(-1e9, 1e9) * UNIT
        lengths = np.maximum((block * block).sum(axis=1, keepdims=True), 1)
        # Rounding is towards zero, and the factor leaves room for the error in the length.
        yield np.trunc(block * np.minimum(1, np.sqrt(longest / lengths) * (1 - 1e-9)))


def products(rows: Reals, n_value_terms: int) -> Integers:
    """The weighted upper triangle of the clipped rows' cross-products."""
    width = rows.shape[1]
    total = np.zeros((width, width), np.int64)
    for block in clipped(rows, sensitivity.longest_row(n_value_terms)):
        total += (block.T @ block).astype(np.int64)
    weights = np.where(np.eye(width), sensitivity.DIAGONAL_WEIGHT, sensitivity.OTHER_WEIGHT)
    return (weights * total)[np.triu_indices(width)]


def mean_sums(rows: Reals, n_value_terms: int) -> tuple[Integers, int, float]:
    """The clipped rows' sums, then their number times a weight; that weight; the sensitivity."""
    # Rows about the study's mean are longer than rows about the site's.
    longest = 2 * sensitivity.longest_row(n_value_terms)
    weight = math.isqrt(longest // 8)
    sums = np.zeros(rows.shape[1], np.int64)
    for block in clipped(rows, longest):
        sums += block.sum(axis=0).astype(np.int64)
    return np.append(sums, weight * len(rows)), weight, math.sqrt(longest + weight**2)
