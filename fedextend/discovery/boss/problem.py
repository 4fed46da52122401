"""What stays fixed while a graph is learned, and the steps that need only that.

Each parameter costs `penalty` × (log n) / 2, and a block counts by its rank. Each edge and each
site effect also costs log((d − 3) / 2), the odds against it if a variable expects two edges. With
missing values, an edge's cost is multiplied by n over the rows that saw both ends, since filled
values are not data. A child of the second form has the site as a parent, so the equivalence class
is formed with the site as a known root: that directs further edges.

With K sites, a family of child Y and parents X has |Y| |X| parameters if all share it, and |Y| (|X|
+ K − 1) in the second form, which has an intercept for each site.
"""

import math
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Integers
from fedextend.discovery.boss import compiling
from fedextend.discovery.progress import Progress
from fedextend.graphs.equivalence import compelled_arcs
from fedextend.graphs.knowledge import Arc
from fedextend.scores.gaussian import BlockScore, block_score, score_blocks, scores_by_form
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

    order: Integers | None = None
    parents: Flags | None = None


class Problem(NamedTuple):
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
        return self.score_of(with_curves(self.white, curved), edge_prior(len(curved)))

    def score_of(self, white: Scatter, prior: float) -> BlockScore:
        score = block_score(white, self.forms, self.penalty, prior)
        # Given the choice, a variable that only one site has takes no intercepts.
        score.form_costs[1:, white.sites_of_variables() == 1] = np.inf
        return score

    def search(self, score: BlockScore, start: Start, n_restarts: int, seed: int) -> Ordered:
        """The variables most tied to the rest go first, so the order of columns has no say."""
        ties = np.bincount(self.white.owners(), (self.white.total**2).sum(0), len(self.allowed))
        by_address = scorer(score_blocks, score)
        compiling.wait_for("search")
        return search_orders(
            by_address,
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
        return np.array(self.forms)[scores_by_form(score, parents).argmax(axis=0)]

    def from_site(self, by_site: Flags) -> list[Arc]:
        """The site as a root. Only where the data chose its children do they direct any edge."""
        return [(_SITE, child) for child in np.flatnonzero(by_site).tolist() if len(self.forms) > 1]

    def reversible(self, parents: Flags, by_site: Flags) -> Flags:
        """The arcs that can turn."""
        arcs = [(parent, child) for child, parent in np.argwhere(parents).tolist()]
        known = [arc for arc in arcs if not self.allowed[arc[::-1]]] + self.required
        from_site = self.from_site(by_site)
        reversible = np.zeros_like(parents)
        for parent, child in set(arcs) - compelled_arcs(arcs + from_site, known + from_site):
            reversible[child, parent] = True
        return reversible
