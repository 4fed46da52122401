"""The report's picture of the graph, and its tables of edges and of differences between sites."""

import base64
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import networkx as nx

from fedextend.discovery.result import EdgeRecord, Learned, Result
from fedextend.graphs.claims import claims_of
from fedextend.plotting.figure import svg_of
from fedextend.reporting.wording import Cell, Heading, Table, number, pvalue

MOST_DRAWN = 150
MOST_ROWS = 2000
_PIXELS_A_POINT = 4 / 3

# For each kind of edge, its sign and how to read that.
LINKS = {
    "directed": ("→", "A is a likely direct cause of B."),
    "undirected": ("—", "A and B are linked, and the data does not say which causes which."),
    "bidirected": ("↔", "Neither causes the other: something unmeasured causes both."),
    "partially_directed": ("o→", "B does not cause A. A, or something unmeasured, causes B."),
    "nondirected": ("o–o", "Either causes the other, or something unmeasured causes both."),
    "partially_undirected": ("–o", "A causes B, or a cause of being in the study."),
    "in doubt": ("→?", "The method chose this direction, and the opposite fits the data as well."),
}

_share: Callable[[Any], str] = "{:.0%}".format
_FIGURES: dict[str, tuple[str, str, Callable[[Any], str]]] = {
    "sign": (
        "Trend",
        "whether B rises or falls with A, where the second of two levels counts as higher; blank "
        "for levels without an order",
        lambda sign: "rises" if sign > 0 else "falls",
    ),
    "gain": ("Gain", "what the score would lose without the edge; more is stronger", number),
    "support": ("Vote", "the share of the sites' weighted vote for the edge", _share),
    "direction_support": ("Vote on direction", "the share for this direction", _share),
    "stability": ("Stability", "the share of refits on resampled rows that have the edge", _share),
    "direction_stability": ("Same direction", "the share that have its direction too", _share),
    "pvalue": ("p", "a test of the edge, not corrected for the search, so a guide only", pvalue),
    "n": ("Rows", "the rows behind these figures", "{:,}".format),
}


class Picture(NamedTuple):
    address: str
    width: int
    height: int
    n_drawn: int


def picture_of(learned: Learned) -> Picture:
    """Of a large graph, the part around its best-connected variables."""
    if len(learned.variables) > MOST_DRAWN:
        learned = _core(learned)
    svg, *size = svg_of(Result(learned))
    width, height = (round(_PIXELS_A_POINT * points) for points in size)
    address = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return Picture(address, width, height, len(learned.variables))


def _core(learned: Learned) -> Learned:
    graph = nx.Graph()
    graph.add_nodes_from(learned.variables)
    graph.add_edges_from((edge.source, edge.target) for edge in learned.edges)
    parts = sorted(nx.connected_components(graph), key=lambda part: (-len(part), min(part)))
    hubs = (max(sorted(part), key=graph.degree) for part in parts)
    nearest_first = (node for hub in hubs for node in nx.bfs_tree(graph, hub))
    kept = dict.fromkeys(itertools.islice(nearest_first, MOST_DRAWN))
    edges = tuple(edge for edge in learned.edges if edge.source in kept and edge.target in kept)
    return msgspec.structs.replace(learned, variables=tuple(kept), edges=edges)


def links_of(learned: Learned) -> dict[EdgeRecord, str]:
    """Each edge's key in `LINKS`."""
    in_doubt = claims_of(Result(learned)).in_doubt
    return {e: "in doubt" if (e.source, e.target) in in_doubt else e.kind for e in learned.edges}


def edge_table(learned: Learned) -> Table:
    """The strongest first, with the figures that the method gives."""
    links = links_of(learned)
    edges = sorted(learned.edges, key=_weakness)[:MOST_ROWS]
    figures = {
        name: figure
        for name, figure in _FIGURES.items()
        if any(getattr(edge, name) is not None for edge in edges)
    }
    headings = [Heading("A"), Heading("Link"), Heading("B")]
    headings += [Heading(title, meaning, True) for title, meaning, _ in figures.values()]
    headings.append(Heading("Direction", "where the direction comes from"))
    rows = []
    for edge in edges:
        row = [Cell(edge.source), Cell(LINKS[links[edge]][0]), Cell(edge.target)]
        for name, (_, _, written) in figures.items():
            value = getattr(edge, name)
            row.append(Cell("" if value is None else written(value), value))
        rows.append([*row, Cell(_origin(edge, links[edge]))])
    return Table(headings, rows)


def _weakness(edge: EdgeRecord) -> tuple[float, ...]:
    return -(edge.stability or 0), -(edge.gain or 0), -(edge.support or 0), edge.pvalue or 0


def _origin(edge: EdgeRecord, link: str) -> str:
    if edge.conflict:
        return "in conflict"
    if link in ("undirected", "nondirected", "in doubt"):
        origin = "not settled"
    elif edge.by_knowledge:
        origin = "data and knowledge" if edge.compelled else "knowledge"
    else:
        origin = "data"
    return origin + ", turned to avoid a cycle" * edge.turned


def differing_table(learned: Learned) -> Table:
    differing = sorted((e for e in learned.site_effects if e.differs), key=lambda e: -e.gain)
    return Table(
        [Heading("Variable"), Heading("Gain", numeric=True)],
        [[Cell(e.variable), Cell(number(e.gain), e.gain)] for e in differing[:MOST_ROWS]],
    )
