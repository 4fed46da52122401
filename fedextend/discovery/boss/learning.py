"""From the scatter of a study to its graph."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.discovery.boss.curves import choose_curves
from fedextend.discovery.boss.problem import Problem, Start, with_curves
from fedextend.discovery.progress import Progress
from fedextend.errors import OptionError
from fedextend.graphs.knowledge import Arc
from fedextend.runtime import one_blas_thread
from fedextend.scores.gaussian import BlockScore, score_blocks, scores_by_form
from fedextend.search.order.moves import LEAST_GAIN
from fedextend.search.order.patching import sorted_near
from fedextend.search.order.search import Ordered
from fedextend.stats.blocks import FORMS, Scatter, whitened

# The restarts of each search that only serves to choose the curved terms.
_TRIAL_RESTARTS = 4


@dataclass(frozen=True, eq=False)
class BestDag:
    """The result of :func:`learn`. The arrays have an entry for each variable.

    Attributes
    ----------
    dag : list of arcs
        One of its equivalence class.
    from_site : list of arcs
        The arcs from the site, as a further node, that help to direct the others.
    order : array of int
    by_site : array of bool
        Whether the variable has an intercept for each site.
    site_gains : array
        What those intercepts add to the score, given its parents, whether it has them or not.
    curved : array of bool
        Whether its curved terms were used.
    block_score : BlockScore
        The score that the search ended on.
    white : Scatter
        The whitened scatter of that score.
    """

    dag: list[Arc]
    from_site: list[Arc]
    order: Integers
    by_site: Flags
    site_gains: Reals
    curved: Flags
    block_score: BlockScore
    white: Scatter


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
    start_order: Integers | None = None,
    bar: Progress | None = None,
) -> BestDag:
    """The best DAG found, with the `required` arcs and only those of `allowed[parent, child]`."""
    size = scatter.n_variables
    n_restarts = default_restarts(size) if n_restarts is None else int(n_restarts)
    if not (np.isfinite(scatter.total).all() and np.isfinite(scatter.within).all()):
        raise OptionError("The scatter holds values that are not finite.")
    allowed = ~np.eye(size, dtype=bool) if allowed is None else allowed
    # Intercepts for sites of one row would fit everything.
    if sites == "auto" and (scatter.n_sites == 1 or scatter.rows < 1.5 * scatter.n_sites):
        sites = "pooled"

    with one_blas_thread():
        white = whitened(scatter)
        problem = Problem(
            white, allowed, sorted(required), FORMS[sites], penalty, threads, bar or Progress()
        )
        curved = np.isin(range(size), white.owners()[white.curved]) & (basis != 1)
        start = Start(start_order)
        if basis == "auto" and curved.any():
            spent = min(n_restarts // 2, _TRIAL_RESTARTS)
            curved, start = choose_curves(problem, start, spent, seed ^ 1)
            n_restarts -= spent
        score = problem.score(curved)
        best = problem.search(score, start, n_restarts, seed)
        swapped = with_swaps(problem, score, best)
        if (swapped != best.parents).any():
            best = problem.search(score, Start(sorted_near(best.order, swapped), swapped), 0, 0)
        return _described(problem, score, best, curved)


def _described(problem: Problem, score: BlockScore, best: Ordered, curved: Flags) -> BestDag:
    by_site, white = problem.by_site(score, best.parents), with_curves(problem.white, curved)
    both = score if len(problem.forms) > 1 else problem._replace(forms=FORMS["auto"]).score(curved)
    pooled, stratified = scores_by_form(both, best.parents)
    site_gains = np.where(white.sites_of_variables() == 1, 0, stratified - pooled)
    dag = [(parent, child) for parent, child in np.argwhere(best.parents.T).tolist()]
    from_site = problem.from_site(by_site)
    return BestDag(dag, from_site, best.order, by_site, site_gains, curved, score, white)


def with_swaps(problem: Problem, score: BlockScore, best: Ordered) -> Flags:
    """The DAG in which each child has traded a parent for a better one, where it can.

    The search adds or drops one parent at a time, so it can keep a stand-in for a better parent.
    """
    parents, below = best.parents.copy(), np.eye(len(best.order), dtype=bool)
    for node in best.order[::-1]:
        below[node] |= below[parents[:, node]].any(axis=0)
    for child in best.order.tolist():
        family = np.flatnonzero(parents[child]).astype(np.int32)
        is_free = problem.allowed[:, child] & ~parents[child] & ~below[child]
        others = np.flatnonzero(is_free).astype(np.int32)
        scores = np.full((len(family), len(others)), -np.inf)
        for parent, line in zip(family.tolist(), scores, strict=True):
            if (parent, child) not in problem.required:
                line += score_blocks(score, child, family[family != parent], others, line)
        if scores.max(initial=-np.inf) > best.scores[child] + LEAST_GAIN:
            leaving, joining = divmod(scores.argmax(), len(others))
            parents[child, [family[leaving], others[joining]]] = False, True
            below[below[:, others[joining]]] |= below[child]
    return parents
