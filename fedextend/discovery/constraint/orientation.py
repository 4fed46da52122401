"""The orientation phases of PC and FCI: from a skeleton and its colliders to the edges' records."""

import itertools
from collections.abc import Iterable

import networkx as nx

from fedextend.discovery.constraint.colliders import Verdicts
from fedextend.discovery.constraint.skeleton import Skeleton
from fedextend.discovery.result import EdgeRecord
from fedextend.graphs.equivalence import by_meeks_rules, with_arrows
from fedextend.graphs.fci_rules import Discriminate, by_fci_rules
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.graphs.marked import ARROW, TAIL, Edge, MarkedGraph


def orient(
    skeleton: Skeleton, verdicts: Verdicts, knowledge: Knowledge, names: list[str]
) -> list[EdgeRecord]:
    """Knowledge first, then the colliders, then Meek's rules."""
    pairs, unsure = skeleton.edges_under(knowledge)
    triples = _within(verdicts, pairs)
    colliders = {triple: verdict for triple, verdict in triples.items() if verdict.collider}

    def oriented(known: list[Arc]) -> MarkedGraph:
        graph = MarkedGraph.skeleton(pairs, unsure)
        if known:
            graph = with_arrows(with_arrows(graph, knowledge.required), known)
        return by_meeks_rules(with_arrows(graph, _strongest_first(colliders, graph.arcs())))

    known = knowledge.directions(pairs)
    from_data = oriented([])
    final = oriented(known) if known else from_data
    compelled, arcs, settled = set(from_data.arcs()), set(final.arcs()), set(known)
    insisted = {(end, m) for (a, m, b), v in colliders.items() if v.firm for end in (a, b)}
    records = []
    for pair in pairs:
        arc = pair[::-1] if pair[::-1] in arcs else pair
        is_arrow = arc in arcs
        record = EdgeRecord(
            names[arc[0]],
            names[arc[1]],
            "directed" if is_arrow else "undirected",
            compelled=is_arrow and arc in compelled,
            by_knowledge=is_arrow and (arc in settled or arc not in compelled),
            conflict=frozenset(pair) in final.conflicts or (is_arrow and arc[::-1] in insisted),
            **skeleton.evidence.get(pair, {}),
        )
        records.append(record)
    return records


def _within(verdicts: Verdicts, pairs: list[Arc]) -> Verdicts:
    """Those of the triples whose two edges are both among the pairs."""
    edges = {*pairs, *(pair[::-1] for pair in pairs)}
    return {triple: verdicts[triple] for triple in verdicts if {triple[:2], triple[1:]} <= edges}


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


def orient_pag(
    skeleton: Skeleton,
    verdicts: Verdicts,
    discriminate: Discriminate,
    knowledge: Knowledge,
    names: list[str],
) -> list[EdgeRecord]:
    """Knowledge first, then the colliders, then Zhang's (2008) rules."""
    pairs, unsure = skeleton.edges_under(knowledge)
    triples = _within(verdicts, pairs)
    known = knowledge.marks_of(pairs)
    blank = MarkedGraph.skeleton(pairs, unsure, is_pag=True)
    colliders = [triple for triple, verdict in triples.items() if verdict.collider]
    from_data = by_fci_rules(blank, colliders, discriminate)
    final = by_fci_rules(blank.with_marks(known), colliders, discriminate) if known else from_data
    conflicts = set(final.conflicts)
    for (a, m, b), verdict in triples.items():
        if verdict.firm and verdict.collider != (final.marks[a][m] == final.marks[b][m] == ARROW):
            opposite = TAIL if verdict.collider else ARROW
            conflicts |= {frozenset(end) for end in ((a, m), (b, m)) if known.get(end) == opposite}
    records = []
    for a, b in pairs:
        edge, unaided = (
            Edge.with_marks(names[a], names[b], pag.marks[b][a], pag.marks[a][b])
            for pag in (final, from_data)
        )
        record = EdgeRecord(
            *edge,
            compelled=edge.kind == "directed" and edge == unaided,
            by_knowledge=edge != unaided or (a, b) in known or (b, a) in known,
            conflict=frozenset((a, b)) in conflicts,
            **skeleton.evidence.get((a, b), {}),
        )
        records.append(record)
    return records
