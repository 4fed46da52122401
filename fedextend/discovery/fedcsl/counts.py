"""FedCSL on summed counts: the sites' votes propose edges, and one search settles them."""

import numpy as np

from fedextend.citests.base import PVALUE, ROWS
from fedextend.citests.contingency import FedGSq
from fedextend.discovery.constraint.skeleton import PValueJudge, learn_skeleton
from fedextend.discovery.estimator import Progress, begin
from fedextend.discovery.fedcsl.pooled_search import MAX_PASSES, PooledSearch
from fedextend.discovery.fedcsl.votes import Ballot, Evidence, NeighbourTally
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.federation.federation import Federation
from fedextend.protocol.queries import padded
from fedextend.stats.bdeu import fedcsl_edge_prior


def learn_by_counts(
    federation: Federation,
    tally: NeighbourTally,
    knowledge: Knowledge,
    ballot: Ballot,
    ess: float,
    bar: Progress,
) -> Evidence:
    proposed = {(min(arc), max(arc)) for arc in tally.votes}
    test = FedGSq(federation).without_site_comparison()
    space = _without_stand_ins(test, proposed, knowledge, ballot.alpha, ballot.max_conditioning)
    search = PooledSearch(federation, space, ess, fedcsl_edge_prior(ess))
    return _tested_dag(test, search.run(proposed, begin(bar, "FedCSL: search", MAX_PASSES)))


def _without_stand_ins(
    test: FedGSq, proposed: set[Arc], knowledge: Knowledge, alpha: float, depth: int
) -> Knowledge:
    """Where values are missing, allow only the proposed pairs that no pooled test separates.

    In the rows that lack B, A helps to predict C in A → B → C, so the score would add A → C.
    """
    if not any(column.has_gaps for column in test.federation.schema.columns):
        return knowledge
    start = np.zeros_like(knowledge.allowed)
    for a, b in proposed | knowledge.required:
        start[a, b] = start[b, a] = True
    judge = PValueJudge(test.evaluate_allowed, alpha, knowledge.required)
    skeleton = learn_skeleton(judge, knowledge, depth, start=start)
    return Knowledge(knowledge.allowed & skeleton.adjacent, knowledge.required)


def _tested_dag(test: FedGSq, dag: list[Arc]) -> Evidence:
    """Each arc with its G² test given the child's other parents."""
    if not dag:
        return {}
    parents: dict[int, list[int]] = {}
    for parent, child in dag:
        parents.setdefault(child, []).append(parent)
    items = padded([[a, b, *(other for other in parents[b] if other != a)] for a, b in dag])
    return {
        arc: {} if np.isnan(row[PVALUE]) else {"pvalue": row[PVALUE], "n": int(row[ROWS])}
        for arc, row in zip(dag, test.evaluate_allowed(items).tolist(), strict=True)
    }
