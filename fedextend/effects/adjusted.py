"""The effect under one adjustment set, by regression."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import stats

from fedextend.arrays import Reals
from fedextend.effects import arms
from fedextend.effects.parts import Contrast, Estimate, Interval, SiteContrast
from fedextend.effects.sensitivity import robustness_value
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import among_the_willing
from fedextend.federation.rounds import Task
from fedextend.models.design import Design
from fedextend.models.fitting import Fit, fit_of
from fedextend.models.inference import Errors, errors_of
from fedextend.models.model import Model
from fedextend.models.terms import Term
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats import covariance, curves, newton
from fedextend.stats.covariance import Allowance

# The points of a curved exposure that are compared with its mean, in standard deviations.
_CURVE_POINTS = (-1.0, 1.0)


class Fitted(NamedTuple):
    """`slopes` has one for each contrast, on the model's own scale. `covariance` is theirs."""

    estimate: Estimate
    fit: Fit
    slopes: Reals
    covariance: Reals
    dof: float

    @property
    def design(self) -> Design:
        return self.fit.design


def by_regression(
    federation: Federation,
    model: Model,
    per_site: bool = False,
    described: bool = True,
    near: "Fitted | None" = None,
) -> Task[Fitted]:
    """The exposure is the model's first predictor.

    Unless `described`, nothing is asked for but what the contrasts need: no arms, no survival
    curves and no tests. A fit that is `near` this one saves steps.
    """
    fit = yield from fit_of(federation, model, near and near.fit)
    design, at, exposed = fit.design, fit.coefficients, fit.design.exposed
    within = described and design.model.site_intercepts
    has_arms = described and design.terms[0].level is not None
    life_tables = arms.life_tables(fit) if has_arms else []
    errors = yield from errors_of(
        fit, life_tables, described, products=True, interaction=within, arms=has_arms
    )
    scores, allowance = errors.scores, errors.allowance or _allowance_for_rows(design, design.rows)
    step = scores.step
    meat = step.information if design.family.has_baseline and design.rows_are_alike else scores.meat
    compared = scores.slopes[None] / design.rows if len(scores.slopes) else np.eye(exposed)
    figures = covariance.contrasts(at, step, meat, scores.risks, compared, design.rows)
    units = np.array([_unit(design, term) for term in design.terms[: len(compared)]])
    spread = covariance.sandwich_covariance(step, meat[: len(at), : len(at)])[:exposed, :exposed]
    pvalue, i_squared = _heterogeneity(design, errors, spread) if within else (None, None)
    names = federation.schema.names
    estimate = Estimate(
        tuple(names[column] for column in model.predictors[1:]),
        design.rows,
        tuple(design.federation.sites),
        tuple(_contrasts(design, figures, allowance)),
        pvalue,
        i_squared,
        tuple((yield from _by_site(design))) if per_site and within else (),
        clusters=design.clusters if design.is_clustered else None,
        compares_sites=design.compares_sites,
        weighted=federation.schema.is_weighted,
        curved=tuple(dict.fromkeys(term.variable for term in design.terms if term.is_curved)),
        along_curve=tuple(_along_curve(design, (at + step.move())[:exposed], spread, allowance)),
        arms=arms.read(design, scores.arms, life_tables, errors.more) if has_arms else (),
        event_share=_event_share(design),
        robustness_value=_robustness(fit, step, compared[0]),
    )
    scaled = compared * (units * allowance.widening[: len(compared)])[:, None]
    dof = allowance.dof[:exposed].min()
    return Fitted(estimate, fit, figures[:, 0, 0] * units, scaled @ spread @ scaled.T, dof)


def _event_share(design: Design) -> float | None:
    if design.family.gives_risks:
        return min(design.centre, 1 - design.centre)
    return design.margins.events / design.margins.people if design.family.has_baseline else None


def _robustness(fit: Fit, step: newton.Step, compared: Reals) -> float | None:
    design, exposed = fit.design, fit.design.exposed
    if not design.family.is_least_squares:
        return None
    spread = covariance.model_covariance(step, step.deviance / design.dof)[:exposed, :exposed]
    slope = compared @ (fit.coefficients + step.move())[:exposed]
    return robustness_value(float(slope / np.sqrt(compared @ spread @ compared)), design.dof)


def _allowance_for_rows(design: Design, rows: int, dof: int | None = None) -> Allowance:
    """Residuals are smaller than errors, by the parameters that were fitted (HC1)."""
    dof = dof or design.dof
    if design.family.has_baseline and design.rows_are_alike:
        return Allowance.alike(design.exposed)
    by_t = design.family.is_least_squares or not design.rows_are_alike
    return Allowance.alike(design.exposed, np.sqrt(rows / dof), dof if by_t else np.inf)


def _unit(design: Design, term: Term) -> float:
    return (design.scale if design.family.is_least_squares else 1) / term.scale


def _interval(figure: Reals, unit: float, allowance: Allowance, term: int, ratio: bool) -> Interval:
    (estimate, error), null = figure, allowance.null(term)
    points = (estimate + np.array([0, -1, 1]) * null.isf(0.025) * error) * unit
    point, low, high = (np.exp(points.clip(-700, 700)) if ratio else points).tolist()
    return Interval(point, low, high, float(2 * null.sf(abs(estimate) / error)))


def _of_slope(design: Design, name: str, slope: Interval) -> Contrast:
    if design.family.is_least_squares:
        return Contrast(name, slope)
    if design.family.slope_measure == "odds ratio":
        return Contrast(name, odds_ratio=slope)
    return Contrast(name, ratio=slope)


def _contrasts(design: Design, figures: Reals, allowance: Allowance) -> list[Contrast]:
    """In the columns' own units. Those without a standard error could not be estimated."""
    found, is_ratio = [], not design.family.is_least_squares
    per_unit = "per unit on average" if design.exposed > 1 else "per unit"
    for k, (slope, difference, log_ratio) in enumerate(figures):
        if not (slope[1] and difference[1]):
            continue
        term = design.terms[k]
        is_level, unit = term.level is not None, _unit(design, term)
        name = f"{term.level!r} against {term.reference!r}" if is_level else per_unit
        of_slope = _interval(slope, unit, allowance, k, is_ratio)
        if design.family.gives_risks:
            of_risks = _interval(difference, 1 if is_level else unit, allowance, k, False)
            ratio = _interval(log_ratio, 1, allowance, k, True) if is_level else None
            found.append(Contrast(name, of_risks, of_slope, ratio, level=term.level))
        else:
            found.append(replace(_of_slope(design, name, of_slope), level=term.level))
    return found


def _along_curve(
    design: Design, slopes: Reals, spread: Reals, allowance: Allowance
) -> list[Contrast]:
    """A mean slope can be nil where the curve is steep on both sides."""
    terms, linear, found = design.terms[: design.exposed], design.family.is_least_squares, []
    mean, scale = terms[0].centre, terms[0].scale
    digits = 1 - int(np.floor(np.log10(scale)))
    for z in _CURVE_POINTS if terms[-1].is_curved else ():
        # Round values, so that the figure is for the very ones that it names.
        ends = np.round([mean + z * scale, mean], digits) + 0.0
        rise = np.array([curves.term_of((ends - mean) / scale, -t.code) @ [1, -1] for t in terms])
        figure = np.array([rise @ slopes, np.sqrt(rise @ spread @ rise)])
        interval = _interval(figure, design.scale if linear else 1, allowance, 0, not linear)
        found.append(_of_slope(design, f"{ends[0]:.12g} against {ends[1]:.12g}", interval))
    return found


def _heterogeneity(
    design: Design, errors: Errors, spread: Reals
) -> tuple[float, float] | tuple[None, None]:
    """The p-value of exposure × site, and I². They need two sites at which the exposure varies."""
    exposed = design.exposed
    dof = errors.scores.interaction_rank - exposed
    if dof < 1:
        return None, None
    whole, explained = errors.scores.interaction
    statistic = newton.interaction_statistic(whole, explained, exposed)
    if errors.allowance or design.family.is_count:
        # The likelihood misjudges these rows, by about as much as it does the slopes' variance.
        by_model = np.diag(np.linalg.inv(whole[:-1, :-1]))[:exposed]
        widening = errors.allowance.widening[:exposed] if errors.allowance else 1
        statistic /= float(np.mean(np.diag(spread) * widening**2 / by_model))
    return float(stats.chi2.sf(statistic, dof)), 1 - dof / max(statistic, dof)


def _by_site(design: Design) -> Task[list[SiteContrast]]:
    """One round, among the sites whose policies let their own estimates be shown."""
    query = design.query(queries.OwnEffects, np.zeros(design.width))
    answered = yield from among_the_willing(design.federation, query)
    if answered is None:
        return []
    federation, total = answered
    slots = total.reshape(len(federation.roster), -1)
    return [
        SiteContrast(site, int(slot[0]), contrast)
        for site, slot in zip(federation.roster, slots, strict=True)
        if slot[1]
        for contrast in _contrasts(
            design, from_fixed(slot[2:]).reshape(-1, 3, 2), _allowance_for_rows(design, *slot[:2])
        )
    ]
