"""The kernels of the order search: choose parents, and move each variable to its best place.

A variable's `place` is twice its rank in the order, so that a trial move fits between two others.
"""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.runtime import kernel, part_of_kernel
from fedextend.search.scorer import Scorer

# Equivalent DAGs differ in score by rounding, which must not count as a gain.
LEAST_GAIN = 1e-4


class Constraints(NamedTuple):
    """`free[child, parent]`: the search decides on the arc. `before[a, b]`: a must precede b.

    `turns` lists the variables as they take their turns to move, and as they win ties.
    """

    free: Flags
    before: Flags
    turns: Integers


class Memo(NamedTuple):
    """Answers of the score, in a table where a new one overwrites an old one.

    A family's key is the exclusive or of `codes[0, child]` and each `codes[1, parent]`.
    """

    codes: Integers
    keys: Integers
    scores: Reals
    gains: Array
    # Room to put a question to the score: its parents and candidates, and their gains.
    listed: Indices
    answers: Reals


class Families(NamedTuple):
    """A row for each child, then two spare rows for trial moves."""

    parents: Flags
    keys: Integers
    scores: Reals
    gains: Array


@part_of_kernel
def _ask(score: Scorer, memo: Memo, slot: int, child: int, parents: Flags, free: Flags) -> None:
    """Write the score of a family, and the gain from each free variable, to a slot of the memo."""
    _, _, scores, gains, listed, answers = memo
    n_parents = n_free = np.uint64(0)
    for other in range(len(parents)):
        listed[0, n_parents] = listed[1, n_free] = other
        n_parents += np.uint64(parents[other])
        n_free += np.uint64(free[other])
    for other in range(len(parents)):
        gains[slot, other], answers[other] = 0, -np.inf
    candidates = listed[1, :n_free]
    scores[slot] = score.family(score.data, child, listed[0, :n_parents], candidates, answers)
    for place in range(len(candidates)):
        if answers[place] > 0:
            gains[slot, candidates[place]] = answers[place]


@part_of_kernel
def _climb(
    score: Scorer,
    free: Flags,
    memo: Memo,
    families: Families,
    row: int,
    child: int,
    places: Integers,
) -> None:
    """Add or remove the parent that gains most, among the earlier variables, until none gains."""
    parents, keys, scores, gains = families
    codes, known_keys, known_scores, known_gains, _, _ = memo
    place, changed = places[child], -1
    while True:
        slot = keys[row] & (len(known_keys) - 1)
        if known_keys[slot] != keys[row]:
            known_keys[slot] = keys[row]
            _ask(score, memo, slot, child, parents[row], free[child])
        # With nearly collinear columns, a promised gain can be rounding.
        stalled = changed >= 0 and not known_scores[slot] > scores[row]
        scores[row] = known_scores[slot]
        changed, most = -1, np.float32(LEAST_GAIN)
        for other in range(len(places)):
            gain = known_gains[slot, other] * np.float32(places[other] < place)
            if gain > most:
                changed, most = other, gain
        if changed < 0 or stalled:
            break
        parents[row, changed] = not parents[row, changed]
        keys[row] ^= codes[1, changed]
    for other in range(len(places)):
        gains[row, other] = known_gains[slot, other]


@part_of_kernel
def _copy(families: Families, source: int, target: int) -> None:
    parents, keys, scores, gains = families
    keys[target], scores[target] = keys[source], scores[source]
    for other in range(parents.shape[1]):
        parents[target, other] = parents[source, other]
    for other in range(parents.shape[1]):
        gains[target, other] = gains[source, other]


@part_of_kernel
def _slide(
    score: Scorer,
    rules: Constraints,
    memo: Memo,
    families: Families,
    order: Integers,
    places: Integers,
    start: int,
    end: int,
    trial: bool,
) -> tuple[float, int]:
    """Take the variable at `start` past the others up to `end`: the best gain, and its rank.

    A trial works in the spare rows. Passing a variable changes at most two families, and only if
    one loses a parent or is known to gain from the newcomer. Of equally good ranks it takes the
    farthest: wandering among equivalent DAGs leads out of many local optima.
    """
    parents, keys, scores, gains = families
    free, before = rules.free, rules.before
    mover, step = order[start], 1 if end > start else -1
    mover_row = len(order) if trial else mover
    _copy(families, mover, mover_row)
    gain, best_gain, best_rank = 0.0, 0.0, start
    # What ties can lose in a whole round of moves stays below one real gain, so the search ends.
    tie = LEAST_GAIN / (4 * len(order))
    for rank in range(start + step, end + step, step):
        passed = order[rank]
        if before[mover, passed] if step > 0 else before[passed, mover]:
            break
        places[mover] = places[passed] + step
        for child, other, loses in ((mover, passed, step < 0), (passed, mover, step > 0)):
            row = mover_row if child == mover else child
            if parents[row, other] if loses else gains[row, other] > LEAST_GAIN:
                if trial and child == passed:
                    row = len(order) + 1
                    _copy(families, child, row)
                if loses:
                    parents[row, other] = False
                    keys[row] ^= memo.codes[1, other]
                gain -= scores[row]
                _climb(score, free, memo, families, row, child, places)
                gain += scores[row]
        if gain > best_gain - tie:
            best_gain, best_rank = max(gain, best_gain), rank
    places[mover] = 2 * start
    return best_gain, best_rank


@kernel
def settle(
    score: Scorer, rules: Constraints, memo: Memo, families: Families, order: Integers
) -> None:
    """Move each variable in turn to its best place, until none gains. Changes `order` too.

    `families` brings the parents to start from, which must agree with the order, and their keys.
    """
    size = len(order)
    places = np.empty(size, np.int64)
    for rank in range(size):
        places[order[rank]] = 2 * rank
    for child in range(size):
        _climb(score, rules.free, memo, families, child, child, places)
    moves, unmoved = 0, 0
    while unmoved < size:
        mover = rules.turns[moves % size]
        start = places[mover] // 2
        best_gain, best_rank = 0.0, start
        # Try the way to the front, then to the back, then go.
        for leg in range(3):
            end = (0, size - 1, best_rank)[leg]
            if end != start:
                gain, rank = _slide(
                    score, rules, memo, families, order, places, start, end, leg < 2
                )
                farther = abs(rank - start) > abs(best_rank - start)
                if gain > best_gain + LEAST_GAIN or (farther and gain > best_gain - LEAST_GAIN):
                    best_gain, best_rank = gain, rank
        step = 1 if best_rank > start else -1
        for rank in range(start, best_rank, step):
            order[rank] = order[rank + step]
            places[order[rank]] = 2 * rank
        order[best_rank], places[mover] = mover, 2 * best_rank
        unmoved = 0 if best_gain > LEAST_GAIN else unmoved + 1
        moves += 1


@kernel
def greedy_order(
    score: Scorer, rules: Constraints, memo: Memo, families: Families, leads: Flags
) -> Integers:
    """Place next the variable that those already placed explain best.

    Only those compete that wait for the fewest others: b waits for a if `leads[a, b]`.
    """
    size = len(leads)
    order, places = np.empty(size, np.int64), np.empty(size, np.int64)
    alone, waits = np.empty(size), np.empty(size, np.int64)
    for child in range(size):
        places[child], waits[child] = size, 0
        for other in range(size):
            waits[child] += leads[other, child]
    for child in range(size):
        _climb(score, rules.free, memo, families, child, child, places)
        alone[child] = families.scores[child]
    for rank in range(size):
        best, most = -1, 0.0
        for child in rules.turns:
            if places[child] == size:
                gain = families.scores[child] - alone[child]
                if (
                    best < 0
                    or waits[child] < waits[best]
                    or (waits[child] == waits[best] and gain > most + LEAST_GAIN)
                ):
                    best, most = child, gain
        order[rank], places[best] = best, rank
        for child in range(size):
            waits[child] -= leads[best, child]
            if places[child] == size and families.gains[child, best] > LEAST_GAIN:
                _climb(score, rules.free, memo, families, child, child, places)
    return order
