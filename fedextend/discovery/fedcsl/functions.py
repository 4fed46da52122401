"""Columns that are exact functions of others: copies, recodings and groupings.

A column that is an exact function of another in the pooled table of their pair gets a caveat, and
has that column as its only parent, unless knowledge says otherwise. Of copies, the alphabetically
first takes all the other edges. A grouping can be a parent where the score prefers it to its
source, but not beside its source.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx

from fedextend import catalogue
from fedextend.arrays import Flags, Integers
from fedextend.caveats import how_to_exclude
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Arc, Knowledge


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
    arcs = knowledge.required | {(source, column) for column, (source, _) in derived.items()}
    for arc in arcs:
        allowed[arc] = True
    return Knowledge(allowed, arcs, knowledge.tiers)


def sources_of(column: int, derived: dict[int, Derived]) -> Iterator[int]:
    """The column that decides this one, then the one that decides that, and so on."""
    while column in derived:
        column = derived[column].source
        yield column


def without_echoes(
    arcs: list[Arc], held: Flags, derived: dict[int, Derived], kept: frozenset[Arc]
) -> Flags:
    """Beside its source a parent explains nothing, though its empty cells can please BDeu.

    `held[..., arc]` says which of the arcs each of some graphs has, and so does the result.
    """
    place, left = {arc: k for k, arc in enumerate(arcs)}, held.copy()
    for parent, child in place.keys() - kept:
        for source in sources_of(parent, derived):
            if (source, child) in place:
                left[..., place[parent, child]] &= ~held[..., place[source, child]]
    return left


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
