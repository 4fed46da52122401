"""The effect under one adjustment set, from a model that a privacy budget paid for."""

import math

import numpy as np
from scipy import special

from fedextend.arrays import Reals
from fedextend.effects.parts import Arm, CurvePoint, Estimate
from fedextend.effects.regression import _along_curve, _contrasts
from fedextend.effects.sensitivity import robustness_value
from fedextend.federation.federation import Federation
from fedextend.models.private.fitting import PrivateFit
from fedextend.stats import curves
from fedextend.stats.covariance import Allowance
from fedextend.summary.private.denoising import CLEAR


def estimate_of(federation: Federation, fit: PrivateFit) -> Estimate:
    exposed, schema, arms = fit.exposed, federation.schema, fit.arms
    slopes, spread = fit.coefficients[:exposed], fit.covariance[:exposed, :exposed]
    has_arms, compared = fit.terms[0].level is not None, np.eye(exposed)
    if not has_arms:
        # A curve is compared by its mean slope, over normal values.
        points = special.ndtri(np.linspace(0.005, 0.995, 100))
        compared = np.array(
            [[curves.slope_of(points, -t.code).mean() for t in fit.terms[:exposed]]]
        )
    estimates, errors = compared @ slopes, np.sqrt(np.diag(compared @ spread @ compared.T))
    figures = np.repeat(np.column_stack([estimates, errors])[:, None], 3, axis=1)
    if fit.family.gives_risks:
        figures[:, 1:] = _of_risks(fit, estimates, errors)
    allowance = Allowance(np.ones(exposed), fit.dof[:exposed])
    people, robustness = round(arms.people.sum()), None
    if fit.family.is_least_squares:
        first = np.flatnonzero(errors)[0]
        robustness = robustness_value(estimates[first] / errors[first], people)
    return Estimate(
        tuple(schema.names[column] for column in fit.model.predictors[1:]),
        people,
        tuple(federation.sites),
        tuple(_contrasts(fit, figures, allowance)),
        weighted=schema.is_weighted,
        curved=tuple(dict.fromkeys(term.variable for term in fit.terms if term.is_curved)),
        along_curve=tuple(_along_curve(fit, slopes, spread, allowance)),
        arms=_arms(fit) if has_arms else (),
        event_share=_event_share(fit),
        robustness_value=robustness,
        budget=min(
            (site.budget.epsilon, site.budget.delta)
            for site in federation.policies.sites
            if site.budget
        ),
    )


def _of_risks(fit: PrivateFit, slopes: Reals, errors: Reals) -> Reals:
    """As [level, (difference, log ratio), (estimate, error)], by the delta method.

    The variance of the log odds ratio of the mean risks is split between the two arms, as 1 / (n v)
    is for their people n and their v = risk (1 − risk).
    """
    assert fit.arms.risks
    (risks, relative), found = fit.arms.risks, np.zeros((len(slopes), 2, 2))
    if fit.terms[0].level is None:
        return found + risks[0] * np.array([slopes[0], math.hypot(errors[0], relative * slopes[0])])
    for place, (slope, error) in enumerate(zip(slopes, errors, strict=True)):
        pair = risks[[0, place + 1]]
        variances = pair * (1 - pair)
        parts = 1 / (fit.arms.people[[0, place + 1]] * variances)
        parts *= (np.diff(special.logit(pair))[0] / slope * error) ** 2 / parts.sum()
        changes = np.diff([pair, np.log(pair)])[:, 0]
        sampling = np.array([variances, 1 - pair]) ** 2 @ parts
        found[place] = np.column_stack([changes, np.sqrt(sampling + (relative * changes) ** 2)])
    return found


def _event_share(fit: PrivateFit) -> float | None:
    mean = fit.start.mean
    return (
        min(mean, 1 - mean) if fit.family.gives_risks else mean if fit.family.has_baseline else None
    )


def _arms(fit: PrivateFit) -> tuple[Arm, ...]:
    start, arms, terms = fit.start, fit.arms, fit.terms[: fit.exposed]
    outcomes, times = arms.outcomes.value.sum(axis=1), np.maximum(arms.times.value.sum(axis=1), 1)
    means, adjusted = outcomes / times, np.full(len(times), None)
    if fit.family.is_least_squares:
        shifts = np.append(0, fit.coefficients[: fit.exposed])
        everyone = (outcomes.sum() - times @ shifts) / times.sum() + shifts
        means, adjusted = start.centre + start.scale * np.array([means, everyone])
    elif arms.risks:
        means, adjusted = means.clip(0, 1), arms.risks.value
    else:
        means = (
            means.clip(0)
            * start.scale
            / (np.diff(arms.edges)[0] if arms.edges else start.time_unit)
        )
    levels = [terms[0].reference, *(term.level for term in terms)]
    figures = zip(levels, arms.people.tolist(), means.tolist(), adjusted.tolist(), strict=True)
    return tuple(
        Arm(level, round(people), observed, expected, _curve(fit, arm))
        for arm, (level, people, observed, expected) in enumerate(figures)
        if not arm or fit.estimated[arm - 1]
    )


def _curve(fit: PrivateFit, arm: int) -> tuple[CurvePoint, ...]:
    """exp(−Σ events / mean number at risk), while that number stands well above its noise."""
    events, at_risk = fit.arms.outcomes.value[arm], fit.arms.times.value[arm]
    points, hazard = [], 0.0
    for time, ended, people in zip(fit.arms.edges[1:], events, at_risk, strict=False):
        if people < CLEAR * fit.arms.times.deviation:
            break
        hazard += ended / people
        survival = min(math.exp(-hazard), points[-1].survival if points else 1)
        points.append(
            CurvePoint(time, survival, max(round(people - ended / 2), 0), max(round(ended), 0))
        )
    return tuple(points)
