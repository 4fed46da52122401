"""How far an effect depends on the graph: an interval over graphs, and the arrows it leans on.

The summary gives a straight-line slope under any adjustment set, with no word to the sites. Only
the few sets that matter most get a regression, and the others are placed by their slopes.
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
from fedextend.effects.question import GivenGraph
from fedextend.effects.slopes import Slopes
from fedextend.errors import LimitError, OptionError, PolicyError
from fedextend.federation.federation import Federation
from fedextend.federation.policies import Policies
from fedextend.graphs.draws import Draws
from fedextend.graphs.equivalence import any_member
from fedextend.graphs.marked import Arc, MarkedGraph
from fedextend.models.model import Model

_Z = float(special.ndtri(0.975))
_MOST_LEANINGS = 8
# Further regressions.
_MOST_FITS = 6
# An arrow matters if the estimate moves by this many standard errors without it.
_NOTABLE_MOVE = 0.1
# Stands for the set in a graph where none is valid.
_NO_SET: Names = ("",)


class _Case(NamedTuple):
    """The graph with some arrows changed. With no adjustment set, it says there is no effect."""

    arrows: tuple[Arc, ...]
    change: Literal["reversed", "absent"]
    adjust_for: Names | None


class OtherGraphs:
    """The other graphs that fit the data, for one question."""

    def __init__(
        self,
        graph: MarkedGraph,
        draws: Draws,
        covariates: Covariates,
        slopes: Slopes,
        identification: Identification,
    ) -> None:
        self._covariates, self._slopes, self._sets = covariates, slopes, identification.sets
        self._probabilities = draws.probabilities()
        # The probability of each adjustment set.
        self._weights: dict[Names | None, float] = defaultdict(float)
        for arcs, weight in draws.graphs():
            dag = nx.DiGraph(arcs)
            dag.add_nodes_from(graph.nodes)
            if not nx.is_directed_acyclic_graph(dag):
                raise OptionError(
                    "The result's draws have a cycle. Use a copy that was not edited."
                )
            self._weights[self._set_in(dag)] += weight
        self._weights.pop(_NO_SET, None)
        self._chosen = self._sets[0] if self._sets else None
        member = any_member(graph) if len(identification.options) == 1 else None
        self._cases = self._moving_most(member, graph.arcs()) if member else []

    def worth_fitting(self, policies: Policies) -> list[Names]:
        """The further sets to fit. Where fits are rationed, one places all the others."""
        wanted = [case.adjust_for for case in self._cases]
        if not self._sets:
            wanted += sorted(self._weights, key=self._weights.__getitem__, reverse=True)
        new = [names for names in dict.fromkeys(wanted) if names is not None]
        new = [names for names in new if names not in self._sets]
        if policies.are_private or policies.are_guarded:
            return [] if self._sets else new[:1]
        return new[:_MOST_FITS]

    def weigh(
        self, estimates: Mapping[Names, Estimate]
    ) -> tuple[tuple[float, float] | None, tuple[Leaning, ...]]:
        """The interval over graphs, and the leanings. The effect's estimates must come first.

        Each set stands for a normal distribution, and the interval is that of their mixture.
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

        def normal(names: Names | None) -> tuple[float, float]:
            if names is None:
                return 0.0, 0.0
            if names in fitted:
                return _normal(fitted[names])
            other_slope, other_spread = self._slopes.given(names)
            return centre + unit * (other_slope - slope), error * other_spread / spread

        def in_measure(value: float) -> float:
            return float(np.exp(value)) if is_ratio else value

        interval = None
        if self._weights:
            parts = np.array([(weight, *normal(names)) for names, weight in self._weights.items()])
            low, high = (in_measure(_quantile(parts, share)) for share in (0.025, 0.975))
            interval = (low, high) if low < high else None
        start = normal(self._chosen)[0]
        cases = sorted(self._cases, key=lambda case: -abs(normal(case.adjust_for)[0] - start))
        return interval, tuple(
            Leaning(
                arrows,
                self._probabilities.get(arrows[0], 0.0),
                change,
                in_measure(normal(names)[0]),
                names,
                None if names is None else fitted.get(names),
            )
            for arrows, change, names in cases
        )

    def _set_in(self, dag: nx.DiGraph) -> Names | None:
        x, y = self._covariates.x, self._covariates.y
        if nx.has_path(dag, y, x):
            return None
        chosen = self._covariates.best([dag], nx.descendants(dag, x))
        return _NO_SET if chosen is None else chosen

    def _moving_most(self, dag: nx.DiGraph, arcs: list[Arc]) -> list[_Case]:
        x, y = self._covariates.x, self._covariates.y
        near = {x, y} | nx.ancestors(dag, x) | nx.ancestors(dag, y)
        start = self._slopes.given(self._chosen)[0]
        least = _NOTABLE_MOVE * self._slopes.given(self._chosen or ())[1]

        def move(case: _Case) -> float:
            return abs(self._slopes.given(case.adjust_for)[0] - start)

        found = []
        for arc in arcs:
            if arc[1] in near and arc not in self._covariates.fixed:
                worst = max(self._without(dag, (arc,)), key=move, default=None)
                if worst and move(worst) > least:
                    found.append(worst)
        found = sorted(found, key=move, reverse=True)[:_MOST_LEANINGS]
        # Each of several causes of the exposure can stand in for the others.
        causes = tuple(case.arrows[0] for case in found if case.arrows[0][1] == x)
        sets = [case.adjust_for for case in found]
        joint = self._without(dag, causes) if len(causes) > 1 else ()
        return [c for c in joint if c.change == "reversed" and c.adjust_for not in sets] + found

    def _without(self, dag: nx.DiGraph, arcs: tuple[Arc, ...]) -> Iterator[_Case]:
        """The arcs share their head. To reverse them, any longer path to it must turn too."""
        head = arcs[0][1]
        below = {node for tail, _ in arcs for node in (tail, *nx.descendants(dag, tail))}
        turned = [(node, head) for node in dag.pred[head] if node in below]
        changes: Any = ("reversed", turned, turned), ("absent", arcs, ())
        for change, gone, reversed_ in changes:
            if self._covariates.fixed.isdisjoint(reversed_):
                other = dag.copy()
                other.remove_edges_from(gone)
                other.add_edges_from(arc[::-1] for arc in reversed_)
                chosen = self._set_in(other)
                if chosen != _NO_SET:
                    yield _Case(arcs, change, chosen)


def other_graphs(
    federation: Federation,
    model: Model,
    graph: GivenGraph,
    covariates: Covariates,
    identification: Identification,
) -> OtherGraphs | None:
    """None unless the graph has draws, and the sites give their summary."""
    policies = federation.policies
    has_summary = policies.are_private or policies.offer("summary")
    if graph.draws is None or policies.bar_small_cells or not has_summary:
        return None
    try:
        slopes = Slopes(federation, model, graph.curved)
    except (PolicyError, LimitError):
        return None
    if not slopes.is_usable:
        return None
    return OtherGraphs(graph.marked, graph.draws, covariates, slopes, identification)


def _normal(contrast: Contrast) -> tuple[float, float]:
    """The mean and spread of the normal that has this interval; for a ratio, of its log."""
    centre, low, high = (
        contrast.main.points if contrast.difference else np.log(contrast.main.points)
    )
    return float(centre), float(high - low) / (2 * _Z)


def _quantile(parts: Reals, share: float) -> float:
    """Of a mixture of normals: rows of weight, mean and spread. One with no spread is zero."""
    weights, centres, spreads = parts.T
    smooth, weights = spreads > 0, weights / weights.sum()

    at_zero = weights[~smooth].sum()

    def below(point: float) -> float:
        shares = special.ndtr((point - centres[smooth]) / spreads[smooth])
        return weights[smooth] @ shares + (at_zero if point >= 0 else 0)

    if 0 <= below(0) - share <= at_zero:
        return 0.0
    reach = float((np.abs(centres) + 5 * spreads).max())
    return float(optimize.brentq(lambda x: below(x) - share, -reach, reach, xtol=1e-9 * reach))
