"""From the scatter of a study to its graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Reals
from fedextend.discovery.boss.curves import choose_curves
from fedextend.discovery.boss.score import BlockScore, family_score
from fedextend.discovery.boss.task import Start, Task, with_curves
from fedextend.discovery.progress import Progress
from fedextend.errors import OptionError
from fedextend.graphs.knowledge import Arc
from fedextend.runtime import one_blas_thread
from fedextend.search.order.search import Ordered
from fedextend.stats.blocks import FORMS, RIDGE, Scatter, likelihood_ratio, whitened

# The restarts of each search that only serves to choose the curved terms.
_TRIAL_RESTARTS = 4
# A curved effect has a sign if its linear term carries this share of it, and is this many
# standard errors from zero.
_LINEAR_SHARE = 0.9
_LEAST_ERRORS = 3


class FoundArc(NamedTuple):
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
class Found:
    """The result of :func:`learn`. The arrays have an entry for each variable.

    Attributes
    ----------
    arcs : list of FoundArc
        The DAG: one of its equivalence class.
    from_site : list of arcs
        The arcs from the site, as a further node, that help to direct the others.
    order : list of int
    score : float
        Above that of the graph with no edge and no site effect.
    by_site : array of bool
        Whether the variable has an intercept for each site.
    site_gains : array
        What those intercepts add to the score, given its parents, whether it has them or not.
    curved : array of bool
        Whether its curved terms were used.
    block_score : BlockScore
        The score that the search ended on.
    """

    arcs: list[FoundArc]
    from_site: list[Arc]
    order: list[int]
    score: float
    by_site: Flags
    site_gains: Reals
    curved: Flags
    block_score: BlockScore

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
    bar: Progress | None = None,
) -> Found:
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
        task = Task(
            white, allowed, sorted(required), FORMS[sites], penalty, threads, bar or Progress()
        )
        curved = np.isin(range(size), white.owners()[white.curved]) & (basis != 1)
        start = Start(start_order)
        if basis == "auto" and curved.any():
            spent = min(n_restarts // 2, _TRIAL_RESTARTS)
            curved, start = choose_curves(task, start, spent, seed ^ 1)
            n_restarts -= spent
        score = task.score(curved)
        best = task.search(score, start, n_restarts, seed)
        return _described(task, with_curves(scatter, curved), score, best, curved)


def _described(
    task: Task, scatter: Scatter, score: BlockScore, best: Ordered, curved: Flags
) -> Found:
    by_site = task.by_site(score, best.parents)
    both = task._replace(forms=FORMS["auto"]).score(curved)
    arcs, site_gains = [], np.empty(len(curved))
    for child, family in enumerate(best.parents):
        parents, own_intercepts = np.flatnonzero(family).tolist(), bool(by_site[child])
        whole = family_score(score, child, family)
        pooled, stratified = (family_score(both, child, family, form) for form in (0, 1))
        site_gains[child] = stratified - pooled
        signs = _signs(scatter, child, parents, own_intercepts)
        for parent, sign in zip(parents, signs, strict=True):
            others = [other for other in parents if other != parent]
            gain = whole - family_score(score, child, family & (np.arange(len(family)) != parent))
            test = likelihood_ratio(scatter, parent, child, others, by_site=own_intercepts)
            arcs.append(FoundArc(parent, child, gain, test.pvalue, test.rows, sign))
    site_gains[scatter.sites_of_variables() == 1] = 0
    order, from_site = best.order.tolist(), task.from_site(by_site)
    return Found(sorted(arcs), from_site, order, best.score, by_site, site_gains, curved, score)


def _signs(scatter: Scatter, child: int, parents: Sequence[int], by_site: bool) -> list[int]:
    """For each parent, 1 or -1 if the child's linear column rises or falls with its own, else 0."""
    family = scatter.of([*parents, child])
    single = np.bincount(family.owners()[~family.curved], minlength=family.n_variables) == 1
    white = whitened(family)
    widths, given = np.diff(white.starts), white.starts[-2]
    if not (single[-1] and widths[-1]):
        return [0] * len(parents)
    matrix = white.within if by_site else white.total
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
