"""A graph as the class of causal models that it stands for."""

import itertools
from collections.abc import Iterable
from typing import Any

import networkx as nx

from fedextend.errors import OptionError
from fedextend.graphs.equivalence import Pattern
from fedextend.graphs.marked import ARROW, CIRCLE, TAIL, Edge, MarkedGraph, as_marked

Arc = tuple[str, str]


class Diagram:
    """`marks[a][b]` is the mark at b of the edge between a and b."""

    def __init__(self, graph: MarkedGraph, is_pag: bool) -> None:
        self.graph, self.is_pag = graph, is_pag
        self.marks: dict[str, dict[str, int]] = {node: {} for node in graph.nodes}
        for edge in graph.edges:
            (a, at_a), (b, at_b) = edge.marks().items()
            self.marks[a][b], self.marks[b][a] = at_b, at_a
        self.arcs = nx.DiGraph(graph.arcs())
        self.arcs.add_nodes_from(graph.nodes)

    def undirected_at(self, node: str) -> list[str]:
        return sorted(
            n for n, mark in self.marks[node].items() if mark == self.marks[n][node] == TAIL
        )

    def may_cause(self, node: str) -> list[str]:
        return sorted(other for other in self.marks[node] if self.marks[other][node] != ARROW)

    def reach(self, start: str, avoiding: str | None = None, shielded: bool = True) -> set[str]:
        """`start` and its possible descendants.

        In an equivalence class every one is reached by a path that is not `shielded`, and other
        paths may be open in no member.
        """
        seen: set[tuple[str | None, str]] = {(None, start)}
        waiting = list(seen)
        while waiting:
            last, node = waiting.pop()
            for child in self.may_cause(node):
                state = (None if shielded else node, child)
                near = last is not None and (child == last or child in self.marks[last])
                if child not in (avoiding, start) and not near and state not in seen:
                    seen.add(state)
                    waiting.append(state)
        return {node for _, node in seen}

    def directing(self, arrows: Iterable[Arc], close: bool = True) -> "Diagram":
        """With these arrows and, if `close`, all that Meek's rules then imply."""
        pattern = Pattern(edge[:2] for edge in self.graph.edges)
        arcs = {*self.graph.arcs(), *arrows}
        if close:
            pattern.place(arcs)
            pattern.propagate()
            arcs |= pattern.arcs()
        directed = set(map(frozenset, arcs))
        edges = [edge for edge in self.graph.edges if edge.pair not in directed]
        edges += [Edge(*arc) for arc in sorted(arcs)]
        return Diagram(MarkedGraph(self.graph.nodes, tuple(edges)), self.is_pag)

    def member(self) -> nx.DiGraph | None:
        """One DAG of the class, with a hidden node for each two-headed edge, if there is any.

        Dor and Tarsi's extension. Of a PAG it is Zhang's, which reads o-> as an arrow.
        """
        dag, loose = nx.DiGraph(), nx.Graph()
        dag.add_nodes_from(self.marks)
        loose.add_nodes_from(self.marks)
        for a, b, kind in self.graph.edges:
            if kind == "bidirected":
                dag.add_edges_from([((a, b), a), ((a, b), b)])
            else:
                (loose if kind in ("undirected", "nondirected") else dag).add_edge(a, b)
        left = set(self.marks)

        def is_sink(node: str) -> bool:
            beside = set(self.marks[node]) & left
            return left.isdisjoint(dag[node]) and all(
                beside - {other} <= self.marks[other].keys() for other in left & set(loose[node])
            )

        while left:
            before = len(left)
            for node in sorted(left):
                if is_sink(node):
                    left.remove(node)
                    dag.add_edges_from((other, node) for other in left & set(loose[node]))
            if len(left) == before:
                return None
        return dag

    def is_visible(self, source: str, target: str) -> bool:
        """Whether an arrow of a PAG cannot hide a common cause of its ends (Zhang, 2008)."""
        if (self.marks[target][source], self.marks[source][target]) != (TAIL, ARROW):
            return False
        seen, waiting = {source, target}, [source]
        while waiting:
            node = waiting.pop()
            for other in self.marks[node].keys() - seen:
                if self.marks[other][node] != ARROW:
                    continue
                if other not in self.marks[target]:
                    return True
                if self.marks[node][other] == ARROW and self.arcs.has_edge(other, target):
                    seen.add(other)
                    waiting.append(other)
        return False


def diagram_of(graph: Any) -> Diagram:
    """A DAG that a user drew is taken at its word. A learned one stands for its class."""
    marked, learned = as_marked(graph), getattr(graph, "learned", None)
    edges = [Edge(str(source), str(target), kind) for source, target, kind in marked.edges]
    if learned is not None and learned.graph_type == "dag":
        unsure = {
            (e.source, e.target) for e in learned.edges if not (e.compelled or e.by_knowledge)
        }
        edges = [edge._replace(kind="undirected") if edge[:2] in unsure else edge for edge in edges]
    edges = sorted(set(edges))
    for one, other in itertools.pairwise(sorted(edges, key=lambda edge: sorted(edge.pair))):
        if one.pair == other.pair and one.marks() != other.marks():
            raise OptionError(f"The graph joins {one.source!r} and {one.target!r} by two edges.")
    is_pag = any(e.kind == "bidirected" or CIRCLE in e.marks().values() for e in edges)
    is_pag |= learned is not None and learned.graph_type == "pag"
    arcs = nx.DiGraph([edge[:2] for edge in edges if edge.kind == "directed"])
    if not nx.is_directed_acyclic_graph(arcs):
        cycle = " --> ".join(repr(source) for source, _ in nx.find_cycle(arcs))
        raise OptionError(f"The graph has a directed cycle through {cycle}. Remove an arrow.")
    return Diagram(MarkedGraph(tuple(sorted(map(str, marked.nodes))), tuple(edges)), is_pag)
