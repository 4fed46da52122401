"""Classes of equivalent DAGs, and Meek's rules, whatever the order of the nodes."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import networkx as nx

from fedextend.graphs.marked import ARROW, TAIL, Arc, Edge, MarkedGraph

# Finding the centre of a part takes time in the square of its size.
_MOST_NODES_TO_CENTRE = 300


def with_arrows(graph: MarkedGraph, arrows: Iterable[Arc]) -> MarkedGraph:
    """Direct these edges together. One that already points the other way is a conflict."""
    wanted = [(a, b) for a, b in arrows if b in graph.marks.get(a, ())]
    placed = graph.placing({(a, b): ARROW, (b, a): TAIL} for a, b in wanted)
    opposed = {frozenset((a, b)) for a, b in wanted if graph.has_arc(b, a)}
    return replace(placed, conflicts=placed.conflicts | opposed)


def by_meeks_rules(graph: MarkedGraph) -> MarkedGraph:
    """With all the arrows that the four rules imply. A conflict left undirected implies nothing."""
    while implied := list(_implied(graph)):
        graph = with_arrows(graph, implied)
    return graph


def _implied(graph: MarkedGraph) -> Iterator[Arc]:
    """Meek's rules turn a --- b into a --> b wherever one of these holds.

    1. c --> a, with c and b apart.
    2. a --> c --> b.
    3. a --- c --> b and a --- d --> b, with c and d apart.
    4. a --- d --> c --> b, with d and b apart, but not a and c.
    """
    parents, loose, apart = defaultdict(set), defaultdict(set), graph.apart
    for a, b, kind in graph.edges:
        if kind == "directed":
            parents[b].add(a)
        elif frozenset((a, b)) not in graph.conflicts:
            loose[a].add(b)
            loose[b].add(a)
    for a, beside in loose.items():
        for b in beside:
            if (
                any(apart(c, b) for c in parents[a])
                or any(a in parents[c] for c in parents[b])
                or any(apart(c, d) for c, d in itertools.combinations(parents[b] & beside, 2))
                or any(
                    apart(d, b) and not apart(a, c) for c in parents[b] for d in parents[c] & beside
                )
            ):
                yield a, b


def compelled_arcs(
    dag: Iterable[Arc], known: Iterable[Arc] = (), unsure: Iterable[Arc] = ()
) -> set[Arc]:
    """The arcs shared by all DAGs that are equivalent to this one and have the `known` arcs.

    An `unsure` pair was never tested, so its lack of an edge compels nothing.
    """
    arcs, known, unsure = list(dag), list(known), list(unsure)
    parents = defaultdict(set)
    for parent, child in arcs:
        parents[child].add(parent)
    if not known and not unsure:
        return _compelled_by_colliders(nx.topological_sort(nx.DiGraph(arcs)), parents)
    skeleton = MarkedGraph.skeleton(arcs, unsure)
    in_colliders = [(a, c) for a, c in arcs if any(skeleton.apart(a, b) for b in parents[c])]
    return set(by_meeks_rules(with_arrows(skeleton, in_colliders + known)).arcs())


def _compelled_by_colliders(order: Iterable[Any], parents: dict[Any, set[Any]]) -> set[Arc]:
    """Chickering's (1995) labelling: one pass, where Meek's rules take a sweep for each step."""
    place = {node: at for at, node in enumerate(order)}
    compelled: dict[Any, set[Any]] = defaultdict(set)
    for child in place:
        causes = parents[child]
        if causes:
            last = max(causes, key=place.__getitem__)
            shielded = compelled[last] <= causes and causes - parents[last] == {last}
            compelled[child] = compelled[last] if shielded else causes
    return {(parent, child) for child in compelled for parent in compelled[child]}


def any_member(graph: MarkedGraph, add_colliders: bool = False) -> nx.DiGraph | None:
    """One DAG of the class, with a hidden node for each two-headed edge, if there is any.

    Dor and Tarsi's extension. Of a PAG it is Zhang's, which reads o-> as an arrow. With
    `add_colliders`, a graph whose marks fit no DAG gains colliders that it lacks, but no cycle.
    """
    dag, loose = nx.empty_graph(graph.nodes, nx.DiGraph), nx.empty_graph(graph.nodes)
    for a, b, kind in graph.edges:
        if kind == "bidirected":
            dag.add_edges_from([((a, b), a), ((a, b), b)])
        else:
            (loose if kind in ("undirected", "nondirected") else dag).add_edge(a, b)
    left = set(graph.nodes)

    def is_sink(node: Any) -> bool:
        beside = set(graph.marks[node]) & left
        return left.isdisjoint(dag[node]) and all(
            beside - {other} <= graph.marks[other].keys() for other in left & set(loose[node])
        )

    def settle(sink: Any) -> None:
        left.remove(sink)
        dag.add_edges_from((other, sink) for other in left & set(loose[sink]))

    while left:
        before = len(left)
        for node in filter(is_sink, sorted(left, key=str)):
            settle(node)
        if len(left) == before:
            childless = [node for node in left if left.isdisjoint(dag[node])]
            if not (add_colliders and childless):
                return None
            settle(min(childless, key=lambda node: (len(left & set(graph.marks[node])), str(node))))
    return dag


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
    if len(graph.arcs()) < len(graph.edges) or graph.cycle():
        return graph
    compelled = compelled_arcs(graph.arcs())
    edges = (Edge(*arc, "directed" if arc in compelled else "undirected") for arc in graph.arcs())
    return replace(graph, edges=tuple(edges))
