"""What a fit says of its graph beyond the edges, so that no export or effect claims more."""

from dataclasses import replace
from typing import Any, NamedTuple

import networkx as nx
import pandas as pd

from fedextend import options
from fedextend.errors import OptionError, warn
from fedextend.graphs.equivalence import any_member, cpdag_of
from fedextend.graphs.marked import CIRCLE, MARKS, Arc, Edge, MarkedGraph, as_marked

_MOST_ARROWS_NAMED = 20


class Claims(NamedTuple):
    """All are empty for a graph that comes from no fit."""

    # Arrows that point the other way in an equivalent graph, and that no knowledge settles.
    in_doubt: frozenset[Arc] = frozenset()
    # Those whose direction rests on knowledge alone.
    by_knowledge: frozenset[Arc] = frozenset()
    differing: frozenset[Any] = frozenset()


def claims_of(graph: Any) -> Claims:
    learned = getattr(graph, "named", None)
    if learned is None:
        return Claims()
    known = frozenset((e.source, e.target) for e in learned.edges if e.by_knowledge)
    free = frozenset((e.source, e.target) for e in learned.edges if not e.compelled)
    return Claims(
        free - known if learned.graph_type == "dag" else frozenset(),
        known & free,
        frozenset(effect.variable for effect in learned.site_effects if effect.differs),
    )


def class_of(graph: Any) -> MarkedGraph:
    """The causal models that a graph stands for, with its names as text and in order.

    A DAG that a user drew is taken at its word. A learned one stands for its class.
    """
    learned = getattr(graph, "learned", None)
    given = _leaving_open(as_marked(graph), claims_of(graph))
    edges = sorted({Edge(str(a), str(b), kind) for a, b, kind in given.edges})
    nodes, latents = set(map(str, given.nodes)), set(map(str, given.latents))
    if _is_admg(graph, edges):
        causes = {
            f"cause of {min(a, b)} and {max(a, b)}": (a, b)
            for a, b, k in edges
            if k == "bidirected"
        }
        edges = [edge for edge in edges if edge.kind == "directed"]
        edges += [Edge(cause, end) for cause, ends in causes.items() for end in ends]
        nodes, latents = nodes | causes.keys(), latents | causes.keys()
    is_pag = any(kind == "bidirected" or CIRCLE in MARKS[kind] for _, _, kind in edges)
    is_pag |= learned is not None and learned.graph_type == "pag"
    marked = MarkedGraph(tuple(sorted(nodes)), tuple(edges), is_pag, latents=frozenset(latents))
    for a, b, kind in edges:
        if a != b and MARKS[kind] != (marked.marks[b][a], marked.marks[a][b]):
            raise OptionError(f"The graph joins {a!r} and {b!r} by two edges.")
    if cycle := marked.cycle():
        raise OptionError(f"The graph has a directed cycle through {cycle}. Remove an arrow.")
    return marked


def _is_admg(graph: Any, edges: list[Edge]) -> bool:
    """Whether a person drew it, so that an arrow hides no common cause unless they said so."""
    if isinstance(graph, nx.Graph):
        is_drawn = not any("marks" in attributes for *_, attributes in graph.edges(data=True))
    elif isinstance(graph, pd.DataFrame):
        is_drawn = "compelled" not in graph
    else:
        is_drawn = isinstance(graph, list | tuple | set | frozenset) and all(
            isinstance(edge, list | tuple) for edge in graph
        )
    return is_drawn and all(edge.kind in ("directed", "bidirected") for edge in edges)


def for_export(graph: Any, equivalence_class: bool | None) -> tuple[MarkedGraph, Claims]:
    """The edges to write, and what to mark on them. Knowledge is marked only in a class."""
    options.one_of("equivalence_class", equivalence_class, (None, True, False))
    marked, claims = as_marked(graph), claims_of(graph)
    if not equivalence_class:
        if equivalence_class is None and claims.in_doubt:
            _warn_of(sorted(claims.in_doubt))
        return marked, claims._replace(by_knowledge=frozenset())
    return _leaving_open(marked, claims) if hasattr(graph, "learned") else cpdag_of(marked), claims


def in_form(graph: Any, return_type: str) -> MarkedGraph:
    """A fit's graph as pgmpy's `return_type` asks: its class, or one DAG of that class."""
    marked = as_marked(graph)
    if return_type != "dag":
        return _leaving_open(marked, claims_of(graph))
    if len(marked.arcs()) == len(marked.edges):
        return marked
    member = any_member(marked)
    if member is None:
        warn(
            "No DAG has exactly the learned edges and colliders, so this one has further "
            'colliders, which the data do not support. Use return_type="pdag" or edges_ for what '
            "was learned, or settle the open edges with expert_knowledge."
        )
        member = any_member(marked, add_colliders=True)
    assert member is not None
    edges = (Edge(a, b) if member.has_edge(a, b) else Edge(b, a) for a, b, _ in marked.edges)
    return replace(marked, edges=tuple(edges))


def _leaving_open(marked: MarkedGraph, claims: Claims) -> MarkedGraph:
    edges = (Edge(*e[:2], "undirected") if e[:2] in claims.in_doubt else e for e in marked.edges)
    return replace(marked, edges=tuple(edges))


def _warn_of(arcs: list[Arc]) -> None:
    named = ", ".join(f"{a!r} --> {b!r}" for a, b in arcs[:_MOST_ARROWS_NAMED])
    more = len(arcs) - _MOST_ARROWS_NAMED
    if more > 0:
        named += f" and {more:,} more (see compelled in edges_)"
    warn(
        f"The data does not settle the direction of {named}: an equivalent graph has the opposite. "
        "Settle it with expert_knowledge, or pass equivalence_class=True to export such edges "
        "without a direction, or equivalence_class=False to keep this one graph."
    )
