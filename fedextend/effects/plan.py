"""From a question to the models that will answer it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import networkx as nx

from fedextend import catalogue
from fedextend.effects.covariates import Covariates, covariates_of
from fedextend.effects.identification import (
    Identification,
    Option,
    adjusting_for,
    identify,
    no_path,
)
from fedextend.effects.open_arrows import OpenArrows
from fedextend.effects.over_graphs import OtherGraphs
from fedextend.effects.parts import Names
from fedextend.effects.precedence import (
    known_order,
    resume_private_summary,
    searched_again,
    sure_arcs,
)
from fedextend.effects.question import GivenGraph, Question
from fedextend.effects.slopes import slopes_of
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.graphs.paths import possible_descendants
from fedextend.models.model import Model, as_names, check_curved, check_predictors, columns_named

_Reading = tuple[Identification, OtherGraphs | None]


class Plan(NamedTuple):
    identification: Identification
    # By adjustment set: first those of the identification, and then those of other graphs.
    models: dict[Names, Model]
    other_graphs: OtherGraphs | None = None
    # Where a graph chose the sets: the plan that takes these columns only if it must.
    avoiding: Callable[[set[str]], "Plan"] | None = None


def plan_for_set(federation: Federation, question: Question, adjust_for: object) -> Plan:
    if adjust_for is None:
        text = (
            "Nothing but the site is adjusted for, so this is an association, and an effect only "
            f"if {question.exposure!r} was randomised. Give a graph or an adjustment set. An "
            "empty set says that nothing is needed."
        )
        federation.notes.add(catalogue.UNADJUSTED(text, question.pair))
        adjust_for = []
    columns = map(federation.index_of, as_names("adjust_for", adjust_for))
    names = tuple(federation.schema.names[column] for column in columns)
    model = _model_with(federation, question, names)
    check_curved(federation.schema, question.curved, model.predictors)
    return Plan(adjusting_for(names), {names: model})


def plan_from_graph(federation: Federation, question: Question, graph: GivenGraph) -> Plan:
    # The user cannot know which columns a graph will choose, so any number may be curved.
    check_curved(federation.schema, question.curved, question.curved)
    x, y = question.pair
    covariates = covariates_of(federation, graph, x, y)
    if graph.result is None:
        return _plan(federation, question, covariates, lambda c: (identify(graph.marked, c), None))
    order = known_order(graph, covariates)
    if nx.has_path(order, y, x):
        return Plan(no_path(f"The background knowledge puts {y!r} before {x!r}"), {})
    resume_private_summary(federation, graph)
    is_disputed = nx.has_path(nx.compose(order, nx.DiGraph(sure_arcs(graph))), y, x)
    graph = searched_again(federation, graph, order, x, y)
    has_draws = graph.draws and not graph.marked.is_pag
    slopes = slopes_of(federation, question.model, graph.curved) if has_draws else None

    def read(covariates: Covariates) -> _Reading:
        if graph.marked.is_pag:
            return _as_asked(identify(graph.marked, covariates), order, x, y, is_disputed), None
        arrows = OpenArrows(graph, covariates, order)
        found = _as_asked(arrows.identify(slopes), order, x, y, is_disputed)
        if graph.draws and slopes and found.sets:
            return found, OtherGraphs(arrows.dag, graph.draws, covariates, slopes, found)
        return found, None

    # The search that was made again has other edges for knowledge to direct.
    return _plan(federation, question, covariates_of(federation, graph, x, y), read)


def _as_asked(
    found: Identification, order: nx.DiGraph, x: str, y: str, is_disputed: bool
) -> Identification:
    """Says what the question assumed. The data alone never say that there is no effect."""
    if found.status == "no path":
        found, is_disputed = Identification("open"), True
    if nx.has_path(order, x, y) and not is_disputed:
        return found
    assumed = f"It is assumed that {x!r} comes before {y!r}, as the question implies."
    if is_disputed and found.status != "not identified":
        assumed = (
            f"The question implies that {x!r} comes before {y!r}, but the data speak against that, "
            "so the effect is open. Say which came first with tiers in expert_knowledge "
            "(--knowledge) and search again, or give adjust_for."
        )
        first = f"{x!r} came before {y!r}"
        options = [Option(names, assuming or first) for names, assuming in found.options]
        found = Identification(
            "open", (*options, Option(None, f"{y!r} came before {x!r}")), found.reason
        )
    return found._replace(reason=f"{assumed} {found.reason}".rstrip())


def _plan(
    federation: Federation,
    question: Question,
    covariates: Covariates,
    read: Callable[[Covariates], _Reading],
) -> Plan:
    identification, others = read(covariates)
    if covariates.recodings:
        repeats = f"{listed(sorted(covariates.recodings))} repeats the exposure"
        reason = f"{repeats}, so it is not adjusted for. {identification.reason}"
        identification = identification._replace(reason=reason.rstrip())
    sets = identification.sets + (others.worth_fitting(federation.policies) if others else [])
    models = {names: _model_with(federation, question, names) for names in sets}

    def avoiding(collinear: set[str]) -> Plan:
        recodings = covariates.recodings | (collinear if len(collinear) == 1 else set())
        wary = covariates._replace(shunned=covariates.shunned | collinear, recodings=recodings)
        if wary != covariates:
            return _plan(federation, question, wary, read)
        reason = (
            f"The effect is not identified: it may need adjusting for {listed(sorted(collinear))}, "
            f"and {question.exposure!r} does not vary among rows that are alike in that. If it is "
            "only a recoding of the exposure, leave it out of the graph."
        )
        return Plan(Identification("not identified", (), reason), {})

    return Plan(identification, models, others, avoiding)


def note_graph(
    federation: Federation, question: Question, plan: Plan, has_interval_over_graphs: bool
) -> None:
    """The caveats of an effect whose adjustment set came from a graph."""
    assert question.graph
    (exposure, outcome), by, status = question.pair, question.by, plan.identification.status
    if status in ("open", "not identified"):
        text = f"The graph gives no single effect of {exposure!r} on {outcome!r}: it is {status}."
        kind = catalogue.OPEN if status == "open" else catalogue.NOT_IDENTIFIED
        federation.notes.add(kind(text, question.pair))
    if by in possible_descendants(question.graph.marked, exposure):
        text = (
            f"In the graph {exposure!r} may cause {by!r}. If it does, the effects within levels of "
            f"{by!r} are not causal."
        )
        federation.notes.add(catalogue.SUBGROUP_AFTER_EXPOSURE(text, (exposure, str(by))))
    text = (
        "The result takes the graph as true: no interval counts the uncertainty of the graph, "
        "or causes that it lacks."
    )
    if has_interval_over_graphs:
        text = (
            "The estimate takes the graph as true. The interval over graphs counts the other "
            "graphs that fit, but not causes that were not measured."
        )
    if plan.identification.options and not question.is_randomised:
        federation.notes.add(catalogue.GRAPH_ASSUMED(text, question.pair))


def _model_with(federation: Federation, question: Question, adjust_for: Names) -> Model:
    _, *columns = columns_named(federation, [question.outcome, question.exposure, *adjust_for])
    check_predictors(federation.schema, columns)
    # A rate allows for its person-time already.
    predictors = tuple(column for column in columns if column != question.model.person_time)
    curved = question.curved.intersection(predictors)
    return replace(question.model, predictors=predictors, curved=curved)
