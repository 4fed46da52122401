"""From the search's DAG to a PAG, which allows for hidden causes.

A DAG can mimic a hidden cause only with extra edges, and those lie in triangles. FedBOSS drops such
an edge if one of up to 128 sets of either end's neighbours separates its ends, and the ancestral
graph without it, fitted with correlated errors, then has a better score. Zhang's (2008) rules give
the PAG. For `if_hidden` alone the trials are bounded, so in a dense graph an edge may stay that
`hidden_causes=True` would drop. The site is a further node that nothing causes. Selection bias is
not sought.

Two paths that happen to cancel look just like such an edge. So with `trust_` under 0.1, `if_hidden`
drops none, and `hidden_causes=True` drops none that would make an edge two-headed whose direction
knowledge gave.
"""

import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from fedextend.discovery.boss.learning import BestDag
from fedextend.graphs.ancestral import by_ancestry, districts, member_of, oriented
from fedextend.graphs.fci_rules import Rules
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.graphs.marked import ARROW, Edge, MarkedGraph
from fedextend.runtime import one_blas_thread, until_halted
from fedextend.scores.gaussian import score_blocks, with_ridge
from fedextend.search.scorer import scorer
from fedextend.search.separating import least_gain
from fedextend.stats.blocks import Scatter, narrowed
from fedextend.stats.correlated_errors import least_log_det

# A trial's work grows with the edges. A brief search makes so many trials times edges.
_BRIEF_WORK = 4000
# It also grows with the cube of a variable's columns. So many cost as much as one edge.
_COLUMNS_AS_EDGE = 13

Separations = dict[frozenset[int], frozenset[int]]


class Ancestral:
    """The site is a further node, which nothing causes."""

    def __init__(self, found: BestDag, knowledge: Knowledge, untested: Collection[Arc]) -> None:
        self._score, self._knowledge, self._untested = found.block_score, knowledge, untested
        self._white, self._from_site = found.white, found.from_site
        self._by_site = any(found.by_site)
        self._log_dets: dict[object, float] = {}
        nodes = (*range(len(found.order)), *{site for site, _ in found.from_site})
        self._mag = MarkedGraph(nodes, tuple(Edge(*arc) for arc in found.dag + found.from_site))

    @functools.cached_property
    def _scatter(self) -> Scatter:
        """Only thinning needs it, and a large graph is seldom thinned."""
        matrix, starts = narrowed(with_ridge(self._white.about(self._by_site)), self._white.starts)
        return replace(self._white, total=matrix, within=matrix, starts=starts)

    @one_blas_thread()
    def thin(self, briefly: bool = False, warily: bool = False) -> None:
        """Drop the edges that hidden causes explain better, the clearest first.

        If `warily`, none goes at the price of denying an arrow whose direction knowledge gave.
        """
        separations, most = self._separations(), None
        if separations and briefly:
            widest = np.diff(self._scatter.starts).max()
            most = int(_BRIEF_WORK / (len(self._mag.edges) + (widest / _COLUMNS_AS_EDGE) ** 3))
        for dropped in until_halted(itertools.islice(self._trials(separations), most)):
            mag = member_of(self._oriented(dropped, up_to=Rules.HEADS))
            if mag and warily:
                shared = (edge[:2] for edge in mag.edges if edge.kind == "bidirected")
                mag = None if self._knowledge.directions(shared) else mag
            if mag and self._value(mag) > self._value(self._mag):
                self._mag = mag
                for pair in dropped:
                    del separations[pair]

    @staticmethod
    def _trials(separations: Separations) -> Iterator[Separations]:
        """Passes over those that are left, for as long as the caller takes some out."""
        before = None
        while before != len(separations):
            before = len(separations)
            yield from ({pair: given} for pair, given in list(separations.items()))
            if before == len(separations) > 1:
                # Two extra edges may each need the other gone.
                yield dict(separations)

    def edges(self, informed: bool = True, up_to: Rules = Rules.ALL) -> dict[frozenset[int], Edge]:
        """Of the PAG, without the site. Unless `informed`, no mark comes from knowledge."""
        pag = self._oriented({}, informed, up_to)
        return {edge.pair: edge for edge in pag.edges if min(edge[:2]) >= 0}

    def _oriented(
        self, dropped: Separations, informed: bool = True, up_to: Rules = Rules.ALL
    ) -> MarkedGraph:
        pairs = [edge[:2] for edge in self._mag.edges if edge.pair not in dropped]
        blank = MarkedGraph.skeleton(pairs, self._untested, is_pag=True)
        blank = MarkedGraph(self._mag.nodes, blank.edges, True, blank.unsure)
        known = self._knowledge.marks_of(p for p in pairs if min(p) >= 0) if informed else {}
        so_far = by_ancestry(self._mag)

        def leaves_out(a: int, b: int, middle: int) -> bool:
            given = dropped.get(frozenset((a, b)))
            return middle >= 0 and (so_far(a, b, middle) if given is None else middle not in given)

        return oriented(blank, leaves_out, known | dict.fromkeys(self._from_site, ARROW), up_to)

    def _separations(self) -> Separations:
        beside = {node: {n for n in marks if n >= 0} for node, marks in self._mag.marks.items()}
        score, found = scorer(score_blocks, self._score), []
        for a, b, _ in until_halted(self._mag.edges):
            if a >= 0 and beside[a] & beside[b] and (a, b) not in self._knowledge.required:
                sides = (sorted(beside[end] - {a, b}) for end in (a, b))
                gain, given = min(least_gain(score, a, b, others) for others in sides)
                if gain < 0:
                    found.append((gain, a, b, given))
        return {frozenset((a, b)): frozenset(given) for _, a, b, given in sorted(found)}

    def _value(self, mag: MarkedGraph) -> float:
        """The score of an ancestral graph, but for a constant."""
        cost = sum(self._score.edge_costs[a, b] for a, b, _ in mag.edges if min(a, b) >= 0)
        log_det = sum(
            self._log_det(mag, sorted(nodes)) for nodes in districts(mag) if min(nodes) >= 0
        )
        return float(-self._score.half_rows * log_det - cost)

    def _log_det(self, mag: MarkedGraph, district: list[int]) -> float:
        parents = [tuple(sorted(p for p in mag.digraph.pred[node] if p >= 0)) for node in district]
        linked = np.array(
            [[mag.marks[a].get(b) == ARROW == mag.marks[b][a] for b in district] for a in district]
        )
        key = tuple(district), tuple(parents), linked.tobytes()
        if key not in self._log_dets:
            outcomes = [self._scatter.columns([node]) for node in district]
            causes = list(map(self._scatter.columns, parents))
            self._log_dets[key] = least_log_det(self._scatter.total, outcomes, causes, linked)
        return self._log_dets[key]
