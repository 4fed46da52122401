"""Orientation by Meek's rules, in a way that does not depend on the order of the nodes."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from graphlib import TopologicalSorter
from typing import Any

import networkx as nx

from fedextend.graphs.marked import Edge, MarkedGraph

Arc = tuple[Any, Any]

# Finding the centre of a part takes time in the square of its size.
_MOST_NODES_TO_CENTRE = 300


class Pattern:
    """A skeleton that is being oriented.

    All arrows of one step are placed together. Where they contradict each other or close a cycle,
    the edges stay undirected, are listed in `conflicts`, and imply nothing further.
    """

    def __init__(self, pairs: Iterable[Arc], unsure: Iterable[Arc] = ()) -> None:
        """`unsure` pairs have no edge, yet are not known to be separable."""
        self.parents: dict[Any, set[Any]] = defaultdict(set)
        self.open: dict[Any, set[Any]] = defaultdict(set)
        self.conflicts: set[frozenset[Any]] = set()
        self._linked = {frozenset(pair) for pair in unsure}
        for first, second in pairs:
            self.open[first].add(second)
            self.open[second].add(first)
            self._linked.add(frozenset((first, second)))

    def arcs(self) -> set[Arc]:
        return {(parent, child) for child, parents in self.parents.items() for parent in parents}

    def apart(self, first: Any, second: Any) -> bool:
        return first != second and frozenset((first, second)) not in self._linked

    def place(self, arrows: Iterable[Arc]) -> None:
        wanted = set(arrows)
        self.conflicts |= {frozenset((a, b)) for a, b in wanted if b in self.parents[a]}
        fresh = {(a, b) for a, b in wanted if b in self.open[a]}
        one_way = {(a, b) for a, b in fresh if (b, a) not in fresh}
        components = nx.strongly_connected_components(nx.DiGraph([*self.arcs(), *one_way]))
        component = {node: number for number, nodes in enumerate(components) for node in nodes}
        for a, b in fresh:
            self.open[a].discard(b)
            self.open[b].discard(a)
            if (a, b) in one_way and component[a] != component[b]:
                self.parents[b].add(a)
            else:
                self.conflicts.add(frozenset((a, b)))

    def propagate(self) -> None:
        """Apply Meek's four rules until they imply nothing more."""
        while implied := [
            (a, b) for a in list(self.open) for b in self.open[a] if self._implies(a, b)
        ]:
            self.place(implied)

    def _implies(self, a: Any, b: Any) -> bool:
        parents, beside = self.parents, self.open[a]
        return (
            any(self.apart(c, b) for c in parents[a])
            or any(a in parents[c] for c in parents[b])
            or any(self.apart(c, d) for c, d in itertools.combinations(parents[b] & beside, 2))
            or any(
                self.apart(d, b) and not self.apart(a, c)
                for c in parents[b]
                for d in parents[c] & beside
            )
        )


def compelled_arcs(
    dag: Iterable[Arc], known: Iterable[Arc] = (), unsure: Iterable[Arc] = ()
) -> set[Arc]:
    """The arcs shared by all DAGs that are equivalent to this one and have the `known` arcs.

    An `unsure` pair was never tested, so its lack of an edge compels nothing.
    """
    arcs, known, unsure = list(dag), list(known), list(unsure)
    if not known and not unsure:
        return _compelled_by_colliders(arcs)
    pattern = Pattern(arcs, unsure)
    parents = defaultdict(list)
    for parent, child in arcs:
        parents[child].append(parent)
    in_colliders = [(a, c) for a, c in arcs if any(pattern.apart(a, b) for b in parents[c])]
    pattern.place([*in_colliders, *known])
    pattern.propagate()
    return pattern.arcs()


def _compelled_by_colliders(dag: Iterable[Arc]) -> set[Arc]:
    """Chickering's (1995) labelling: one pass, where Meek's rules take a sweep for each step."""
    parents: dict[Any, set[Any]] = defaultdict(set)
    for parent, child in dag:
        parents[child].add(parent)
    place = {node: at for at, node in enumerate(TopologicalSorter(parents).static_order())}
    compelled: dict[Any, set[Any]] = defaultdict(set)
    for child in place:
        if own := parents[child]:
            last = max(own, key=place.__getitem__)
            shielded = compelled[last] <= own and own - parents[last] == {last}
            compelled[child] = compelled[last] if shielded else own
    return {(parent, child) for child, own in compelled.items() for parent in own}


def central_member(dag: Iterable[Arc], may_turn: Callable[[Arc], bool]) -> list[Arc]:
    """The equivalent DAG whose reversible arcs lead away from the centre of their part.

    The data cannot choose among equivalent DAGs, and this one shares the most arcs with the
    others: exactly so in a tree. A part stays as it is if it would turn an arc that may not turn.
    """
    arcs = set(dag)
    reversible = nx.Graph(arcs - compelled_arcs(arcs))
    for nodes in nx.connected_components(reversible):
        if len(nodes) <= _MOST_NODES_TO_CENTRE:
            turned = {(b, a) for a, b in _outward(reversible, nodes)} & arcs
            if all(map(may_turn, turned)):
                arcs ^= turned | {(b, a) for a, b in turned}
    return sorted(arcs)


def _outward(graph: nx.Graph, nodes: set[Any]) -> Iterator[Arc]:
    """Maximum cardinality search, which makes no collider in a chordal graph."""
    remoteness = {n: sum(nx.single_source_shortest_path_length(graph, n).values()) for n in nodes}
    parents = dict.fromkeys(nodes, 0)
    while parents:
        node = min(parents, key=lambda n: (-parents[n], remoteness[n], n))
        del parents[node]
        for child in parents.keys() & graph[node]:
            parents[child] += 1
            yield node, child


def cpdag_of(graph: MarkedGraph) -> MarkedGraph:
    """The equivalence class of a DAG. Any other graph is taken to be a class already."""
    if not graph.is_dag():
        return graph
    compelled = compelled_arcs(graph.arcs())
    edges = (Edge(*arc, "directed" if arc in compelled else "undirected") for arc in graph.arcs())
    return MarkedGraph(graph.nodes, tuple(edges))
