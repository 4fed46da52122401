"""Draws a graph with matplotlib."""

import base64
import io
import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch
from matplotlib.textpath import text_to_path

from fedextend.arrays import Reals
from fedextend.errors import listed, warn
from fedextend.graphs.claims import claims_of
from fedextend.graphs.export import printable
from fedextend.graphs.marked import ARROW, CIRCLE, MARKS, TAIL, Edge, as_marked
from fedextend.graphs.metrics import edge_verdicts
from fedextend.plotting.fonts import fonts_for, without_glyph_warnings
from fedextend.plotting.layout import Layout, extent, lay_out
from fedextend.plotting.looks import Look, looks_of

_FONT_SIZE = 9.0
_MARGIN = 14.0
_LEGEND_HEIGHT = 26.0
_MOST_PIXELS = 6000
_INK = "#33415c"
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


class _Canvas(NamedTuple):
    """Axes in the layout's units, and how many points on the page one such unit is."""

    ax: Axes
    scale: float
    families: list[str]

    def write(self, x: float, y: float, text: str, size: float, **style: Any) -> None:
        style |= {"size": size * self.scale, "family": self.families}
        self.ax.text(x, y, text, ha="center", parse_math=False, **style)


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
    figure, illegible = _draw(graph, truth, title, ax)
    if illegible:
        warn(
            f"No installed font has all the characters of {listed(illegible, 5)}, so the picture "
            "shows boxes in their place. Install one that does, such as a Noto font."
        )
    return figure


def _draw(graph: Any, truth: Any, title: str | None, ax: Axes | None) -> tuple[Figure, list[str]]:
    """The figure, and the texts that no font can show."""
    marked = as_marked(graph)
    true_graph = marked if truth is None else as_marked(truth)
    verdicts = edge_verdicts(marked, true_graph)
    looks = looks_of(graph)
    if truth is None:
        verdicts = {edge: looks.of.get(edge, Look()).style for edge in verdicts}
    nodes = sorted({*marked.nodes, *true_graph.nodes}, key=str)
    labels = [textwrap.fill(printable(" ".join(str(n).split())), 40, max_lines=2) for n in nodes]
    texts = [*labels, title or ""]
    fonts, differing = fonts_for(texts), claims_of(graph).differing
    number = {node: position for position, node in enumerate(nodes)}
    pairs = {edge: (number[edge.source], number[edge.target]) for edge in verdicts}
    pointed = {
        e: e.kind in ("directed", "partially_directed") and verdicts[e] != "missing" for e in pairs
    }
    layout = lay_out(
        [_text_width(label, fonts.families) + 14 for label in labels],
        sorted(pairs[edge] for edge in pairs if pointed[edge]),
        sorted(pairs[edge] for edge in pairs if not pointed[edge]),
    )
    legend = _legend(set(verdicts.values()), truth is not None, looks.meaning, bool(differing))
    opacities = {edge: look.opacity for edge, look in looks.of.items()}
    if looks.fade:
        legend.append(Line2D([], [], color=_INK, alpha=0.4, label="fainter: less probable"))
    canvas = _canvas_for(layout, ax, title, legend, fonts.families)
    _draw_nodes(canvas, layout, labels, [node in differing for node in nodes])
    widths = [canvas.scale * (0.5 + 1.5 * looks.of.get(edge, Look()).width) for edge in pairs]
    routes = {edge: layout.routes[pair] for edge, pair in pairs.items()}
    _draw_edges(canvas, routes, verdicts, widths, opacities)
    figure = canvas.ax.get_figure(root=True)
    assert figure is not None
    return figure, [text for text in texts if not fonts.lacking.isdisjoint(text)]


def png_of(graph: Any, truth: Any = None) -> bytes:
    figure = plot(graph, truth)
    assert isinstance(figure, GraphFigure)
    return figure._repr_png_()


def inline_image(graph: Any) -> str:
    encoded = base64.b64encode(png_of(graph)).decode()
    return f'<img alt="The graph" style="max-width:100%" src="data:image/png;base64,{encoded}">'


def _legend(
    shown: set[str], compared: bool, support_name: str | None, any_differ: bool
) -> list[Artist]:
    entries: list[Artist] = [
        Line2D([], [], color=colour, linestyle=style, label=name)
        for name, (colour, style) in _STYLES.items()
        if name in shown and (compared or name != "right")
    ]
    if support_name:
        entries.append(Line2D([], [], color=_INK, linewidth=2.2, label=f"thicker: {support_name}"))
    if any_differ:
        entries.append(Patch(facecolor=_FILLS[True], edgecolor=_INK, label="differs by site"))
    return entries


def _text_width(label: str, families: list[str]) -> float:
    font = FontProperties(family=families, size=_FONT_SIZE)
    with without_glyph_warnings():
        measure = text_to_path.get_text_width_height_descent
        return max(measure(line, font, ismath=False)[0] for line in label.splitlines() or [" "])


def _canvas_for(
    layout: Layout, ax: Axes | None, title: str | None, legend: list[Artist], families: list[str]
) -> _Canvas:
    low, high = extent(layout)
    legend_width = sum(_text_width(str(entry.get_label()), families) + 42 for entry in legend)
    title_width = 1.3 * _text_width(title or " ", families)
    spare = max(max(legend_width, title_width) - (high - low)[0], 0) / 2
    low = low - (_MARGIN + spare, _MARGIN + _LEGEND_HEIGHT * bool(title))
    high = high + np.array([_MARGIN + spare, _MARGIN + _LEGEND_HEIGHT * bool(legend)])
    inches = (high - low) / 72
    if ax is None:
        ax = GraphFigure(tuple(inches), dpi=min(130, _MOST_PIXELS / inches.max())).add_axes(
            (0, 0, 1, 1)
        )
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    ax.set_axis_off()
    scale = float(min(np.divide(ax.bbox.size, inches * ax.figure.dpi)))
    canvas = _Canvas(ax, scale, families)
    if title:
        canvas.write((low[0] + high[0]) / 2, low[1] + _MARGIN, title, 11, va="top")
    if legend:
        ax.legend(
            handles=legend, loc="lower center", ncols=len(legend), frameon=False, fontsize=8 * scale
        )
    return canvas


def _draw_nodes(canvas: _Canvas, layout: Layout, labels: list[str], differs: list[bool]) -> None:
    frames, shape = [], "round,pad=0,rounding_size=4"
    for node, (x, y, width, height) in layout.boxes.items():
        frames.append(FancyBboxPatch((x, y - height / 2), width, height, shape))
        canvas.write(x + width / 2, y, labels[node], _FONT_SIZE, va="center", linespacing=0.95)
    fills = [_FILLS[differs[node]] for node in layout.boxes]
    outlines = [canvas.scale * _OUTLINES[differs[node]] for node in layout.boxes]
    canvas.ax.add_collection(
        PatchCollection(frames, facecolor=fills, edgecolor=_INK, linewidth=outlines, zorder=2)
    )


def _draw_edges(
    canvas: _Canvas,
    routes: dict[Edge, Reals],
    verdicts: dict[Edge, str],
    widths: list[float],
    opacities: dict[Edge, float],
) -> None:
    ax, scale, _ = canvas
    lines, outlines, fills, rims = [], [], [], []
    colours = [to_rgba(_STYLES[verdicts[edge]][0], opacities.get(edge, 1)) for edge in routes]
    for (edge, route), colour in zip(routes.items(), colours, strict=True):
        line = _curved(route)
        for end, inner, mark in zip((0, -1), (1, -2), MARKS[edge.kind], strict=True):
            if mark != TAIL:
                heading = np.sign(route[end, 0] - route[inner, 0])
                outlines.append(route[end] + heading * _SHAPES[mark])
                fills.append(to_rgba("white") if mark == CIRCLE else colour)
                rims.append(colour)
                line[end, 0] -= 6 * heading
        lines.append(line)
    if lines:
        styles = [_STYLES[verdicts[edge]][1] for edge in routes]
        ax.add_collection(
            LineCollection(lines, colors=colours, linestyles=styles, linewidths=widths, zorder=1)
        )
        ax.add_collection(
            PolyCollection(
                outlines, facecolors=fills, edgecolors=rims, linewidths=0.8 * scale, zorder=3
            )
        )


def _curved(route: Reals) -> Reals:
    """Joins the route's level runs by S-shaped curves."""
    t = np.linspace(0, 1, 16)[:, None]
    progress = np.hstack([1.5 * t - 1.5 * t**2 + t**3, 3 * t**2 - 2 * t**3])
    curves = [
        start + (end - start) * progress
        for start, end in zip(route[1:-1:2], route[2::2], strict=True)
    ]
    return np.vstack([route[:1], *curves, route[-1:]])
