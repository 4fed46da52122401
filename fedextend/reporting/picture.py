"""The graph as the parts of an SVG, whose variables can be chosen."""

import itertools
import textwrap
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import networkx as nx
import numpy as np

from fedextend.arrays import Reals
from fedextend.discovery.result import Learned, Result
from fedextend.graphs.export import printable
from fedextend.graphs.marked import ARROW, CIRCLE, MARKS
from fedextend.plotting.layout import Box, Placement, extent, lay_out
from fedextend.plotting.looks import POINTED, Look, Looks, looks_of

MOST_DRAWN = 150
FONT_SIZE = 12
_MARGIN, _BAND_TITLE = 16, 20
# A landscape page, in the picture's units, and the smallest scale at which its names can be read.
_PAGE = 1000, 560
_LEAST_SCALE = 0.66
_STYLES = {
    "right": "plain",
    "conflict": "conflict",
    "from knowledge": "known",
    "direction not compelled": "chosen",
}
_ENDS = {ARROW: "arrow", CIRCLE: "circle"}


class Node(NamedTuple):
    number: int
    lines: list[str]
    box: Box
    differs: bool
    # Whether there are tiers and it is in none.
    is_loose: bool


class Line(NamedTuple):
    """`start` and `end` name its marks, and a tail has no name."""

    style: str
    width: float
    opacity: float
    start: str
    end: str


class Picture(NamedTuple):
    view: list[int]
    nodes: list[Node]
    # Each with its edge's place in the result, and its path.
    lines: list[tuple[int, Line, str]]
    # The left edge and the width of each tier, by its number from 1.
    bands: dict[int, tuple[float, float]]
    looks: Looks
    differing: set[str]
    # For each edge of the result, whether it is drawn or not.
    every_line: list[Line]

    @property
    def prints(self) -> bool:
        return bool(np.divide(_PAGE, self.view[2:]).min() >= _LEAST_SCALE)


def picture_of(learned: Learned, titles: Mapping[str, str]) -> Picture:
    """Of a large graph, the part around its best-connected variables."""
    names = sorted(_core(learned) if len(learned.variables) > MOST_DRAWN else learned.variables)
    at = {name: place for place, name in enumerate(names)}
    labels = [textwrap.wrap(printable(titles[name]), 22, max_lines=2) or [""] for name in names]
    drawn = [(k, e) for k, e in enumerate(learned.edges) if e.source in at and e.target in at]
    pairs = {k: (at[edge.source], at[edge.target]) for k, edge in drawn}
    pointed = {k for k, edge in drawn if edge.kind in POINTED}
    stated = (learned.settings.get("expert_knowledge") or {}).get("tiers", ())
    tiers = [[at[name] for name in map(str, tier) if name in at] for tier in stated]
    layout = lay_out(
        [max(map(_text_width, lines)) + 14 for lines in labels],
        sorted(pairs[k] for k in pointed),
        sorted(pairs[k] for k in pairs.keys() - pointed),
        tiers,
        30 if any(len(lines) > 1 for lines in labels) else 22,
    )
    differing = {effect.variable for effect in learned.site_effects if effect.differs}
    tiered, bands = set(itertools.chain(*tiers)), _bands(layout, tiers)
    nodes = [
        Node(
            learned.variables.index(name),
            labels[k],
            Box(*np.round(layout.boxes[k], 1)),
            name in differing,
            bool(tiered) and k not in tiered,
        )
        for k, name in enumerate(names)
    ]
    low, high = extent(layout)
    low -= _MARGIN, _MARGIN + (_BAND_TITLE if bands else 0)
    view = [*low.astype(int).tolist(), *(high + _MARGIN - low).astype(int).tolist()]
    looks = looks_of(Result(learned))
    every = [_line(look, edge.kind) for edge, look in looks.of.items()]
    lines = [(k, every[k], _path(layout.routes[pair])) for k, pair in pairs.items()]
    return Picture(view, nodes, lines, bands, looks, differing, every)


def _line(look: Look, kind: str) -> Line:
    start, end = (_ENDS.get(mark, "") for mark in MARKS[kind])
    return Line(_STYLES[look.style], round(0.8 + 2.4 * look.width, 1), look.opacity, start, end)


def _core(learned: Learned) -> list[str]:
    graph = nx.empty_graph(learned.variables)
    graph.add_edges_from((edge.source, edge.target) for edge in learned.edges)
    parts = sorted(nx.connected_components(graph), key=lambda part: (-len(part), min(part)))
    hubs = (max(sorted(part), key=graph.degree) for part in parts)
    nearest_first = (node for hub in hubs for node in nx.bfs_tree(graph, hub))
    return list(itertools.islice(nearest_first, MOST_DRAWN))


def _text_width(text: str) -> float:
    """Generous, since the font is the reader's."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" or c in "MWmw@" for c in text)
    return FONT_SIZE * (0.56 * len(text) + 0.12 * sum(map(str.isupper, text)) + 0.44 * wide)


def _bands(layout: Placement, tiers: list[list[int]]) -> dict[int, tuple[float, float]]:
    bands = {}
    for number, tier in enumerate(tiers, 1):
        if boxes := [layout.boxes[node] for node in tier]:
            left, right = min(box.x for box in boxes), max(box.x + box.width for box in boxes)
            bands[number] = round(left - 12, 1), round(right - left + 24, 1)
    return bands


def _path(route: Reals) -> str:
    """Level runs, joined by S-shaped curves."""
    steps = [f"M{route[0, 0]:.1f} {route[0, 1]:.1f}"]
    for (x, y), (far_x, far_y) in zip(route[1:-1:2], route[2::2], strict=True):
        middle = (x + far_x) / 2
        steps.append(
            f"H{x:.1f}C{middle:.1f} {y:.1f} {middle:.1f} {far_y:.1f} {far_x:.1f} {far_y:.1f}"
        )
    return "".join(steps) + f"H{route[-1, 0]:.1f}"
