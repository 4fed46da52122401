"""To ask for the effect of x on y is to say that x comes first, unless knowledge denies it.

An effect of x on y forbids the arrows from y, and what is known to follow it, to x, and what is
known to precede it. The search is repeated if a draw has such an arrow, and the sites can serve the
same columns. A path from y to x that remains is turned at x.
"""

import itertools
import warnings
from contextlib import suppress

import networkx as nx
import numpy as np

from fedextend.effects.covariates import Covariates
from fedextend.effects.question import GivenGraph, read_graph
from fedextend.errors import FedExtendWarning, LimitError, PolicyError, SchemaError
from fedextend.federation.federation import Federation
from fedextend.graphs.draws import SURE
from fedextend.graphs.knowledge import resolve_knowledge
from fedextend.graphs.marked import Arc
from fedextend.summary.fetching import summary_of


def known_order(graph: GivenGraph, covariates: Covariates) -> nx.DiGraph:
    """An arc for each pair of which knowledge says that the first cannot follow from the second."""
    names = graph.marked.nodes
    knowledge = resolve_knowledge(graph.knowledge, names)
    order = nx.empty_graph(names, nx.DiGraph)
    order.add_edges_from(covariates.fixed)
    randomised = {names[index] for index in knowledge.randomised}
    order.add_edges_from(itertools.product(randomised, {covariates.x, covariates.y} - randomised))
    if knowledge.tiers is not None:
        earlier = np.argwhere(knowledge.tiers[:, None] < knowledge.tiers)
        order.add_edges_from((names[a], names[b]) for a, b in earlier)
    return order


def sure_arcs(graph: GivenGraph) -> list[Arc]:
    """A method that gives no probabilities is taken at its word."""
    if graph.draws is None:
        return graph.marked.arcs()
    chances = graph.draws.probabilities()
    return [arc for arc in graph.marked.arcs() if chances.get(arc, 0) >= SURE]


def searched_again(
    federation: Federation, graph: GivenGraph, order: nx.DiGraph, x: str, y: str
) -> GivenGraph:
    """With no arrow from y, or what is known to follow it, to x, or what is known to precede it.

    The graph stays as it is if no draw has such an arrow, or if these sites cannot repeat the
    search. Its arrows are then turned where they must be.
    """
    later, earlier = {y, *nx.descendants(order, y)}, {x, *nx.ancestors(order, x)}
    barred = set(itertools.product(later, earlier))
    arrows = graph.draws.arrows if graph.draws else ()
    drawn = {(arrow.source, arrow.target) for arrow in arrows if any(arrow.drawn_in)}
    if barred.isdisjoint(drawn) or set(graph.marked.nodes) != set(federation.variables):
        return graph
    knowledge = dict(graph.knowledge or {})
    knowledge["forbidden"] = [*knowledge.get("forbidden", ()), *sorted(barred)]
    with suppress(PolicyError, LimitError, SchemaError), warnings.catch_warnings():
        # The first search gave its caveats already.
        warnings.simplefilter("ignore", FedExtendWarning)
        again = graph.result._searched_again(federation, knowledge)
        return read_graph(again)._replace(knowledge=graph.knowledge)
    return graph


def resume_private_summary(federation: Federation, graph: GivenGraph) -> None:
    """Sites repeat the graph's summary for free, where a new one would cost more."""
    epsilon = graph.result.learned.settings.get("epsilon")
    has_summary = federation.memory.recall("private summaries")
    if epsilon and federation.policies.are_private and not has_summary:
        with suppress(PolicyError):
            summary_of(federation, epsilon)
