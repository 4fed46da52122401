"""Seeks, by any decomposable score, the sets that might separate two variables."""

import functools
import itertools

import numpy as np

from fedextend.arrays import Flags, Indices, Reals
from fedextend.runtime import kernel
from fedextend.search.scorer import Scorer

_MOST_SETS = 128


@functools.cache
def sets_among(count: int) -> Flags:
    """As [set, member]: the smallest sets of so many, and those that lack the fewest."""
    sizes = sorted(range(count + 1), key=lambda size: min(size, count - size))
    each = (members for size in sizes for members in itertools.combinations(range(count), size))
    sets = itertools.islice(each, _MOST_SETS)
    return np.array([[place in members for place in range(count)] for members in sets], bool)


def least_gain(
    score: Scorer, parent: int, child: int, others: list[int]
) -> tuple[float, list[int]]:
    """The least that the parent adds to the child's score given some others, and those others."""
    sets, members = sets_among(len(others)), np.array([*others, parent], np.int32)
    gains = np.empty(len(sets))
    _gains_given_each(score, child, members, sets, np.empty_like(members), gains)
    return gains.min(), list(itertools.compress(others, sets[gains.argmin()]))


@kernel
def _gains_given_each(
    score: Scorer, child: int, members: Indices, sets: Flags, room: Indices, gains: Reals
) -> None:
    """The parent is the last of `members`."""
    for row in range(len(sets)):
        size = 0
        for place in range(sets.shape[1]):
            room[size] = members[place]
            size += sets[row, place]
        room[size] = members[-1]
        gains[row] = score.family(score.data, child, room[: size + 1], room[:0], gains)
        gains[row] -= score.family(score.data, child, room[:size], room[:0], gains)
