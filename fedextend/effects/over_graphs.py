"""How far an effect depends on the graph: an interval over graphs, and the arrows it leans on.

The summary gives a straight-line slope under any adjustment set, with no word to the sites. Only
the few sets that matter most get a regression, and the others are placed by their slopes.

For `ci_over_graphs`, each draw gives an adjustment set, with any path from y turned at x. The
interval is the middle 95% of the mixture of their normal estimates, widened for an open effect to
the intervals of its cases. Up to six further sets get a regression, or none at guarded sites, in
shared rounds. The rest are placed by their slopes. `leans_on` reverses or removes each arrow above
the exposure or outcome, and keeps those that move the slope by a tenth of its error.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import networkx as nx
import numpy as np
from scipy import optimize, special

from fedextend.arrays import Reals
from fedextend.effects.covariates import Covariates
from fedextend.effects.identification import Identification
from fedextend.effects.parts import Contrast, Estimate, Leaning, Names
from fedextend.effects.slopes import Slopes
from fedextend.errors import OptionError
from fedextend.federation.policies import Policies
from fedextend.graphs.draws import Draws
from fedextend.graphs.marked import Arc

_Z = float(special.ndtri(0.975))
_MOST_LEANINGS = 8
# Further regressions.
_MOST_FITS = 6
# An arrow matters if the estimate moves by this many standard errors without it.
_NOTABLE_MOVE = 0.1
# A set that widens the error so many times repeats the exposure.
_COLLINEAR = 100


class _Case(NamedTuple):
    """The graph with one arrow changed."""

    arrow: Arc
    change: Literal["reversed", "absent"]
    adjust_for: Names


class OtherGraphs:
    """The other graphs that fit the data, for one question. `dag` is the learned one."""

    def __init__(
        self,
        dag: nx.DiGraph,
        draws: Draws,
        covariates: Covariates,
        slopes: Slopes,
        identification: Identification,
    ) -> None:
        self._covariates, self._slopes, self._sets = covariates, slopes, identification.sets
        x, y = covariates.x, covariates.y
        self._probabilities = draws.probabilities()
        # The probability of each adjustment set.
        self._weights: dict[Names, float] = defaultdict(float)
        for arcs, weight in draws.graphs():
            drawn = nx.DiGraph(arcs)
            drawn.add_nodes_from(dag)
            if not nx.is_directed_acyclic_graph(drawn):
                raise OptionError(
                    "The result's draws have a cycle. Use a copy that was not edited."
                )
            # The question puts the exposure before the outcome, and so before all that follows it.
            late = {y, *nx.descendants(drawn, y)}.intersection(drawn.pred[x])
            drawn.remove_edges_from((name, x) for name in late)
            drawn.add_edges_from((x, name) for name in late)
            names = self._set_in(drawn)
            if names is not None:
                self._weights[names] += weight
        self._extremes = identification.options if identification.status == "open" else ()
        self._chosen = self._set_in(dag) or ()
        self._cases = self._moving_most(dag)

    def worth_fitting(self, policies: Policies) -> list[Names]:
        """The further sets to fit. Where fits are rationed, one places all the others."""
        if policies.are_private or policies.are_guarded:
            return []
        wanted = dict.fromkeys(case.adjust_for for case in self._cases)
        return [names for names in wanted if names not in self._sets][:_MOST_FITS]

    def weigh(
        self, estimates: Mapping[Names, Estimate]
    ) -> tuple[tuple[float, float] | None, tuple[Leaning, ...]]:
        """The interval over graphs, and the leanings. The effect's estimates must come first.

        Each set stands for a normal distribution, and the interval is that of their mixture.
        The draws believe their model, so that of an open effect also spans its extreme cases.
        """
        fitted = {names: each.contrasts[0] for names, each in estimates.items() if each.contrasts}
        if not fitted:
            return None, ()
        anchor, first = next(iter(fitted.items()))
        # Over other complete rows, a rare level may have no term.
        fitted = {names: c for names, c in fitted.items() if c.comparison == first.comparison}
        is_ratio = first.difference is None
        centre, error = _normal(first)
        slope, spread = self._slopes.given(anchor)
        unit = error / spread if is_ratio or not self._slopes.in_column_units else 1

        def normal(names: Names) -> tuple[float, float]:
            if names in fitted:
                return _normal(fitted[names])
            other_slope, other_spread = self._slopes.given(names)
            return centre + unit * (other_slope - slope), error * other_spread / spread

        def in_measure(value: float) -> float:
            return float(np.exp(value)) if is_ratio else float(value)

        ends = []
        if self._weights:
            parts = np.array([(weight, *normal(names)) for names, weight in self._weights.items()])
            ends += [_quantile(parts, share) for share in (0.025, 0.975)]
        for names, _ in self._extremes:
            middle, width = (0.0, 0.0) if names is None else normal(names)
            ends += [middle - _Z * width, middle + _Z * width]
        interval = (in_measure(min(ends)), in_measure(max(ends))) if ends else None
        start = normal(self._chosen)[0]
        cases = sorted(self._cases, key=lambda case: -abs(normal(case.adjust_for)[0] - start))
        return interval, tuple(
            Leaning(
                (arrow,),
                self._probabilities.get(arrow, 0.0),
                change,
                in_measure(normal(names)[0]),
                names,
                fitted.get(names),
            )
            for arrow, change, names in cases
        )

    def _set_in(self, dag: nx.DiGraph) -> Names | None:
        """None if the outcome comes first, which the question denies, or if no set will do."""
        x, y = self._covariates.x, self._covariates.y
        if nx.has_path(dag, y, x):
            return None
        names = self._covariates.best([dag], nx.descendants(dag, x))
        if names and self._slopes.given(names)[1] > _COLLINEAR * self._slopes.given(())[1]:
            return None
        return names

    def _moving_most(self, dag: nx.DiGraph) -> list[_Case]:
        x, y = self._covariates.x, self._covariates.y
        near = {x, y} | nx.ancestors(dag, x) | nx.ancestors(dag, y)
        start, error = self._slopes.given(self._chosen)

        def move(case: _Case) -> float:
            return abs(self._slopes.given(case.adjust_for)[0] - start)

        found = []
        for arc in sorted(dag.edges):
            # An open effect asks of the exposure's own arrows first.
            bears = x in arc if self._extremes else arc[1] in near
            if bears and arc not in self._covariates.fixed:
                worst = max(self._without(dag, arc), key=move, default=None)
                if worst and move(worst) > _NOTABLE_MOVE * error:
                    found.append(worst)
        return sorted(found, key=move, reverse=True)[:_MOST_LEANINGS]

    def _without(self, dag: nx.DiGraph, arc: Arc) -> Iterator[_Case]:
        """To reverse the arc, any longer path from its tail to its head must turn too."""
        tail, head = arc
        below = {tail, *nx.descendants(dag, tail)}
        turned = [(node, head) for node in dag.pred[head] if node in below]
        changes: Any = ("reversed", turned, turned), ("absent", [arc], ())
        for change, gone, reversed_ in changes:
            if self._covariates.fixed.isdisjoint(reversed_):
                other = dag.copy()
                other.remove_edges_from(gone)
                other.add_edges_from(each[::-1] for each in reversed_)
                chosen = self._set_in(other)
                if chosen is not None:
                    yield _Case(arc, change, chosen)


def _normal(contrast: Contrast) -> tuple[float, float]:
    """The mean and spread of the normal that has this interval; for a ratio, of its log."""
    centre, low, high = (
        contrast.main.points if contrast.difference else np.log(contrast.main.points)
    )
    return float(centre), float(high - low) / (2 * _Z)


def _quantile(parts: Reals, share: float) -> float:
    """Of a mixture of normals: rows of weight, mean and spread."""
    weights, centres, spreads = parts.T

    def below(point: float) -> float:
        return np.average(special.ndtr((point - centres) / spreads), weights=weights)

    reach = float((np.abs(centres) + 5 * spreads).max())
    return float(optimize.brentq(lambda x: below(x) - share, -reach, reach, xtol=1e-9 * reach))
