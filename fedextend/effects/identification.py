"""What to adjust for, by the generalised adjustment criterion (Perković et al., 2018)."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx

from fedextend.effects.covariates import Covariates
from fedextend.effects.parts import Names, Status
from fedextend.errors import listed
from fedextend.graphs.equivalence import any_member, by_meeks_rules
from fedextend.graphs.marked import ARROW, SYMBOLS, TAIL, Arc, MarkedGraph
from fedextend.graphs.paths import is_visible, possible_children, possible_descendants

_MOST_CASES = 64
MISSED_EDGE = (
    "In the graph no path leads from {!r} to {!r}. A search can miss a weak edge, so the effect is "
    "estimated all the same."
)


class Option(NamedTuple):
    """An adjustment set, or None where the graph itself says that there is no effect."""

    adjust_for: Names | None
    assuming: str = ""


class Identification(NamedTuple):
    """What a graph says of an effect: one option if it is settled, and several if it is open."""

    status: Status
    options: tuple[Option, ...] = ()
    reason: str = ""

    @property
    def sets(self) -> list[Names]:
        return [option.adjust_for for option in self.options if option.adjust_for is not None]


def adjusting_for(names: Names, reason: str = "") -> Identification:
    return Identification("estimated", (Option(names),), reason)


def no_path(why: str) -> Identification:
    reason = f"{why}, so it says that there is no effect. That zero is no estimate from the data."
    return Identification("no path", (Option(None),), reason)


def identify(graph: MarkedGraph, covariates: Covariates) -> Identification:
    return _Criterion(graph, covariates).identify()


class _Criterion:
    def __init__(self, graph: MarkedGraph, covariates: Covariates) -> None:
        self.graph, self.covariates = graph, covariates
        self.x, self.y = covariates.x, covariates.y
        # Where tests conflicted, a graph is no equivalence class: its open edges may go any way.
        self.is_class = (
            not graph.is_pag
            and by_meeks_rules(graph).edges == graph.edges
            and any_member(graph) is not None
        )

    def identify(self) -> Identification:
        if self.y not in self._reach(self.graph):
            return self._without_path()
        return self._in_pag() if self.graph.is_pag else self._in_class()

    def _in_class(self) -> Identification:
        x, whole = self.x, self.graph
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
            return Identification("open", (), reason)
        shared = self._set_for([case for _, case in cases])
        if shared is not None:
            return adjusting_for(shared)
        ways: dict[Names | None, list[str]] = defaultdict(list)
        for arrows, case in cases:
            has_path = self.y in self._reach(case)
            chosen = self._set_for([case]) if has_path else None
            if has_path and chosen is None:
                return confounded(self.graph, self.covariates)
            ways[chosen].append(" and ".join(f"{a!r} --> {b!r}" for a, b in arrows))
        if len(ways) == 1:
            return self._without_path() if chosen is None else adjusting_for(chosen)
        options = (Option(names, ", or ".join(words)) for names, words in ways.items())
        return Identification("open", tuple(options), reason)

    def _in_pag(self) -> Identification:
        x, pag = self.x, self.graph
        # Each causal path must start with an arrow that cannot hide a common cause.
        doubtful = [
            node
            for node in possible_children(pag, x)
            if self.y in possible_descendants(pag, node, x) and not is_visible(pag, x, node)
        ]
        pairs = [{x, node} for node in doubtful]
        edges = [edge for edge in pag.edges if edge.pair in pairs or edge.kind == "undirected"]
        if edges:
            shown = ", ".join(f"{a!r} {SYMBOLS[kind]} {b!r}" for a, b, kind in edges)
            reason = f"The effect is not identified: {shown} may stand for hidden causes. "
            if doubtful:
                arrows = ", ".join(f"{x!r} --> {node!r}" for node in doubtful)
                reason += (
                    f"Knowing that {arrows} holds with no hidden common cause would settle that. "
                )
            reason += "Give a DAG of what you know, or adjust_for."
            return Identification("not identified", (), reason)
        chosen = self._set_for([pag])
        return confounded(self.graph, self.covariates) if chosen is None else adjusting_for(chosen)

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

    def _set_for(self, cases: list[MarkedGraph]) -> Names | None:
        """A set that is valid in all these cases, if there is one.

        Where every causal path starts with a settled arrow, one member stands for its whole class.
        """
        barred = {self.y}.union(*map(self._reach, cases))
        if not (self.is_class or self.graph.is_pag):
            first, *others = (set(case.digraph.pred[self.x]) for case in cases)
            agreed = (
                all(first == other for other in others)
                and first <= self.covariates.measured - barred
            )
            return tuple(sorted(first)) if agreed else None
        dags = [any_member(case) for case in cases]
        return None if None in dags else self.covariates.best(dags, barred)

    def _without_path(self) -> Identification:
        x, y, whole = self.x, self.y, self.graph
        unsure = not (self.is_class or whole.is_pag) and _undirected_at(whole, x)
        chosen = None if unsure or nx.has_path(whole.digraph, y, x) else self._set_for([whole])
        if chosen is None:
            return no_path(f"In the graph no path leads from {x!r} to {y!r}")
        return adjusting_for(chosen, MISSED_EDGE.format(x, y))


def confounded(graph: MarkedGraph, covariates: Covariates) -> Identification:
    hidden = sorted(set(graph.marks) - covariates.measured - graph.latents)
    lacking = f" The sites have no column {listed(hidden)}." if hidden else ""
    if graph.latents:
        lacking += f" The graph has {listed(sorted(graph.latents))} as unmeasured."
    reason = (
        "The effect is not identified by adjustment: no set of columns is sure to block every "
        f"back-door path from {covariates.x!r} to {covariates.y!r}.{lacking} Measure their common "
        "causes."
    )
    return Identification("not identified", (), reason)


def _undirected_at(graph: MarkedGraph, node: str) -> list[str]:
    return sorted(other for other in graph.into(node, TAIL) if graph.marks[node][other] == TAIL)
