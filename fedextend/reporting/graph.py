"""What the report says of the edges: how sure each is, and its evidence."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.graphs.draws import SURE
from fedextend.graphs.marked import CIRCLE, MARKS
from fedextend.protocol.codebook import Caption
from fedextend.reporting.wording import Cell, Heading, Table, number, pvalue

MOST_ROWS = 2000

# For each kind of edge, its sign and how to read that.
LINKS = {
    "directed": ("→", "In the best graph, A is a direct cause of B."),
    "undirected": ("—", "A and B are linked, and the data do not say which causes which."),
    "bidirected": ("↔", "Neither causes the other: something unmeasured causes both."),
    "partially_directed": ("o→", "B does not cause A. A, or something unmeasured, causes B."),
    "nondirected": ("o–o", "Either causes the other, or something unmeasured causes both."),
    "partially_undirected": ("–o", "A causes B, or a cause of being in the study."),
    "in doubt": ("→?", "The method chose this direction, and the opposite fits the data as well."),
}
_IF_HIDDEN = {
    "directed": "still a cause",
    "partially_directed": "may be confounding",
    "bidirected": "confounding",
    "absent": "no link",
}

_share: Callable[[Any], str] = "{:.0%}".format
_FIGURES: dict[str, tuple[str, str, Callable[[Any], str]]] = {
    "probability": ("Link", "the probability of a direct link", _share),
    "direction_probability": ("Arrow", "the probability that it also points from A to B", _share),
    "gain": ("Gain", "what the score would lose without the edge; more is stronger", number),
    "support": ("Vote", "the share of the sites' weighted vote for the edge", _share),
    "direction_support": ("Vote on direction", "the share for this direction", _share),
    "stability": ("Stability", "the share of refits on resamples that have the edge", _share),
    "direction_stability": ("Same direction", "the share that have its direction too", _share),
    "pvalue": ("p", "a test of the edge, not corrected for the search, so a guide only", pvalue),
    "n": ("Rows", "the independent rows that these figures are worth", "{:,}".format),
}


class Certainty(NamedTuple):
    """Each edge in words, in one of three groups, the surest first."""

    supported: list[str]
    unless_hidden: list[str]
    doubtful: list[str]


def captions_of(learned: Learned) -> dict[str, Caption]:
    stated = learned.study.captions if learned.study else {}
    return {name: stated.get(at, Caption()) for at, name in enumerate(learned.variables)}


def titles_of(learned: Learned) -> dict[str, str]:
    """Variables that share a label keep their names beside it."""
    titles = {name: caption.title(name) for name, caption in captions_of(learned).items()}
    shared = Counter(titles.values())
    return {
        name: title if shared[title] == 1 else f"{title} [{name}]" for name, title in titles.items()
    }


def link_of(edge: EdgeRecord, learned: Learned) -> str:
    """Its key in `LINKS`."""
    is_free = learned.graph_type == "dag" and not (edge.compelled or edge.by_knowledge)
    return "in doubt" if is_free else edge.kind


def best_first(learned: Learned) -> list[int]:
    """The places of the edges that the report lists."""

    def weakness(at: int) -> tuple[float, ...]:
        edge = learned.edges[at]
        figures = edge.probability, edge.stability, edge.gain, edge.support
        return *(-(figure or 0) for figure in figures), edge.pvalue or 0

    return sorted(range(len(learned.edges)), key=weakness)[:MOST_ROWS]


def certainty_of(learned: Learned, titles: Mapping[str, str]) -> Certainty | None:
    """None if the method gives neither probabilities nor stabilities."""
    groups = Certainty([], [], [])
    # A PAG's edges have no probability of their direction.
    shaky = learned.shaky_arrows() if learned.graph_type == "pag" else set()
    for edge in (learned.edges[at] for at in best_first(learned)):
        linked, pointed = edge.probability, edge.direction_probability
        if linked is None:
            linked, pointed = edge.stability, edge.direction_stability
        if linked is None:
            return None
        link = link_of(edge, learned)
        words = f"{titles[edge.source]} {LINKS[link][0]} {titles[edge.target]}"
        if linked < SURE:
            groups.doubtful.append(f"{words} (link {linked:.0%})")
        elif link not in ("directed", "bidirected"):
            groups.doubtful.append(f"{words} (direction open)")
        elif pointed is not None and pointed < SURE:
            groups.doubtful.append(f"{words} (direction {pointed:.0%})")
        elif (edge.source, edge.target) in shaky:
            groups.doubtful.append(f"{words} (direction in doubt)")
        elif learned.graph_type == "pag" or edge.if_hidden == "directed":
            groups.supported.append(words)
        else:
            groups.unless_hidden.append(words)
    return groups


def edge_table(learned: Learned, titles: Mapping[str, str]) -> Table:
    """The best supported first, with the figures that the method gives."""
    edges = [learned.edges[at] for at in best_first(learned)]
    given = {
        name for e in edges for name in (*_FIGURES, "if_hidden") if getattr(e, name) is not None
    }
    columns = {
        Heading("A"): [Cell(titles[edge.source]) for edge in edges],
        Heading("Edge"): [Cell(LINKS[link_of(edge, learned)][0]) for edge in edges],
        Heading("B"): [Cell(titles[edge.target]) for edge in edges],
    }
    for name, (title, meaning, written) in _FIGURES.items():
        if name in given:
            values = (getattr(edge, name) for edge in edges)
            cells = [Cell("" if value is None else written(value), value) for value in values]
            columns[Heading(title, meaning, True)] = cells
    if "gain" in given:
        columns[Heading("Trend", "given B's other causes")] = [*map(Cell, _trends(edges, learned))]
    heading = Heading("Direction", "where the direction comes from")
    columns[heading] = [Cell(_origin(edge, learned)) for edge in edges]
    if "if_hidden" in given and learned.graph_type != "pag":
        heading = Heading("If causes are hidden", "what remains if unmeasured causes are allowed")
        columns[heading] = [Cell(_if_hidden(edge)) for edge in edges]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _if_hidden(edge: EdgeRecord) -> str:
    pointed = edge.direction_probability
    if edge.kind == edge.if_hidden == "directed" and pointed is not None and pointed < SURE:
        return "a cause, if the arrow is right"
    return _IF_HIDDEN.get(edge.if_hidden or "", "direction open")


def _trends(edges: list[EdgeRecord], learned: Learned) -> Iterator[str]:
    study, captions, names = learned.study, captions_of(learned), learned.variables
    types = dict(zip(names, study.types, strict=True)) if study else {}
    second = {
        names[at]: captions[names[at]].of_level(level)
        for at, level in (study.second_levels if study else {}).items()
    }
    unordered = {name for name in types if types[name] == "categorical"} - second.keys()
    for edge in edges:
        a, b = edge.source, edge.target
        if edge.sign is None:
            curved = {a, b}.intersection(learned.settings.get("curved", ()))
            yield (
                "levels have no order" if unordered & {a, b} else "curved" if curved else "unclear"
            )
            continue
        cause = "A's second level" if a in unordered else "higher A"
        effect = "chance of B's second level" if b in unordered else "B"
        if a in second:
            cause = f"A = {second[a]}"
        if b in second:
            effect = f"chance of B = {second[b]}"
        if types.get(b) == "survival":
            effect = "hazard of B"
        yield f"{effect} {'rises' if edge.sign > 0 else 'falls'} with {cause}"


def _origin(edge: EdgeRecord, learned: Learned) -> str:
    known = "knowledge" if learned.has_knowledge else "time order"
    if edge.conflict:
        return "in conflict"
    if link_of(edge, learned) in ("undirected", "in doubt") or CIRCLE in MARKS[edge.kind]:
        origin = "not settled"
    elif edge.by_knowledge:
        origin = f"data and {known}" if edge.compelled else known
    elif not edge.compelled and (edge.kind == "directed" or learned.is_bare):
        origin = "not recorded"
    else:
        origin = "data"
    return f"{origin}, turned to avoid a cycle" if edge.turned else origin


def differing_table(learned: Learned, titles: Mapping[str, str]) -> Table:
    differing = sorted((e for e in learned.site_effects if e.differs), key=lambda e: -e.gain)
    return Table(
        [Heading("Variable"), Heading("Gain", numeric=True)],
        [[Cell(titles[e.variable]), Cell(number(e.gain), e.gain)] for e in differing[:MOST_ROWS]],
    )
