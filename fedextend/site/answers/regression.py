"""Regression at a site."""

from fractions import Fraction

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.site.answers.moments import wide
from fedextend.site.answers.registry import answers
from fedextend.site.compute import regression
from fedextend.site.compute.model_rows import Design, complete_rows, design_of, fitted
from fedextend.site.gate import model_rules
from fedextend.site.gate.model_rules import ON_MODELS, ON_STEPS, offers_regression, wide_curves
from fedextend.site.gate.rounding import coarse, model_sums, model_total, model_triangle, rough_sums
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample
from fedextend.stats import covariance
from fedextend.stats.families import Cox
from fedextend.stats.newton import Step

# Of one row's time in an interval of a life table. Finer would tell when a patient left.
_AT_RISK_STEP = 0.5


@answers(queries.CompleteMargins, "regression", *ON_MODELS)
def complete_margins(sample: Sample, query: queries.CompleteMargins, seat: Seat) -> Integers:
    complete = complete_rows(sample, query)
    found = [complete.eligible, complete.values.shape[1]]
    for levels, values in zip(sample.schema.levels[query.columns[0]], complete.values, strict=True):
        if levels:
            found += np.bincount(values.astype(int), minlength=levels).tolist()
        else:
            total, squares = rough_sums(values)
            of_mean = total**2 / Fraction(len(values))
            found += wide([total, of_mean, squares - of_mean])
    return np.array(found, np.int64)


@answers(queries.CompleteSizes, "regression", *ON_MODELS)
def complete_sizes(sample: Sample, query: queries.CompleteSizes, seat: Seat) -> Integers:
    complete = complete_rows(sample, query)
    events = sample.size(complete.flagging(complete.follow_up.event)) if complete.follow_up else 0
    found = [sample.size(complete.kept), events]
    for levels, values in zip(sample.schema.levels[query.columns[0]], complete.values, strict=True):
        found.append(int(values.min() < values.max()))
        found += [sample.size(complete.flagging(values == level)) for level in range(levels)]
    mass = wide([model_total(complete.weights)]) if sample.schema.is_weighted else []
    return np.array(found + mass, np.int64)


@answers(queries.NewtonStep, "regression", *ON_STEPS)
def newton_step(sample: Sample, query: queries.NewtonStep, seat: Seat) -> Integers:
    _, fit = fitted(sample, query)
    return model_triangle(fit.step().bordered(), len(fit.x))


@answers(queries.Sandwich, "regression", *ON_STEPS)
def sandwich(sample: Sample, query: queries.Sandwich, seat: Seat) -> Integers:
    design, fit = fitted(sample, query)
    slopes = regression.exposure_slopes(design, query)
    meat, risks = regression.sandwich(design, fit, query.jumps[: query.exposed], slopes)
    parts = [model_triangle(meat / query.cluster_size, len(fit.x))]
    if len(risks):
        parts.append(model_sums(risks, np.append(fit.x.std(axis=0), 1)).ravel())
    if query.exposure_is_curved:
        parts.append(model_sums(design.rows.weights @ slopes, design.rows.weights.mean()))
    return np.concatenate(parts)


@answers(queries.SiteInteraction, "regression", *ON_STEPS)
def site_interaction(sample: Sample, query: queries.SiteInteraction, seat: Seat) -> Integers:
    design, fit = fitted(sample, query)
    rank, *matrices = regression.interaction(design, fit, query.exposed)
    return np.concatenate([[rank], *(model_triangle(matrix, len(fit.x)) for matrix in matrices)])


@answers(queries.OwnEffects, "per_site", offers_regression, *ON_MODELS, wide_curves)
def own_effects(sample: Sample, query: queries.OwnEffects, seat: Seat) -> Integers:
    design = design_of(sample, query)
    dof, contrasts = regression.own_contrasts(design, query)
    slots = np.zeros((seat.n_sites, query.item_size(1)), np.int64)
    slots[seat.position] = [len(design.rows.y), dof, *to_fixed(contrasts.ravel())]
    return slots


@answers(queries.Leverages, "regression", *ON_STEPS)
def leverages(sample: Sample, query: queries.Leverages, seat: Seat) -> Integers:
    design, fit = fitted(sample, query)
    sums = covariance.leverages(fit, design.clusters, query.bread)
    # To about three digits.
    return model_sums(sums, sums * 2.0**12)


@answers(queries.Arms, "regression", *ON_STEPS)
def arms(sample: Sample, query: queries.Arms, seat: Seat) -> Integers:
    return np.array(wide(map(model_total, regression.arms(*fitted(sample, query), query))))


@answers(queries.Misfit, "regression", *ON_STEPS)
def misfit(sample: Sample, query: queries.Misfit, seat: Seat) -> Integers:
    design, tested = fitted(sample, query)[0], model_rules.may_curve(sample, query, seat)
    wider = regression.with_curves(design, query, tested)
    return _score_tests(design, query, wider.step(), wider.row_scores)


@answers(queries.HazardDrift, "regression", *ON_STEPS)
def hazard_drift(sample: Sample, query: queries.HazardDrift, seat: Seat) -> Integers:
    design, fit = fitted(sample, query)
    assert isinstance(fit, Cox)
    return _score_tests(design, query, *fit.drifting(query.added))


@answers(queries.LifeTable, "regression", *ON_MODELS, wide_curves)
def life_table(sample: Sample, query: queries.LifeTable, seat: Seat) -> Integers:
    if not model_rules.has_rows_for(sample, query, seat, query.n_arms * query.intervals):
        return np.zeros(query.item_size(1), np.int64)
    design = design_of(sample, query)
    complete, weights = design.complete, design.rows.weights
    found, unit = [sample.size(complete.kept)], weights.mean()
    for ends, stays, shares in regression.life_table(design, query):
        found += [sample.size(complete.flagging(flags)) for flags in (ends, stays)]
        found.append(int(model_sums(weights @ ends, unit)))
        found.append(int(coarse(weights @ shares, seat, _AT_RISK_STEP * unit)))
    return np.array(found)


def _score_tests(design: Design, query: queries.ScoreTests, step: Step, scores: Reals) -> Integers:
    meat = covariance.score_products(scores, design.clusters) / query.cluster_size
    return np.concatenate([model_triangle(part, len(scores)) for part in (step.bordered(), meat)])
