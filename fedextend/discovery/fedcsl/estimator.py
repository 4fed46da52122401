"""FedCSL."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

from fedextend import options
from fedextend.discovery.constraint.skeleton import BY_POLICY, cut_short
from fedextend.discovery.estimator import (
    DEFAULT_ALPHA,
    Account,
    FederatedEstimator,
    level_and_depth,
)
from fedextend.discovery.fedcsl import votes
from fedextend.discovery.fedcsl.counts import learn_by_counts
from fedextend.discovery.probabilities import about_runs, about_size, kept_draws
from fedextend.discovery.progress import Progress
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.discovery.trust import Trust, check_trust
from fedextend.federation.federation import Federation
from fedextend.federation.participation import for_search
from fedextend.graphs.equivalence import compelled_arcs
from fedextend.graphs.knowledge import Knowledge
from fedextend.protocol.queries import Weighting
from fedextend.stats.bdeu import GROWING

_DEFAULT_SAMPLE_SIZE = {"votes": 10.0, "counts": GROWING}


@dataclass(eq=False, repr=False)
class FedCSL(FederatedEstimator):
    """Learn a DAG over categorical variables (Guo, Yu, Liu and Li, AAAI 2024).

    Parameters
    ----------
    alpha, significance_level : float
        The level of the G² tests by which each site finds neighbours. Give only one.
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
        Of BDeu. By default 10 for votes. On counts the default is no BDeu, but a Dirichlet score
        whose prior sample grows with the root of a table's cells.
    n_resamples : int
        Refit this many times on 80% of each site's rows, to add `stability` to `edges_`.
    rng : int, numpy Generator or None
        Seeds the resamples, and the draws of graphs on counts.
    return_type : "dag", "pdag" or "cpdag"
        With the last two, `causal_graph_` and `adjacency_matrix_` hold the DAG's class.
    trust : float, optional
        On counts, as for `FedBOSS`. With 1, the probabilities are the plain posterior.

    Attributes
    ----------
    causal_graph_ : pgmpy DAG or PDAG
    general_graph_ : causal-learn GeneralGraph
    skeleton_ : networkx Graph
        With votes, the voted skeleton, which can have edges that no site's search kept.
    adjacency_matrix_, edges_ : DataFrame
    arrow_probabilities_ : DataFrame
        On counts: the probability that each row is a direct cause of each column.
    trust_ : float
        On counts: the probability that the model holds.

    Examples
    --------
    >>> import fedextend as fx
    >>> model = FedCSL(show_progress=False).fit(fx.datasets.example_study().sites)
    >>> model.skeleton_.has_edge("smoking", "lung_disease")
    True
    """

    title = "FedCSL"
    graph_type = "dag"
    suits = "categorical"
    has_own_tests = True

    alpha: float = DEFAULT_ALPHA
    evidence: str = "votes"
    expert_knowledge: Any = None
    show_progress: bool = True
    _: KW_ONLY
    max_cond_vars: int = 3
    weighting: str = "pvalues"
    search: str = "tabu"
    equivalent_sample_size: float | None = None
    n_resamples: int = 0
    rng: options.Seed = 0
    significance_level: float | None = None
    return_type: str = "dag"
    trust: float | None = None

    @classmethod
    def describe(cls, learned: Learned) -> Account:
        lead = "A directed acyclic graph was learned by FedCSL (Guo et al., 2024):"
        settings = learned.settings
        if settings.get("evidence") == "counts":
            return Account(
                f"{lead} the graph was searched by the {settings.get('score', 'BDeu')} score on "
                "summed counts.",
                on_missing="The score counted a missing value as a level of its own, and only "
                "pairs that no G² test on complete records separated could be joined.",
            )
        return Account(
            f"{lead} each site found neighbours by G² tests{level_and_depth(settings)}, and edges "
            "and directions were chosen by weighted votes.",
            on_missing="Each test used the records that were complete for it, and the score of "
            "directions counted a missing value as a level of its own.",
        )

    def _validate(self) -> None:
        options.one_of("evidence", self.evidence, ("votes", "counts"))
        options.whole_number("max_cond_vars", self.max_cond_vars, 0, 30)
        options.one_of("weighting", self.weighting, ("pvalues", "size", "equal"))
        check_trust(self.trust)
        searches = ("tabu", "pgmpy") if self.evidence == "votes" else ("tabu",)
        options.one_of(f"With evidence={self.evidence!r}, search", self.search, searches)
        if self.equivalent_sample_size is not None:
            options.positive("equivalent_sample_size", self.equivalent_sample_size)

    def _taking_part(self, federation: Federation) -> Federation:
        return for_search(federation, for_tables=True) if self.evidence == "counts" else federation

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Learned:
        names, (ess, depth) = federation.schema.names, self._ess_and_depth(federation)
        found, tally = self._search(federation, knowledge, bar)
        draws = trust = None
        if found.sample and found.trust:
            trust = found.trust if self.trust is None else Trust(float(self.trust))
            sampled = found.sample(options.seed_of(self.rng))
            federation.notes.add(*about_size(names), *about_runs(names, sampled))
            draws = kept_draws(names, sampled, knowledge, trust)
        return self._found(
            federation,
            _records(found, tally, knowledge, names),
            settings={
                "equivalent_sample_size": ess or None,
                "score": "Bayesian Dirichlet" if ess == GROWING else "BDeu",
                "max_cond_vars": depth,
            },
            unused_pairs=tuple((names[a], names[b]) for a, b in found.unused),
            draws=draws,
            trust=trust and trust.holds,
        )

    def _refit(self, resample: Federation, knowledge: Knowledge) -> Iterable[EdgeRecord]:
        found, tally = self._search(resample, knowledge, Progress())
        return _records(found, tally, knowledge, resample.schema.names)

    def _ess_and_depth(self, federation: Federation) -> tuple[float, int]:
        limit = federation.max_conditioning
        depth = int(self.max_cond_vars if limit is None else min(self.max_cond_vars, limit))
        return float(self.equivalent_sample_size or _DEFAULT_SAMPLE_SIZE[self.evidence]), depth

    def _search(
        self, federation: Federation, knowledge: Knowledge, bar: Progress
    ) -> tuple[votes.LearnedDag, votes.NeighbourTally | None]:
        names, (ess, depth) = federation.schema.names, self._ess_and_depth(federation)
        ballot = votes.Ballot(self._level, depth, cast(Weighting, self.weighting))
        tally = None
        if self.evidence == "votes":
            tally = votes.tally_neighbours(federation, ballot, bar)
            found = votes.learn_by_votes(
                federation, tally, knowledge, ballot, ess, self.search, bar
            )
            if depth < self.max_cond_vars:
                federation.notes.add(*cut_short(found.evidence, depth, names, BY_POLICY))
        else:
            if federation.policies.offer("votes"):
                tally = votes.tally_neighbours(federation, ballot, bar)
            found = learn_by_counts(federation, tally, knowledge, ballot, ess, bar)
        return found, tally

    def _exact_rows(self, learned: Learned, federation: Federation) -> int | None:
        """A test on counts leaves out the rows with missing values."""
        counts_all = self.evidence == "votes" or not federation.schema.has_gaps
        tested = max((edge.n for edge in learned.edges if edge.n and counts_all), default=None)
        return super()._exact_rows(learned, federation) or tested


def _records(
    found: votes.LearnedDag,
    tally: votes.NeighbourTally | None,
    knowledge: Knowledge,
    names: list[str],
) -> Iterator[EdgeRecord]:
    evidence = found.evidence
    compelled = compelled_arcs(evidence, unsure=found.untested)
    known = knowledge.directions(evidence)
    settled = compelled_arcs(evidence, known, found.untested) if known else compelled
    return (
        EdgeRecord(
            names[arc[0]],
            names[arc[1]],
            support=tally.share(*arc) if tally else None,
            compelled=arc in compelled,
            by_knowledge=arc in knowledge.required or (arc in settled and arc not in compelled),
            **evidence[arc],
        )
        for arc in evidence
    )
