"""Sets of possible arcs as arrays of links, each `child * size + parent`."""

import numpy as np
from scipy.sparse import csr_array

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.discovery.fedcsl.pairs import Pairs
from fedextend.protocol.queries import PAD, padded


class Links:
    """Chooses among the allowed arcs, by default by how much their ends depend on each other."""

    def __init__(self, allowed: Flags, pairs: Pairs) -> None:
        self._allowed = allowed
        self._size = size = len(allowed)
        a, b = pairs.columns.T.astype(np.int64)
        links = np.concatenate([a * size + b, b * size + a])
        order = np.argsort(links)
        # The last entry lies past every link, so that a search always lands on one.
        self._screened = np.append(links[order], size * size)
        self._strengths = np.append(np.tile(pairs.strengths, 2).round(6)[order], -np.inf)

    def screened(self) -> Integers:
        return self.allowed(self._screened[:-1])

    def allowed(self, links: Integers) -> Integers:
        return links[self._allowed[links % self._size, links // self._size]]

    def both_ways(self, links: Integers) -> Integers:
        turned = links % self._size * self._size + links // self._size
        return self.allowed(np.union1d(links, turned))

    def in_one_family(self, families: Indices) -> Integers:
        members = self._members(families)
        return self._of(members.T @ members)

    def within_two_steps(self, families: Indices) -> Integers:
        members = self._members(families)
        near = members + members.T
        return self._of(near @ near)

    def _members(self, families: Indices) -> csr_array:
        children, places = np.nonzero(families != PAD)
        marks = np.ones(len(children), bool), (children, families[children, places])
        return csr_array(marks, shape=(self._size, self._size))

    def _of(self, matrix: csr_array) -> Integers:
        a, b = matrix.nonzero()
        return self.allowed(a.astype(np.int64) * self._size + b)

    def strengths(self, links: Integers) -> Reals:
        """Zero for a pair that was not screened."""
        at = np.searchsorted(self._screened, links)
        return np.where(self._screened[at] == links, self._strengths[at], 0)

    def best(self, links: Integers, most: int, merits: Reals | None = None) -> Integers:
        """At most so many for each child, by child and then by falling merit."""
        merits = self.strengths(links) if merits is None else merits
        links = links[np.lexsort((links, -merits, links // self._size))]
        children = links // self._size
        places = np.arange(len(links)) - np.searchsorted(children, children)
        return links[places < most]

    def by_child(self, links: Integers) -> tuple[Integers, Integers]:
        """Where each child's parents start, and the parents, the strongest first."""
        children, others = np.divmod(self.best(links, self._size), self._size)
        return np.searchsorted(children, np.arange(self._size + 1)), others

    def as_arcs(self, links: Integers) -> list[tuple[int, int]]:
        children, others = np.divmod(links, self._size)
        return list(zip(others.tolist(), children.tolist(), strict=True))

    def as_matrix(self, links: Integers) -> Flags:
        """As `[parent, child]`."""
        matrix = np.zeros((self._size, self._size), bool)
        matrix[links % self._size, links // self._size] = True
        return matrix


def families_of(dag: list[tuple[int, int]], size: int) -> Indices:
    """A row for each child: itself, then its parents."""
    rows = [[child] for child in range(size)]
    for parent, child in dag:
        rows[child].append(parent)
    return padded(rows)
