"""FCI's orientation: Zhang's (2008) rules, whatever the order of the nodes."""

import enum
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import networkx as nx

from fedextend.graphs.marked import ARROW, CIRCLE, TAIL, Arc, MarkedGraph, Step

# A discriminating path (d, …, a, b, c), and for each of several whether b is a collider, if known.
Path = tuple[Any, ...]
Discriminate = Callable[[list[Path]], list[bool | None]]


class Rules(enum.IntEnum):
    """How many of the groups of rules to apply. With fewer, some circles stay."""

    LOCAL = 3
    # All that an ancestral graph can be drawn from.
    HEADS = 5
    ALL = 6


def by_fci_rules(
    pag: MarkedGraph,
    colliders: Iterable[Path],
    discriminate: Discriminate,
    up_to: Rules = Rules.ALL,
) -> MarkedGraph:
    """Place the unshielded colliders (a, middle, b), and then all that the ten rules imply.

    A later rule is tried only when the earlier ones have nothing to add.
    """
    pag = pag.placing({(a, middle): ARROW, (b, middle): ARROW} for a, middle, b in colliders)
    paths = partial(_discriminating_paths, discriminate=discriminate)
    rules = (_away_from_arrows, _away_from_ancestors, _double_triangles, paths, _selection, _tails)
    turn = 0
    while turn < up_to:
        before, pag = pag, pag.placing(rules[turn](pag))
        turn = turn + 1 if pag.edges == before.edges else 0
    return pag


def _circles(pag: MarkedGraph) -> list[Arc]:
    return [(a, b) for a in pag.marks for b, mark in pag.marks[a].items() if mark == CIRCLE]


def _away_from_arrows(pag: MarkedGraph) -> Iterator[Step]:
    """R1: a *-> b o-* c, with a and c apart, gives b --> c."""
    for c, b in _circles(pag):
        if any(pag.apart(a, c) for a in pag.into(b, ARROW)):
            yield {(c, b): TAIL, (b, c): ARROW}


def _away_from_ancestors(pag: MarkedGraph) -> Iterator[Step]:
    """R2: a --> b *-> c or a *-> b --> c turns a *-o c into a *-> c."""
    for a, c in _circles(pag):
        between = (b for b in pag.into(c, ARROW) if pag.marks[a].get(b) == ARROW)
        if any(TAIL in (pag.marks[b][a], pag.marks[c][b]) for b in between):
            yield {(a, c): ARROW}


def _double_triangles(pag: MarkedGraph) -> Iterator[Step]:
    """R3: a *-> b <-* c and a *-o d o-* c, with a and c apart, turn d *-o b into d *-> b."""
    for d, b in _circles(pag):
        ends = set(pag.into(b, ARROW)) & set(pag.into(d, CIRCLE))
        if any(pag.apart(a, c) for a, c in itertools.combinations(ends, 2)):
            yield {(d, b): ARROW}


def _discriminating_paths(pag: MarkedGraph, discriminate: Discriminate) -> Iterator[Step]:
    """R4: on a path d *-> … <-> a <-* b o-* c of parents of c, the caller tells what b is."""
    paths = [
        path
        for c, b in _circles(pag)
        for a, mark in pag.marks[b].items()
        if mark == ARROW and pag.has_arc(a, c)
        for path in _shortest_discriminating(pag, a, b, c)
    ]
    for (*_, a, b, c), collider in zip(paths, discriminate(paths), strict=True):
        if collider:
            yield {(a, b): ARROW, (c, b): ARROW, (b, c): ARROW}
        elif collider is not None:
            yield {(c, b): TAIL, (b, c): ARROW}


def _shortest_discriminating(pag: MarkedGraph, a: Any, b: Any, c: Any) -> list[Path]:
    seen, front = {a, b, c}, list[Path]([(a, b, c)])
    while front:
        longer = [(d, *p) for p in front for d in pag.into(p[0], ARROW) if d not in seen]
        if ended := [path for path in longer if pag.apart(path[0], c)]:
            return ended
        front = [p for p in longer if pag.marks[p[1]][p[0]] == ARROW and pag.has_arc(p[0], c)]
        seen.update(path[0] for path in front)
    return []


def _selection(pag: MarkedGraph) -> Iterator[Step]:
    """R5 to R7: a circle of o-o edges without a chord is undirected, and so are its ties."""
    marks = pag.marks
    walks = _uncovered(pag, [(a, b) for a, b in _circles(pag) if marks[b][a] == CIRCLE])
    for steps in nx.strongly_connected_components(walks):
        if len(steps) > 1:
            yield from ({(a, b): TAIL, (b, a): TAIL} for a, b in steps)
    for c, b in _circles(pag):
        tailed = (a for a, mark in marks[b].items() if a != c and mark == TAIL)
        if any(marks[a][b] == TAIL or (marks[a][b] == CIRCLE and pag.apart(a, c)) for a in tailed):
            yield {(c, b): TAIL}


def _tails(pag: MarkedGraph) -> Iterator[Step]:
    """R8 to R10: a o-> c becomes a --> c where a must be an ancestor of c."""
    marks = pag.marks
    forward = [
        (a, b) for a in marks for b in marks[a] if marks[b][a] != ARROW and marks[a][b] != TAIL
    ]
    walks = nx.to_dict_of_lists(_uncovered(pag, forward))
    for a, c in (edge[:2] for edge in pag.edges if edge.kind == "partially_directed"):
        parents = {b for b in marks[c] if pag.has_arc(b, c)}
        reached = {b: _reached(walks, a, b) for b in marks[a] if b != c and (a, b) in walks}
        leading = [b for b in reached if reached[b] & parents]
        if (
            any(marks[b][a] == TAIL for b in parents & reached.keys())
            or any(c in reached[b] and pag.apart(b, c) for b in reached)
            or any(pag.apart(b, d) for b, d in itertools.combinations(leading, 2))
        ):
            yield {(c, a): TAIL}


def _reached(walks: dict[Arc, list[Arc]], a: Any, b: Any) -> set[Any]:
    """By the walks that start with the step (a, b) and do not return to a."""
    seen = front = {(a, b)}
    while front:
        front = {step for last in front for step in walks[last] if step[1] != a} - seen
        seen = seen | front
    return {step[1] for step in seen}


def _uncovered(pag: MarkedGraph, steps: list[Arc]) -> nx.DiGraph:
    """Joins each of the steps (a, b) to those (b, c) in which c is apart from a."""
    walks = nx.empty_graph(steps, nx.DiGraph)
    walks.add_edges_from(
        ((a, b), (b, c))
        for a, b in steps
        for c in pag.marks[b]
        if (b, c) in walks and pag.apart(a, c)
    )
    return walks
