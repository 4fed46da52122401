"""What stays fixed while a graph is learned, and the steps that need only that."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags
from fedextend.discovery.boss.score import BlockScore, block_score, family_score, score_blocks
from fedextend.discovery.boss.wide_score import wide_scorer
from fedextend.discovery.progress import Progress
from fedextend.graphs.equivalence import compelled_arcs
from fedextend.graphs.knowledge import Arc
from fedextend.search.order.search import Ordered, search_orders
from fedextend.search.scorer import scorer
from fedextend.stats.blocks import Scatter

_SITE = -1


def edge_prior(n_variables: int) -> float:
    """The log odds against an edge, if each variable is expected to have two."""
    return math.log(max((n_variables - 3) / 2, 1))


def with_curves(scatter: Scatter, curved: Flags) -> Scatter:
    """The scatter in which only the marked variables keep their curved terms."""
    return scatter.keeping(~scatter.curved | curved[scatter.owners()])


class Start(NamedTuple):
    """Where a search sets out. Parents save it the work of choosing them for the order."""

    order: Sequence[int] | None = None
    parents: Flags | None = None


class Task(NamedTuple):
    """A whitened scatter and the settings. A DAG is held as `parents[child, parent]`."""

    white: Scatter
    allowed: Flags
    required: list[Arc]
    forms: tuple[bool, ...]
    penalty: float
    threads: int
    bar: Progress

    def score(self, curved: Flags) -> BlockScore:
        """The score with the curved terms of the marked variables."""
        prior = edge_prior(len(curved))
        return block_score(with_curves(self.white, curved), self.forms, self.penalty, prior)

    def search(self, score: BlockScore, start: Start, n_restarts: int, seed: int) -> Ordered:
        """The variables most tied to the rest go first, so the order of columns has no say."""
        ties = np.bincount(self.white.owners(), (self.white.total**2).sum(0), len(self.allowed))
        return search_orders(
            wide_scorer(score) or scorer(score_blocks, score),
            self.allowed,
            self.required,
            n_restarts=n_restarts,
            seed=seed,
            threads=self.threads,
            start_order=start.order,
            start_parents=start.parents,
            turns=np.argsort(-ties.round(9), kind="stable"),
            on_descent=self.bar.begin("FedBOSS: starts of the search", n_restarts + 1),
        )

    def by_site(self, score: BlockScore, parents: Flags) -> Flags:
        """The form that each family takes."""
        best = [
            np.argmax([family_score(score, child, own, form) for form in range(len(self.forms))])
            for child, own in enumerate(parents)
        ]
        return np.array(self.forms)[best]

    def from_site(self, by_site: Flags) -> list[Arc]:
        """The site as a root. Only where the data chose its children do they direct any edge."""
        return [(_SITE, child) for child in np.flatnonzero(by_site).tolist() if len(self.forms) > 1]

    def compelled(self, parents: Flags, by_site: Flags) -> Flags:
        """The arcs that cannot turn."""
        arcs = [(parent, child) for child, parent in np.argwhere(parents).tolist()]
        known = [arc for arc in arcs if not self.allowed[arc[::-1]]] + self.required
        from_site = self.from_site(by_site)
        compelled = np.zeros_like(parents)
        for parent, child in compelled_arcs(arcs + from_site, known + from_site) - set(from_site):
            compelled[child, parent] = True
        return compelled
