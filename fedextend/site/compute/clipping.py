"""Sums on which no row has more than a stated influence. They are exact, in integers."""

import math
from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.protocol import sensitivity
from fedextend.protocol.sensitivity import UNIT
from fedextend.secure import noise

# Products of so many clipped rows stay below 2⁵³, so floats add them exactly.
_BLOCK_ROWS = 2**14
# How far a site's mean is expected to lie from the study's, as a variance.
_SITE_VARIANCE = 0.3


def clipped(rows: Reals, longest: int) -> Iterator[Reals]:
    """Blocks of the rows in whole units, each of a squared length of at most `longest`."""
    for start in range(0, len(rows), _BLOCK_ROWS):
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


def noisy_mean(rows: Reals, is_value: Flags, gap_of: Integers, rho: float) -> tuple[Reals, float]:
    """The site's mean of each value term and its rows, private at `rho` on their own.

    `gap_of` has, for each term, the term that marks its gaps, or -1. A mean that is mostly noise
    is shrunk to the study's, which is zero.
    """
    sums, weight, moved = mean_sums(rows, int(is_value.sum()))
    scale = noise.part_scale(moved, rho, 1)
    noisy = noise.with_noise(sums, scale)
    count, totals = max(noisy[-1] / weight, 0), noisy[:-1] / UNIT
    present = np.maximum(count - np.append(totals, 0)[gap_of], 0)
    return is_value * totals * present / (present**2 + (scale / UNIT) ** 2 / _SITE_VARIANCE), count
