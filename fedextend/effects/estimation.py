"""From a question to an effect: choose the adjustment sets, estimate under each, and word it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from fedextend import options
from fedextend.caveats import Caveat
from fedextend.effects.adjusted import by_regression
from fedextend.effects.adjustment import Adjustment, Option, adjustment_for
from fedextend.effects.parts import Contrast, Estimate, Interval
from fedextend.effects.private import from_summary
from fedextend.effects.result import Effect
from fedextend.effects.subgroups import Subgroups
from fedextend.errors import OptionError, listed
from fedextend.federation import releases
from fedextend.federation.federation import Federation
from fedextend.graphs.claims import class_of
from fedextend.graphs.paths import possible_descendants
from fedextend.models.model import (
    Model,
    as_names,
    check_curved,
    check_predictors,
    columns_named,
    event_of,
    model_of,
)
from fedextend.models.regression import collecting_caveats, keep_own_caveats, note_levels_as_numbers
from fedextend.models.rounds import together
from fedextend.opening.federating import Tables
from fedextend.protocol import queries
from fedextend.stats.families import Family, Linear, Logistic


def estimate_effect(
    fed: Federation | Tables,
    exposure: str,
    outcome: str,
    graph: Any = None,
    adjust_for: Sequence[str] | str | None = None,
    *,
    per_site: bool = True,
    reference: object = None,
    by: str | None = None,
    curved: Sequence[str] | str | None = None,
    person_time: str | None = None,
    family: str = "auto",
) -> Effect:
    """Estimate by how much an exposure changes an outcome, always adjusting for the site.

    A continuous outcome gives a mean difference. One of two levels gives a difference in the risk
    of its second level, averaged over the complete rows, with the odds and risk ratios.
    Ordered words give an odds ratio, a count with `person_time` a rate ratio, and a time to an
    event a hazard ratio. An exposure that is constant within sites compares the sites.

    Parameters
    ----------
    fed : Federation, or anything that `federate` takes
    exposure : str
        Each level is compared with the reference. The effect of a continuous one is per unit.
    outcome : str
    graph : fitted estimator, Result, or graph of pgmpy, causal-learn or networkx, optional
        The adjustment set is taken from it. If it leaves the effect open or not identified, the
        result says so and its `estimate` is NaN.
    adjust_for : list of str, optional
        Your own set, in place of a graph. Nothing checks it for mediators or colliders.
    per_site : bool
        Whether to ask for each site's own estimate, where its policy allows that.
    reference : optional
        The level of the exposure that the others are compared with. By default its first.
    by : str, optional
        A categorical column. The effect is also estimated within each of its levels.
    curved : list of str, optional
        Continuous columns that act along a curve. By default those that the graph's search found.
    person_time, family
        As in :func:`regress`.

    Examples
    --------
    >>> from fedextend.datasets import example_study
    >>> sites = example_study().sites
    >>> estimate_effect(sites, "smoking", "cough", adjust_for=["age"]).measure
    'risk difference'
    """
    if graph is not None and adjust_for is not None:
        raise OptionError("Give either graph or adjust_for: the graph chooses the set by itself.")
    options.one_of("per_site", per_site, (True, False))
    with collecting_caveats(fed) as (federation, caveats):
        cause, result = columns_named(federation, [exposure, outcome])
        pair = federation.schema.names[cause], federation.schema.names[result]
        if graph is None:
            adjustment = _given(federation, *pair, adjust_for)
        else:
            adjustment = _from_graph(federation, *pair, graph, by)
        effect = Effect(
            exposure=pair[0],
            outcome=pair[1],
            measure=Linear.measure,
            status=adjustment.status,
            reason=adjustment.reason,
        )
        if federation.is_private:
            _refuse_at_private_sites(
                reference=reference,
                by=by,
                curved=curved or None,
                person_time=person_time,
                family=None if family == "auto" else family,
            )
            effect = _from_summary(federation, effect, adjustment)
        else:
            bare = model_of(
                federation,
                pair[1],
                pair[:1],
                family,
                has_exposure=True,
                reference=None if reference is None else {pair[0]: reference},
                person_time=person_time,
            )
            note_levels_as_numbers(federation, bare, family)
            models = [_adjusted(federation, bare, names) for names in adjustment.sets]
            models = _with_curves(federation, [bare, *models], curved, graph)
            effect = _by_regression(federation, effect, adjustment, models, per_site, by)
        used = [*pair, *(name for names in adjustment.sets for name in names), person_time, by]
        keep_own_caveats(federation, caveats, [name for name in used if name is not None])
    return msgspec.structs.replace(effect, caveats=tuple(caveats))


def _given(federation: Federation, exposure: str, outcome: str, adjust_for: object) -> Adjustment:
    if adjust_for is None:
        text = (
            f"Nothing but the site is adjusted for, so this is an association, and an effect only "
            f"if {exposure!r} was randomised. Give graph or adjust_for; adjust_for=[] says that "
            "nothing is needed."
        )
        federation.note(Caveat("unadjusted", (exposure, outcome), (), text))
    given = [] if adjust_for is None else as_names("adjust_for", adjust_for)
    names = tuple(federation.schema.names[federation.index_of(name)] for name in given)
    return Adjustment("estimated", (Option(names),))


def _from_graph(
    federation: Federation, exposure: str, outcome: str, graph: Any, by: str | None
) -> Adjustment:
    marked, pair = class_of(graph), (exposure, outcome)
    for name in pair:
        if name not in marked.marks:
            raise OptionError(
                f"The graph has no variable {name!r}.{options.suggestion(name, marked.marks)} "
                f"It has {listed(marked.marks)}."
            )
    adjustment = adjustment_for(marked, exposure, outcome, federation.variables)
    if (status := adjustment.status) != "estimated":
        text = f"The graph gives no single effect of {exposure!r} on {outcome!r}: it is {status}."
        federation.note(Caveat(status.replace(" ", "_"), pair, (), f"{text} See its reason."))
    if adjustment.options:
        text = (
            "The result takes the graph as true: no interval counts the uncertainty of the graph, "
            "or causes that it lacks."
        )
        federation.note(Caveat("graph_assumed", pair, (), text))
    if by is not None and by in possible_descendants(marked, exposure) - {exposure, outcome}:
        text = (
            f"In the graph {exposure!r} may cause {by!r}. If it does, the effects within levels of "
            f"{by!r} are not causal."
        )
        federation.note(Caveat("subgroup_after_exposure", (exposure, by), (), text))
    return adjustment


def _adjusted(federation: Federation, bare: Model, names: Sequence[str]) -> Model:
    """A rate allows for its person-time already."""
    pair = [federation.schema.names[column] for column in (bare.outcome, *bare.predictors)]
    columns = columns_named(federation, [*pair, *names])[1:]
    check_predictors(federation.schema, columns)
    return replace(bare, predictors=tuple(c for c in columns if c != bare.person_time))


def _with_curves(
    federation: Federation, models: list[Model], curved: object, graph: Any
) -> list[Model]:
    """With those of the asked curves, or else of the search's, that are among their columns."""
    schema = federation.schema
    numbers = {c for model in models for c in model.predictors if not schema.levels[c]}
    if curved is not None:
        bent = set(map(federation.index_of, as_names("curved", curved)))
        # The user cannot know which columns a graph will choose.
        check_curved(schema, bent, bent if graph is not None else numbers)
    else:
        found = graph.learned.settings.get("curved", ()) if hasattr(graph, "learned") else ()
        bent = {column for column in numbers if schema.names[column] in found}
        if bent and (old := releases.too_old_for(queries.Misfit, federation.descriptions)):
            names = tuple(schema.names[column] for column in sorted(bent))
            text = (
                f"The search found a curve in {listed(names)}, and the effect has a straight line. "
                + releases.too_old(old, "for curved terms")
            )
            federation.note(Caveat("misfit", names, tuple(old), text))
            bent = set()
    return [
        replace(model, curved=frozenset(bent).intersection(model.predictors)) for model in models
    ]


def _by_regression(
    federation: Federation,
    effect: Effect,
    adjustment: Adjustment,
    models: list[Model],
    per_site: bool,
    by: str | None,
) -> Effect:
    """After the bare question, `models` has one for each of the adjustment's sets."""
    bare, settled = models[0], adjustment.status == "estimated"
    subgroups = None if by is None else Subgroups(federation, federation.index_of(by), bare)
    fits = together([by_regression(federation, m, per_site and settled) for m in models[1:]])
    family = fits[0].design.family if fits else bare.family
    schema, found = federation.schema, {}
    if subgroups and settled and fits:
        by_level, pvalue = subgroups.read(fits[0], together(subgroups.tasks(fits[0])))
        found = {"by": subgroups.name, "by_level": by_level, "by_pvalue": pvalue}
    elif subgroups:
        text = f"There is no single fitted effect, so none is given within levels of {by!r}."
        federation.note(Caveat("no_subgroup", (subgroups.name,), (), text))
    return msgspec.structs.replace(
        effect,
        measure=family.measure,
        event=fits[0].design.event if fits else event_of(schema, bare),
        reference=fits[0].design.terms[0].reference if fits else None,
        person_time=None if bare.person_time is None else schema.names[bare.person_time],
        estimates=_for_each_option(adjustment, [fit.estimate for fit in fits], family),
        **found,
    )


def _refuse_at_private_sites(**given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise OptionError(
                f"At private sites an effect is a straight-line fit to the summary, and cannot "
                f"take {name}. Leave it out."
            )


def _from_summary(federation: Federation, effect: Effect, adjustment: Adjustment) -> Effect:
    pair = effect.outcome, effect.exposure
    items = [columns_named(federation, [*pair, *names]) for names in adjustment.sets]
    levels = federation.levels.get(effect.outcome, [])
    family = Logistic if len(levels) == 2 else Linear
    return msgspec.structs.replace(
        effect,
        measure=family.measure,
        event=repr(levels[1]) if family.gives_risks else None,
        estimates=_for_each_option(
            adjustment, [from_summary(federation, item) for item in items], family
        ),
    )


def _for_each_option(
    adjustment: Adjustment, fitted: list[Estimate], family: type[Family]
) -> tuple[Estimate, ...]:
    """`fitted` has one for each option with a set. In the others the graph says no effect."""
    nothing = Contrast("any change", Interval(0.0, 0.0, 0.0, 1.0))
    if not (family.is_least_squares or family.gives_risks):
        nothing = Contrast("any change", ratio=Interval(1.0, 1.0, 1.0, 1.0))
    by_graph, each = Estimate((), 0, (), (nothing,), by_graph=True), iter(fitted)
    return tuple(
        msgspec.structs.replace(
            by_graph if option.adjust_for is None else next(each), assuming=option.assuming
        )
        for option in adjustment.options
    )
