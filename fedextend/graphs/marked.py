"""One plain form for the graphs of both host libraries. It imports neither."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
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
    nodes: tuple[Any, ...]
    edges: tuple[Edge, ...]

    def arcs(self) -> list[tuple[Any, Any]]:
        return [(edge.source, edge.target) for edge in self.edges if edge.kind == "directed"]

    def is_dag(self) -> bool:
        arcs = self.arcs()
        return len(arcs) == len(self.edges) and nx.is_directed_acyclic_graph(nx.DiGraph(arcs))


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
    # pc() wraps its graph, and fci() pairs it with a list.
    inner = graph[0] if isinstance(graph, tuple) and graph else getattr(graph, "G", graph)
    if hasattr(inner, "get_node_names"):
        names, marks = inner.get_node_names(), inner.graph
        joined = np.argwhere(np.triu((marks != 0) | (marks.T != 0), 1))
        edges = (Edge.with_marks(names[i], names[j], marks[i, j], marks[j, i]) for i, j in joined)
        return MarkedGraph(tuple(names), tuple(edges))
    if isinstance(graph, pd.DataFrame) and {"source", "target"} <= set(graph.columns):
        columns = [name for name in ("source", "target", "kind") if name in graph.columns]
        return _from_edges(graph[columns].itertuples(index=False))
    if isinstance(graph, list | tuple | set | frozenset):
        return _from_edges(graph)
    hint = " Call fit() first." if hasattr(graph, "fit") else ""
    if isinstance(graph, str | os.PathLike):
        hint = " Open a saved result with fedextend.load first."
    raise OptionError(f"Cannot read a {type(graph).__name__} as a graph.{hint}")


def _from_edges(rows: Iterable[Any]) -> MarkedGraph:
    edges = tuple(Edge(*row) for row in rows)
    for edge in edges:
        options.one_of("An edge's kind", edge.kind, MARKS)
    return MarkedGraph(tuple(dict.fromkeys(node for edge in edges for node in edge[:2])), edges)


def _from_networkx(graph: nx.Graph) -> MarkedGraph:
    """Arcs both ways are one undirected edge, as in pgmpy's PDAG."""
    symbols = {"-": TAIL, ">": ARROW, "o": CIRCLE}
    edges: dict[frozenset[Any], Edge] = {}
    for first, second, attributes in graph.edges(data=True):
        if "marks" in attributes:
            marks = [symbols[attributes["marks"][node]] for node in (first, second)]
        elif attributes.get("type") == "bidirected":
            marks = [ARROW, ARROW]
        else:
            both_ways = graph.has_edge(second, first) and not graph.is_multigraph()
            marks = [TAIL, TAIL if both_ways else ARROW]
        edge = Edge.with_marks(first, second, *marks)
        if first == second or edges.setdefault(edge.pair, edge).marks() != edge.marks():
            raise OptionError(f"{first!r} and {second!r} are joined by a loop or by two edges.")
    return MarkedGraph(tuple(graph.nodes), tuple(edges.values()))
