"""The graph as the parts of an SVG, whose variables can be chosen."""

import itertools
import textwrap
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import networkx as nx
import numpy as np

from fedextend.arrays import Reals
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.graphs.export import printable
from fedextend.graphs.marked import ARROW, CIRCLE, MARKS
from fedextend.plotting.layout import Box, Placement, extent, lay_out
from fedextend.plotting.looks import POINTED
from fedextend.reporting.certainty import GROUPS, Group

MOST_DRAWN = 150
_LINE = 20
FONT_SIZE = 13
_MARGIN, _BAND_TITLE = 16, 20
# A landscape page, in the picture's units, and the smallest scale at which its names can be read.
_PAGE = 1000, 560
_LEAST_SCALE = 0.6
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

    group: str
    start: str
    end: str


class Picture(NamedTuple):
    view: list[int]
    nodes: list[Node]
    # Each with its edge's place in the result, and its path. The surest lie on top.
    lines: list[tuple[int, Line, str]]
    # Each with its tier's number from 1. A variable in no tier may split a tier's band.
    bands: list[tuple[int, Box]]
    differing: set[str]
    # For each edge of the result, whether it is drawn or not.
    every_line: list[Line]

    @property
    def prints(self) -> bool:
        return bool(np.divide(_PAGE, self.view[2:]).min() >= _LEAST_SCALE)


def picture_of(learned: Learned, titles: Mapping[str, str], groups: list[Group]) -> Picture:
    """Of a large graph, the part around its best-connected variables."""
    names = sorted(_core(learned) if len(learned.variables) > MOST_DRAWN else learned.variables)
    at = {name: place for place, name in enumerate(names)}
    labels = [_wrapped(printable(titles[name])) for name in names]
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
        9 + 14 * max(map(len, labels)),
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
    every = list(map(_line, groups, learned.edges))
    surest_last = sorted(pairs, key=lambda k: -GROUPS.index(groups[k]))
    lines = [(k, every[k], _path(layout.routes[pairs[k]])) for k in surest_last]
    return Picture(view, nodes, lines, bands, differing, every)


def _line(group: Group, edge: EdgeRecord) -> Line:
    return Line(group.key, *(_ENDS.get(mark, "") for mark in MARKS[edge.kind]))


def _wrapped(title: str) -> list[str]:
    """Only between words. What does not fit is cut, and shows whole under the pointer."""
    lines = textwrap.wrap(title, _LINE, break_long_words=False, break_on_hyphens=False) or [""]
    lines = [*lines[:2], " ".join(lines[2:])] if len(lines) > 2 else lines
    return [line if len(line) <= 2 * _LINE else f"{line[: 2 * _LINE]}…" for line in lines]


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


def _bands(layout: Placement, tiers: list[list[int]]) -> list[tuple[int, Box]]:
    """A band covers the neighbouring columns of one tier, as far up and down as the tiers reach."""
    tier_of = {node: number for number, tier in enumerate(tiers, 1) for node in tier}
    if not tier_of:
        return []
    tiered = [layout.boxes[node] for node in tier_of]
    top = min(box.y - box.height / 2 for box in tiered) - _BAND_TITLE - 6
    bottom = max(box.y + box.height / 2 for box in tiered) + 6
    beside = {
        n: box for n, box in layout.boxes.items() if top - box.height < box.y < bottom + box.height
    }
    bands = []
    across = sorted(beside, key=lambda node: beside[node].x + beside[node].width / 2)
    for number, nodes in itertools.groupby(across, tier_of.get):
        boxes = [beside[node] for node in nodes]
        left, right = min(box.x for box in boxes), max(box.x + box.width for box in boxes)
        if number:
            bands.append(
                (number, Box(*np.round([left - 12, top, right - left + 24, bottom - top], 1)))
            )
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
