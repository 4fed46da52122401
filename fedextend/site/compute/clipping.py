"""Sums on which no person has more than a stated influence. They are exact, in integers.

`people` has the number of each row's person. Without it, each row is a person.
"""

import math
from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.protocol import sensitivity
from fedextend.protocol.sensitivity import UNIT
from fedextend.runtime import until_halted
from fedextend.stats.covariance import by_cluster

# Products of so many clipped rows stay below 2⁵³, so floats add them exactly.
_BLOCK_ROWS = 2**14


def clipped(rows: Reals, longest: int, people: Integers | None = None) -> Iterator[Reals]:
    """Blocks of the rows in whole units. A person's squared lengths add up to at most `longest`."""
    rows = _finite(rows) * UNIT
    lengths = (rows * rows).sum(axis=1)
    if people is not None:
        lengths = np.bincount(people, lengths)[people]
    # Rounding is towards zero, and the factor leaves room for the error in the length.
    factors = np.minimum(1, np.sqrt(longest / np.maximum(lengths, 1)) * (1 - 1e-9))
    for start in until_halted(range(0, len(rows), _BLOCK_ROWS)):
        block = slice(start, start + _BLOCK_ROWS)
        yield np.trunc(rows[block] * factors[block, None])


def totals(rows: Reals, longest: int, people: Integers | None) -> Integers:
    """The sum of the people's own sums, each clipped."""
    blocks = clipped(by_cluster(_finite(rows), people), longest)
    return np.sum([block.sum(axis=0).astype(np.int64) for block in blocks], axis=0)


def products(rows: Reals, longest: int, people: Integers | None) -> Integers:
    """The weighted upper triangle of the clipped rows' cross-products."""
    width = rows.shape[1]
    total = np.zeros((width, width), np.int64)
    for block in clipped(rows, longest, people):
        total += (block.T @ block).astype(np.int64)
    weights = np.where(np.eye(width), sensitivity.DIAGONAL_WEIGHT, sensitivity.OTHER_WEIGHT)
    return (weights * total)[np.triu_indices(width)]


def mean_sums(
    rows: Reals, weights: Reals, people: Integers | None, n_value_terms: int
) -> tuple[Integers, int, float]:
    """The clipped sums, then the people times a weight; that weight; and the sensitivity.

    The `weights` of one person's rows add up to at most 1.
    """
    # Rows about the study's mean are longer than rows about the site's.
    longest = 2 * sensitivity.longest_row(n_value_terms)
    weight = math.isqrt(longest // 8)
    sums = totals(rows * weights[:, None], longest, people)
    count = int(np.trunc(weight * weights).sum())
    return np.append(sums, count), weight, math.sqrt(longest + weight**2)


def _finite(rows: Reals) -> Reals:
    return np.nan_to_num(rows).clip(-1e9, 1e9)
