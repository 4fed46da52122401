"""Fits a model and its exposure's propensities, and again with curves where a line misfits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedextend.errors import PolicyError
from fedextend.federation.federation import Federation
from fedextend.federation.rounds import Ask, Task
from fedextend.models.design import Design, design_of
from fedextend.models.fitting import Fit, RedundantTermsError, carried_over, fit_of
from fedextend.models.model import Model
from fedextend.models.propensities import PairFit, fit_pair, pairs_of, steadied
from fedextend.models.scores import read_scores
from fedextend.protocol import queries
from fedextend.stats.covariance import score_pvalues
from fedextend.stats.curves import CURVED_DEGREES

# It is shared among a model's numbers.
_CLEAR_MISFIT = 0.001
_MOST_TESTED_NUMBERS = 50


def best_fit(
    federation: Federation, model: Model, with_propensities: bool = False, near: Fit | None = None
) -> Task[tuple[Fit, list[PairFit]]]:
    fit, pairs = yield from _fits(federation, model, with_propensities, near, [])
    curved = (yield from _misfits(fit, pairs)) if model.seeks_curves else set()
    if not curved:
        return fit, pairs
    model = replace(model, curved=model.curved | curved)
    try:
        return (yield from _fits(fit.design.federation, model, with_propensities, fit, pairs))
    except PolicyError as refusal:
        refusal.args = (
            f"{refusal} The model has curves, since a straight line clearly misfits. To do "
            "without, give curved=[] (--curved '').",
        )
        raise


def _fits(
    federation: Federation,
    model: Model,
    with_propensities: bool,
    near: Fit | None,
    near_pairs: list[PairFit],
) -> Task[tuple[Fit, list[PairFit]]]:
    design = yield from design_of(federation, model)
    try:
        return (yield from _fits_of(design, with_propensities, near, near_pairs))
    except RedundantTermsError as found:
        return (yield from _fits_of(found.design, with_propensities, near, near_pairs))


def _fits_of(
    design: Design, with_propensities: bool, near: Fit | None, near_pairs: list[PairFit]
) -> Task[tuple[Fit, list[PairFit]]]:
    tasks: list[Task[Any]] = [fit_of(design, near)]
    earlier = {fit.pair: fit.slopes for fit in near_pairs}
    for pair in pairs_of(design) if with_propensities else ():
        start = np.zeros(design.n_slopes)
        if near and pair in earlier:
            start[: len(design.terms)] = carried_over(near.design, earlier[pair], design)
        tasks.append(fit_pair(design, pair, start))
    fit, *pairs = yield from side_by_side(tasks)
    return fit, pairs


def _misfits(fit: Fit, pairs: list[PairFit]) -> Task[set[int]]:
    """The numbers whose curved terms the outcome or a propensity clearly needs, by score tests."""
    design = fit.design
    asked = [design.query(queries.Scores, fit.coefficients, added="curves")]
    asked += [
        design.query(queries.Scores, each.slopes, added="curves", exposed=0, pair=each.pair)
        for each in pairs
    ]
    columns = [asked[0].rows.terms[term].column for term in asked[0].straight]
    if not 0 < len(columns) <= _MOST_TESTED_NUMBERS:
        return set()
    answers, found = (yield Ask(design.federation, asked)), set()
    for query, answer in zip(asked, answers, strict=True):
        step, meat, *_ = read_scores(query, answer)
        step = steadied(step, 0 * step.gradient)
        pvalues = score_pvalues(step, meat, [len(CURVED_DEGREES)] * len(columns))
        found |= {
            c for c, p in zip(columns, pvalues, strict=True) if p < _CLEAR_MISFIT / len(columns)
        }
    return found


def side_by_side(tasks: Sequence[Task[Any]]) -> Task[list[Any]]:
    """As one task, for tasks that ask the same sites. A refusal ends them all."""
    outcomes: dict[int, Any] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while True:
        asks = {}
        for place, reply in replies.items():
            try:
                asks[place] = tasks[place].send(reply)
            except StopIteration as end:
                outcomes[place] = end.value
        if not asks:
            return [outcomes[place] for place in range(len(tasks))]
        federation = next(iter(asks.values())).federation
        totals = iter((yield Ask(federation, [q for ask in asks.values() for q in ask.queries])))
        replies = {place: [next(totals) for _ in ask.queries] for place, ask in asks.items()}
