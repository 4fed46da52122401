"""What the report says of the edges: their signs and their evidence."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.graphs.draws import SURE
from fedextend.graphs.marked import CIRCLE, MARKS
from fedextend.plotting.looks import POINTED
from fedextend.protocol.codebook import Caption
from fedextend.reporting.certainty import DIRECTED, DOUBTFUL, GROUPS, Group
from fedextend.reporting.wording import Cell, Heading, Table, chance, number, pvalue

MOST_ROWS = 2000

# For each kind of edge, its sign and how to read that.
LINKS = {
    "directed": ("→", "A is a direct cause of B, unless an unmeasured cause explains the link."),
    "undirected": ("—", "A and B are linked, and the data do not say which causes which."),
    "bidirected": ("↔", "Neither causes the other: something unmeasured causes both."),
    "partially_directed": ("o→", "B does not cause A. A, or something unmeasured, causes B."),
    "nondirected": ("o–o", "Either causes the other, or something unmeasured causes both."),
    "partially_undirected": ("–o", "A causes B, or a cause of being in the study."),
    "suggested": ("→?", "The best graph has this arrow, but it may be wrong."),
}
_IF_HIDDEN = {
    "directed": "still a cause",
    "partially_directed": "may be confounding",
    "bidirected": "confounding",
    "absent": "no link",
}

_FIGURES: dict[str, tuple[str, str, Callable[[Any], str]]] = {
    "probability": ("Link", "the probability of a direct link", chance),
    "direction_probability": ("Arrow", "the probability that it also points from A to B", chance),
    "gain": ("Gain", "what the score would lose without the edge; more is stronger", number),
    "support": ("Vote", "the share of the sites' weighted vote for the edge", chance),
    "direction_support": ("Vote on direction", "the share for this direction", chance),
    "stability": ("Stability", "the share of refits on resamples that have the edge", chance),
    "direction_stability": ("Same direction", "the share that have its direction too", chance),
    "pvalue": ("p", "a test of the edge, not corrected for the search, so a guide only", pvalue),
    "n": ("Rows", "the independent rows that these figures are worth", "{:,}".format),
}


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


def is_open(edge: EdgeRecord, learned: Learned) -> bool:
    """Whether the opposite direction, or neither, fits the data as well."""
    is_free = learned.graph_type == "dag" and not (edge.compelled or edge.by_knowledge)
    return is_free or edge.kind not in POINTED


def is_unsettled(edge: EdgeRecord, group: Group) -> bool:
    """Whether neither end may be listed as the other's cause."""
    is_ordered = group is DIRECTED or (group is DOUBTFUL and edge.by_knowledge)
    return not (is_ordered and edge.kind == "directed")


def link_of(edge: EdgeRecord, group: Group) -> str:
    """Its key in `LINKS`."""
    return "suggested" if edge.kind == "directed" and group is not DIRECTED else edge.kind


def best_first(learned: Learned, groups: list[Group]) -> list[int]:
    """The places of the edges that the report lists, group by group."""

    def weakness(at: int) -> tuple[float, ...]:
        edge = learned.edges[at]
        figures = edge.probability, edge.stability, edge.gain, edge.support
        return GROUPS.index(groups[at]), *(-(figure or 0) for figure in figures), edge.pvalue or 0

    return sorted(range(len(learned.edges)), key=weakness)[:MOST_ROWS]


def by_group(
    learned: Learned, titles: Mapping[str, str], groups: list[Group]
) -> dict[Group, list[str]]:
    """Each edge in words. Only a direction that is known or sure gets a plain arrow."""
    found: dict[Group, list[str]] = {group: [] for group in GROUPS}
    for at in best_first(learned, groups):
        edge, sign = learned.edges[at], LINKS[link_of(learned.edges[at], groups[at])][0]
        probability = edge.probability if groups[at] is DOUBTFUL else None
        figure = "" if probability is None else f" ({chance(probability)})"
        found[groups[at]].append(f"{titles[edge.source]} {sign} {titles[edge.target]}{figure}")
    return found


def edge_table(learned: Learned, titles: Mapping[str, str], groups: list[Group]) -> Table:
    """With the figures that the method gives."""
    places = best_first(learned, groups)
    edges, groups = [learned.edges[at] for at in places], [groups[at] for at in places]
    links = map(link_of, edges, groups)
    given = {
        name for e in edges for name in (*_FIGURES, "if_hidden") if getattr(e, name) is not None
    }
    columns = {
        Heading("A"): [Cell(titles[edge.source]) for edge in edges],
        Heading("Edge"): [Cell(LINKS[link][0]) for link in links],
        Heading("B"): [Cell(titles[edge.target]) for edge in edges],
        Heading("Group"): [Cell(group.short, GROUPS.index(group)) for group in groups],
    }
    for name, (title, meaning, written) in _FIGURES.items():
        if name == "n" and learned.settings.get("epsilon"):
            written = "about {:,}".format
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
    if edge.kind != "bidirected" and (is_open(edge, learned) or CIRCLE in MARKS[edge.kind]):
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
