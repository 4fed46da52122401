"""The orientation phase of PC."""

import itertools
from collections.abc import Iterable

import networkx as nx

from fedextend.discovery.constraint.colliders import Verdicts
from fedextend.discovery.constraint.skeleton import Skeleton
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.discovery.result import EdgeRecord
from fedextend.graphs.equivalence import Pattern


def orient(
    skeleton: Skeleton, verdicts: Verdicts, knowledge: Knowledge, names: list[str]
) -> list[EdgeRecord]:
    """Knowledge first, then the colliders, then Meek's rules."""
    pairs, unsure = skeleton.edges_under(knowledge)
    kept = {*pairs, *(pair[::-1] for pair in pairs)}
    colliders = {
        (a, middle, b): verdict
        for (a, middle, b), verdict in verdicts.items()
        if verdict.collider and {(a, middle), (b, middle)} <= kept
    }

    def oriented(known: list[Arc]) -> Pattern:
        pattern = Pattern(pairs, unsure)
        pattern.place(sorted(knowledge.required) if known else [])
        pattern.place(known)
        pattern.place(_strongest_first(colliders, pattern.arcs()))
        pattern.propagate()
        return pattern

    known = knowledge.directions(pairs)
    from_data = oriented([])
    final = oriented(known) if known else from_data
    compelled, arcs, settled = from_data.arcs(), final.arcs(), set(known)
    insisted = {(end, m) for (a, m, b), v in colliders.items() if v.firm for end in (a, b)}
    records = []
    for pair in pairs:
        arc = pair[::-1] if pair[::-1] in arcs else pair
        record = EdgeRecord(
            names[arc[0]],
            names[arc[1]],
            "directed" if arc in arcs else "undirected",
            compelled=arc in arcs and arc in compelled,
            by_knowledge=arc in arcs and (arc in settled or arc not in compelled),
            conflict=frozenset(pair) in final.conflicts or (arc in arcs and arc[::-1] in insisted),
            **skeleton.evidence.get(pair, {}),
        )
        records.append(record)
    return records


def _strongest_first(colliders: Verdicts, known: Iterable[Arc]) -> list[Arc]:
    """The arrows of the colliders that neither knowledge nor a stronger collider contradicts.

    An edge that the skeleton missed makes a false collider, which would otherwise cancel true ones.
    Colliders of equal strength are taken together, so that their order does not matter.
    """
    if not any(verdict.strength for verdict in colliders.values()):
        return [(end, middle) for a, middle, b in colliders for end in (a, b)]
    taken = nx.DiGraph(list(known))
    taken.add_nodes_from(node for triple in colliders for node in triple)
    ranked = sorted(colliders, key=lambda triple: colliders[triple].strength, reverse=True)
    for _, equals in itertools.groupby(ranked, lambda triple: colliders[triple].strength):
        free = [t for t in equals if not any(nx.has_path(taken, t[1], end) for end in t[::2])]
        taken.add_edges_from((end, middle) for a, middle, b in free for end in (a, b))
    return list(taken.edges)
