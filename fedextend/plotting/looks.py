"""How each edge of a fit is drawn, the same in a figure and in the report."""

from typing import Any, NamedTuple

import numpy as np

from fedextend.graphs.claims import claims_of
from fedextend.graphs.marked import Edge

# The kinds of edge that are drawn from left to right.
POINTED = ("directed", "partially_directed")
# The opacity of an edge of no probability.
_FAINTEST = 0.2
# What a thicker line means, by the first of these figures that a method gives.
_WIDTHS = {
    "gain": "stronger evidence",
    "stability": "more stable",
    "support": "more votes",
    "pvalue": "smaller p-value",
}


class Look(NamedTuple):
    style: str = "right"
    # From 0 to 1.
    width: float = 0.45
    opacity: float = 1.0


class Looks(NamedTuple):
    # In the order of the fit's edges.
    of: dict[Edge, Look]
    # Of the widths, if they differ.
    meaning: str = ""

    @property
    def fade(self) -> bool:
        return any(look.opacity < 1 for look in self.of.values())


def looks_of(graph: Any) -> Looks:
    learned = getattr(graph, "named", None)
    if learned is None:
        return Looks({})
    claims, (meaning, widths), looks = claims_of(graph), _widths(learned.edges), {}
    for edge, width in zip(learned.edges, widths, strict=True):
        arc, style = (edge.source, edge.target), "right"
        if edge.conflict:
            style = "conflict"
        elif arc in claims.by_knowledge:
            style = "from knowledge"
        elif arc in claims.in_doubt:
            style = "direction not compelled"
        sure = edge.direction_probability if edge.kind == "directed" else None
        sure = edge.probability if sure is None else sure
        opacity = 1 if sure is None else round(1 - (1 - _FAINTEST) * (1 - sure), 2)
        looks[Edge(*arc, edge.kind)] = Look(style, width, opacity)
    return Looks(looks, meaning)


def _widths(edges: Any) -> tuple[str, list[float]]:
    """By rank, since the figures of a large study are nearly all at their extreme."""
    for name, meaning in _WIDTHS.items():
        values = np.array([getattr(edge, name) for edge in edges], float)
        values *= -1 if name == "pvalue" else 1
        levels = np.unique(values[~np.isnan(values)])
        if len(levels) > 1:
            ranks = np.searchsorted(levels, np.nan_to_num(values, nan=-np.inf))
            return meaning, (ranks / (len(levels) - 1)).tolist()
    return "", [Look().width] * len(edges)
