"""Tabu search over the DAGs that a set of arcs allows. Nodes are numbered from zero."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from fedextend.arrays import Flags, Indices, Reals
from fedextend.graphs.equivalence import central_member
from fedextend.search.moves import TIE, Board, Walk, is_ancestor, take_step

Arc = tuple[int, int]
# The change in a child's score if each candidate joined or left its parents.
ToggleGains = Callable[[int, tuple[int, ...], Indices], Reals]


class CompiledScore(Protocol):
    """A score that keeps the gains up to date by itself, but for the nodes that it gives back."""

    def rescore_all(self, board: Board) -> Iterable[int]: ...

    def take_steps(self, board: Board, walk: Walk) -> tuple[int, int]:
        """As `take_step`, for as many steps as it can score."""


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
        compiled: CompiledScore | None = None,
    ) -> None:
        fixed = set(required)
        self.arcs = sorted(set(arcs) | fixed, key=lambda arc: arc[::-1])
        self.index = {arc: position for position, arc in enumerate(self.arcs)}
        child = np.array([child for _, child in self.arcs], np.int32)
        is_fixed = np.array([arc in fixed for arc in self.arcs], bool)
        self.present = is_fixed.copy()
        self.present[[self.index[arc] for arc in start]] = True
        self._board = Board(
            gains=np.zeros(len(self.arcs)),
            present=self.present,
            fixed=is_fixed,
            parent=np.array([parent for parent, _ in self.arcs], np.int32),
            child=child,
            reverse=np.array([self.index.get(arc[::-1], -1) for arc in self.arcs], np.int32),
            starts=np.searchsorted(child, np.arange(n_nodes + 1)),
            keys=np.random.default_rng(0).integers(1, 2**63, len(self.arcs)),
            work=np.zeros((2, n_nodes), np.int64),
            edge_prior=float(edge_prior),
        )
        self._spans = [slice(*ends) for ends in pairwise(self._board.starts.tolist())]
        self._toggle_gains = toggle_gains
        # For an arc that is absent, and for one that is present.
        self._priors = np.array([edge_prior, -edge_prior], float)
        self._known: dict[tuple[int, bytes], Reals] = {}
        self.score = 0.0
        self._take_steps = compiled.take_steps if compiled else take_step
        for node in compiled.rescore_all(self._board) if compiled else range(n_nodes):
            self._rescore(node)

    def dag(self) -> list[Arc]:
        return [self.arcs[position] for position in np.flatnonzero(self.present)]

    def climb(self, tabu_length: int, patience: int, epsilon: float = 1e-4) -> None:
        """Take the best allowed move until `patience` moves bring no new best; end at the best."""
        tabu, scores = np.zeros(max(tabu_length, 1), np.int64), np.full(2, self.score)
        walk = Walk(patience, epsilon, tabu, self.present.copy(), scores, np.zeros(3, np.int64))
        while (stale := self._take_steps(self._board, walk))[0] >= 0:
            for node in stale:
                if node >= 0:
                    self._rescore(node)
        self.restore(walk.best_present, float(scores[1]))

    def restart(self, nodes: Sequence[int], tabu_length: int, patience: int) -> None:
        """Make each of the nodes in turn a parent of all its neighbours, and climb again.

        The result is kept unless it is worse.
        """
        before, score = self.present.copy(), self.score
        for node in nodes:
            incoming = range(self._board.starts[node], self._board.starts[node + 1])
            for arc in [arc for arc in incoming if self.present[arc] and self._try_toggle(arc)]:
                if self._board.reverse[arc] >= 0:
                    self._try_toggle(self._board.reverse[arc])
        self.climb(tabu_length, patience)
        if self.score < score - TIE:
            self.restore(before, score)

    def centre(self) -> None:
        """Move to the central one of the equivalent DAGs, unless the score tells them apart."""

        def may_turn(arc: Arc) -> bool:
            return arc[::-1] in self.index and not self._board.fixed[self.index[arc]]

        before, score, dag = self.present.copy(), self.score, self.dag()
        for arc in sorted(set(dag) ^ set(central_member(dag, may_turn))):
            self.toggle(self.index[arc])
        if self.score < score - 1e-4:
            self.restore(before, score)

    def neighbours(self, node: int) -> list[int]:
        parent, child = self._board.parent, self._board.child
        arcs = self.present & ((parent == node) | (child == node))
        return (parent[arcs] + child[arcs] - node).tolist()

    def toggle(self, arc: int) -> None:
        self.score += float(self._board.gains[arc])
        self.present[arc] = not self.present[arc]
        self._rescore(self.arcs[arc][1])

    def _try_toggle(self, arc: int) -> bool:
        gains, present, fixed, parent, child, _, starts, _, work, _ = self._board
        if fixed[arc] or gains[arc] == -np.inf:
            return False
        if not present[arc] and is_ancestor(
            child[arc], parent[arc], -1, present, parent, starts, work
        ):
            return False
        self.toggle(arc)
        return True

    def restore(self, present: Flags, score: float) -> None:
        changed = np.unique(self._board.child[self.present != present])
        self.present[:], self.score = present, score
        for node in changed.tolist():
            self._rescore(node)

    def _rescore(self, node: int) -> None:
        span = self._spans[node]
        present = self.present[span]
        key = (node, present.tobytes())
        gains = self._known.get(key)
        if gains is None:
            candidates = self._board.parent[span]
            parents = tuple(candidates[present].tolist())
            gains = self._toggle_gains(node, parents, candidates) if len(present) else np.empty(0)
            gains = self._known[key] = gains + self._priors.take(present)
        self._board.gains[span] = gains
