"""From the scatter of a study to its graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedextend import options
from fedextend.arrays import Flags, Reals
from fedextend.discovery.boss.curves import choose_curves
from fedextend.discovery.boss.effects import effect_signs
from fedextend.discovery.boss.score import BlockScore, family_score
from fedextend.discovery.boss.task import Arc, Task, with_curves
from fedextend.errors import OptionError
from fedextend.runtime import one_blas_thread
from fedextend.search.order.search import Ordered
from fedextend.stats.blocks import FORMS, Scatter, likelihood_ratio, whitened

# The restarts of each search that only serves to choose the curved terms.
_TRIAL_RESTARTS = 4


class FoundArc(NamedTuple):
    """An arc of the DAG, and the evidence for it given the child's other parents.

    `gain` is what the score would lose without it. `pvalue` takes no account of the search, and
    is NaN if the other parents determine either end. `sign` is 1, -1, or 0 where there is none.
    """

    parent: int
    child: int
    compelled: bool
    gain: float
    pvalue: float
    rows: float
    sign: int


@dataclass(frozen=True, eq=False)
class Found:
    """The result of :func:`learn`. The arrays have an entry for each variable.

    Attributes
    ----------
    arcs : list of FoundArc
        The DAG. An arc that is not compelled points the other way in an equivalent DAG.
    order : list of int
    score : float
        Above that of the graph with no edge and no site effect.
    by_site : array of bool
        Whether the variable has an intercept for each site.
    site_gains : array
        What those intercepts add to the score, given its parents, whether it has them or not.
    curved : array of bool
        Whether its curved terms were used.
    """

    arcs: list[FoundArc]
    order: list[int]
    score: float
    by_site: Flags
    site_gains: Reals
    curved: Flags

    @property
    def dag(self) -> list[Arc]:
        return [(arc.parent, arc.child) for arc in self.arcs]


def default_restarts(n_variables: int) -> int:
    """Fewer for large studies, where each takes long."""
    return 4 * min(max(round(420 / max(n_variables, 1)), 1), 16)


def learn(
    scatter: Scatter,
    allowed: Flags | None = None,
    required: Iterable[Arc] = (),
    *,
    penalty: float = 1.0,
    basis: str | int = "auto",
    sites: str = "auto",
    n_restarts: int | None = None,
    seed: int = 0,
    threads: int = 1,
    start_order: Sequence[int] | None = None,
) -> Found:
    """The best DAG found, with the `required` arcs and only those of `allowed[parent, child]`."""
    size = scatter.n_variables
    penalty = options.positive("penalty", penalty)
    options.one_of("basis", basis, ("auto", 1, 3))
    options.one_of("sites", sites, FORMS)
    n_restarts = default_restarts(size) if n_restarts is None else n_restarts
    n_restarts = options.whole_number("n_restarts", n_restarts)
    if start_order is not None and sorted(start_order) != list(range(size)):
        raise OptionError(f"start_order must hold each number from 0 to {size - 1} once.")
    if not (np.isfinite(scatter.total).all() and np.isfinite(scatter.within).all()):
        raise OptionError("The scatter holds values that are not finite.")
    allowed = ~np.eye(size, dtype=bool) if allowed is None else allowed
    # Intercepts for sites of one row would fit everything.
    if sites == "auto" and (scatter.n_sites == 1 or scatter.rows < 1.5 * scatter.n_sites):
        sites = "pooled"

    with one_blas_thread():
        white = whitened(scatter)
        task = Task(white, allowed, sorted(required), FORMS[sites], penalty, threads)
        curved = np.isin(range(size), white.owners()[white.curved]) & (basis != 1)
        if basis == "auto" and curved.any():
            spent = min(n_restarts // 2, _TRIAL_RESTARTS)
            curved, start_order = choose_curves(task, start_order, spent, seed ^ 1)
            n_restarts -= spent
        score = task.score(curved)
        best = task.search(score, start_order, n_restarts, seed)
        return _described(task, with_curves(scatter, curved), score, best, curved)


def _described(
    task: Task, scatter: Scatter, score: BlockScore, best: Ordered, curved: Flags
) -> Found:
    by_site = task.by_site(score, best.parents)
    compelled = task.compelled(best.parents, by_site)
    both = task._replace(forms=FORMS["auto"]).score(curved)
    arcs, site_gains = [], np.empty(len(curved))
    for child, family in enumerate(best.parents):
        parents, own_intercepts = np.flatnonzero(family).tolist(), bool(by_site[child])
        whole = family_score(score, child, family)
        site_gains[child] = family_score(both, child, family, 1) - family_score(
            both, child, family, 0
        )
        signs = effect_signs(scatter, child, parents, own_intercepts)
        for parent, sign in zip(parents, signs, strict=True):
            others = [other for other in parents if other != parent]
            gain = whole - family_score(score, child, family & (np.arange(len(family)) != parent))
            test = likelihood_ratio(scatter, parent, child, others, by_site=own_intercepts)
            directed = bool(compelled[child, parent])
            arcs.append(FoundArc(parent, child, directed, gain, test.pvalue, test.rows, sign))
    site_gains[scatter.sites_of_variables() == 1] = 0
    return Found(sorted(arcs), best.order.tolist(), best.score, by_site, site_gains, curved)
