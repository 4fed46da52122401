"""From a question to an effect: choose the adjustment sets, estimate under each, and word it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from fedextend import options
from fedextend.caveats import Caveat
from fedextend.effects.adjusted import by_regression
from fedextend.effects.adjustment import Adjustment, Option, adjustment_for
from fedextend.effects.private import from_summary
from fedextend.effects.result import Contrast, Effect, Estimate, Interval
from fedextend.errors import OptionError, listed
from fedextend.federation.federation import Federation
from fedextend.graphs.claims import class_of
from fedextend.models.design import columns_named, family_of
from fedextend.models.fitting import collecting_caveats
from fedextend.models.regression import as_names
from fedextend.opening.federating import Tables


def estimate_effect(
    fed: Federation | Tables,
    exposure: str,
    outcome: str,
    graph: Any = None,
    adjust_for: Sequence[str] | str | None = None,
    *,
    per_site: bool = True,
) -> Effect:
    """Estimate by how much an exposure changes an outcome, always adjusting for the site.

    A continuous outcome gives a mean difference. One of two levels gives a difference in the risk
    of its second level, averaged over the complete rows, with the odds and risk ratios.

    Parameters
    ----------
    fed : Federation, or anything that `federate` takes
    exposure : str
        Each level is compared with the first. The effect of a continuous one is per unit.
    outcome : str
    graph : fitted estimator, Result, or graph of pgmpy, causal-learn or networkx, optional
        The adjustment set is taken from it. If it leaves the effect open or not identified, the
        result says so and its `estimate` is NaN.
    adjust_for : list of str, optional
        Your own set, in place of a graph. Nothing checks it for mediators or colliders.
    per_site : bool
        Whether to ask for each site's own estimate, where its policy allows that.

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
        pair = columns_named(federation, [outcome, exposure])
        result, cause = (federation.schema.columns[column] for column in pair)
        binary = len(result.levels) == 2 if federation.is_private else family_of(result).gives_risks
        if graph is None:
            adjustment = _given(federation, cause.name, result.name, adjust_for)
        else:
            adjustment = _from_graph(federation, cause.name, result.name, graph)
        alone = per_site and adjustment.status == "estimated"
        estimates = tuple(
            _estimate(federation, pair, option, alone) for option in adjustment.options
        )
    return Effect(
        exposure=cause.name,
        outcome=result.name,
        measure="risk difference" if binary else "mean difference",
        event=repr(result.levels[1]) if binary else None,
        status=adjustment.status,
        reason=adjustment.reason,
        estimates=estimates,
        caveats=tuple(caveats),
    )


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


def _from_graph(federation: Federation, exposure: str, outcome: str, graph: Any) -> Adjustment:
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
    return adjustment


def _estimate(
    federation: Federation, pair: tuple[int, ...], option: Option, per_site: bool
) -> Estimate:
    if option.adjust_for is None:
        nothing = Contrast("any change", Interval(0.0, 0.0, 0.0, 1.0))
        return Estimate((), 0, (), (nothing,), assuming=option.assuming, by_graph=True)
    names = [*(federation.schema.names[column] for column in pair), *option.adjust_for]
    columns = columns_named(federation, names)
    if federation.is_private:
        estimate = from_summary(federation, columns)
    else:
        estimate = by_regression(federation, columns, per_site)
    return msgspec.structs.replace(estimate, assuming=option.assuming)
