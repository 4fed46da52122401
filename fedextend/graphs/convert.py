"""To the graph classes of pgmpy, causal-learn and networkx. Each host is imported when needed."""

from typing import Any

import networkx as nx
import numpy as np

from fedextend.errors import OptionError
from fedextend.graphs.claims import for_export
from fedextend.graphs.marked import MARKS, SYMBOLS, MarkedGraph, as_marked


def to_causallearn(graph: Any) -> Any:
    """The graph as a causal-learn `GeneralGraph`, with its names and edge marks."""
    from causallearn.graph.Edge import Edge
    from causallearn.graph.Endpoint import Endpoint
    from causallearn.graph.GeneralGraph import GeneralGraph
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.graph.NodeType import NodeType

    marked = as_marked(graph)
    nodes = {name: GraphNode(str(name)) for name in marked.nodes}
    for name in marked.latents:
        nodes[name].set_node_type(NodeType.LATENT)
    general = GeneralGraph(list(nodes.values()))
    for source, target, kind in marked.edges:
        general.add_edge(Edge(nodes[source], nodes[target], *map(Endpoint, MARKS[kind])))
    # add_edge keeps this matrix of ancestors up to date only for some orders of the edges.
    position, arcs = {name: at for at, name in enumerate(nodes)}, marked.digraph
    general.dpath = np.eye(len(nodes), dtype=int)
    for name in arcs:
        general.dpath[position[name], [position[a] for a in nx.ancestors(arcs, name)]] = 1
    general.set_pag(marked.has_circles)
    return general


def to_pgmpy(graph: Any) -> Any:
    """The graph as a pgmpy `DAG`, or as a `PDAG` if it has undirected edges.

    Raises
    ------
    OptionError
        If the graph has a directed cycle, or marks that these classes cannot hold.
    """
    marked = as_marked(graph)
    return pgmpy_graph(marked, partial=any(edge.kind != "directed" for edge in marked.edges))


def pgmpy_graph(graph: MarkedGraph, partial: bool) -> Any:
    from pgmpy.base import DAG, PDAG

    _require(graph, ("directed", "undirected"), "A pgmpy DAG or PDAG", "Use to_causallearn().")
    converted = PDAG() if partial else DAG()
    converted.add_nodes_from(graph.nodes)
    converted.add_edges_from(graph.arcs())
    if graph.latents:
        converted.latents = set(graph.latents)
    if partial:
        undirected = [edge[:2] for edge in graph.edges if edge.kind == "undirected"]
        converted.add_edges_from(undirected + [edge[::-1] for edge in undirected])
        converted.directed_edges, converted.undirected_edges = set(graph.arcs()), set(undirected)
    return converted


def to_networkx(graph: Any, *, equivalence_class: bool | None = None) -> nx.DiGraph:
    """A DAG as a plain `networkx.DiGraph`, which DoWhy accepts.

    A variable that differs by site has the attribute `differs_by_site`.

    Parameters
    ----------
    graph : fitted estimator, or a graph of pgmpy, causal-learn or networkx
    equivalence_class : bool, optional
        As in :func:`to_dagitty`. With True, an edge without a direction is an arc each way, so the
        result need not be a DAG.

    Raises
    ------
    OptionError
        If any edge has no settled direction. An effect estimate would depend on the choice.
    """
    marked, claims = for_export(graph, equivalence_class)
    if equivalence_class:
        _require(marked, ("directed", "undirected"), "A DiGraph", "Use to_causallearn().")
    else:
        _require(marked, ("directed",), "A DAG", "Settle its direction with expert_knowledge.")
    converted = nx.empty_graph(marked.nodes, nx.DiGraph)
    converted.add_nodes_from(claims.differing, differs_by_site=True)
    converted.add_nodes_from(marked.latents, observed="no")
    converted.add_edges_from(edge[:2] for edge in marked.edges)
    converted.add_edges_from((b, a) for a, b, kind in marked.edges if kind == "undirected")
    converted.add_edges_from(claims.by_knowledge, by_knowledge=True)
    return converted


def _require(graph: MarkedGraph, kinds: tuple[str, ...], holder: str, remedy: str) -> None:
    for source, target, kind in graph.edges:
        if kind not in kinds:
            raise OptionError(
                f"{holder} cannot hold {source!r} {SYMBOLS[kind]} {target!r}. {remedy}"
            )
    if cycle := graph.cycle():
        raise OptionError(f"{holder} cannot hold the directed cycle through {cycle}.")
