"""FedCSL."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tqdm import tqdm

from fedextend import options
from fedextend.citests.base import PVALUE, ROWS
from fedextend.citests.contingency import FedGSq
from fedextend.discovery import csl_votes, pooled_search
from fedextend.discovery.estimator import FederatedEstimator
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.discovery.pc_skeleton import PValueJudge, learn_skeleton
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.errors import warn
from fedextend.federation.federation import Federation
from fedextend.graphs.equivalence import compelled_arcs
from fedextend.protocol.queries import padded
from fedextend.search.edge_prior import fedcsl_edge_prior

# For each arc of a DAG, the fields of its record that the method supplies.
Evidence = dict[Arc, dict[str, Any]]

_DEFAULT_SAMPLE_SIZE = {"votes": 10.0, "counts": 2.0}


class FedCSL(FederatedEstimator):
    """Learn a DAG over categorical variables (Guo, Yu, Liu and Li, AAAI 2024).

    Parameters
    ----------
    alpha : float
        The level of the G² tests by which each site finds neighbours.
    evidence : "votes" or "counts"
        "votes" is the published method: two rounds of weighted votes, and no count leaves a site.
        "counts" searches once on summed count tables, and is more accurate with small sites.
    expert_knowledge : ExpertKnowledge, BackgroundKnowledge, dict or path, optional
        Tiers, forbidden edges and required edges.
    show_progress : bool
    max_cond_vars : int
        The largest conditioning set at a site. It is lowered to what the sites' policies allow.
    weighting : "pvalues", "size" or "equal"
        The weight of a site's votes: as published, by rows, or the same for all.
    search : "tabu" or "pgmpy"
        How each site orients the skeleton: by tabu search, or by pgmpy's unmodified classes.
    equivalent_sample_size : float, optional
        Of BDeu. By default 10 for votes and 2 for counts.
    n_resamples : int
        Refit this many times on 80% of each site's rows, to add `stability` to `edges_`.
    rng : int, numpy Generator or None
        Seeds the resamples.

    Attributes
    ----------
    causal_graph_ : pgmpy DAG
    general_graph_ : causal-learn GeneralGraph
    skeleton_ : networkx Graph
        With votes, the voted skeleton, which can have edges that no site's search kept.
    adjacency_matrix_, edges_ : DataFrame

    Examples
    --------
    >>> import fedextend as fx
    >>> model = FedCSL(show_progress=False).fit(fx.datasets.example_study().sites)
    >>> model.skeleton_.has_edge("smoking", "lung_disease")
    True
    """

    def __init__(
        self,
        alpha: float = 0.01,
        evidence: str = "votes",
        expert_knowledge: Any = None,
        show_progress: bool = True,
        *,
        max_cond_vars: int = 3,
        weighting: str = "pvalues",
        search: str = "tabu",
        equivalent_sample_size: float | None = None,
        n_resamples: int = 0,
        rng: options.Seed = 0,
    ) -> None:
        self.alpha = alpha
        self.evidence = evidence
        self.expert_knowledge = expert_knowledge
        self.show_progress = show_progress
        self.max_cond_vars = max_cond_vars
        self.weighting = weighting
        self.search = search
        self.equivalent_sample_size = equivalent_sample_size
        self.n_resamples = n_resamples
        self.rng = rng

    def _validate(self) -> None:
        options.one_of("evidence", self.evidence, ("votes", "counts"))
        options.whole_number("max_cond_vars", self.max_cond_vars, 0, 30)
        options.one_of("weighting", self.weighting, ("pvalues", "size", "equal"))
        searches = ("tabu", "pgmpy") if self.evidence == "votes" else ("tabu",)
        options.one_of(f"With evidence={self.evidence!r}, search", self.search, searches)
        if self.equivalent_sample_size is not None:
            options.positive("equivalent_sample_size", self.equivalent_sample_size)

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: "tqdm[Any]") -> Learned:
        names = federation.schema.names
        federation.suitability.require_categorical(range(len(names)), "FedCSL")
        ess = float(self.equivalent_sample_size or _DEFAULT_SAMPLE_SIZE[self.evidence])
        limit = federation.max_conditioning
        depth = int(self.max_cond_vars if limit is None else min(self.max_cond_vars, limit))
        ballot = {
            "alpha": float(self.alpha),
            "max_conditioning": depth,
            "weighting": self.weighting,
        }
        n_sites = len(federation.roster)

        _stage(bar, "FedCSL: neighbours", n_sites)
        tally = csl_votes.tally_neighbours(federation, ballot, bar.update)
        if self.evidence == "votes":
            if not tally.total_weight and len(names) > 1:
                warn('No site has rows enough to test any pair. Use evidence="counts".')
            skeleton = csl_votes.build_skeleton(csl_votes.elect_neighbours(tally), tally)
            arcs = knowledge.arcs_among(skeleton)
            _stage(bar, "FedCSL: directions", n_sites)
            ballot |= {"equivalent_sample_size": ess, "search": self.search}
            votes = csl_votes.tally_orientations(federation, arcs, knowledge, ballot, bar.update)
            evidence = _voted_dag(votes, knowledge, tally.rows)
        else:
            _stage(bar, "FedCSL: search", pooled_search.MAX_PASSES)
            arcs, proposed = [], {(min(arc), max(arc)) for arc in tally.votes}
            test = FedGSq(federation).without_site_comparison()
            space = _without_stand_ins(test, proposed, knowledge, self.alpha, depth)
            search = pooled_search.PooledSearch(federation, space, ess, fedcsl_edge_prior(ess))
            evidence = _tested_dag(test, search.run(proposed, bar.update))
        unused = {
            (min(arc), max(arc))
            for arc in arcs
            if arc not in evidence and arc[::-1] not in evidence
        }
        return Learned(
            method="FedCSL",
            settings={"equivalent_sample_size": ess, "max_cond_vars": depth},
            graph_type="dag",
            variables=tuple(federation.variables),
            edges=_records(evidence, tally, knowledge, names),
            unused_pairs=tuple((names[a], names[b]) for a, b in sorted(unused)),
        )


def _stage(bar: "tqdm[Any]", title: str, steps: int) -> None:
    bar.set_description(title, refresh=False)
    bar.reset(steps)


def _voted_dag(votes: Mapping[Arc, int], knowledge: Knowledge, rows: int) -> Evidence:
    dag, turned = csl_votes.place_arcs(votes, knowledge.required)
    return {
        arc: {
            "direction_support": votes[arc] / max(votes[arc] + votes.get(arc[::-1], 0), 1),
            "turned": arc in turned,
            "n": rows,
        }
        for arc in dag
    }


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


def _records(
    evidence: Evidence, tally: csl_votes.NeighbourTally, knowledge: Knowledge, names: list[str]
) -> tuple[EdgeRecord, ...]:
    compelled = compelled_arcs(evidence)
    known = knowledge.directions(evidence)
    settled = compelled_arcs(evidence, known) if known else compelled
    return tuple(
        EdgeRecord(
            names[arc[0]],
            names[arc[1]],
            support=tally.share(*arc),
            compelled=arc in compelled,
            by_knowledge=arc in knowledge.required or (arc in settled and arc not in compelled),
            **evidence[arc],
        )
        for arc in sorted(evidence)
    )
