"""Tabu search over the DAGs that a set of arcs allows. Nodes are numbered from zero."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from fedextend.arrays import Flags
from fedextend.graphs.equivalence import central_member
from fedextend.runtime import halt_flag, raise_if_halted
from fedextend.search.moves import TIE, Board, make_roots, walk
from fedextend.search.scorer import Scorer

Arc = tuple[int, int]

# How many of the last DAGs may not be visited again.
_TABU_LENGTH = 100


class Climber:
    """A DAG, with the gain of every move kept up to date as the DAG changes.

    It starts with the `required` arcs, which stay, and those of `start`.
    """

    def __init__(
        self,
        score: Scorer,
        n_nodes: int,
        arcs: Iterable[Arc],
        required: Collection[Arc],
        start: Iterable[Arc] = (),
    ) -> None:
        self._score = score
        self._arcs = sorted({*arcs, *required}, key=lambda arc: arc[::-1])
        self._index = {arc: position for position, arc in enumerate(self._arcs)}
        parent, child = np.array(self._arcs, np.int32).reshape(-1, 2).T.copy()
        self._board = Board(
            gains=np.zeros(len(child)),
            present=self._marks([*required, *start]),
            fixed=self._marks(required),
            parent=parent,
            child=child,
            reverse=np.array([self._index.get(arc[::-1], -1) for arc in self._arcs], np.int32),
            starts=np.searchsorted(child, np.arange(n_nodes + 1)),
            keys=np.random.default_rng(0).integers(1, 2**63, len(child)),
            listed=np.zeros(n_nodes, np.int32),
            marked=np.zeros(n_nodes, bool),
        )
        # The nodes whose gains must be renewed before the next move.
        self._stale = np.arange(n_nodes)

    def dag(self) -> list[Arc]:
        return [self._arcs[position] for position in np.flatnonzero(self._board.present)]

    def climb(self, patience: int) -> float:
        """Move on until `patience` moves bring no new best, and end at the best. Gives its rise."""
        best, tabu = self._board.present.copy(), np.zeros(_TABU_LENGTH, np.int64)
        rise = walk(self._score, self._board, self._stale, tabu, patience, best, halt_flag())
        raise_if_halted()
        self._stale = self._stale[:0]
        self._move_to(best)
        return rise

    def restart(self, nodes: Sequence[int], patience: int) -> None:
        """Make each of the nodes in turn a parent of all its neighbours, and climb again.

        The result is kept unless it is worse.
        """
        before = self._board.present.copy()
        rise = make_roots(self._score, self._board, self._stale, np.array(nodes))
        self._stale = self._stale[:0]
        if rise + self.climb(patience) < -TIE:
            self._move_to(before)

    def centre(self) -> None:
        """Move to the central one of the equivalent DAGs, which the score must not tell apart."""

        def may_turn(arc: Arc) -> bool:
            return arc[::-1] in self._index and not self._board.fixed[self._index[arc]]

        self._move_to(self._marks(central_member(self.dag(), may_turn)))

    def neighbours(self, node: int) -> list[int]:
        parent, child = self._board.parent, self._board.child
        arcs = self._board.present & ((parent == node) | (child == node))
        return (parent[arcs] + child[arcs] - node).tolist()

    def _marks(self, arcs: Iterable[Arc]) -> Flags:
        return np.isin(np.arange(len(self._arcs)), [self._index[arc] for arc in arcs])

    def _move_to(self, present: Flags) -> None:
        self._stale = np.union1d(self._stale, self._board.child[self._board.present != present])
        self._board.present[:] = present
