"""The kernels of the tabu search: add, delete or flip one arc, and renew the gains."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.runtime import kernel, part_of_kernel
from fedextend.search.scorer import Scorer

# Score-equivalent moves differ by rounding alone. Within this they tie, and the first arc wins.
TIE = 1e-7
# As in pgmpy's hill climbing.
_LEAST_GAIN = 1e-4


class Board(NamedTuple):
    """The allowed arcs, sorted by child, and the DAG among them."""

    # What the score would gain if each arc were added, or deleted.
    gains: Reals
    present: Flags
    fixed: Flags
    parent: Indices
    child: Indices
    # Each arc's opposite, or -1.
    reverse: Indices
    # Where each child's arcs start.
    starts: Integers
    # A DAG is known to the tabu list by the exclusive or of its arcs' keys.
    keys: Integers
    # Room for a list of nodes, and for marks that are left clear.
    listed: Indices
    marked: Flags


@part_of_kernel
def _rescore(score: Scorer, board: Board, node: int) -> None:
    first, stop, count = board.starts[node], board.starts[node + 1], 0
    for arc in range(first, stop):
        board.gains[arc] = -np.inf
        board.listed[count] = board.parent[arc]
        count += board.present[arc]
    parents = board.listed[:count]
    score.family(score.data, node, parents, board.parent[first:stop], board.gains[first:stop])


@part_of_kernel
def _toggle(score: Scorer, board: Board, arc: int) -> float:
    """Add the arc or delete it, and give what that gained."""
    gain = board.gains[arc]
    board.present[arc] = not board.present[arc]
    _rescore(score, board, int(np.int64(board.child[arc])))
    return gain


@part_of_kernel
def _closes_cycle(board: Board, arc: int, without: int) -> bool:
    """Whether a directed path leads from the arc's child to its parent, `without` one arc."""
    _, present, _, parent, child, _, starts, _, queue, marked = board
    queue[0], marked[parent[arc]] = parent[arc], True
    visited, queued = 0, 1
    while visited < queued and not marked[child[arc]]:
        node = queue[visited]
        visited += 1
        for step in range(starts[node], starts[node + 1]):
            if present[step] and step != without and not marked[parent[step]]:
                queue[queued], marked[parent[step]] = parent[step], True
                queued += 1
    closes = marked[child[arc]]
    for place in range(queued):
        marked[queue[place]] = False
    return closes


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


@part_of_kernel
def _best_move(board: Board, tabu: Integers, state: int) -> tuple[int, int, float]:
    """The arc to add or delete, or -1; the opposite to add if it flips, or -1; and the gain."""
    gains, present, fixed, _, _, reverse, _, keys, _, _ = board
    best_arc, best_back, best_gain = -1, -1, -np.inf
    arc = _next_better(gains, present, reverse, 0, best_gain)
    while arc < len(gains):
        back = int(np.int64(reverse[arc]))
        for flips in (False, True):
            if fixed[arc] or (flips and (not present[arc] or back < 0)):
                continue
            gain = gains[arc] + gains[back] if flips else gains[arc]
            if not gain > best_gain + TIE:
                continue
            reached = state ^ keys[arc] ^ (keys[back] if flips else 0)
            barred = False
            for visited in tabu:
                barred |= visited == reached
            if not barred and (flips or not present[arc]):
                barred = _closes_cycle(board, back if flips else arc, arc)
            if not barred:
                best_arc, best_back, best_gain = arc, back if flips else -1, gain
        arc = _next_better(gains, present, reverse, arc + 1, best_gain + TIE)
    return best_arc, best_back, best_gain


@kernel
def walk(
    score: Scorer,
    board: Board,
    stale: Integers,
    tabu: Integers,
    patience: int,
    best: Flags,
    halt: Flags,
) -> float:
    """Take the best move that leads to no recent DAG, until `patience` moves bring no new best.

    The gains of the `stale` nodes are renewed first. The best DAG is left in `best`. Gives its
    rise over the first.
    """
    for node in stale:
        if not halt[0]:
            _rescore(score, board, node)
    state = moves = idle = 0
    rise = best_rise = 0.0
    while not halt[0]:
        arc, back, gain = _best_move(board, tabu, state)
        improves = rise + gain > best_rise + _LEAST_GAIN
        if arc < 0 or not (improves or idle < patience):
            break
        tabu[moves % len(tabu)] = state
        moves, idle = moves + 1, idle + 1
        for changed in (arc, back):
            if changed >= 0:
                rise += _toggle(score, board, changed)
                state ^= board.keys[changed]
        if improves:
            best_rise, idle = rise, 0
            for place in range(len(best)):
                best[place] = board.present[place]
    return best_rise


@kernel
def make_roots(score: Scorer, board: Board, stale: Integers, nodes: Integers) -> float:
    """Make each node in turn a parent of its parents, as far as allowed. Gives the rise."""
    for node in stale:
        _rescore(score, board, node)
    rise = 0.0
    for node in nodes:
        opposites = []
        for arc in range(board.starts[node], board.starts[node + 1]):
            if board.present[arc] and not board.fixed[arc] and board.gains[arc] > -np.inf:
                rise += _toggle(score, board, arc)
                opposites.append(int(np.int64(board.reverse[arc])))
        for back in opposites:
            if back >= 0 and board.gains[back] > -np.inf and not _closes_cycle(board, back, back):
                rise += _toggle(score, board, back)
    return rise
