"""FedCSL on summed counts: the sites' votes propose edges, and one search settles them."""

import numpy as np

from fedextend.citests.base import PVALUE, ROWS
from fedextend.citests.contingency import FedGSq
from fedextend.citests.referee import Referee
from fedextend.discovery.ballots import beyond_most_sites
from fedextend.discovery.constraint.skeleton import UNTESTED, PValueJudge, learn_skeleton
from fedextend.discovery.fedcsl.pooled_search import (
    MAX_PASSES,
    MOST_VARIABLES_FOR_PAIRS,
    PooledSearch,
)
from fedextend.discovery.fedcsl.votes import Ballot, Evidence, Found, NeighbourTally
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.discovery.progress import Progress, begin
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
) -> Found:
    proposed = {(min(arc), max(arc)) for arc in tally.votes}
    if len(tally.sizes) > MOST_VARIABLES_FOR_PAIRS:
        # There, only proposed pairs are searched, and the sites could not propose these.
        proposed.update(beyond_most_sites(federation, tally.rows))
    test = FedGSq(federation).without_site_comparison()
    space, untested = _without_stand_ins(
        test, proposed, knowledge, ballot.alpha, ballot.max_conditioning
    )
    search = PooledSearch(federation, space, ess, fedcsl_edge_prior(ess))
    dag = search.run(proposed, begin(bar, "FedCSL: search", MAX_PASSES))
    return Found(_tested_dag(Referee(test, federation, ballot.alpha), dag), untested)


def _without_stand_ins(
    test: FedGSq, proposed: set[Arc], knowledge: Knowledge, alpha: float, depth: int
) -> tuple[Knowledge, set[Arc]]:
    """Where values are missing, allow only the pairs that no pooled test separates.

    In the rows that lack B, A helps to predict C in A → B → C, so the score would add A → C.
    Also gives the pairs that could not be tested.
    """
    if not test.federation.schema.has_gaps:
        return knowledge, set()
    start = None
    if len(knowledge.allowed) > MOST_VARIABLES_FOR_PAIRS:
        start = np.zeros_like(knowledge.allowed)
        for a, b in proposed | knowledge.required:
            start[a, b] = start[b, a] = True
    referee = Referee(test, test.federation, alpha)
    judge = PValueJudge(referee.outcomes, alpha, knowledge.required)
    skeleton = learn_skeleton(judge, knowledge, depth, start=start)
    # The score, not a skipped conditional test, has the last word on an edge.
    test.federation.note(*referee.caveats(lambda pair: False, UNTESTED))
    return Knowledge(knowledge.allowed & skeleton.adjacent, knowledge.required), skeleton.untested


def _tested_dag(referee: Referee, dag: list[Arc]) -> Evidence:
    """Each arc with its G² test given the child's other parents."""
    if not dag:
        return {}
    parents: dict[int, list[int]] = {}
    for parent, child in dag:
        parents.setdefault(child, []).append(parent)
    items = padded([[a, b, *(other for other in parents[b] if other != a)] for a, b in dag])
    return {
        arc: {} if np.isnan(row[PVALUE]) else {"pvalue": row[PVALUE], "n": int(row[ROWS])}
        for arc, row in zip(dag, referee.outcomes(items).tolist(), strict=True)
    }
