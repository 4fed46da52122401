"""How far an effect depends on the graph: an interval over graphs, and the arrows it leans on.

The summary gives a straight-line slope under any adjustment set, with no word to the sites. Only
the few sets that matter most get a regression, and the others are placed by their slopes.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from msgspec.structs import replace
from scipy import optimize, special

from fedextend.arrays import Reals
from fedextend.effects.adjusters import Adjusters, Names
from fedextend.effects.adjustment import Adjustment
from fedextend.effects.parts import Contrast, Interval, Leaning
from fedextend.effects.result import Effect
from fedextend.effects.slopes import Slopes
from fedextend.errors import LimitError, OptionError, PolicyError
from fedextend.federation.federation import Federation
from fedextend.graphs.claims import class_of
from fedextend.graphs.equivalence import any_member
from fedextend.graphs.marked import Arc

_Z = float(special.ndtri(0.975))
_MOST_LEANINGS = 8
# Further regressions. Each costs a guarded study about six weightings.
_MOST_FITS, _MOST_GUARDED_FITS = 6, 3
# An arrow matters if the estimate moves by this many standard errors without it.
_NOTABLE_MOVE = 0.1
_NO_SET: Names = ("",)


class _Case(NamedTuple):
    """The graph with some arrows changed. With no adjustment set, it says there is no effect."""

    arrows: tuple[Arc, ...]
    change: Any
    adjust_for: Names | None


class OtherGraphs:
    """The other graphs that fit the data, for one question."""

    def __init__(self, graph: Any, adjusters: Adjusters, slopes: Slopes, adjustment: Adjustment):
        draws = graph.learned.draws
        self._adjusters, self._slopes, self._own_sets = adjusters, slopes, adjustment.sets
        self._probabilities = draws.probabilities()
        self._weights: dict[Names | None, float] = defaultdict(float)
        for arcs, weight in draws.graphs():
            dag = nx.DiGraph(arcs)
            dag.add_nodes_from(graph.learned.variables)
            if not nx.is_directed_acyclic_graph(dag):
                raise OptionError(
                    "The result's draws have a cycle. Use a copy that was not edited."
                )
            if (chosen := self._set_in(dag)) != _NO_SET:
                self._weights[chosen] += weight
        self._cases: list[_Case] = []
        marked = class_of(graph)
        if len(adjustment.options) == 1 and (member := any_member(marked)) is not None:
            self._cases = self._moving_most(member, marked.arcs(), adjustment.options[0].adjust_for)

    @classmethod
    def of(
        cls,
        federation: Federation,
        graph: Any,
        adjusters: Adjusters,
        adjustment: Adjustment,
        reference: int | None,
    ) -> "OtherGraphs | None":
        """None unless the graph has draws, and the sites give their summary."""
        learned = getattr(graph, "learned", None)
        if learned is None or learned.draws is None or learned.graph_type == "pag":
            return None
        if federation.policies.bar_small_cells or not (
            federation.policies.are_private or federation.policies.offer("summary")
        ):
            return None
        try:
            slopes = Slopes(federation, *adjusters.pair, reference, learned.settings.get("curved"))
        except (PolicyError, LimitError):
            return None
        return cls(graph, adjusters, slopes, adjustment) if slopes.is_usable else None

    def worth_fitting(self, guarded: bool) -> list[Names]:
        likeliest = sorted(self._weights, key=lambda own: -self._weights[own])
        wanted = [case.adjust_for for case in self._cases] + likeliest * (not self._own_sets)
        new = [
            own for own in dict.fromkeys(wanted) if own is not None and own not in self._own_sets
        ]
        return new[: _MOST_GUARDED_FITS if guarded else _MOST_FITS]

    def added_to(self, effect: Effect, fitted: Mapping[Names, Contrast]) -> Effect:
        """`fitted` starts with the effect's own sets."""
        if not fitted:
            return effect
        is_ratio = effect.is_ratio
        exact = {names: _normal(own.main, is_ratio) for names, own in fitted.items()}
        first, (centre, error) = next(iter(exact.items()))
        slope, spread = self._slopes.given(first)
        unit = error / spread if is_ratio or not self._slopes.in_own_units else 1

        def normal(names: Names | None) -> tuple[float, float]:
            if names is None or names in exact:
                return (0.0, 0.0) if names is None else exact[names]
            own, own_spread = self._slopes.given(names)
            return centre + unit * (own - slope), error * own_spread / spread

        def leaning(case: _Case) -> Leaning:
            names, chance = case.adjust_for, self._probabilities.get(case.arrows[0], 0.0)
            estimate = float(np.exp(normal(names)[0])) if is_ratio else normal(names)[0]
            contrast = None if names is None else fitted.get(names)
            return Leaning(case.arrows, chance, case.change, estimate, names, contrast)

        ends = None
        if self._weights:
            parts = np.array([(weight, *normal(own)) for own, weight in self._weights.items()])
            ends = np.array([_quantile(parts, share) for share in (0.025, 0.975)])
        if ends is not None and ends[0] < ends[1]:
            effect = replace(
                effect, over_graphs=tuple((np.exp(ends) if is_ratio else ends).tolist())
            )
        own = normal(self._own_sets[0] if self._own_sets else None)[0]
        cases = sorted(self._cases, key=lambda case: -abs(normal(case.adjust_for)[0] - own))
        return replace(effect, leanings=tuple(map(leaning, cases)))

    def _set_in(self, dag: nx.DiGraph) -> Names | None:
        x, y = self._adjusters.pair
        if nx.has_path(dag, y, x):
            return None
        chosen = self._adjusters.best([dag], nx.descendants(dag, x))
        return _NO_SET if chosen is None else chosen

    def _moving_most(self, dag: nx.DiGraph, arcs: list[Arc], own: Names | None) -> list[_Case]:
        (x, y), start = self._adjusters.pair, self._slopes.given(own)[0]
        near = {x, y} | nx.ancestors(dag, x) | nx.ancestors(dag, y)
        least = _NOTABLE_MOVE * self._slopes.given(own or ())[1]

        def move(case: _Case) -> float:
            return abs(self._slopes.given(case.adjust_for)[0] - start)

        found = []
        for arc in (arc for arc in arcs if arc[1] in near and self._adjusters.may_turn(*arc)):
            if cases := list(self._without(dag, (arc,))):
                found.append(max(cases, key=move))
        found = sorted((case for case in found if move(case) > least), key=move, reverse=True)
        found = found[:_MOST_LEANINGS]
        # Each of several causes of the exposure can stand in for the others.
        if len(causes := tuple(case.arrows[0] for case in found if case.arrows[0][1] == x)) > 1:
            joint = (case for case in self._without(dag, causes) if case.change == "reversed")
            sets = [case.adjust_for for case in found]
            found[:0] = [case for case in joint if case.adjust_for not in sets]
        return found

    def _without(self, dag: nx.DiGraph, arcs: tuple[Arc, ...]) -> Iterator[_Case]:
        """The arcs share their head. To reverse them, any longer path to it must turn too."""
        head = arcs[0][1]
        below = {node for tail, _ in arcs for node in (tail, *nx.descendants(dag, tail))}
        turned = [(node, head) for node in dag.pred[head] if node in below]
        for change, gone, new in (("reversed", turned, turned), ("absent", arcs, ())):
            if all(self._adjusters.may_turn(*arc) for arc in new):
                other = dag.copy()
                other.remove_edges_from(gone)
                other.add_edges_from(arc[::-1] for arc in new)
                if (chosen := self._set_in(other)) != _NO_SET:
                    yield _Case(arcs, change, chosen)


def _normal(interval: Interval, is_ratio: bool) -> tuple[float, float]:
    """The mean and spread of the normal that has this interval; for a ratio, of its log."""
    points = [interval.estimate, interval.low, interval.high]
    centre, low, high = np.log(points) if is_ratio else points
    return float(centre), float(high - low) / (2 * _Z)


def _quantile(parts: Reals, share: float) -> float:
    """Of a mixture of normals: rows of weight, mean and spread. One with no spread is zero."""
    weights, centres, spreads = parts.T
    smooth, weights = spreads > 0, weights / weights.sum()

    def below(point: float, inclusive: bool = True) -> float:
        points = weights[~smooth].sum() * (point >= 0 if inclusive else point > 0)
        return float(
            points + weights[smooth] @ special.ndtr((point - centres[smooth]) / spreads[smooth])
        )

    if below(0, inclusive=False) <= share <= below(0):
        return 0.0
    reach = float((np.abs(centres) + 5 * spreads).max())
    return float(optimize.brentq(lambda x: below(x) - share, -reach, reach, xtol=1e-9 * reach))
