"""One step of the tabu search, as a kernel, so that a compiled score can drive it too."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.runtime import kernel, part_of_kernel

# Score-equivalent moves differ by rounding alone. Within this they tie, and the first arc wins.
TIE = 1e-7


class Board(NamedTuple):
    """The allowed arcs, sorted by child, and the DAG among them."""

    gains: Reals
    present: Flags
    fixed: Flags
    parent: Indices
    child: Indices
    # Each arc's opposite, or -1.
    reverse: Indices
    # Where each child's arcs start.
    starts: Array
    # A DAG is known to the tabu list by the exclusive or of its arcs' keys.
    keys: Integers
    work: Array
    edge_prior: float


class Walk(NamedTuple):
    """How far one climb has come."""

    patience: int
    epsilon: float
    tabu: Integers
    best_present: Flags
    # The DAG's score, and the best so far.
    scores: Reals
    # The DAG's key, the moves made, and those since the best.
    counters: Integers


@kernel
def take_step(board: Board, walk: Walk) -> tuple[int, int]:
    """Make the best move, and give the nodes whose gains are now stale. None is -1."""
    state, moves, idle = walk.counters[0], walk.counters[1], walk.counters[2]
    arc, flips, gain = _best_move(board, walk.tabu, state)
    improves = walk.scores[0] + gain > walk.scores[1] + walk.epsilon
    if arc < 0 or not (improves or idle < walk.patience):
        return -1, -1
    walk.tabu[moves % len(walk.tabu)] = state
    for toggled in (np.int64(arc), np.int64(board.reverse[arc] if flips else -1)):
        if toggled >= 0:
            walk.scores[0] += board.gains[toggled]
            board.present[toggled] = not board.present[toggled]
            state ^= board.keys[toggled]
    walk.counters[0], walk.counters[1], walk.counters[2] = state, moves + 1, idle + 1
    if improves:
        walk.scores[1], walk.counters[2] = walk.scores[0], 0
        for place in range(len(board.present)):
            walk.best_present[place] = board.present[place]
    return int(np.int64(board.child[arc])), int(np.int64(board.parent[arc] if flips else -1))


@kernel
def is_ancestor(
    ancestor: int, node: int, skip: int, present: Flags, parent: Indices, starts: Array, work: Array
) -> bool:
    """Whether a directed path leads from `ancestor` to `node` without the arc `skip`."""
    work[0, 0], work[1, node] = node, 1
    visited, queued, found = 0, 1, False
    while visited < queued and not found:
        current = work[0, visited]
        visited += 1
        for arc in range(starts[current], starts[current + 1]):
            if present[arc] and arc != skip and not work[1, parent[arc]]:
                found |= parent[arc] == ancestor
                work[0, queued], work[1, parent[arc]] = parent[arc], 1
                queued += 1
    for position in range(queued):
        work[1, work[0, position]] = 0
    return found


@part_of_kernel
def _best_move(board: Board, tabu: Integers, state: int) -> tuple[int, bool, float]:
    """The arc to add, delete or flip; whether to flip it; and the gain. The arc is -1 if none."""
    gains, present, fixed, parent, child, reverse, starts, keys, work, _ = board
    best_arc, best_flips, best_gain = -1, False, -np.inf
    arc = _next_better(gains, present, reverse, 0, best_gain)
    while arc < len(gains):
        for flips in (False, True):
            if fixed[arc] or (flips and (not present[arc] or reverse[arc] < 0)):
                continue
            gain = gains[arc] + gains[reverse[arc]] if flips else gains[arc]
            if not gain > best_gain + TIE:
                continue
            reached = state ^ keys[arc] ^ (keys[reverse[arc]] if flips else 0)
            barred = False
            for place in range(len(tabu)):
                barred |= tabu[place] == reached
            if not barred and (flips or not present[arc]):
                tail, head = (child[arc], parent[arc]) if flips else (parent[arc], child[arc])
                barred = is_ancestor(head, tail, arc, present, parent, starts, work)
            if not barred:
                best_arc, best_flips, best_gain = arc, flips, gain
        arc = _next_better(gains, present, reverse, arc + 1, best_gain + TIE)
    return best_arc, best_flips, best_gain


@part_of_kernel
def _next_better(gains: Reals, present: Flags, reverse: Indices, first: int, least: float) -> int:
    """The next arc that may have a move with more than this gain, or else the number of arcs.

    Few have, so the scan is kept to one branch that the processor can predict.
    """
    for arc in range(np.uint64(first), np.uint64(len(gains))):
        back = np.uint64(max(reverse[arc], 0))
        # Adding an arc against one that is present would close a cycle.
        blocked = (reverse[arc] >= 0) & present[back] & ~present[arc]
        flipped = gains[arc] + gains[back]
        if ((gains[arc] > least) & ~blocked) | (present[arc] & (flipped > least)):
            return int(np.int64(arc))
    return len(gains)
