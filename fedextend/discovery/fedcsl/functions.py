"""Columns that are exact functions of others: copies, recodings and groupings."""

from collections import defaultdict
from typing import NamedTuple

import networkx as nx
import numpy as np

from fedextend import catalogue
from fedextend.arrays import Integers
from fedextend.caveats import how_to_exclude
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.search.posterior.sampling import Sampled


class Derived(NamedTuple):
    source: int
    # Whether the source is a function of this column too.
    is_copy: bool


def choose_sources(
    functions: set[Arc], levels: Integers, knowledge: Knowledge
) -> dict[int, Derived]:
    """For each derived column, the one that it is to have as its only parent.

    That is the first of its copies, or else the coarsest column that decides it. Knowledge wins.
    """
    deciders = defaultdict(list)
    for source, column in functions:
        deciders[column].append(source)
    required = nx.DiGraph(sorted(knowledge.required))
    required.add_nodes_from(range(len(levels)))
    derived: dict[int, Derived] = {}

    def link(source: int, column: int, is_copy: bool) -> None:
        is_free = column not in derived and set(required.pred[column]) <= {source}
        stands = source not in derived or not derived[source].is_copy
        may = knowledge.allowed[source, column] and not nx.has_path(required, column, source)
        if is_free and stands and may:
            derived[column] = Derived(source, is_copy)
            required.add_edge(source, column)

    for source, column in sorted(functions):
        if (column, source) in functions and not any(s == column for s, _ in derived.values()):
            link(source, column, True)
    for column, sources in sorted(deciders.items()):
        for source in sorted(sources, key=lambda source: (levels[source], source)):
            if (column, source) not in functions:
                link(source, column, False)
    return derived


def with_sources(knowledge: Knowledge, derived: dict[int, Derived]) -> Knowledge:
    """Each derived column has its source as its one parent, and a copy leaves it the children."""
    allowed = knowledge.allowed.copy()
    allowed[:, list(derived)] = False
    for column, (source, is_copy) in derived.items():
        if is_copy:
            allowed[column] &= ~knowledge.allowed[source]
        allowed[column, source] = False
    arcs = knowledge.required | {(own.source, column) for column, own in derived.items()}
    for arc in arcs:
        allowed[arc] = True
    return Knowledge(allowed, arcs, knowledge.tiers)


def without_echoes(dag: list[Arc], derived: dict[int, Derived], kept: frozenset[Arc]) -> list[Arc]:
    """Beside its source a parent explains nothing, though its empty cells can please BDeu."""
    arcs = set(dag)

    def echoes(parent: int, child: int) -> bool:
        while parent in derived:
            parent = derived[parent].source
            if (parent, child) in arcs:
                return True
        return False

    return [arc for arc in dag if arc in kept or not echoes(*arc)]


def drawn_without_echoes(
    sampled: Sampled, derived: dict[int, Derived], kept: frozenset[Arc]
) -> Sampled:
    if not derived:
        return sampled
    arcs = [(parent, child) for parent, child in sampled.arcs.tolist()]
    held = sampled.held.copy()
    for draw in held.reshape(-1, len(arcs)):
        places = np.flatnonzero(draw).tolist()
        left = set(without_echoes([arcs[place] for place in places], derived, kept))
        draw[places] = [arcs[place] in left for place in places]
    return Sampled(sampled.arcs, held)


def note_derived(federation: Federation, derived: dict[int, Derived]) -> None:
    """Name those that the sites have not, as when each is too small to be sure."""
    names = federation.schema.names
    named = [
        set(c.variables)
        for c in federation.agreement.cautions
        if c.kind == catalogue.DERIVED_COLUMN.name
    ]
    for column, (source, is_copy) in sorted(derived.items()):
        pair = names[source], names[column]
        if not any(set(pair) <= family for family in named):
            text = (
                f"Column {pair[1]!r} is a {'recoding' if is_copy else 'grouping'} of {pair[0]!r} "
                f"in the pooled rows, so it has that as its only parent. {how_to_exclude(pair[1])}."
            )
            federation.notes.add(catalogue.DERIVED_COLUMN(text, pair))
