"""Tabu search over the DAGs that a set of arcs allows. Nodes are numbered from zero."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.graphs.equivalence import central_member
from fedextend.runtime import kernel

Arc = tuple[int, int]
# The change in a child's score if each candidate joined or left its parents.
ToggleGains = Callable[[int, tuple[int, ...], Indices], Reals]

# Score-equivalent moves differ by rounding alone. Within this they tie, and the first arc wins.
_TIE = 1e-7


def gains_from(local_score: Callable[[int, list[int]], float]) -> ToggleGains:
    """The search's one hook, for a score that has no faster way. A score of -inf bars a family."""

    def gains(child: int, parents: tuple[int, ...], candidates: Indices) -> Reals:
        current, own = local_score(child, list(parents)), set(parents)
        if current == -np.inf:
            return np.full(len(candidates), -np.inf)
        toggled = [local_score(child, sorted(own ^ {other})) for other in candidates.tolist()]
        return np.array(toggled) - current

    return gains


class Climber:
    """A DAG, with the gain of every move kept up to date as the DAG changes.

    `score` is relative to the first DAG, of the required and `start` arcs.
    A gain of -inf bars a move.
    """

    def __init__(
        self,
        n_nodes: int,
        arcs: Iterable[Arc],
        required: Iterable[Arc],
        toggle_gains: ToggleGains,
        edge_prior: float = 0.0,
        start: Iterable[Arc] = (),
    ) -> None:
        fixed = set(required)
        self.arcs = sorted(set(arcs) | fixed, key=lambda arc: arc[::-1])
        self.index = {arc: position for position, arc in enumerate(self.arcs)}
        self._parent = np.array([parent for parent, _ in self.arcs], np.int32)
        self._child = np.array([child for _, child in self.arcs], np.int32)
        self._reverse = np.array([self.index.get(arc[::-1], -1) for arc in self.arcs], np.int32)
        self._starts = np.searchsorted(self._child, np.arange(n_nodes + 1))
        self._spans = [slice(*ends) for ends in pairwise(self._starts.tolist())]
        self._fixed = np.array([arc in fixed for arc in self.arcs], bool)
        self.present = self._fixed.copy()
        self.present[[self.index[arc] for arc in start]] = True
        # A DAG is known to the tabu list by the exclusive or of its arcs' keys.
        self._keys = np.random.default_rng(0).integers(1, 2**63, len(self.arcs))
        self._toggle_gains = toggle_gains
        # For an arc that is absent, and for one that is present.
        self._priors = np.array([edge_prior, -edge_prior], float)
        self._known: dict[tuple[int, bytes], Reals] = {}
        self._gains = np.zeros(len(self.arcs))
        self._work = np.zeros((2, n_nodes), np.int64)
        self.score = 0.0
        for node in range(n_nodes):
            self._rescore(node)

    def dag(self) -> list[Arc]:
        return [self.arcs[position] for position in np.flatnonzero(self.present)]

    def climb(self, tabu_length: int, patience: int, epsilon: float = 1e-4) -> None:
        """Take the best allowed move until `patience` moves bring no new best; end at the best."""
        tabu, state, moves = np.zeros(max(tabu_length, 1), np.int64), 0, 0
        best = self.score
        since_best: list[int] = []
        idle = 0
        while True:
            arc, flips, gain = _best_move(
                self._gains, self.present, self._fixed, self._parent, self._child,
                self._reverse, self._starts, self._keys, tabu, state, self._work,
            )  # fmt: skip
            improves = self.score + gain > best + epsilon
            if arc < 0 or not (improves or idle < patience):
                break
            tabu[moves % len(tabu)] = state
            moves += 1
            for toggled in (arc, int(self._reverse[arc])) if flips else (arc,):
                self.toggle(toggled)
                state ^= int(self._keys[toggled])
                since_best.append(toggled)
            idle += 1
            if improves:
                best, since_best, idle = self.score, [], 0
        for toggled in reversed(since_best):
            self.toggle(toggled)

    def restart(self, nodes: Sequence[int], tabu_length: int, patience: int, slack: float) -> None:
        """Make each of the nodes in turn a parent of all its neighbours, and climb again.

        The result is kept unless it is worse by more than `slack`.
        """
        before, score = self.present.copy(), self.score
        for node in nodes:
            incoming = range(self._starts[node], self._starts[node + 1])
            for arc in [arc for arc in incoming if self.present[arc] and self._try_toggle(arc)]:
                if self._reverse[arc] >= 0:
                    self._try_toggle(self._reverse[arc])
        self.climb(tabu_length, patience)
        if self.score < score - slack - _TIE:
            self.restore(before, score)

    def centre(self) -> None:
        """Move to the central one of the equivalent DAGs, unless the score tells them apart."""

        def may_turn(arc: Arc) -> bool:
            return arc[::-1] in self.index and not self._fixed[self.index[arc]]

        before, score, dag = self.present.copy(), self.score, self.dag()
        for arc in sorted(set(dag) ^ set(central_member(dag, may_turn))):
            self.toggle(self.index[arc])
        if self.score < score - 1e-4:
            self.restore(before, score)

    def neighbours(self, node: int) -> list[int]:
        arcs = self.present & ((self._parent == node) | (self._child == node))
        return (self._parent[arcs] + self._child[arcs] - node).tolist()

    def toggle(self, arc: int) -> None:
        self.score += float(self._gains[arc])
        self.present[arc] = not self.present[arc]
        self._rescore(self.arcs[arc][1])

    def _try_toggle(self, arc: int) -> bool:
        if self._fixed[arc] or self._gains[arc] == -np.inf:
            return False
        if not self.present[arc] and _is_ancestor(
            self._child[arc],
            self._parent[arc],
            -1,
            self.present,
            self._parent,
            self._starts,
            self._work,
        ):
            return False
        self.toggle(arc)
        return True

    def restore(self, present: Flags, score: float) -> None:
        changed = np.unique(self._child[self.present != present])
        self.present, self.score = present, score
        for node in changed.tolist():
            self._rescore(node)

    def _rescore(self, node: int) -> None:
        span = self._spans[node]
        present = self.present[span]
        key = (node, present.tobytes())
        gains = self._known.get(key)
        if gains is None:
            candidates = self._parent[span]
            parents = tuple(candidates[present].tolist())
            gains = self._toggle_gains(node, parents, candidates) if len(present) else np.empty(0)
            gains = self._known[key] = gains + self._priors.take(present)
        self._gains[span] = gains


@kernel
def _is_ancestor(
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


@kernel
def _best_move(
    gains: Reals,
    present: Flags,
    fixed: Flags,
    parent: Indices,
    child: Indices,
    reverse: Indices,
    starts: Array,
    keys: Integers,
    tabu: Integers,
    state: int,
    work: Array,
) -> tuple[int, bool, float]:
    """The arc to add, delete or flip; whether to flip it; and the gain. The arc is -1 if none."""
    best_arc, best_flips, best_gain = -1, False, -np.inf
    arc = _next_better(gains, present, reverse, 0, best_gain)
    while arc < len(gains):
        for flips in (False, True):
            if fixed[arc] or (flips and (not present[arc] or reverse[arc] < 0)):
                continue
            gain = gains[arc] + gains[reverse[arc]] if flips else gains[arc]
            if not gain > best_gain + _TIE:
                continue
            reached = state ^ keys[arc] ^ (keys[reverse[arc]] if flips else 0)
            barred = False
            for place in range(len(tabu)):
                barred |= tabu[place] == reached
            if not barred and (flips or not present[arc]):
                tail, head = (child[arc], parent[arc]) if flips else (parent[arc], child[arc])
                barred = _is_ancestor(head, tail, arc, present, parent, starts, work)
            if not barred:
                best_arc, best_flips, best_gain = arc, flips, gain
        arc = _next_better(gains, present, reverse, arc + 1, best_gain + _TIE)
    return best_arc, best_flips, best_gain


@kernel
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
            return np.int64(arc)
    return len(gains)
