"""Restarts for a large sparse graph: shake many places at once, and keep each change that gains."""

import numpy as np
from scipy.sparse import csgraph, csr_array

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.search.order.moves import LEAST_GAIN, Constraints

_NODES_PER_WALK = 30
_LONGEST_WALK = 8


def _arcs(parents: Flags) -> tuple[Integers, Integers]:
    """The children and their parents."""
    return np.divmod(np.flatnonzero(parents), len(parents))


def _graph(tails: Integers, heads: Integers, size: int) -> csr_array:
    return csr_array((np.ones(len(tails), bool), (tails, heads)), shape=(size, size))


def shaken_locally(order: Integers, parents: Flags, generator: np.random.Generator) -> Integers:
    """The order, with the variables of each of a few random walks shuffled among their places."""
    size = len(order)
    children, others = _arcs(parents)
    near = _graph(np.append(children, others), np.append(others, children), size)
    ranks = np.argsort(order)
    for start in generator.integers(size, size=-(-size // _NODES_PER_WALK)).tolist():
        walk = [start]
        for step in generator.random(generator.integers(1, _LONGEST_WALK + 1)).tolist():
            neighbours = near.indices[near.indptr[walk[-1]] : near.indptr[walk[-1] + 1]]
            if len(neighbours):
                walk.append(neighbours[int(step * len(neighbours))])
        nodes = np.unique(walk)
        ranks[nodes] = generator.permutation(ranks[nodes])
    return np.argsort(ranks)


def patches(old: Flags, new: Flags, gains: Reals) -> Flags:
    """The children that should take their new parents, given what each would gain.

    Changes that an altered arc joins go together. Those that would close a cycle are left out.
    """
    size = len(old)
    children, others = _arcs(old != new)
    changed = np.zeros(size, bool)
    changed[children] = True
    joined = _graph(children[changed[others]], others[changed[others]], size)
    _, patch = csgraph.connected_components(joined, directed=False)
    worth = np.bincount(patch, gains).round(6)[patch]
    taken = changed & (worth > -LEAST_GAIN / size)
    while taken.any():
        graph = _graph(*_arcs(np.where(taken[:, None], new, old)), size)
        count, cycle = csgraph.connected_components(graph, connection="strong")
        if count == size:
            break
        culprits = np.flatnonzero(taken & (np.bincount(cycle)[cycle] > 1))
        taken &= patch != patch[culprits[worth[culprits].argmin()]]
    return taken


def dealt(
    proposals: Indices | None, hands: int, most: int, generator: np.random.Generator
) -> list[Indices]:
    """A few proposals for each restart. The earlier ones are likelier, but all have a chance."""
    rows = np.zeros((0, 1), np.int32) if proposals is None else proposals
    rows = rows[np.argsort(np.arange(len(rows)) * generator.random(len(rows)), kind="stable")]
    return [rows[hand::hands][:most] for hand in range(hands)]


def with_proposals(parents: Flags, proposals: Indices, rules: Constraints) -> Flags:
    """Each row's child takes the row's parents, as far as it is free to. Cycles may result."""
    parents, touched = parents.copy(), set[int]()
    for child, *row in proposals.tolist():
        others = [other for other in row if other >= 0 and rules.free[child, other]]
        if child not in touched and not (parents[child] & ~rules.free[child]).any():
            for other in others:
                # Former children choose their parents anew.
                if parents[other, child]:
                    parents[other] &= ~rules.free[other]
            parents[child] = False
            parents[child, others] = True
            touched.update([child, *others])
    return parents


def sorted_near(order: Integers, parents: Flags) -> Integers:
    """The order, with each variable held back until its parents are placed, but for cycles."""
    size, ranks = len(order), np.argsort(order)
    children, others = (ranks[ends] for ends in _arcs(parents))
    if (others < children).all():
        return order.copy()
    # By rank: the parents that each is waiting for, and less than zero once it is placed.
    waits, placed = np.bincount(children, minlength=size), np.empty(size, np.int64)
    below = _graph(others, children, size)
    for position in range(size):
        ready = (waits == 0).argmax()
        chosen = placed[position] = ready if waits[ready] == 0 else (waits > 0).argmax()
        waits[chosen] = -1
        waits[below.indices[below.indptr[chosen] : below.indptr[chosen + 1]]] -= 1
    return order[placed]
