"""FCI's possible-d-sep phase: hidden causes can put a separating set beyond the neighbours."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping

import networkx as nx
import numpy as np

from fedextend.arrays import Indices
from fedextend.discovery.constraint.colliders import Ask, Triple, Verdicts
from fedextend.discovery.constraint.skeleton import Skeleton
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.protocol.queries import padded

_BLOCK_TESTS = 2**18

# For each edge, the variables from which its two ends draw their sets.
Pools = Mapping[Arc, tuple[frozenset[int], frozenset[int]]]


def confirmed(
    skeleton: Skeleton, verdicts: Verdicts, knowledge: Knowledge, ask: Ask, alpha: float
) -> list[Triple]:
    """The colliders whose middle depends on both ends, given what separates those.

    Such a middle is no ancestor of either end, even if an edge is yet to go (Colombo et al. 2012).
    """
    checks = {
        (a, m, b): [(min(end, m), max(end, m), *given) for end in (a, b) if given]
        for (a, m, b), verdict in verdicts.items()
        if verdict.collider
        for given in [skeleton.separators.get((a, b), ())]
        if all(knowledge.may_separate(end, m, list(given)).all() for end in (a, b))
    }
    tests = sorted({test for needed in checks.values() for test in needed})
    dependent = {test for test, pvalue in zip(tests, ask(tests), strict=True) if pvalue <= alpha}
    return [triple for triple, needed in checks.items() if dependent.issuperset(needed)]


def possible_d_sep(
    skeleton: Skeleton, verdicts: Verdicts, sure: Iterable[Triple], knowledge: Knowledge
) -> Pools:
    """All that an end reaches through colliders and triangles, among the pair's possible ancestors.

    Only variables on some path between the pair can be needed, so each block is searched alone.
    """
    graph = nx.Graph(skeleton.pairs())
    closed = {triple for triple, verdict in verdicts.items() if not verdict.collider}
    _, ancestors = _possible_causes(graph, sure)

    def reached(start: int, among: set[int]) -> frozenset[int]:
        steps = {(start, node) for node in graph[start] if node in among}
        front = list(steps)
        for a, b in front:
            for c in among.intersection(graph[b]):
                if c != a and (b, c) not in steps and (min(a, c), b, max(a, c)) not in closed:
                    steps.add((b, c))
                    front.append((b, c))
        return frozenset(node for _, node in steps)

    pools = {}
    for edges in nx.biconnected_component_edges(graph):
        block = {node for edge in edges for node in edge}
        for a, b in map(sorted, edges):
            usable = knowledge.may_separate(a, b)
            among = {n for n in (ancestors[a] | ancestors[b]) & block - {a, b} if usable[n]}
            pools[a, b] = reached(a, among), reached(b, among)
    return pools


def neighbours_and_spouses(skeleton: Skeleton, verdicts: Verdicts, knowledge: Knowledge) -> Pools:
    """What causal-learn takes for possible-d-sep. It stops at the first collider of a path."""
    graph = nx.Graph(skeleton.pairs())
    colliders = (triple for triple, verdict in verdicts.items() if verdict.collider)
    may_cause, ancestors = _possible_causes(graph, colliders)

    def pool(end: int, other: int) -> frozenset[int]:
        near = set(graph[end]) - {other}
        spouses = {
            far
            for middle in near
            for far in graph[middle]
            if not may_cause.has_edge(middle, end) and not may_cause.has_edge(middle, far)
            if near.intersection(graph[far]) & (ancestors[end] | ancestors[far])
        }
        usable = knowledge.may_separate(end, other)
        return frozenset(node for node in (near | spouses) - {end, other} if usable[node])

    return {(a, b): (pool(a, b), pool(b, a)) for a, b in skeleton.pairs()}


def _possible_causes(
    graph: nx.Graph, colliders: Iterable[Triple]
) -> tuple[nx.DiGraph, dict[int, set[int]]]:
    """The arcs that no collider rules out, and each node's ancestors along them."""
    arcs = graph.to_directed()
    arcs.remove_edges_from((middle, end) for a, middle, b in colliders for end in (a, b))
    return arcs, {node: nx.ancestors(arcs, node) for node in graph}


class UntriedSets:
    """The sets of each pool that the skeleton phase has not tried."""

    def __init__(self, skeleton: Skeleton, pools: Pools) -> None:
        self._pools = dict(sorted(pools.items()))
        self._beside = [frozenset(np.flatnonzero(row).tolist()) for row in skeleton.adjacent]
        self.largest = max(map(len, itertools.chain(*pools.values())), default=0)

    def count(self, size: int, pairs: Iterable[Arc] | None = None) -> int:
        """By inclusion and exclusion: in either pool, and beside neither end."""
        total = 0
        for a, b in self._pools if pairs is None else pairs:
            first, second = self._pools[a, b]
            for pool, sign in ((first, 1), (second, 1), (first & second, -1)):
                near_a, near_b = pool & self._beside[a], pool & self._beside[b]
                sizes = map(len, (pool, near_a & near_b, near_a, near_b))
                whole, both, one, other = (math.comb(n, size) for n in sizes)
                total += sign * (whole + both - one - other)
        return total

    def left_after(self, size: int) -> list[Arc]:
        """The edges that have larger sets."""
        return [pair for pair in self._pools if self.count(size + 1, [pair])]

    def blocks(self, sizes: range) -> Iterator[Indices]:
        tests = (
            (a, b, *given)
            for size in sizes
            for (a, b), (first, second) in self._pools.items()
            for pool, taken in ((first, frozenset[int]()), (second, first))
            for given in itertools.combinations(sorted(pool), size)
            if not any(s.issuperset(given) for s in (self._beside[a], self._beside[b], taken))
        )
        while block := list(itertools.islice(tests, _BLOCK_TESTS)):
            yield padded(block, sizes[-1] + 2)
