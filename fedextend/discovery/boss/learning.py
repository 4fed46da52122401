"""From the scatter of a study to its graph."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.discovery.boss.curves import choose_curves
from fedextend.discovery.boss.problem import Problem, Start, with_curves
from fedextend.discovery.progress import Progress
from fedextend.errors import OptionError
from fedextend.graphs.knowledge import Arc
from fedextend.runtime import one_blas_thread
from fedextend.scores.gaussian import BlockScore, family_score, scores_by_form
from fedextend.search.order.moves import LEAST_GAIN
from fedextend.search.order.patching import sorted_near
from fedextend.search.order.search import Ordered
from fedextend.search.posterior.sampling import Sampled
from fedextend.stats.blocks import FORMS, RIDGE, Scatter, likelihood_ratio, whitened

# The restarts of each search that only serves to choose the curved terms.
_TRIAL_RESTARTS = 4
# A curved effect has a sign if its linear term carries this share of it, and is this many
# standard errors from zero.
_LINEAR_SHARE = 0.9
_LEAST_ERRORS = 3
# A learned link as improbable as this hints at a better graph. So many draws of a run are tried.
_SHUNNED = 0.2
_DRAWS_TRIED = 20


class WeighedArc(NamedTuple):
    """An arc of the DAG, and the evidence for it given the child's other parents.

    `gain` is what the score would lose without it. `pvalue` takes no account of the search, and
    is NaN if the other parents determine either end. `sign` is 1, -1, or 0 where there is none.
    """

    parent: int
    child: int
    gain: float
    pvalue: float
    rows: float
    sign: int


@dataclass(frozen=True, eq=False)
class BestDag:
    """The result of :func:`learn`. The arrays have an entry for each variable.

    Attributes
    ----------
    arcs : list of WeighedArc
        The DAG: one of its equivalence class.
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
    resumed : callable
        Searches on with that score, from another start.
    """

    arcs: list[WeighedArc]
    from_site: list[Arc]
    order: Integers
    by_site: Flags
    site_gains: Reals
    curved: Flags
    block_score: BlockScore
    white: Scatter
    resumed: Callable[[Start], "BestDag"]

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
        return _described(problem, with_curves(scatter, curved), score, best, curved)


def _described(
    problem: Problem, scatter: Scatter, score: BlockScore, best: Ordered, curved: Flags
) -> BestDag:
    by_site = problem.by_site(score, best.parents)
    both = score if len(problem.forms) > 1 else problem._replace(forms=FORMS["auto"]).score(curved)
    pooled, stratified = scores_by_form(both, best.parents)
    site_gains = np.where(scatter.sites_of_variables() == 1, 0, stratified - pooled)
    arcs = []
    for child, family in enumerate(best.parents):
        parents = np.flatnonzero(family).tolist()
        signs = _signs(scatter, child, parents, by_site[child])
        for parent, sign in zip(parents, signs, strict=True):
            others = [other for other in parents if other != parent]
            gain = best.scores[child] - family_score(score, child, others)
            test = likelihood_ratio(scatter, parent, child, others, by_site=by_site[child])
            arcs.append(WeighedArc(parent, child, gain, test.pvalue, test.rows, sign))
    white, from_site = with_curves(problem.white, curved), problem.from_site(by_site)

    def resumed(start: Start) -> BestDag:
        with one_blas_thread():
            return _described(problem, scatter, score, problem.search(score, start, 0, 0), curved)

    return BestDag(
        sorted(arcs), from_site, best.order, by_site, site_gains, curved, score, white, resumed
    )


def bettered(found: BestDag, sampled: Sampled) -> BestDag:
    """If the draws shun a learned link, search on from the best of them.

    The search changes one parent at a time, so it can keep a stand-in for a better parent. The
    sampler can also swap one for another.
    """
    size = len(found.order)
    chances = np.zeros((size, size))
    chances[*sampled.arcs.T] = sampled.probabilities()
    if all(chances[a, b] + chances[b, a] > _SHUNNED for a, b in found.dag):
        return found

    def families(dag: Iterable[Arc]) -> Flags:
        parents = np.zeros((size, size), bool)
        for parent, child in dag:
            parents[child, parent] = True
        return parents

    def value(dag: Iterable[Arc]) -> float:
        rows = enumerate(families(dag))
        return sum(family_score(found.block_score, c, np.flatnonzero(row)) for c, row in rows)

    draws = sampled.held[:, :: max(sampled.held.shape[1] // _DRAWS_TRIED, 1)]
    best = max((sampled.arcs[held].tolist() for held in np.concatenate(draws)), key=value)
    start = families(best)
    other = found.resumed(Start(sorted_near(found.order, start), start))
    return other if value(other.dag) > value(found.dag) + LEAST_GAIN else found


def _signs(scatter: Scatter, child: int, parents: Sequence[int], by_site: bool) -> list[int]:
    """For each parent, 1 or -1 if the child's linear column rises or falls with its own, else 0."""
    family = scatter.of([*parents, child])
    single = np.bincount(family.owners()[~family.curved], minlength=family.n_variables) == 1
    white = whitened(family)
    widths, given = np.diff(white.starts), white.starts[-2]
    if not (single[-1] and widths[-1]):
        return [0] * len(parents)
    matrix = white.about(by_site)
    inverse = np.linalg.inv(matrix[:given, :given] + RIDGE * np.eye(given))
    slopes = inverse @ matrix[:given, given]
    noise = (matrix[given, given] - slopes @ matrix[:given, given]) / white.rows

    def sign(parent: int) -> int:
        start = white.starts[parent]
        if not (single[parent] and widths[parent]) or matrix[start, start] < RIDGE:
            return 0
        squares = slopes[start : start + widths[parent]] ** 2
        least = max(_LINEAR_SHARE * squares.sum(), _LEAST_ERRORS**2 * noise * inverse[start, start])
        straight = widths[parent] == widths[-1] == 1
        return int(np.sign(slopes[start])) if straight or squares[0] > least else 0

    return [sign(parent) for parent in range(len(parents))]
