"""The orientation phase of PC."""

import itertools
from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Flags
from fedextend.discovery.constraint.skeleton import Skeleton
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.discovery.result import EdgeRecord
from fedextend.graphs.equivalence import Pattern
from fedextend.protocol.spelling import name_key


def unshielded_triples(adjacent: Flags) -> Iterator[tuple[int, int, int]]:
    """Each (a, middle, b) with a < b, where only the middle joins the two."""
    for middle, row in enumerate(adjacent):
        for a, b in itertools.combinations(np.flatnonzero(row).tolist(), 2):
            if not adjacent[a, b]:
                yield a, middle, b


def orient(
    skeleton: Skeleton, knowledge: Knowledge, names: list[str]
) -> tuple[tuple[EdgeRecord, ...], list[Arc]]:
    """The edges, and the pairs that no test separated but that are forbidden or were not tested.

    Such a pair has no separating set, so it implies neither a collider nor the lack of one.
    """
    found = skeleton.pairs()
    pairs = [(a, b) for a, b in found if knowledge.allowed[a, b] or knowledge.allowed[b, a]]
    unsure = sorted((set(found) | skeleton.untested) - set(pairs))
    kept = {*pairs, *(pair[::-1] for pair in pairs)}
    arrows = [
        (end, middle)
        for a, middle, b in unshielded_triples(skeleton.adjacent)
        if middle not in skeleton.separators.get((a, b), ())
        and {(a, middle), (b, middle)} <= kept
        and (a, b) not in skeleton.untested
        for end in (a, b)
    ]

    def oriented(known: list[Arc]) -> Pattern:
        pattern = Pattern(pairs, unsure)
        pattern.place(sorted(knowledge.required) if known else [])
        pattern.place(known)
        pattern.place(arrows)
        pattern.propagate()
        return pattern

    known = knowledge.directions(pairs)
    from_data = oriented([])
    final = oriented(known) if known else from_data
    compelled, arcs = from_data.arcs(), final.arcs()
    records = []
    for pair in pairs:
        arc = pair[::-1] if pair[::-1] in arcs else pair
        is_conflict = frozenset(pair) in final.conflicts or (arc in arcs and arc[::-1] in compelled)
        record = EdgeRecord(
            names[arc[0]],
            names[arc[1]],
            "directed" if arc in arcs else "undirected",
            compelled=arc in arcs and arc in compelled,
            by_knowledge=arc in knowledge.required or (arc in arcs and arc not in compelled),
            conflict=is_conflict,
            **skeleton.evidence.get(pair, {}),
        )
        records.append(record)
    return tuple(sorted(records, key=lambda r: (name_key(r.source), name_key(r.target)))), unsure
