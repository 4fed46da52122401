"""All that FedBOSS says beyond its graph. It needs no round, so it can wait until it is read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from fedextend.discovery.boss import compiling
from fedextend.discovery.boss.hidden import Ancestral
from fedextend.discovery.boss.learning import BestDag
from fedextend.discovery.boss.records import (
    with_figures,
    with_if_hidden,
    without_unsure_causes,
)
from fedextend.discovery.probabilities import about_runs, kept_draws, with_probabilities
from fedextend.discovery.result import EdgeRecord, Learned, in_order
from fedextend.discovery.trust import Trust, against_tiers, is_impossible, judged
from fedextend.graphs.draws import SURE
from fedextend.graphs.fci_rules import Rules
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.protocol.schema import Schema
from fedextend.runtime import one_blas_thread
from fedextend.scores.gaussian import score_blocks
from fedextend.search.posterior.sampling import MOST_VARIABLES, Sampled, sample_dags
from fedextend.search.scorer import scorer
from fedextend.stats.blocks import pvalues_given_all
from fedextend.summary.caveats import never_together
from fedextend.summary.summary import Summary

# With none, a pair that was never seen together would free the edges around it too.
_LEAST_WORTH = 0.05
# Under this trust, the model has clearly failed.
_FAILS = 0.1


@dataclass
class Evidence:
    """It holds all that it needs, so a later change to the estimator has no say."""

    found: BestDag
    summary: Summary
    knowledge: Knowledge
    schema: Schema
    # The arcs that vanished within the sites.
    gone: set[Arc]
    stated_trust: float | None
    # Learns the graph again without knowledge.
    unaided: Callable[[], BestDag]
    seed: int
    threads: int

    @one_blas_thread()
    def added_to(self, learned: Learned) -> Learned:
        names = self.schema.names
        edges: Iterable[EdgeRecord] = with_figures(
            learned.edges, self.found, self.summary, self.schema
        )
        if learned.graph_type != "pag":
            edges = self._with_if_hidden(edges)
        sampled = self._sampled
        draws = kept_draws(names, sampled, self.knowledge, self.trust)
        edges = without_unsure_causes(with_probabilities(edges, draws), self.knowledge, names)
        if learned.graph_type == "pag":
            # The draws are of graphs without hidden causes, so they cannot speak of a PAG's marks.
            edges = (replace(edge, direction_probability=None) for edge in edges)
        caveats = (*learned.caveats, *about_runs(names, sampled))
        return replace(
            learned, edges=in_order(edges), draws=draws, trust=self.trust.holds, caveats=caveats
        )

    @cached_property
    def trust(self) -> Trust:
        """Given all else, the model makes independent each pair that shares no family."""
        if self.stated_trust is not None:
            return Trust(float(self.stated_trust))
        families = np.eye(len(self.found.order))
        for parent, child in self.found.dag:
            families[child, parent] = 1
        with one_blas_thread():
            pvalues = pvalues_given_all(self.found.white, bool(self.found.by_site.any()))
            pvalues = pvalues[np.triu(families.T @ families == 0)]
        forwards = backwards = 0
        if self.knowledge.tiers is not None:
            unaided = self.unaided()
            forwards, backwards = against_tiers(self.knowledge, unaided.dag, unaided.from_site)
        names, sampled = self.schema.names, self._sampled
        impossible = sum(
            is_impossible(names[a], names[b]) and self.knowledge.allowed[b, a]
            for a, b in sampled.arcs[sampled.probabilities() >= SURE].tolist()
            if (a, b) not in self.knowledge.required
        )
        return judged(pvalues, forwards, backwards, int(impossible))

    @property
    def model_fails(self) -> bool:
        return self.trust.holds < _FAILS

    def _with_if_hidden(self, records: Iterable[EdgeRecord]) -> Iterable[EdgeRecord]:
        ancestral = Ancestral(self.found, self.knowledge, never_together(self.summary.scatter))
        thorough = len(self.schema.names) <= MOST_VARIABLES
        # A chance cancelling of paths looks like a hidden cause, and only a sound model can tell.
        if thorough and not self.model_fails:
            ancestral.thin(briefly=True)
        marks = ancestral.edges(up_to=Rules.ALL if thorough else Rules.LOCAL)
        return with_if_hidden(records, marks, self.schema.names)

    @cached_property
    def _sampled(self) -> Sampled:
        """Missing values, clusters and noise leave a pair worth only a share of the rows.

        The score counts all rows in its edge's gain, and raises the cost to match. That finds the
        right edges, but only that share of their log odds can be trusted.
        """
        scatter, score = self.summary.scatter, self.found.block_score._replace(bars=True)
        compiling.wait_for("sampler")
        sampled = sample_dags(
            scorer(score_blocks, score),
            self.found.dag,
            self.knowledge.allowed,
            self.knowledge.required,
            trust=(scatter.rows_of_pairs() / max(scatter.rows, 1)).clip(_LEAST_WORTH),
            seed=self.seed,
            threads=self.threads,
        )
        kept = [(a, b) not in self.gone for a, b in sampled.arcs.tolist()]
        return Sampled(sampled.arcs[kept], sampled.held[:, :, kept]) if self.gone else sampled
