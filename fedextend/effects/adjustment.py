"""What to adjust for, by the generalised adjustment criterion (Perković et al., 2018)."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx

from fedextend.effects.adjusters import Adjusters
from fedextend.effects.result import Status
from fedextend.errors import listed
from fedextend.graphs.equivalence import any_member, by_meeks_rules
from fedextend.graphs.marked import ARROW, SYMBOLS, TAIL, Arc, MarkedGraph
from fedextend.graphs.paths import is_visible, possible_children, possible_descendants

_MOST_CASES = 64


class Option(NamedTuple):
    """An adjustment set, or None where the graph itself says that there is no effect."""

    adjust_for: tuple[str, ...] | None
    assuming: str = ""


class Adjustment(NamedTuple):
    """What a graph says of an effect: one option if it is settled, and several if it is open."""

    status: Status
    options: tuple[Option, ...] = ()
    reason: str = ""

    @property
    def sets(self) -> list[tuple[str, ...]]:
        return [option.adjust_for for option in self.options if option.adjust_for is not None]


def adjustment_for(graph: MarkedGraph, adjusters: Adjusters) -> Adjustment:
    question = _Question(graph, adjusters)
    return question.in_pag() if graph.is_pag else question.in_class()


class _Question:
    def __init__(self, graph: MarkedGraph, adjusters: Adjusters) -> None:
        self.graph, self.adjusters, self.measured = graph, adjusters, adjusters.measured
        self.x, self.y = adjusters.pair
        # Where tests conflicted, a graph is no equivalence class: its open edges may go any way.
        self.is_class = (
            not graph.is_pag
            and by_meeks_rules(graph).edges == graph.edges
            and any_member(graph) is not None
        )

    def in_class(self) -> Adjustment:
        x, whole = self.x, self.graph
        if self.y not in self._reach(whole):
            return self._without_path()
        open_ends = [
            node
            for node in _undirected_at(whole, x)
            if not self.is_class or self.y in possible_descendants(whole, node, x, shielded=False)
        ]
        cases = list(itertools.islice(self._cases(whole, open_ends, ()), _MOST_CASES + 1))
        edges = ", ".join(f"{x!r} --- {node!r}" for node in open_ends)
        reason = (
            f"The graph leaves the effect open: it depends on the direction of {edges}. Settle "
            "that with expert_knowledge, or give adjust_for."
        )
        if len(cases) > _MOST_CASES:
            return Adjustment("open", (), reason)
        if (shared := self._set_for([case for _, case in cases])) is not None:
            return Adjustment("estimated", (Option(shared),))
        by_set: dict[tuple[str, ...] | None, list[str]] = {}
        for arrows, case in cases:
            chosen = None
            if self.y in self._reach(case) and (chosen := self._set_for([case])) is None:
                return self._confounded()
            by_set.setdefault(chosen, []).append(
                " and ".join(f"{a!r} --> {b!r}" for a, b in arrows)
            )
        if len(by_set) == 1:
            (only,) = by_set
            return (
                self._without_path() if only is None else Adjustment("estimated", (Option(only),))
            )
        options = (Option(chosen, ", or ".join(ways)) for chosen, ways in by_set.items())
        return Adjustment("open", tuple(options), reason)

    def in_pag(self) -> Adjustment:
        x, pag = self.x, self.graph
        if self.y not in self._reach(pag):
            return self._without_path()
        starts = [
            node
            for node in possible_children(pag, x)
            if self.y in possible_descendants(pag, node, x)
        ]
        doubtful = {frozenset((x, node)) for node in starts if not is_visible(pag, x, node)}
        if edges := [e for e in pag.edges if e.pair in doubtful or e.kind == "undirected"]:
            shown = ", ".join(f"{a!r} {SYMBOLS[kind]} {b!r}" for a, b, kind in edges)
            arrows = ", ".join(f"{x!r} --> {n!r}" for n in starts if frozenset((x, n)) in doubtful)
            remedy = f"Knowing that {arrows} holds with no hidden common cause would settle that. "
            reason = (
                f"The effect is not identified: {shown} may stand for hidden causes. "
                f"{remedy * bool(arrows)}Give a DAG of what you know, or adjust_for."
            )
            return Adjustment("not identified", (), reason)
        chosen = self._set_for([pag])
        return self._confounded() if chosen is None else Adjustment("estimated", (Option(chosen),))

    def _reach(self, case: MarkedGraph) -> set[str]:
        return possible_descendants(case, self.x, shielded=not self.is_class)

    def _cases(
        self, case: MarkedGraph, open_ends: list[str], arrows: tuple[Arc, ...]
    ) -> Iterator[tuple[tuple[Arc, ...], MarkedGraph]]:
        """Each way to direct the open edges at the exposure, with the arrows that give it."""
        node = next((n for n in open_ends if n in _undirected_at(case, self.x)), None)
        if node is None:
            yield arrows, case
            return
        for arrow in ((self.x, node), (node, self.x)):
            if not nx.has_path(case.digraph, *arrow[::-1]):
                narrower = case.with_marks({arrow: ARROW})
                narrower = by_meeks_rules(narrower) if self.is_class else narrower
                yield from self._cases(narrower, open_ends, (*arrows, arrow))

    def _set_for(self, cases: list[MarkedGraph]) -> tuple[str, ...] | None:
        """A set that is valid in all these cases, if there is one.

        Where every causal path starts with a settled arrow, one member stands for its whole class.
        """
        x, y = self.x, self.y
        allowed = self.measured.difference([y], *map(self._reach, cases))
        if not (self.is_class or self.graph.is_pag):
            first, *others = (set(case.digraph.pred[x]) for case in cases)
            agreed = all(first == other for other in others) and first <= allowed
            return tuple(sorted(first)) if agreed else None
        dags = [any_member(case) for case in cases]
        return None if None in dags else self.adjusters.best(dags, self.measured - allowed)

    def _without_path(self) -> Adjustment:
        x, y, whole = self.x, self.y, self.graph
        reason = f"In the graph no path leads from {x!r} to {y!r}"
        unsure = not (self.is_class or whole.is_pag) and _undirected_at(whole, x)
        if nx.has_path(whole.digraph, y, x) or unsure or (chosen := self._set_for([whole])) is None:
            reason += (
                ", so it says that there is no effect. That zero is no estimate from the data."
            )
            return Adjustment("no path", (Option(None),), reason)
        reason += ". A search can miss a weak edge, so the effect is estimated all the same."
        return Adjustment("estimated", (Option(chosen),), reason)

    def _confounded(self) -> Adjustment:
        hidden = sorted(set(self.graph.marks) - self.measured - self.graph.latents)
        lacking = f" The sites have no column {listed(hidden)}." if hidden else ""
        if latents := sorted(self.graph.latents):
            lacking += f" The graph has {listed(latents)} as unmeasured."
        reason = (
            "The effect is not identified by adjustment: no set of columns is sure to block every "
            f"back-door path from {self.x!r} to {self.y!r}.{lacking} Measure their common causes."
        )
        return Adjustment("not identified", (), reason)


def _undirected_at(graph: MarkedGraph, node: str) -> list[str]:
    return sorted(other for other in graph.into(node, TAIL) if graph.marks[node][other] == TAIL)
