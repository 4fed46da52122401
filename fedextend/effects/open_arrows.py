"""What a learned graph says of an effect, if its unsure arrows at the exposure may turn.

A case of the open arrows moves x in the graph's order: before all its open neighbours, after all,
or past one. Sure and known arrows stay. The cases are compared by their straight-line slopes in the
summary, for every level of the exposure. The first two, and those with the least and the greatest
slope, are fitted, and also adjust for each open neighbour that they put first. A single column that
proves collinear with x is taken to follow it, unless knowledge says otherwise.
"""

from collections.abc import Set

import networkx as nx

from fedextend.effects.covariates import Covariates
from fedextend.effects.identification import (
    MISSED_EDGE,
    Identification,
    Option,
    adjusting_for,
    confounded,
)
from fedextend.effects.parts import Names
from fedextend.effects.precedence import sure_arcs
from fedextend.effects.question import GivenGraph
from fedextend.effects.slopes import Slopes
from fedextend.errors import listed
from fedextend.graphs.equivalence import any_member


class OpenArrows:
    """The exposure comes before the outcome. `dag` is the learned graph, turned to agree."""

    def __init__(self, graph: GivenGraph, covariates: Covariates, order: nx.DiGraph) -> None:
        self._graph, self._covariates = graph.marked, covariates
        x, y = covariates.x, covariates.y
        member = any_member(graph.marked, add_colliders=True)
        assert member is not None
        self._member = member
        self._ranks = list(nx.lexicographical_topological_sort(member))
        # The arrows on a way back from the outcome cannot all hold, so none of them is sure.
        arrows = nx.compose(order, graph.marked.digraph)
        way_back = {y, *nx.descendants(arrows, y)} & {x, *nx.ancestors(arrows, x)}
        firm = order.copy()
        firm.add_edges_from(arc for arc in sure_arcs(graph) if not way_back.issuperset(arc))
        for recoding in covariates.recodings - nx.ancestors(order, x):
            firm.remove_edges_from(list(firm.edges(recoding)))
            firm.add_edge(x, recoding)
        firm.add_edge(x, y)
        self._firm, self._late = firm, {x, *nx.descendants(firm, x)}
        self._open = set(graph.marked.marks[x]) - self._late - nx.ancestors(firm, x)
        self._unaffected = set(member) - nx.descendants(member, x) - nx.descendants(member, y)
        self.dag = self._with_first(self._unaffected)

    def identify(self, slopes: Slopes | None) -> Identification:
        """Open if turning one open arrow, or all, moves the slope by more than its standard error.

        Without slopes to tell, it is open unless one set is valid however they turn.
        """
        x, y, open_ends = self._covariates.x, self._covariates.y, self._open
        chosen = self._set_in(self.dag)
        if chosen is None:
            return confounded(self._graph, self._covariates)
        # First with none of the open columns before the exposure, and then with all.
        dags = [self._with_first(set()), self._with_first(self._unaffected | open_ends)]
        dags += [self._with_first(self._turning(name)) for name in sorted(open_ends)]
        cases: dict[Names | None, nx.DiGraph] = {}
        for dag in (*dags, self.dag):
            cases.setdefault(self._set_in(dag), dag)
        sets = [names for names in cases if names is not None]
        extremes = sets[:2]
        agreed: Names | None = chosen
        if open_ends and slopes:
            ranked = sorted(sets, key=lambda names: slopes.given(names)[0])
            extremes += [ranked[0], ranked[-1]]
            if None in cases or any(slopes.moves(chosen, names) for names in sets):
                agreed = None
        elif open_ends:
            barred = set[str]().union(*(nx.descendants(dag, x) for dag in dags))
            agreed = self._covariates.best([self.dag, *dags], barred)
        if agreed is not None:
            return adjusting_for(
                agreed, "" if nx.has_path(self.dag, x, y) else MISSED_EDGE.format(x, y)
            )
        options: dict[Names | None, Option] = {}
        for option in (self._option(cases[names]) for names in extremes):
            options.setdefault(option.adjust_for, option)
        reason = (
            f"The effect is open: it depends on arrows at {x!r} that the data cannot direct. Which "
            f"of {listed(sorted(open_ends), 50)} came before {x!r}? Say so with tiers in "
            "expert_knowledge (--knowledge) and search again, or give adjust_for. The extreme "
            "cases follow."
        )
        return Identification("open", tuple(options.values()), reason)

    def _turning(self, name: str) -> Set[str]:
        """What comes before the exposure once this one neighbour has changed sides."""
        if self.dag.has_edge(name, self._covariates.x):
            return self._unaffected - {name, *nx.descendants(self._member, name)}
        return self._unaffected | {name}

    def _with_first(self, wanted: Set[str]) -> nx.DiGraph:
        """The graph in which only these, and what surely precedes them or it, precede the exposure.

        On each side of the exposure, the columns keep their order.
        """
        x = self._covariates.x
        last = {x, *wanted - self._late}
        early = last.union(*(nx.ancestors(self._firm, name) for name in last)) - self._late
        order = sorted(self._ranks, key=lambda name: (name not in early, name != x))
        places = {name: place for place, name in enumerate(order)}
        dag = nx.empty_graph(order, nx.DiGraph)
        dag.add_edges_from(sorted(arc, key=places.__getitem__) for arc in self._member.edges)
        return dag

    def _set_in(self, dag: nx.DiGraph) -> Names | None:
        return self._covariates.best([dag], nx.descendants(dag, self._covariates.x))

    def _option(self, dag: nx.DiGraph) -> Option:
        """What is supposed to come first is adjusted for, in case its edge was missed."""
        x, y = self._covariates.x, self._covariates.y
        before = self._open.intersection(dag.pred[x])
        usable = before & self._covariates.measured - self._covariates.shunned
        wider = nx.compose(dag, nx.DiGraph((name, y) for name in usable))
        only = "" if before == self._open else "only "
        assuming = f"{only}{listed(sorted(before))} came before {x!r}"
        if not before:
            assuming = f"{x!r} came before {listed(sorted(self._open))}"
        return Option(self._set_in(wider) or self._set_in(dag), assuming)
