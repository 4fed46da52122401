"""The one graph, with a mark at each end of an edge. It imports neither host library."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from fedextend import options
from fedextend.errors import OptionError

# The values are causal-learn's.
TAIL, ARROW, CIRCLE = -1, 1, 2

# For each kind of edge, its marks at the source and at the target.
MARKS = {
    "directed": (TAIL, ARROW),
    "undirected": (TAIL, TAIL),
    "bidirected": (ARROW, ARROW),
    "partially_directed": (CIRCLE, ARROW),
    "nondirected": (CIRCLE, CIRCLE),
    "partially_undirected": (TAIL, CIRCLE),
}
SYMBOLS = dict(zip(MARKS, ("-->", "---", "<->", "o->", "o-o", "--o"), strict=True))
_KINDS = {marks: kind for kind, marks in MARKS.items()}

Arc = tuple[Any, Any]
# Marks to set. The key (a, b) is the end at b of the edge between the two.
Step = Mapping[Arc, int]


class Edge(NamedTuple):
    source: Any
    target: Any
    kind: str = "directed"

    @classmethod
    def with_marks(cls, first: Any, second: Any, at_first: int, at_second: int) -> "Edge":
        if (at_first, at_second) in _KINDS:
            return cls(first, second, _KINDS[at_first, at_second])
        if (at_second, at_first) in _KINDS:
            return cls(second, first, _KINDS[at_second, at_first])
        raise OptionError(f"{first!r} and {second!r} are joined by more than one edge.")

    @property
    def pair(self) -> frozenset[Any]:
        return frozenset(self[:2])

    def marks(self) -> dict[Any, int]:
        """The mark at each end. Two edges are the same if these are."""
        return dict(zip(self[:2], MARKS[self.kind], strict=True))


@dataclass(frozen=True)
class MarkedGraph:
    """A DAG, a class of DAGs or a PAG. It never changes, and each view is built on first use."""

    nodes: tuple[Any, ...]
    edges: tuple[Edge, ...]
    # Whether it allows for hidden causes, which its marks alone need not show.
    is_pag: bool = False
    # Pairs that have no edge, yet are not known to be separable.
    unsure: frozenset[frozenset[Any]] = frozenset()
    # Edges on which the rules of orientation disagreed. They take no further mark.
    conflicts: frozenset[frozenset[Any]] = frozenset()
    # Nodes that were not measured.
    latents: frozenset[Any] = frozenset()

    @classmethod
    def skeleton(
        cls, pairs: Iterable[Arc], unsure: Iterable[Arc] = (), is_pag: bool = False
    ) -> "MarkedGraph":
        """With every end open: a circle in a PAG, and otherwise a tail."""
        edges = tuple(Edge(a, b, "nondirected" if is_pag else "undirected") for a, b in pairs)
        return cls(_ends_of(edges), edges, is_pag, frozenset(map(frozenset, unsure)))

    @cached_property
    def marks(self) -> dict[Any, dict[Any, int]]:
        """`marks[a][b]` is the mark at b of the edge between a and b."""
        marks: dict[Any, dict[Any, int]] = {node: {} for node in self.nodes}
        for a, b, kind in self.edges:
            marks[b][a], marks[a][b] = MARKS[kind]
        return marks

    @cached_property
    def digraph(self) -> nx.DiGraph:
        """All nodes, and the directed edges alone."""
        digraph = nx.DiGraph(self.arcs())
        digraph.add_nodes_from(self.nodes)
        return digraph

    @property
    def has_circles(self) -> bool:
        return any(CIRCLE in MARKS[edge.kind] for edge in self.edges)

    def arcs(self) -> list[Arc]:
        return [(a, b) for a, b, kind in self.edges if kind == "directed"]

    def has_arc(self, a: Any, b: Any) -> bool:
        return self.marks[a].get(b) == ARROW and self.marks[b][a] == TAIL

    def into(self, node: Any, mark: int) -> list[Any]:
        """The neighbours whose edge has this mark at `node`."""
        return [other for other in self.marks[node] if self.marks[other][node] == mark]

    def apart(self, a: Any, b: Any) -> bool:
        return a != b and b not in self.marks[a] and frozenset((a, b)) not in self.unsure

    def cycle(self) -> str:
        """A directed cycle as a message shows it, or nothing if there is none."""
        if nx.is_directed_acyclic_graph(self.digraph):
            return ""
        return " --> ".join(repr(source) for source, _ in nx.find_cycle(self.digraph))

    def with_marks(self, step: Step) -> "MarkedGraph":
        touched, marks = {node for _, node in step}, self.marks

        def changed(a: Any, b: Any, _: str) -> Edge:
            at_a, at_b = step.get((b, a), marks[b][a]), step.get((a, b), marks[a][b])
            return Edge.with_marks(a, b, at_a, at_b)

        edges = (changed(*e) if e[0] in touched or e[1] in touched else e for e in self.edges)
        return replace(self, edges=tuple(edges))

    def placing(self, steps: Iterable[Step]) -> "MarkedGraph":
        """With the steps that change only open ends, all together, so their order has no say.

        Where they contradict each other or close a directed cycle, the edge joins `conflicts`.
        """
        marks = self.marks
        blank = CIRCLE if self.is_pag else TAIL
        wanted = defaultdict(set)
        for step in steps:
            fits = all(marks[a][b] in (blank, mark) for (a, b), mark in step.items())
            if fits and self.conflicts.isdisjoint(map(frozenset, step)):
                for end, mark in step.items():
                    wanted[end].add(mark)
        new = {(a, b): min(asked) for (a, b), asked in wanted.items() if asked != {marks[a][b]}}
        if not new:
            return self

        def sparing(conflicts: set[frozenset[Any]]) -> MarkedGraph:
            step = {end: mark for end, mark in new.items() if frozenset(end) not in conflicts}
            return replace(self.with_marks(step), conflicts=self.conflicts | conflicts)

        clashing = {frozenset(end) for end in new if len(wanted[end]) > 1}
        placed = sparing(clashing)
        cyclic = _on_cycles(placed.arcs()).intersection(map(frozenset, new))
        return sparing(clashing | cyclic) if cyclic else placed


def _on_cycles(arcs: list[Arc]) -> set[frozenset[Any]]:
    parts = enumerate(nx.strongly_connected_components(nx.DiGraph(arcs)))
    part = {node: number for number, nodes in parts for node in nodes}
    return {frozenset((a, b)) for a, b in arcs if part[a] == part[b]}


def _ends_of(edges: Iterable[Edge]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(node for edge in edges for node in edge[:2]))


def as_marked(graph: Any) -> MarkedGraph:
    """Read a fitted estimator, a graph of pgmpy, networkx or causal-learn, or a list of edges."""
    if isinstance(graph, MarkedGraph):
        return graph
    if hasattr(graph, "edges_") and hasattr(graph, "variables_"):
        return MarkedGraph(tuple(graph.variables_), as_marked(graph.edges_).edges)
    if hasattr(graph, "causal_graph_"):
        return as_marked(graph.causal_graph_)
    if isinstance(graph, nx.Graph):
        return _from_networkx(graph)
    inner = general_graph_in(graph)
    if inner is not None:
        names, marks = inner.get_node_names(), inner.graph
        joined = np.argwhere(np.triu((marks != 0) | (marks.T != 0), 1))
        edges = (Edge.with_marks(names[i], names[j], marks[i, j], marks[j, i]) for i, j in joined)
        hidden = (
            node.get_name() for node in inner.get_nodes() if node.get_node_type().name == "LATENT"
        )
        return MarkedGraph(tuple(names), tuple(edges), latents=frozenset(hidden))
    if isinstance(graph, pd.DataFrame) and {"source", "target"} <= set(graph.columns):
        columns = [name for name in ("source", "target", "kind") if name in graph.columns]
        return _from_edges(graph[columns].itertuples(index=False))
    if isinstance(graph, list | tuple | set | frozenset):
        return _from_edges(graph)
    hint = " Call fit() first." if hasattr(graph, "fit") else ""
    if isinstance(graph, str | os.PathLike):
        hint = " Open a saved result with fedextend.load first."
    raise OptionError(f"Cannot read a {type(graph).__name__} as a graph.{hint}")


def general_graph_in(found: Any) -> Any:
    """causal-learn's GeneralGraph, or None. pc() wraps it, and fci() pairs it with a list."""
    inner = found[0] if isinstance(found, tuple) and found else getattr(found, "G", found)
    return inner if hasattr(inner, "get_node_names") else None


def _from_edges(rows: Iterable[Any]) -> MarkedGraph:
    edges = tuple(Edge(*row) for row in rows)
    for edge in edges:
        options.one_of("An edge's kind", edge.kind, MARKS)
    return MarkedGraph(_ends_of(edges), edges)


def _from_networkx(graph: nx.Graph) -> MarkedGraph:
    """Arcs both ways are one undirected edge, as in pgmpy's PDAG."""
    symbols = {"-": TAIL, ">": ARROW, "o": CIRCLE}
    edges: dict[tuple[frozenset[Any], bool], Edge] = {}
    for first, second, attributes in graph.edges(data=True):
        is_bidirected = attributes.get("type") == "bidirected"
        if "marks" in attributes:
            marks = [symbols[attributes["marks"][node]] for node in (first, second)]
        elif is_bidirected:
            marks = [ARROW, ARROW]
        else:
            both_ways = graph.has_edge(second, first) and not graph.is_multigraph()
            marks = [TAIL, TAIL if both_ways else ARROW]
        edge = Edge.with_marks(first, second, *marks)
        # In an ADMG a hidden common cause may lie beside an arrow.
        key = edge.pair, is_bidirected
        if first == second or edges.setdefault(key, edge).marks() != edge.marks():
            raise OptionError(f"{first!r} and {second!r} are joined by a loop or by two edges.")
    latents = frozenset(getattr(graph, "latents", None) or ())
    return MarkedGraph(tuple(graph.nodes), tuple(edges.values()), latents=latents)
