"""The votes of FedCSL's Algorithm 1. Weights stay integers, so ties are exact."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from fedextend.discovery.ballots import note_what_votes_miss
from fedextend.discovery.progress import Progress
from fedextend.discovery.trust import Trust
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.protocol import queries
from fedextend.search.posterior.sampling import Sampled

# For each arc of a DAG, the fields of its record that the method supplies.
Evidence = dict[Arc, dict[str, Any]]


class LearnedDag(NamedTuple):
    evidence: Evidence
    # Pairs of which the data could say nothing.
    untested: Collection[Arc]
    # Pairs of the voted skeleton that no site's search kept.
    unused: Collection[Arc] = ()
    # Draws graphs from the posterior, given a seed. Votes have none.
    sample: Callable[[int], Sampled] | None = None
    # With `sample`, how far to believe its directions.
    trust: Trust | None = None


class Ballot(NamedTuple):
    """How each site finds its neighbours and weighs its votes."""

    alpha: float
    max_conditioning: int
    weighting: queries.Weighting


class NeighbourTally(NamedTuple):
    total_weight: int
    # For (target, other): the weight of the sites that count `other` among the target's neighbours.
    votes: dict[Arc, int]
    # For each target, the number of neighbours with the most weight behind it.
    sizes: list[int]
    rows: int

    def both_ways(self, a: int, b: int) -> int:
        return self.votes.get((a, b), 0) + self.votes.get((b, a), 0)

    def share(self, a: int, b: int) -> float:
        return self.both_ways(a, b) / max(2 * self.total_weight, 1)


def learn_by_votes(
    federation: Federation,
    tally: NeighbourTally,
    knowledge: Knowledge,
    ballot: Ballot,
    ess: float,
    search: Any,
    bar: Progress,
) -> LearnedDag:
    remedy = 'Use evidence="counts" (--evidence counts), which learns from all the rows at once.'
    untested = note_what_votes_miss(
        federation, tally.rows, remedy, by_size=ballot.weighting == "size"
    )
    arcs = knowledge.arcs_among(build_skeleton(elect_neighbours(tally), tally))
    votes = {}
    if arcs:
        # Round two, lines 37 to 40: the weight of the sites whose search keeps each arc.
        required = queries.padded([[arc in knowledge.required] for arc in arcs])
        query = queries.OrientationVotes(queries.padded(arcs), required, *ballot, ess, search)
        step = bar.begin("FedCSL: directions", len(federation.sites))
        votes = dict(
            zip(arcs, federation.sender.sum(query, on_reply=step)[0].tolist(), strict=True)
        )
    dag, turned = place_arcs(votes, knowledge.required)
    evidence: Evidence = {
        arc: {
            "direction_support": votes[arc] / max(votes[arc] + votes.get(arc[::-1], 0), 1),
            "turned": arc in turned,
            "n": tally.rows,
        }
        for arc in dag
    }
    pairs = {(min(arc), max(arc)) for arc in arcs} - {(min(arc), max(arc)) for arc in dag}
    return LearnedDag(evidence, untested, sorted(pairs))


def tally_neighbours(federation: Federation, ballot: Ballot, bar: Progress) -> NeighbourTally:
    """Round one. Only the votes that were cast are kept, so memory follows the edges."""
    n_columns = len(federation.schema.columns)
    query = queries.NeighbourVotes(np.arange(n_columns, dtype=np.int32)[:, None], *ballot)
    on_reply = bar.begin("FedCSL: neighbours", len(federation.sites))
    votes: dict[Arc, int] = {}
    sizes: list[int] = []
    for part in federation.sender.split(query):
        totals = federation.sender.sum(part, on_reply=on_reply)[0].reshape(len(part.columns), -1)
        rows, others = np.nonzero(totals[:, :n_columns])
        arcs = zip(part.columns[rows, 0].tolist(), others.tolist(), strict=True)
        votes.update(zip(arcs, totals[rows, others].tolist(), strict=True))
        sizes += totals[:, n_columns:-1].argmax(axis=1).tolist()
    return NeighbourTally(int(totals[0, n_columns:-1].sum()), votes, sizes, int(totals[0, -1]))


def elect_neighbours(tally: NeighbourTally) -> list[list[int]]:
    """Lines 13 to 22: for each target, the elected number of its most voted neighbours."""
    elected: list[list[int]] = [[] for _ in tally.sizes]
    for target, other in sorted(tally.votes, key=lambda arc: (-tally.votes[arc], arc)):
        if len(elected[target]) < tally.sizes[target]:
            elected[target].append(other)
    return elected


def build_skeleton(elected: list[list[int]], tally: NeighbourTally) -> list[Arc]:
    """Lines 23 to 36: mutual neighbours, and asymmetric pairs whose score is positive."""
    return sorted(
        {
            (min(a, b), max(a, b))
            for a, others in enumerate(elected)
            for b in others
            if a in elected[b] or tally.both_ways(a, b) > tally.total_weight
        }
    )


def place_arcs(votes: Mapping[Arc, int], required: Iterable[Arc]) -> tuple[list[Arc], set[Arc]]:
    """Lines 41 to 49, kept acyclic. Gives the arcs, and those that were turned against the vote.

    Edges are placed by descending margin. One that would close a cycle is turned round, or left
    out if that direction is not allowed.
    """
    dag = nx.DiGraph(sorted(required))
    margins = {(a, b): weight - votes.get((b, a), 0) for (a, b), weight in votes.items() if weight}
    turned = set()
    for a, b in sorted(margins, key=lambda arc: (-margins[arc], arc)):
        if margins[a, b] < 0 or dag.has_edge(a, b) or dag.has_edge(b, a):
            continue
        if not (a in dag and b in dag and nx.has_path(dag, b, a)):
            dag.add_edge(a, b)
        elif (b, a) in votes:
            dag.add_edge(b, a)
            turned.add((b, a))
    return sorted(dag.edges), turned
