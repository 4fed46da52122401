"""One BDeu search over orders at the coordinator, in few rounds.

The search runs on the tables that it has, treats the others as barred, and notes where it was
stuck. One round fetches what it lacked there, and it goes on from its best order.
"""

import math
from collections.abc import Callable

import numpy as np

from fedextend.discovery.fedcsl.candidates import Candidates
from fedextend.discovery.fedcsl.fetching import Fetcher
from fedextend.discovery.fedcsl.links import Links, families_of
from fedextend.discovery.fedcsl.pairs import MOST_VARIABLES_FOR_PAIRS, Pairs
from fedextend.discovery.fedcsl.proposals import propose
from fedextend.discovery.fedcsl.score import known_score, score_known
from fedextend.discovery.fedcsl.sparse_search import climb_arcs
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.protocol.queries import PAD
from fedextend.search.order.moves import LEAST_GAIN
from fedextend.search.order.search import search_orders
from fedextend.search.scorer import scorer

MAX_PASSES = 14
# The search ends after so many passes in a row without a gain.
_CALM_PASSES = 3
# Sweeps wait until the families have taken shape.
_FIRST_SWEEP = 3
# A restart's work grows with the square of the variables.
_RESTART_WORK = 800_000
_MOST_RESTARTS = 24


def search_counts(
    fetcher: Fetcher,
    knowledge: Knowledge,
    pairs: Pairs,
    edge_prior: float,
    on_pass: Callable[[], object],
) -> tuple[list[Arc], list[Arc]]:
    """The DAG, and the arcs among which it was chosen."""
    known, size = fetcher.known, len(knowledge.allowed)
    links, dag = Links(knowledge.allowed, pairs), sorted(knowledge.required)
    stuck = families = families_of(dag, size)
    candidates = Candidates(fetcher, links, families)
    order = parents = None
    best, calm = -np.inf, 0
    for step in range(MAX_PASSES):
        candidates.widen(families, stuck, sweep=step >= _FIRST_SWEEP or calm > 0)
        chosen, score = candidates.chosen, known_score(known, edge_prior)
        compiled = scorer(score_known, score)
        if size > MOST_VARIABLES_FOR_PAIRS:
            dag = climb_arcs(compiled, size, links.as_arcs(chosen), knowledge.required, dag, step)
        else:
            restarts = min(_RESTART_WORK // size**2, _MOST_RESTARTS)
            order, parents, _ = search_orders(
                compiled,
                links.as_matrix(chosen),
                knowledge.required,
                n_patchings=max(restarts, 1) if step else 0,
                proposals=propose(known, families, *links.by_child(chosen), edge_prior),
                seed=step,
                start_order=order,
                start_parents=parents,
            )
            dag = links.as_arcs(np.flatnonzero(parents))
        families, stuck = families_of(dag, size), score.stuck[score.stuck[:, 0] != PAD]
        scores = np.nan_to_num(known.scores(families, edge_prior))
        losses = (scores[stuck[:, 0]] - known.scores(stuck)).round(6)
        stuck = stuck[np.argsort(losses, kind="stable")]
        on_pass()
        total = math.fsum(scores)
        calm = calm + 1 if total < best + LEAST_GAIN else 0
        best = total
        if calm == _CALM_PASSES:
            break
    return dag, links.as_arcs(candidates.chosen)
