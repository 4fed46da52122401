"""The way to an effect: the question, a plan, its fits, and the `Effect`."""

from collections.abc import Sequence
from typing import Any

import msgspec

from fedextend import options
from fedextend.effects.fits import fit_under_budget, without_collinearity
from fedextend.effects.parts import Contrast, Estimate
from fedextend.effects.plan import note_graph, plan_for_set, plan_from_graph
from fedextend.effects.question import question_of
from fedextend.effects.result import Effect
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.models.noting import collecting_caveats, keep_caveats_on
from fedextend.opening.federating import Tables
from fedextend.protocol.codebook import Caption

# Where the graph itself says that there is no effect.
_BY_GRAPH = Estimate((), 0, (), (Contrast("any change"),), by_graph=True)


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
    target: str = "auto",
    doubly_robust: bool = True,
    complete_rows: bool = False,
) -> Effect:
    """Estimate by how much an exposure changes an outcome, always adjusting for the site.

    A continuous outcome gives a mean difference. One of two levels gives a difference in the risk
    of its second level, averaged over the people, with the odds and risk ratios.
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
        result says so and its `estimate` is NaN. A learned graph is read with the exposure before
        the outcome, unless its knowledge denies that.
    adjust_for : list of str, optional
        Your own set, in place of a graph. Nothing checks it for mediators or colliders.
    per_site : bool
        Whether to ask for each site's own estimate, where its policy allows that.
    reference : optional
        The level of the exposure that the others are compared with. By default its first that is
        not rare.
    by : str, optional
        A categorical column. The effect is also estimated within each of its levels.
    curved : list of str, optional
        Continuous columns that act along a curve. By default those that the graph's search found.
        One whose straight line clearly misfits is curved too, unless the list is empty.
    target : {"auto", "all", "exposed", "overlap"}
        Whose effect is wanted, if the exposure has levels. "auto" is everyone's, unless over 5% of
        the people could hardly have had one of the levels. Then it is that of those who could.
    doubly_robust : bool
        Whether to weight the rows by their propensity too. If not, the effect is that of the plain
        regression, which takes it to be the same for all.
    person_time, family, complete_rows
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
        earlier = federation.traffic.so_far()
        question = question_of(
            federation,
            exposure,
            outcome,
            graph,
            reference=reference,
            by=by,
            curved=curved,
            person_time=person_time,
            family=family,
            target=target,
            doubly_robust=doubly_robust,
            complete_rows=complete_rows,
        )
        if question.graph:
            plan = plan_from_graph(federation, question, question.graph)
        else:
            plan = plan_for_set(federation, question, adjust_for)
        used = {*question.pair, person_time, by}.union(*plan.identification.sets) - {None}
        keep_caveats_on(federation, caveats, {*map(federation.index_of, used)})
        if federation.policies.are_private:
            fits = fit_under_budget(federation, question, plan)
        else:
            plan, fits = without_collinearity(federation, question, plan, per_site)
        status, possible, reason = plan.identification
        others = plan.other_graphs
        over_graphs, leanings = others.weigh(fits.estimates) if others else (None, ())
        if question.graph:
            note_graph(federation, question, plan, bool(over_graphs))
    estimates = (
        msgspec.structs.replace(
            _BY_GRAPH if names is None else fits.estimates[names], assuming=assuming
        )
        for names, assuming in possible
    )
    schema, captions, model = federation.schema, federation.agreement.captions, question.model
    timed = schema.outcomes.get(model.outcome)
    of_time = captions.get(timed.stop.name, Caption()) if timed else Caption()
    return Effect(
        exposure=question.exposure,
        outcome=question.outcome,
        measure=fits.measure,
        event=fits.event,
        status=status,
        reason=reason,
        estimates=tuple(estimates),
        caveats=tuple(caveats),
        reference=fits.reference,
        person_time=None if model.person_time is None else schema.names[model.person_time],
        by=question.by,
        by_level=fits.by_level,
        by_pvalue=fits.by_pvalue,
        randomised=question.is_randomised,
        over_graphs=over_graphs,
        leanings=leanings,
        captions=dict(captions),
        time=of_time.title(timed.stop.name) if timed else "",
        competing=timed.competing_levels if timed else (),
        matched=schema.roles.matched.name if schema.roles.matched else None,
        queries=tuple(sorted(asked)),
        asked=federation.traffic.since(earlier),
        from_graph=question.graph is not None,
        time_unit=of_time.unit,
        patients=fits.patients,
        sites=tuple(federation.sites),
    )
