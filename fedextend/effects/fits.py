"""Carries out a plan: by regressions at the sites, or under a privacy budget."""

from typing import Any, NamedTuple

from fedextend import catalogue
from fedextend.effects.parts import Estimate, Names, PatientLine, Subgroup
from fedextend.effects.patients import patients_of
from fedextend.effects.plan import Plan
from fedextend.effects.private import estimate_of
from fedextend.effects.question import Question
from fedextend.effects.regression import Fitted, by_regression
from fedextend.effects.straight_line import as_straight_line, from_summary
from fedextend.effects.subgroups import subgroups_of
from fedextend.errors import PolicyError
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import if_granted
from fedextend.federation.rounds import Task, alone, together
from fedextend.models.fitting import CollinearError
from fedextend.models.imputation import imputing
from fedextend.models.margins import margins_of
from fedextend.models.model import event_of
from fedextend.models.private.fitting import fit_privately
from fedextend.protocol.spelling import Label
from fedextend.stats.families import Measure
from fedextend.summary.fetching import has_summary

_MOST_PRIVATE_MODELS = 2

# Propensities double what a fit takes of a guarded study's weightings.
_MOST_WEIGHTED_SETS = 2


class Fits(NamedTuple):
    # In the plan's order. A set of another graph is absent if the sites refused it.
    estimates: dict[Names, Estimate]
    # As in `Effect`.
    measure: Measure
    event: str | None
    reference: Label | None = None
    by_level: tuple[Subgroup, ...] = ()
    by_pvalue: float | None = None
    patients: tuple[PatientLine, ...] = ()


def fit_under_budget(federation: Federation, question: Question, plan: Plan) -> Fits:
    """By private models while the budget lasts, and else by straight lines, which are free."""
    model = question.model
    if federation.memory.recall("loaded summary"):
        reason = "A saved summary reaches no site, and so gives no private model."
    elif not federation.policies.give_private_models:
        reason = (
            'The sites give no private models: a plan allows them with "effects" among its methods.'
        )
    elif model.family.has_thresholds:
        reason = "No private model takes an outcome of ordered levels."
    elif len(plan.models) > _MOST_PRIVATE_MODELS:
        reason = "The graph allows too many adjustment sets to pay for each. Give adjust_for."
    else:
        try:
            fits = {names: fit_privately(federation, each) for names, each in plan.models.items()}
        except PolicyError as refusal:
            if refusal.rule != "epsilon" or not has_summary(federation):
                raise
            reason = "The privacy budget has too little left for this model."
        else:
            reference = next((fit.terms[0].reference for fit in fits.values()), None)
            estimates = {names: estimate_of(federation, fit) for names, fit in fits.items()}
            return Fits(
                estimates, model.family.measure, event_of(federation.schema, model), reference
            )
    model = as_straight_line(federation, question, reason)
    levels = federation.levels.get(question.exposure, [])
    return Fits(
        {
            names: from_summary(federation, each.columns, reason)
            for names, each in plan.models.items()
        },
        model.family.measure,
        event_of(federation.schema, model),
        levels[0] if len(levels) == 2 else None,
    )


def fit_at_sites(federation: Federation, question: Question, plan: Plan, per_site: bool) -> Fits:
    sets = plan.identification.sets
    is_settled = plan.identification.status == "estimated"
    if not question.complete_rows:
        models = imputing(federation, list(plan.models.values()))
        plan = plan._replace(models=dict(zip(plan.models, models, strict=True)))
    tasks = _regressions(federation, plan, question.aim, per_site and is_settled)
    *fits, patients = together([*tasks, patients_of(federation, question, plan)])
    fitted: dict[Names, Fitted] = {s: fit for s, fit in zip(plan.models, fits, strict=True) if fit}
    estimates = {names: fit.estimate for names, fit in fitted.items()}
    if question.by and not is_settled:
        text = (
            f"There is no single fitted effect, so none is given within levels of {question.by!r}."
        )
        federation.notes.add(catalogue.NO_SUBGROUP.of(question.by, text))
    if not sets:
        model = question.model
        return Fits(estimates, model.family.measure, event_of(federation.schema, model))
    first = fitted[sets[0]]
    design = first.design
    subgroups = subgroups_of(first, question.by) if question.by and is_settled else ((), None)
    reference = design.terms[0].reference
    return Fits(estimates, design.family.measure, design.event, reference, *subgroups, patients)


def without_collinearity(
    federation: Federation, question: Question, plan: Plan, per_site: bool
) -> tuple[Plan, Fits]:
    """`fit_at_sites`, under another plan if the columns that a graph chose repeat the exposure."""
    try:
        return plan, fit_at_sites(federation, question, plan, per_site)
    except CollinearError as error:
        collinear = set(error.variables) - {question.exposure}
        if not (plan.avoiding and collinear):
            raise
    return without_collinearity(federation, question, plan.avoiding(collinear), per_site)


def _regressions(
    federation: Federation, plan: Plan, aim: str | None, per_site: bool
) -> list[Task[Any]]:
    """The models of other graphs share the rounds and the sites of the effect's first model."""
    sets, capacities = plan.identification.sets, federation.policies.capacities
    may_leave = any(site.min_rows and site.min_sites < len(capacities) for site in capacities)
    if may_leave and 0 < len(sets) < len(plan.models):
        federation = alone(margins_of(federation, plan.models[sets[0]])).federation
    # Where fits are rationed, the many sets of an open effect get only their contrasts.
    described = len(plan.identification.options) == 1 or not federation.policies.are_guarded
    if not described and aim == "auto" and len(sets) > _MOST_WEIGHTED_SETS:
        aim = None
    return [
        by_regression(federation, model, aim, per_site, described)
        if names in sets
        else if_granted(by_regression(federation.noting([]), model, aim, described=False))
        for names, model in plan.models.items()
    ]
