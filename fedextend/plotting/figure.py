"""Draws a graph with matplotlib."""

import base64
import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch, Polygon
from matplotlib.textpath import text_to_path

from fedextend.arrays import Reals
from fedextend.graphs.claims import claims_of
from fedextend.graphs.export import printable
from fedextend.graphs.marked import ARROW, CIRCLE, MARKS, TAIL, Edge, as_marked
from fedextend.graphs.metrics import edge_verdicts
from fedextend.plotting.fonts import fonts_for, without_glyph_warnings
from fedextend.plotting.layout import Placement, extent, lay_out
from fedextend.plotting.looks import POINTED, Look, Looks, looks_of

_FONT_SIZE = 9.0
_MARGIN = 14.0
_LEGEND_HEIGHT = 26.0
_MOST_PIXELS = 6000
_INK = "#33415c"
_TEXT: dict[str, Any] = {"ha": "center", "parse_math": False}
# From Okabe and Ito's palette, which stays distinct for colour-blind readers.
_STYLES: dict[str, tuple[str, Any]] = {
    "right": (_INK, "solid"),
    "reversed": ("#e69f00", "solid"),
    "unoriented": ("#56b4e9", "solid"),
    "extra": ("#d55e00", "solid"),
    "missing": ("#999999", "dashed"),
    "conflict": ("#cc79a7", "solid"),
    "direction not compelled": ("#8fa3c4", "solid"),
    "from knowledge": ("#009e73", (0, (5, 1.2))),
}
# By whether a variable differs by site. The outline tells them apart in grey print too.
_FILLS = {False: "#eef2f8", True: "#fbe3b3"}
_OUTLINES = {False: 0.7, True: 1.7}
_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 24))
# Outlines that end at the origin, pointing along the x axis.
_SHAPES = {
    ARROW: np.array([(0, 0), (-7.5, 3), (-7.5, -3)]),
    CIRCLE: np.column_stack([2.8 * _CIRCLE.real - 3.6, 2.8 * _CIRCLE.imag]),
}


class GraphFigure(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def savefig(self, *arguments: Any, **settings: Any) -> None:
        # plot() has said once what the fonts lack.
        with without_glyph_warnings():
            super().savefig(*arguments, **settings)

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def plot(
    graph: Any, truth: Any = None, *, title: str | None = None, ax: Axes | None = None
) -> Figure:
    """Draw a graph in layers, with causes to the left of their effects.

    Edge ends show tails, arrowheads and circles. For a fitted estimator, a thicker line has more
    support, a fainter one is less probable, a light blue arrow is only one choice in its
    equivalence class, and a green one rests on background knowledge alone. A variable that differs
    by site is amber.

    Parameters
    ----------
    graph : fitted estimator, or a graph of pgmpy, causal-learn or networkx
    truth : any such graph, optional
        Colour the edges by how they differ from it.
    title : str, optional
    ax : matplotlib Axes, optional
        By default a new figure is made, as large as the graph needs.

    Returns
    -------
    matplotlib Figure
    """
    marked = as_marked(graph)
    true_graph = marked if truth is None else as_marked(truth)
    looks, differing = looks_of(graph), claims_of(graph).differing
    edges = {}
    for edge, verdict in edge_verdicts(marked, true_graph).items():
        look = looks.of.get(edge, Look())
        edges[edge] = look if truth is None else look._replace(style=verdict)
    nodes = sorted({*marked.nodes, *true_graph.nodes}, key=str)
    labels = [textwrap.fill(printable(" ".join(str(n).split())), 40, max_lines=2) for n in nodes]
    number = {node: position for position, node in enumerate(nodes)}
    pairs = {edge: (number[edge.source], number[edge.target]) for edge in edges}
    pointed = {edge for edge in marked.edges if edge.kind in POINTED}
    with fonts_for([*labels, title or ""]):
        layout = lay_out(
            [_text_width(label) + 14 for label in labels],
            sorted(pairs[edge] for edge in pointed),
            sorted(pairs[edge] for edge in pairs.keys() - pointed),
        )
        styles = {look.style for look in edges.values()}
        legend = _legend(styles - {"right"} if truth is None else styles, looks, bool(differing))
        ax, scale = _axes_for(layout, ax, title, legend)
        _draw_nodes(ax, scale, layout, labels, [node in differing for node in nodes])
    _draw_edges(ax, scale, edges, [layout.routes[pair] for pair in pairs.values()])
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def png_of(graph: Any, truth: Any = None) -> bytes:
    figure = plot(graph, truth)
    assert isinstance(figure, GraphFigure)
    return figure._repr_png_()


def inline_image(graph: Any) -> str:
    encoded = base64.b64encode(png_of(graph)).decode()
    return f'<img alt="The graph" style="max-width:100%" src="data:image/png;base64,{encoded}">'


def _legend(shown: set[str], looks: Looks, any_differ: bool) -> list[Artist]:
    entries: list[Artist] = [
        Line2D([], [], color=colour, linestyle=style, label=name)
        for name, (colour, style) in _STYLES.items()
        if name in shown
    ]
    if looks.meaning:
        entries.append(Line2D([], [], color=_INK, linewidth=2.2, label=f"thicker: {looks.meaning}"))
    if any_differ:
        entries.append(Patch(facecolor=_FILLS[True], edgecolor=_INK, label="differs by site"))
    if looks.fade:
        entries.append(Line2D([], [], color=_INK, alpha=0.4, label="fainter: less probable"))
    return entries


def _text_width(label: str) -> float:
    font, measure = FontProperties(size=_FONT_SIZE), text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in label.splitlines() or [" "])


def _axes_for(
    layout: Placement, ax: Axes | None, title: str | None, legend: list[Artist]
) -> tuple[Axes, float]:
    """Axes in the layout's units, and how many points on the page one such unit is."""
    low, high = extent(layout)
    legend_width = sum(_text_width(str(entry.get_label())) + 42 for entry in legend)
    title_width = 1.3 * _text_width(title or " ")
    margin = _MARGIN + max(max(legend_width, title_width) - (high - low)[0], 0) / 2
    low -= margin, _MARGIN + (_LEGEND_HEIGHT if title else 0)
    high += margin, _MARGIN + (_LEGEND_HEIGHT if legend else 0)
    inches = (high - low) / 72
    if ax is None:
        figure = GraphFigure(tuple(inches), dpi=min(130, _MOST_PIXELS / inches.max()))
        ax = figure.add_axes((0, 0, 1, 1))
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    ax.set_axis_off()
    scale = min(ax.bbox.size / (inches * ax.figure.dpi))
    if title:
        ax.text((low[0] + high[0]) / 2, low[1] + _MARGIN, title, size=11 * scale, va="top", **_TEXT)
    if legend:
        ax.legend(
            handles=legend, loc="lower center", ncols=len(legend), frameon=False, fontsize=8 * scale
        )
    return ax, scale


def _draw_nodes(
    ax: Axes, scale: float, layout: Placement, labels: list[str], differs: list[bool]
) -> None:
    frames, shape = [], "round,pad=0,rounding_size=4"
    for node, (x, y, width, height) in layout.boxes.items():
        fill, outline = _FILLS[differs[node]], scale * _OUTLINES[differs[node]]
        corner = x, y - height / 2
        frames.append(FancyBboxPatch(corner, width, height, shape, fc=fill, ec=_INK, lw=outline))
        size = _FONT_SIZE * scale
        ax.text(x + width / 2, y, labels[node], size=size, va="center", linespacing=0.95, **_TEXT)
    ax.add_collection(PatchCollection(frames, match_original=True, zorder=2))


def _draw_edges(ax: Axes, scale: float, edges: dict[Edge, Look], routes: list[Reals]) -> None:
    lines, colours, ends = [], [], []
    for (edge, look), route in zip(edges.items(), routes, strict=True):
        line, colour = _curved(route), to_rgba(_STYLES[look.style][0], look.opacity)
        for end, inner, mark in zip((0, -1), (1, -2), MARKS[edge.kind], strict=True):
            if mark != TAIL:
                heading = np.sign(route[end, 0] - route[inner, 0])
                outline = route[end] + heading * _SHAPES[mark]
                fill = "white" if mark == CIRCLE else colour
                ends.append(Polygon(outline, fc=fill, ec=colour, lw=0.8 * scale))
                line[end, 0] -= 6 * heading
        lines.append(line)
        colours.append(colour)
    if lines:
        styles = [_STYLES[look.style][1] for look in edges.values()]
        widths = [scale * (0.5 + 1.5 * look.width) for look in edges.values()]
        ax.add_collection(
            LineCollection(lines, colors=colours, linestyles=styles, linewidths=widths, zorder=1)
        )
        ax.add_collection(PatchCollection(ends, match_original=True, zorder=3))


def _curved(route: Reals) -> Reals:
    """Joins the route's level runs by S-shaped curves."""
    t = np.linspace(0, 1, 16)[:, None]
    progress = np.hstack([1.5 * t - 1.5 * t**2 + t**3, 3 * t**2 - 2 * t**3])
    curves = [
        start + (end - start) * progress
        for start, end in zip(route[1:-1:2], route[2::2], strict=True)
    ]
    return np.vstack([route[:1], *curves, route[-1:]])
