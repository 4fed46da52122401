"""The effect under one adjustment set, from a model that a privacy budget paid for."""

import math

import numpy as np
from scipy import special

from fedextend import catalogue
from fedextend.arrays import Flags, Reals
from fedextend.effects.contrasts import along_curve, contrasts_of
from fedextend.effects.parts import Arm, CurvePoint, Estimate
from fedextend.effects.sensitivity import robustness_value
from fedextend.federation.federation import Federation
from fedextend.models.private.fitting import PrivateFit
from fedextend.models.private.tables import Arms
from fedextend.stats import curves
from fedextend.stats.covariance import Allowance
from fedextend.summary.private.denoising import CLEAR

# What an arm saw is shown if its events are so many times their noise.
_CLEAR_ARM = 5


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
    budgets = [site.budget for site in federation.policies.sites if site.budget]
    if has_arms and not _stand_clear(fit):
        text = (
            f"What each level of {fit.terms[0].variable!r} saw is not shown, since the privacy "
            "noise would swamp it."
        )
        federation.notes.add(catalogue.PRIVACY_NOISE.of(fit.terms[0].variable, text))
    people, robustness = round(arms.people.sum()), None
    if fit.family.is_least_squares:
        first = np.flatnonzero(errors)[0]
        robustness = robustness_value(estimates[first] / errors[first], people)
    return Estimate(
        tuple(schema.names[column] for column in fit.model.predictors[1:]),
        people,
        tuple(federation.sites),
        tuple(contrasts_of(fit, figures, allowance)),
        weighted=schema.is_weighted,
        curved=tuple(dict.fromkeys(term.variable for term in fit.terms if term.is_curved)),
        along_curve=tuple(along_curve(fit, slopes, spread, allowance)),
        arms=_arms(fit) if has_arms else (),
        event_share=_event_share(fit),
        robustness_value=robustness,
        budget=min((each.epsilon, each.delta) for each in budgets),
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
    if not _stand_clear(fit):
        if not (fit.family.is_least_squares or fit.family.gives_risks):
            return ()
        means = np.full(len(times), None)
    levels = [terms[0].reference, *(term.level for term in terms)]
    figures = zip(levels, arms.people.tolist(), means.tolist(), adjusted.tolist(), strict=True)
    return tuple(
        Arm(level, round(people), observed, expected, _curve(fit.arms, arm, fit.estimated))
        for arm, (level, people, observed, expected) in enumerate(figures)
        if not arm or fit.estimated[arm - 1]
    )


def _stand_clear(fit: PrivateFit) -> bool:
    """Whether each arm's noise is slight beside its events, or beside its outcomes' spread."""
    outcomes, times = fit.arms.outcomes, fit.arms.times
    shown = np.append(True, fit.estimated[: fit.exposed])
    totals, masses = outcomes.value[shown].sum(axis=1), times.value[shown].sum(axis=1)
    if fit.family.is_least_squares:
        totals = masses
    elif fit.family.gives_risks:
        totals = np.minimum(totals, masses - totals)
    noise = outcomes.deviation * math.sqrt(outcomes.value.shape[1])
    return bool(totals.min() > _CLEAR_ARM * noise)


def _curve(arms: Arms, arm: int, estimated: Flags) -> tuple[CurvePoint, ...]:
    """Each interval has a constant hazard of the event, and of those that compete with it.

    A hazard is d / r, for d events and r at risk on average. Its variance is that of a Poisson
    count plus that of both noises, and the risk's follows by the delta method. The curves end
    where the number at risk in some arm no longer stands clear of its noise.
    """
    shown = np.append(True, estimated[: len(arms.people) - 1])
    is_clear = (arms.times.value[shown] > CLEAR * arms.times.deviation).all(axis=0)
    steps = int(np.cumprod(is_clear).sum()) if arms.edges else 0
    at_risk, kinds = arms.times.value[arm, :steps], (arms.outcomes, arms.competing)
    counts = np.array([kind.value[arm, :steps] for kind in kinds])
    noises = np.array([[kind.deviation] for kind in kinds])
    # A running total that the noise has made to fall is held level.
    counts = np.diff(np.maximum.accumulate(counts.cumsum(axis=1).clip(0), axis=1), prepend=0)
    hazards = counts / at_risk
    variances = (counts + noises**2 + (hazards * arms.times.deviation) ** 2) / at_risk**2
    survival = np.exp(-hazards.sum(axis=0).cumsum())
    falls = -np.diff(survival, prepend=1)
    rises = falls * hazards[0] / np.maximum(hazards.sum(axis=0), 1e-300)
    risks, points = rises.cumsum(), []
    for step, risk in enumerate(risks.tolist()):
        later = risk - (risks - rises / 2)
        pulls = np.array([survival + falls / 2 - later, later])
        reach = 1.96 * math.sqrt((pulls**2 * variances)[:, : step + 1].sum())
        followed = max(round(at_risk[step] - counts[:, step].sum() / 2), 0)
        figures = float(survival[step]), followed, round(counts[0, step])
        ends = max(risk - reach, 0), min(risk + reach, 1)
        points.append(CurvePoint(arms.edges[step + 1], *figures, risk, *ends))
    return tuple(points)
