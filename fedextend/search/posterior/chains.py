"""The kernels of the sampler: Metropolis chains over DAGs, at several heats that swap states.

A move changes the parents of at most two variables. A family is a row that holds the number of
parents, then the parents.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fedextend.arrays import Array, Indices, Integers, Reals
from fedextend.runtime import kernel, part_of_kernel
from fedextend.search.scorer import Scorer

# Of the moves on a pair with no arc, the share that add one. The rest replace another parent.
_ADDING = 0.65
# Of those on an arc, the share that drop it. The rest deal out the parents of its ends.
_DROPPING = 0.2
# The share of deals that turn the arc too, and in which the ends first trade their parents.
_TURNING = 0.75
_TRADING = 0.25
# The highest chance that a deal moves any one parent.
_MOST_MOVED = 0.5
# One parent replaces another only if it is trusted about as much.
_ALIKE = 0.8


class Ladder(NamedTuple):
    """`families[chain, child]`, and room for their scores.

    The chain `rungs[k]` sees the score times `powers[k]`. Draws come from the first rung.
    """

    families: Indices
    scores: Reals
    rungs: Integers
    powers: Reals


class Menu(NamedTuple):
    """`arcs` lists each (parent, child) `weights[parent, child]` times. Others never change.

    A move counts only the share of its gain that `trust` gives the pairs that it changes, and
    a swap of chains the `typical` share. That is exact if all pairs are trusted alike.
    """

    arcs: Integers
    weights: Array
    trust: Reals
    typical: float


class Cache(NamedTuple):
    """Scores of families, with keys as in the order search's `Memo`."""

    codes: Integers
    keys: Integers
    scores: Reals


class Room(NamedTuple):
    """What a move works in. To make these in a kernel would add much to its compiling."""

    trial: Indices
    ends: Integers
    fresh: Reals
    work: Integers


def room_for(size: int, width: int) -> Room:
    trial, work = np.zeros((2, 2 * width), np.int32), np.zeros((2, size + 1), np.int64)
    return Room(trial, np.zeros(2, np.int64), np.zeros(2), work)


@part_of_kernel
def _holds(families: Indices, child: int, parent: int) -> bool:
    found = False
    for place in range(1, families[child, 0] + 1):
        found |= families[child, place] == parent
    return found


@part_of_kernel
def _change_one(
    families: Indices, menu: Menu, parent: int, child: int, trial: Indices, chance: float
) -> float:
    """Drop the parent, add it, or put it in another's place. Gives the odds of the way back."""
    weights, trust = menu.weights, menu.trust
    count, forth = families[child, 0], weights[parent, child]
    dropping = _DROPPING * (forth + weights[child, parent])
    if _holds(families, child, parent):
        leaving, odds = parent, _ADDING * forth / dropping
    elif chance < _ADDING:
        leaving, odds = -1, dropping / (_ADDING * forth)
    elif count:
        leaving = families[child, 1 + int((chance - _ADDING) / (1 - _ADDING) * count) % count]
        alike = _ALIKE < trust[leaving, child] / trust[parent, child] < 1 / _ALIKE
        odds = alike * weights[leaving, child] / forth
    else:
        return 0.0
    trial[0, 0], trial[0, 1] = leaving != parent, parent
    for place in range(1, count + 1):
        if families[child, place] != leaving:
            trial[0, 0] += 1
            trial[0, trial[0, 0]] = families[child, place]
    return odds


@part_of_kernel
def _deal(
    families: Indices, weights: Array, parent: int, child: int, trial: Indices, generator: Any
) -> float:
    """Each other parent of an arc's ends goes to one end or to both, and the arc may turn.

    So one move crosses to a class that single changes reach only through much worse graphs. No
    parent leaves both ends, and therefore the way back has odds of 1, unless the move is barred.
    """
    turning, trading = generator.random() < _TURNING, generator.random() < _TRADING
    moved = generator.random() * _MOST_MOVED
    if turning and not (weights[parent, child] and weights[child, parent]):
        return 0.0
    trial[0, 0], trial[0, 1], trial[1, 0], trial[1, 1] = not turning, parent, turning, child
    for side in range(2):
        end, other_end = (parent, child) if side else (child, parent)
        for place in range(1, families[end, 0] + 1):
            other = families[end, place]
            shared = _holds(families, other_end, other)
            if other == parent or (shared and side):
                continue
            # A bit for each end that has it: 1 for the child, and 2 for the parent.
            old = 3 if shared else 1 + side
            new, chance = 3 - old if trading and not shared else old, generator.random()
            if chance < moved:
                new = (new + (chance < moved / 2)) % 3 + 1
            for row in range(2):
                if (old ^ new) >> row & 1 and not weights[other, parent if row else child]:
                    return 0.0
                if new >> row & 1:
                    trial[row, 0] += 1
                    trial[row, trial[row, 0]] = other
    return 1.0


@part_of_kernel
def _least_trust(families: Indices, trust: Reals, ends: Integers) -> float:
    """A deal rests on every parent of either end, and so does the way back."""
    least = 1.0
    for side in range(2):
        for place in range(1, families[ends[side], 0] + 1):
            parent = families[ends[side], place]
            least = min(least, trust[parent, ends[0]], trust[parent, ends[1]])
    return least


@part_of_kernel
def _closes_cycle(families: Indices, trial: Indices, ends: Integers, work: Integers) -> bool:
    """Whether either end would be its own ancestor. `work` holds a queue, and marks left clear."""
    closes = False
    for start in ends:
        work[0, 0], read, found = start, 0, 1
        while read < found and not closes:
            node = work[0, read]
            row = 0 if node == ends[0] else 1 if node == ends[-1] else -1
            for place in range(1, 1 + (families[node, 0] if row < 0 else trial[row, 0])):
                parent = families[node, place] if row < 0 else trial[row, place]
                closes |= parent == start
                if not work[1, parent]:
                    work[1, parent], work[0, found] = 1, parent
                    found += 1
            read += 1
        for position in range(found):
            work[1, work[0, position]] = 0
    return closes


@kernel
def advance(
    score: Scorer,
    ladder: Ladder,
    menu: Menu,
    cache: Cache,
    room: Room,
    generator: Any,
    steps: int,
    drawn: Indices,
) -> None:
    """For each of `drawn`, move every chain so many steps, swap some, and copy the first."""
    all_families, all_scores, rungs, powers = ladder
    arcs, weights, trust, typical = menu
    codes, known_keys, known_scores = cache
    trial, ends, fresh, work = room
    _, size, width = drawn.shape

    def scored(rows: Indices, row: int, child: int) -> float:
        key = codes[0, child]
        for place in range(1, rows[row, 0] + 1):
            key ^= codes[1, rows[row, place]]
        slot = key & (len(known_keys) - 1)
        if known_keys[slot] != key:
            parents = rows[row, 1 : rows[row, 0] + 1]
            known_keys[slot] = key
            # With no candidates, no gain is worked out.
            known_scores[slot] = score.family(score.data, child, parents, parents[:0], fresh)
        return known_scores[slot]

    for chain in range(len(rungs)):
        for child in range(size):
            all_scores[chain, child] = scored(all_families[chain], child, child)
    for draw in range(len(drawn)):
        for rung in range(len(rungs)):
            families, scores = all_families[rungs[rung]], all_scores[rungs[rung]]
            for _ in range(steps):
                pick, chance = int(generator.random() * len(arcs)), generator.random()
                parent, child = int(arcs[pick, 0]), int(arcs[pick, 1])
                if _holds(families, parent, child):
                    parent, child = child, parent
                if chance > _DROPPING and _holds(families, child, parent):
                    changed, odds = 2, _deal(families, weights, parent, child, trial, generator)
                else:
                    changed, odds = 1, _change_one(families, menu, parent, child, trial, chance)
                if odds == 0 or trial[0, 0] >= width or trial[changed - 1, 0] >= width:
                    continue
                ends[0], ends[1], gain = child, parent, 0.0
                for row in range(changed):
                    fresh[row] = scored(trial, row, ends[row])
                    gain += fresh[row] - scores[ends[row]]
                share = (
                    _least_trust(families, trust, ends) if changed == 2 else trust[parent, child]
                )
                if not generator.random() < odds * math.exp(powers[rung] * share * gain):
                    continue
                if not _closes_cycle(families, trial, ends[:changed], work):
                    for row in range(changed):
                        scores[ends[row]] = fresh[row]
                        for place in range(trial[row, 0] + 1):
                            families[ends[row], place] = trial[row, place]
        for rung in range(draw % 2, len(rungs) - 1, 2):
            cold, hot, lead = rungs[rung], rungs[rung + 1], 0.0
            for child in range(size):
                lead += all_scores[hot, child] - all_scores[cold, child]
            if generator.random() < math.exp((powers[rung] - powers[rung + 1]) * typical * lead):
                rungs[rung], rungs[rung + 1] = hot, cold
        for child in range(size):
            for place in range(width):
                drawn[draw, child, place] = all_families[rungs[0], child, place]
