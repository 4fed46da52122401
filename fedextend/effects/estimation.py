"""From a question to an effect: choose the adjustment sets, estimate under each, and word it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from fedextend import catalogue, options
from fedextend.caveats import Caveat
from fedextend.effects.adjusted import Fitted, by_regression
from fedextend.effects.adjusters import Adjusters, Names
from fedextend.effects.adjustment import Adjustment, Option, adjustment_for
from fedextend.effects.over_graphs import OtherGraphs
from fedextend.effects.parts import Contrast, Estimate
from fedextend.effects.private import from_summary
from fedextend.effects.result import Effect
from fedextend.effects.subgroups import Subgroups
from fedextend.errors import OptionError, listed
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import if_granted
from fedextend.federation.rounds import alone, together
from fedextend.graphs.claims import class_of
from fedextend.graphs.paths import possible_descendants
from fedextend.models.margins import margins_of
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
from fedextend.opening.federating import Tables
from fedextend.protocol.codebook import Caption
from fedextend.stats.families import Linear, Logistic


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
    with collecting_caveats(fed) as (federation, caveats), federation.traffic.recording() as asked:
        cause, result = columns_named(federation, [exposure, outcome])
        pair = federation.schema.names[cause], federation.schema.names[result]
        bare = _bare_model(federation, pair, family, reference, person_time, by=by, curved=curved)
        others = None
        if graph is None:
            adjustment = _given(federation, *pair, adjust_for)
        else:
            adjustment, others = _from_graph(federation, *pair, graph, by, bare)
        effect = _unanswered(federation, pair, adjustment, graph, by)
        if bare is None:
            effect, fitted = _from_summary(federation, effect, adjustment, others)
        else:
            guarded = federation.policies.are_guarded
            sets = adjustment.sets + (others.worth_fitting(guarded) if others else [])
            models = [bare, *(_adjusted(federation, bare, names) for names in sets)]
            by_set = dict(
                zip(sets, _with_curves(federation, models, curved, graph)[1:], strict=True)
            )
            effect, fitted = _by_regression(federation, effect, adjustment, bare, by_set, per_site)
        effect = others.added_to(effect, fitted) if others else effect
        if graph is not None and adjustment.options:
            federation.notes.add(_about_the_graph(effect))
        used = [*pair, *(name for names in adjustment.sets for name in names), person_time, by]
        keep_own_caveats(federation, caveats, [name for name in used if name is not None])
    return msgspec.structs.replace(effect, caveats=tuple(caveats), queries=tuple(sorted(asked)))


def _bare_model(
    federation: Federation,
    pair: tuple[str, str],
    family: str,
    reference: object,
    person_time: str | None,
    **others: object,
) -> Model | None:
    """The outcome on the exposure alone. None at private sites, which fit no model."""
    if federation.policies.are_private:
        given = {"reference": reference, "person_time": person_time, **others}
        given["family"] = None if family == "auto" else family
        if named := [name for name, own in given.items() if own is not None and own != []]:
            raise OptionError(
                f"At private sites an effect is a straight-line fit to the summary, and cannot "
                f"take {named[0]}. Leave it out."
            )
        return None
    references = None if reference is None else {pair[0]: reference}
    bare = model_of(
        federation,
        pair[1],
        pair[:1],
        family,
        has_exposure=True,
        reference=references,
        person_time=person_time,
    )
    note_levels_as_numbers(federation, bare, family)
    return bare


def _unanswered(
    federation: Federation,
    pair: tuple[str, str],
    adjustment: Adjustment,
    graph: Any,
    by: str | None,
) -> Effect:
    stated = graph.learned.settings.get("expert_knowledge") if hasattr(graph, "learned") else None
    by = None if by is None else federation.schema.names[federation.index_of(by)]
    captions = dict(federation.agreement.captions)
    timed = federation.schema.outcomes.get(federation.index_of(pair[1]))
    return Effect(
        exposure=pair[0],
        outcome=pair[1],
        measure=Linear.measure,
        status=adjustment.status,
        reason=adjustment.reason,
        by=by,
        randomised=pair[0] in map(str, (stated or {}).get("randomised", ())),
        captions=captions,
        time=captions.get(timed.stop.name, Caption()).title(timed.stop.name) if timed else "",
    )


def _about_the_graph(effect: Effect) -> Caveat:
    text = (
        "The result takes the graph as true: no interval counts the uncertainty of the graph, "
        "or causes that it lacks."
    )
    if effect.over_graphs:
        text = (
            "The estimate takes the graph as true. The interval over graphs counts the other "
            "graphs that fit, but not causes that were not measured."
        )
    if effect.status == "no path":
        text += (
            f" The zero rests on the directions of its arrows. If {effect.exposure!r} comes before "
            f"{effect.outcome!r} in time, say so with expert_knowledge (--knowledge) and search "
            "again, or give adjust_for."
        )
    return catalogue.GRAPH_ASSUMED(text, (effect.exposure, effect.outcome))


def _given(federation: Federation, exposure: str, outcome: str, adjust_for: object) -> Adjustment:
    if adjust_for is None:
        text = (
            f"Nothing but the site is adjusted for, so this is an association, and an effect only "
            f"if {exposure!r} was randomised. Give graph or adjust_for; adjust_for=[] says that "
            "nothing is needed."
        )
        federation.notes.add(catalogue.UNADJUSTED(text, (exposure, outcome)))
    given = [] if adjust_for is None else as_names("adjust_for", adjust_for)
    names = tuple(federation.schema.names[federation.index_of(name)] for name in given)
    return Adjustment("estimated", (Option(names),))


def _from_graph(
    federation: Federation,
    exposure: str,
    outcome: str,
    graph: Any,
    by: str | None,
    bare: Model | None,
) -> tuple[Adjustment, OtherGraphs | None]:
    marked, pair = class_of(graph), (exposure, outcome)
    for name in pair:
        if name not in marked.marks:
            raise OptionError(
                f"The graph has no variable {name!r}.{options.suggestion(name, marked.marks)} "
                f"It has {listed(marked.marks)}."
            )
    adjusters = Adjusters.in_study(federation, graph, marked, *pair)
    adjustment = adjustment_for(marked, adjusters)
    if (status := adjustment.status) in ("open", "not identified"):
        text = f"The graph gives no single effect of {exposure!r} on {outcome!r}: it is {status}."
        kind = catalogue.OPEN if status == "open" else catalogue.NOT_IDENTIFIED
        federation.notes.add(kind(f"{text} See its reason.", pair))
    if by is not None and by in possible_descendants(marked, exposure) - {exposure, outcome}:
        text = (
            f"In the graph {exposure!r} may cause {by!r}. If it does, the effects within levels of "
            f"{by!r} are not causal."
        )
        federation.notes.add(catalogue.SUBGROUP_AFTER_EXPOSURE(text, (exposure, by)))
    reference = next(iter(bare.references.values()), None) if bare else None
    return adjustment, OtherGraphs.of(federation, graph, adjusters, adjustment, reference)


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
    return [
        replace(model, curved=frozenset(bent).intersection(model.predictors)) for model in models
    ]


def _by_regression(
    federation: Federation,
    effect: Effect,
    adjustment: Adjustment,
    bare: Model,
    models: dict[Names, Model],
    per_site: bool,
) -> tuple[Effect, dict[Names, Contrast]]:
    """`models` has the adjustment's own sets, and then those of other graphs."""
    schema, settled = federation.schema, adjustment.status == "estimated"
    subgroups = Subgroups(federation, federation.index_of(effect.by), bare) if effect.by else None
    every = _fit_all(federation, models, adjustment.sets, per_site and settled)
    fits, found = [every[names] for names in adjustment.sets], {}
    family = fits[0].design.family if fits else bare.family
    if subgroups and settled:
        by_level, pvalue = subgroups.read(fits[0], together(subgroups.tasks(fits[0])))
        found = {"by_level": by_level, "by_pvalue": pvalue}
    elif subgroups:
        text = f"There is no single fitted effect, so none is given within levels of {effect.by!r}."
        federation.notes.add(catalogue.NO_SUBGROUP.of(subgroups.name, text))
    effect = msgspec.structs.replace(
        effect,
        measure=family.measure,
        event=fits[0].design.event if fits else event_of(schema, bare),
        reference=fits[0].design.terms[0].reference if fits else None,
        person_time=None if bare.person_time is None else schema.names[bare.person_time],
        estimates=_for_each_option(adjustment, [fit.estimate for fit in fits]),
        **found,
    )
    first = {
        names: own.estimate.contrasts[0] for names, own in every.items() if own.estimate.contrasts
    }
    # Over other complete rows, a rare level may have no term.
    compared = next(iter(first.values())).comparison if first else ""
    return effect, {names: own for names, own in first.items() if own.comparison == compared}


def _fit_all(
    federation: Federation, models: dict[Names, Model], own: list[Names], per_site: bool
) -> dict[Names, Fitted]:
    """The other graphs' models share the rounds and the sites of the effect's own."""
    capacities = [site.capacity for site in federation.descriptions.values()]
    may_leave = any(c.min_rows and c.min_sites < len(capacities) for c in capacities)
    if own and len(models) > len(own) and may_leave:
        federation = alone(margins_of(federation, models[own[0]])).federation
    tasks: list[Any] = [
        by_regression(federation, model, per_site)
        if names in own
        else if_granted(by_regression(federation.noting([]), model, described=False))
        for names, model in models.items()
    ]
    return {names: fit for names, fit in zip(models, together(tasks), strict=True) if fit}


def _from_summary(
    federation: Federation, effect: Effect, adjustment: Adjustment, others: OtherGraphs | None
) -> tuple[Effect, dict[Names, Contrast]]:
    pair = effect.outcome, effect.exposure
    sets = adjustment.sets or (others.worth_fitting(True)[:1] if others else [])
    found = {
        own: from_summary(federation, columns_named(federation, [*pair, *own])) for own in sets
    }
    levels, compared = (federation.levels.get(name, []) for name in pair)
    family = Logistic if len(levels) == 2 else Linear
    effect = msgspec.structs.replace(
        effect,
        measure=family.measure,
        event=repr(levels[1]) if family.gives_risks else None,
        reference=compared[0] if len(compared) == 2 else None,
        estimates=_for_each_option(adjustment, [found[names] for names in adjustment.sets]),
    )
    return effect, {names: own.contrasts[0] for names, own in found.items()}


def _for_each_option(adjustment: Adjustment, fitted: list[Estimate]) -> tuple[Estimate, ...]:
    """`fitted` has one for each option with a set. In the others the graph says no effect."""
    by_graph, each = Estimate((), 0, (), (Contrast("any change"),), by_graph=True), iter(fitted)
    return tuple(
        msgspec.structs.replace(
            by_graph if option.adjust_for is None else next(each), assuming=option.assuming
        )
        for option in adjustment.options
    )
