"""From a question to the models that will answer it."""

from dataclasses import replace
from typing import NamedTuple

from fedextend import catalogue
from fedextend.effects.covariates import covariates_of
from fedextend.effects.identification import Identification, adjusting_for, identify
from fedextend.effects.over_graphs import OtherGraphs, other_graphs
from fedextend.effects.parts import Names
from fedextend.effects.question import GivenGraph, Question
from fedextend.federation.federation import Federation
from fedextend.graphs.paths import possible_descendants
from fedextend.models.model import Model, as_names, check_curved, check_predictors, columns_named


class Plan(NamedTuple):
    identification: Identification
    # By adjustment set: first those of the identification, and then those of other graphs.
    models: dict[Names, Model]
    other_graphs: OtherGraphs | None = None


def plan_for_set(federation: Federation, question: Question, adjust_for: object) -> Plan:
    if adjust_for is None:
        text = (
            "Nothing but the site is adjusted for, so this is an association, and an effect only "
            f"if {question.exposure!r} was randomised. Give graph or adjust_for; adjust_for=[] "
            "says that nothing is needed."
        )
        federation.notes.add(catalogue.UNADJUSTED(text, question.pair))
        adjust_for = []
    columns = map(federation.index_of, as_names("adjust_for", adjust_for))
    names = tuple(federation.schema.names[column] for column in columns)
    model = _model_with(federation, question, names)
    check_curved(federation.schema, question.curved, model.predictors)
    return Plan(adjusting_for(names), {names: model})


def plan_from_graph(federation: Federation, question: Question, graph: GivenGraph) -> Plan:
    exposure, outcome, by = question.exposure, question.outcome, question.by
    # The user cannot know which columns a graph will choose, so any number may be curved.
    check_curved(federation.schema, question.curved, question.curved)
    covariates = covariates_of(federation, graph, exposure, outcome)
    identification = identify(graph.marked, covariates)
    status = identification.status
    if status in ("open", "not identified"):
        text = (
            f"The graph gives no single effect of {exposure!r} on {outcome!r}: it is {status}. See "
            "its reason."
        )
        kind = catalogue.OPEN if status == "open" else catalogue.NOT_IDENTIFIED
        federation.notes.add(kind(text, question.pair))
    if by in possible_descendants(graph.marked, exposure):
        text = (
            f"In the graph {exposure!r} may cause {by!r}. If it does, the effects within levels of "
            f"{by!r} are not causal."
        )
        federation.notes.add(catalogue.SUBGROUP_AFTER_EXPOSURE(text, (exposure, str(by))))
    others = other_graphs(federation, question.model, graph, covariates, identification)
    sets = identification.sets + (others.worth_fitting(federation.policies) if others else [])
    models = {names: _model_with(federation, question, names) for names in sets}
    return Plan(identification, models, others)


def _model_with(federation: Federation, question: Question, adjust_for: Names) -> Model:
    _, *columns = columns_named(federation, [question.outcome, question.exposure, *adjust_for])
    check_predictors(federation.schema, columns)
    # A rate allows for its person-time already.
    predictors = tuple(column for column in columns if column != question.model.person_time)
    curved = question.curved.intersection(predictors)
    return replace(question.model, predictors=predictors, curved=curved)
