"""Maximal ancestral graphs: what is left of a DAG when some of its causes are hidden."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx

from fedextend.graphs.equivalence import any_member
from fedextend.graphs.fci_rules import Rules, by_fci_rules
from fedextend.graphs.marked import ARROW, Edge, MarkedGraph, Step

# Given two nodes that are apart and a third, whether a set that separates them leaves it out.
LeavesOut = Callable[[Any, Any, Any], bool]


def by_ancestry(mag: MarkedGraph) -> LeavesOut:
    """The ancestors of two nodes that are apart separate them."""
    below: dict[Any, set[Any]] = {node: set() for node in mag.nodes}
    for node in reversed(list(nx.topological_sort(mag.digraph))):
        below[node] = {node}.union(*(below[child] for child in mag.digraph[node]))
    return lambda a, b, middle: a not in below[middle] and b not in below[middle]


def oriented(
    skeleton: MarkedGraph, leaves_out: LeavesOut, known: Step, up_to: Rules = Rules.ALL
) -> MarkedGraph:
    """The PAG of a skeleton of circles, with the `known` marks."""
    colliders = [
        (a, middle, b)
        for middle, beside in skeleton.marks.items()
        for a, b in itertools.combinations(beside, 2)
        if skeleton.apart(a, b) and leaves_out(a, b, middle)
    ]
    return by_fci_rules(
        skeleton.with_marks(known),
        colliders,
        lambda paths: [leaves_out(path[0], path[-1], path[-2]) for path in paths],
        up_to,
    )


def member_of(pag: MarkedGraph) -> MarkedGraph | None:
    """One of the PAG's ancestral graphs, or None if its marks are those of none."""
    if pag.conflicts or any("undirected" in edge.kind for edge in pag.edges):
        return None
    dag = any_member(pag)
    if dag is None or not nx.is_directed_acyclic_graph(dag):
        return None
    two_headed = [edge for edge in pag.edges if edge.kind == "bidirected"]
    arcs = [Edge(a, b) for a, b in dag.edges if a in pag.marks]
    if any(nx.has_path(dag, a, b) or nx.has_path(dag, b, a) for a, b, _ in two_headed):
        return None
    mag = MarkedGraph(pag.nodes, (*arcs, *two_headed), unsure=pag.unsure)
    for district in districts(mag):
        near = {other for node in district for other in mag.into(node, ARROW)}
        for a, b in itertools.combinations(near, 2) if len(district) > 2 else ():
            given = (nx.ancestors(dag, a) | nx.ancestors(dag, b)) & mag.marks.keys() - {a, b}
            if b not in mag.marks[a] and not nx.is_d_separator(dag, a, b, given):
                return None
    return mag


def districts(mag: MarkedGraph) -> Iterator[set[Any]]:
    """The sets of nodes that two-headed edges join. A node with none is one by itself."""
    joined = nx.empty_graph(mag.nodes)
    joined.add_edges_from(edge[:2] for edge in mag.edges if edge.kind == "bidirected")
    return nx.connected_components(joined)
