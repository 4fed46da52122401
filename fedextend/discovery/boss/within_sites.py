"""The edges that only slopes which differ by site explain."""

import itertools

import networkx as nx

from fedextend.discovery.boss.learning import BestDag
from fedextend.discovery.boss.problem import with_curves
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.protocol.queries import padded
from fedextend.search.separating import sets_among
from fedextend.summary.slopes import LEVEL, explaining, note_slopes, tested_within_sites
from fedextend.summary.summary import Summary

# Among the neighbours that the ends of an edge share.
_MOST_SETS = 6


def checked_within_sites(
    federation: Federation, summary: Summary, found: BestDag, knowledge: Knowledge
) -> tuple[set[Arc], set[Arc]]:
    """The arcs that vanish, both ways round, and those whose slope differs by site.

    It takes one round if any covariance differs, and else none.
    """
    dag, uneven = nx.DiGraph(found.dag), nx.Graph(summary.uneven)
    suspects = [(a, b) for a, b in found.dag if a in uneven or b in uneven]
    if not suspects:
        return set(), set()
    # Slopes of opposite sign cancel, so a common cause may have no edge.
    skeleton = dag.to_undirected()
    near = nx.compose(skeleton, uneven)
    families, others = [], []
    for a, b in suspects:
        parents = sorted(set(dag.pred[b]) - {a})
        families += [(a, b, *parents), (b, a, *parents)]
        sets = {tuple(sorted(set(skeleton[end]) - {a, b})) for end in (a, b)}
        for graph in (skeleton, near):
            shared = sorted(set(graph[a]) & set(graph[b]))
            chosen = sets_among(len(shared))[:_MOST_SETS]
            sets.update(tuple(itertools.compress(shared, flags)) for flags in chosen)
        others += [(a, b, *given) for given in sorted(sets - {(), tuple(parents)})]
    items, scatter = padded(families + others), with_curves(summary.scatter, found.curved)
    within = tested_within_sites(federation, summary, scatter, items)
    gone = {(a, b) for a, b in items[within.vanishes, :2].tolist()}
    gone |= {(b, a) for a, b in gone}
    gone -= knowledge.required
    # A cause whose spread differs by site changes only the slope that is read backwards.
    same_slope = within.same_slope[: len(families)].reshape(-1, 2).max(axis=1)
    differing = set(itertools.compress(suspects, same_slope < LEVEL / len(suspects))) - gone
    note_slopes(federation, explaining(summary, items[within.vanishes]))
    return gone, differing
