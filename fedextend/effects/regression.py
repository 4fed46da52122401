"""The effect under one adjustment set, by regression."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy import stats

from fedextend.arrays import Reals
from fedextend.effects import arms
from fedextend.effects.contrasts import along_curve, contrasts_of
from fedextend.effects.curves import life_tables_of
from fedextend.effects.parts import (
    MOST_SCARCE,
    Balance,
    Estimate,
    Interval,
    RandomEffects,
    SiteContrast,
)
from fedextend.effects.sensitivity import robustness_value
from fedextend.effects.small_counts import fit_to_show
from fedextend.errors import SchemaError
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import among_the_willing
from fedextend.federation.rounds import Task
from fedextend.models.design import Design
from fedextend.models.fitting import Fit, reweighted
from fedextend.models.inference import Errors, errors_of
from fedextend.models.model import Model
from fedextend.models.propensities import PairFit, weights_for
from fedextend.models.scores import ScoreTotals, read_scores
from fedextend.models.selection import best_fit, side_by_side
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats import covariance, newton
from fedextend.stats.covariance import Allowance
from fedextend.stats.random_effects import paule_mandel

_FEWEST_RANDOM_SITES = 3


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
    aim: str | None,
    per_site: bool = False,
    described: bool = True,
    near: Fit | None = None,
) -> Task[Fitted]:
    """The exposure is the model's first predictor. `aim` is the target that was asked for.

    A regression that is weighted by the propensity, and averaged over the target, is right if
    either model is (Robins et al., 2007). It gives the means and risks. The model's own ratio is
    that of the plain fit where the target is everyone, and else of the weighted one.

    Unless `described`, nothing is asked for but what the contrasts need: no arms, no survival
    curves and no tests. A fit that is `near` this one saves steps.
    """
    # Cases and controls were sampled by their outcome, so they tell of no risk or propensity.
    is_sample = not model.family.is_matched
    plain, pairs = yield from best_fit(federation, model, aim is not None and is_sample, near)
    design, family = plain.design, plain.design.family
    scarce_share = max((pair.scarce_share for pair in pairs), default=None)
    target = _target(design, aim, pairs)
    has_arms = described and design.terms[0].level is not None
    life_tables = life_tables_of(plain) if has_arms else []
    weighted, more = plain, []
    if pairs:
        propensity = weights_for(design, pairs, target)
        if target != "all" or family.is_least_squares or family.gives_risks:
            weighted = yield from reweighted(plain, propensity)
        elif described:
            unfitted = replace(design, propensity=propensity)
            more = [unfitted.query(queries.Scores, plain.coefficients, balance=True)]
    conditional = plain if target == "all" else weighted
    tasks = [_read(weighted, described, conditional is weighted, life_tables, more)]
    if conditional is not weighted and (described or family.gives_risks):
        tasks.append(_read(conditional, described, True, [], [], with_arms=False))
    found = yield from side_by_side(tasks)
    averaged, of_model = found[0], found[-1]
    contrasts = averaged.estimate.contrasts
    if family.gives_risks:
        odds = {each.level: each.odds_ratio for each in of_model.estimate.contrasts}
        contrasts = tuple(
            msgspec.structs.replace(c, odds_ratio=odds.get(c.level)) for c in contrasts
        )
    asks_sites = per_site and described and design.model.site_intercepts
    estimate = msgspec.structs.replace(
        of_model.estimate,
        contrasts=contrasts,
        arms=averaged.estimate.arms,
        balance=averaged.estimate.balance,
        by_site=(yield from _by_site(conditional.design)) if asks_sites else (),
        target=target,
        doubly_robust=weighted is not plain,
        scarce_share=scarce_share,
    )
    return (of_model if family.gives_risks else averaged)._replace(estimate=estimate, fit=plain)


def _target(design: Design, aim: Any, pairs: list[PairFit]) -> queries.Target:
    if aim in ("exposed", "overlap") and design.family.is_matched:
        raise SchemaError("Matched sets give one odds ratio for all. Leave the target out.")
    if aim in ("exposed", "overlap") and not pairs:
        raise SchemaError(
            f"The target {aim!r} needs a propensity, and {design.terms[0].variable!r} has no two "
            "levels with people enough for one. Merge levels, or leave the target out."
        )
    if aim == "auto":
        return "overlap" if any(pair.scarce_share > MOST_SCARCE for pair in pairs) else "all"
    return aim or "all"


def _read(
    fit: Fit,
    described: bool,
    tested: bool,
    life_tables: list[queries.LifeTable],
    more: list[queries.Scores],
    with_arms: bool = True,
) -> Task[Fitted]:
    """One round for the figures of a fit. If `tested`, its sites are compared. `more` may ask for
    the balance under weights that the fit does not have.
    """
    design, exposed = fit.design, fit.design.exposed
    federation, model = design.federation, design.model
    within = described and tested and model.site_intercepts
    with_arms = with_arms and not design.family.is_matched
    has_arms = described and with_arms and design.terms[0].level is not None
    errors = yield from errors_of(
        fit,
        [*more, *life_tables],
        described,
        corrected=not design.has_model_errors,
        products=True,
        interaction=within,
        arms=has_arms,
        balance=design.propensity is not None,
        between_sites=within and len(federation.roster) >= _FEWEST_RANDOM_SITES,
    )
    scores, step = errors.scores, errors.scores.step
    balanced = read_scores(more[0], errors.more.pop(0)) if more else scores
    population = scores.population or design.rows
    allowance = errors.allowance or _allowance_for_rows(design, design.rows, design.dof)
    meat = step.information if design.has_model_errors else scores.meat
    # A curved exposure is compared by its mean slope over the rows.
    compared = scores.slopes[None] / design.rows if len(scores.slopes) else np.eye(exposed)
    figures = covariance.contrasts(fit.coefficients, step, meat, scores.risks, compared, population)
    slopes = (fit.coefficients + step.move())[:exposed]
    spread = step.sandwich(meat[: design.width, : design.width])[:exposed, :exposed]
    pvalue, i_squared = _heterogeneity(design, errors, spread) if within else (None, None)
    estimate = Estimate(
        tuple(federation.schema.names[column] for column in model.predictors[1:]),
        design.rows,
        tuple(design.federation.sites),
        tuple(contrasts_of(design, figures, allowance)),
        pvalue,
        i_squared,
        clusters=design.clusters if design.is_clustered else None,
        compares_sites=design.compares_sites,
        weighted=federation.schema.is_weighted,
        curved=design.variables(term.is_curved for term in design.terms),
        along_curve=tuple(along_curve(design, slopes, spread, allowance)),
        arms=fit_to_show(
            design, arms.read(design, scores.arms, population, life_tables, errors.more)
        )
        if has_arms
        else (),
        event_share=_event_share(design),
        robustness_value=_robustness(design, step, slopes, compared[0]),
        balance=tuple(_balance(design, balanced.balance)),
        random_effects=_random_effects(design, scores),
        imputed=design.margins.imputed,
        recurrent=arms.is_recurrent(design),
        model_errors=design.has_model_errors,
    )
    units = design.units[: len(compared)]
    scaled = compared * (units * allowance.widening[: len(compared)])[:, None]
    dof = allowance.dof[:exposed].min()
    return Fitted(estimate, fit, figures[:, 0, 0] * units, scaled @ spread @ scaled.T, dof)


def _balance(design: Design, totals: Reals) -> Iterator[Balance]:
    """A difference of means over the root of the two arms' mean variance, before any weighting."""
    if not len(totals):
        return
    plain, squares, weighted = (totals[..., 1:] / totals[..., :1]).transpose(1, 0, 2)
    variances = np.maximum(squares - plain**2, 1e-12)
    for arm, exposed in enumerate(design.terms[: design.exposed], 1):
        spreads = np.sqrt((variances[arm] + variances[0]) / 2)
        before, after = ((means[arm] - means[0]) / spreads for means in (plain, weighted))
        for place, term in list(enumerate(design.terms))[design.exposed :]:
            gaps = float(before[place]), float(after[place])
            yield Balance(term.name, exposed.level, *gaps, term.variable, term.level)


def _random_effects(design: Design, scores: ScoreTotals) -> RandomEffects | None:
    """Of the first comparison. The prediction has the variance τ² plus that of the mean."""
    sites = scores.estimating_sites
    if sites < _FEWEST_RANDOM_SITES:
        return None
    mean, error, tau = paule_mandel(queries.BETWEEN_VARIANCES, scores.between_sites, sites)
    unit, is_ratio = float(design.units[0]), not design.family.is_least_squares
    of_mean, of_site = (
        Interval.around(mean, spread, stats.norm, unit, is_ratio).points
        for spread in (error, float(np.hypot(error, tau)))
    )
    return RandomEffects(of_mean[0], of_mean[1:], of_site[1:], tau * unit, sites)


def _event_share(design: Design) -> float | None:
    if design.family.gives_risks:
        return min(design.centre, 1 - design.centre)
    follow_up = design.margins.follow_up
    return min(follow_up.events / follow_up.people, 1.0) if follow_up else None


def _robustness(design: Design, step: newton.Step, slopes: Reals, compared: Reals) -> float | None:
    if not design.family.is_least_squares:
        return None
    bread = step.bread[: design.exposed, : design.exposed]
    variance = compared @ bread @ compared * step.deviance / design.dof
    return robustness_value(compared @ slopes / np.sqrt(variance), design.dof)


def _allowance_for_rows(design: Design, rows: int, dof: int) -> Allowance:
    """Residuals are smaller than errors, so these are widened by √(rows / dof) (HC1)."""
    by_t = design.family.is_least_squares or not design.rows_are_alike
    widening = 1.0 if design.has_model_errors else np.sqrt(rows / dof)
    return Allowance(*np.outer([widening, dof if by_t else np.inf], np.ones(design.exposed)))


def _heterogeneity(
    design: Design, errors: Errors, spread: Reals
) -> tuple[float | None, float | None]:
    """The p-value of the score statistic Q of exposure × site, and I² = max(1 - dof / Q, 0).

    They need two sites at which the exposure varies.
    """
    exposed = design.exposed
    dof = errors.scores.interaction_rank - exposed
    if dof < 1:
        return None, None
    whole, explained = errors.scores.interaction
    statistic = newton.interaction_statistic(whole, explained, exposed)
    if not design.follows_likelihood or design.family.is_count:
        # The likelihood misjudges these rows, by about as much as it does the slopes' variance.
        by_model = np.diag(newton.Step.of(whole).bread)[:exposed]
        widening = errors.allowance.widening[:exposed] if errors.allowance else 1
        statistic /= float(np.mean(np.diag(spread) * widening**2 / by_model))
    return float(stats.chi2.sf(statistic, dof)), 1 - dof / max(statistic, dof)


def _by_site(design: Design) -> Task[tuple[SiteContrast, ...]]:
    """One round, among the sites whose policies let their own estimates be shown."""
    query = design.query(queries.OwnEffects, np.zeros(design.width))
    answered = yield from among_the_willing(design.federation, query)
    if answered is None:
        return ()
    federation, total = answered
    slots = total.reshape(len(federation.roster), -1)
    return tuple(
        SiteContrast(site, int(slot[0]), contrast)
        for site, slot in zip(federation.roster, slots, strict=True)
        if slot[1]
        for contrast in contrasts_of(
            design, from_fixed(slot[2:]).reshape(-1, 3, 2), _allowance_for_rows(design, *slot[:2])
        )
    )
