"""Regression at a site."""

from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed, wide
from fedextend.site.answers.registry import answers
from fedextend.site.compute import propensity, regression
from fedextend.site.compute.model_rows import complete_rows, fitted, model_rows
from fedextend.site.gate import model_rules
from fedextend.site.gate.model_rules import (
    ON_MODELS,
    ON_STEPS,
    offers_regression,
    spread_propensities,
    wide_curves,
)
from fedextend.site.gate.rounding import coarse, model_sums, model_total, model_triangle, rough_sums
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.time_rules import coarse_intervals
from fedextend.site.table.sample import Sample
from fedextend.stats import covariance
from fedextend.stats.families import Cox

# Of one row's time in an interval of a life table. Finer would tell when a patient left.
_AT_RISK_STEP = 0.5


@answers(queries.ModelMargins, "regression", *ON_MODELS)
def model_margins(sample: Sample, query: queries.ModelMargins, seat: Seat) -> Integers:
    complete = complete_rows(sample, query, seat.policy.fewest_rows)
    rows = complete.rows
    events = sample.size(complete.flagging(complete.follow_up.event)) if complete.follow_up else 0
    found = [complete.eligible, rows, sample.size(complete.kept), events, len(complete.doubts)]
    if complete.follow_up:
        follow_up = complete.follow_up.among(slice(rows))
        people, _ = complete.people_and_clusters(np.full(rows, True))
        landmarks = follow_up.landmarks(max(seat.policy.min_cell, 3))
        found += [people, int(follow_up.event.sum()), *(rows * place for place in landmarks)]
    # What is constant within matched sets is matched on, and needs no term.
    firsts = np.zeros(1, int)
    if sample.matched_sets is not None:
        _, starts, places = np.unique(
            sample.matched_sets[complete.kept], return_index=True, return_inverse=True
        )
        firsts = starts[places]
    for column, of_copies in complete.values.items():
        values = of_copies[:rows]
        found.append(int((values != values[firsts]).any()))
        levels = sample.schema.levels[column]
        if levels:
            found += np.bincount(values.astype(int), minlength=levels).tolist()
            found += [sample.size(complete.flagging(values == level)) for level in range(levels)]
        else:
            total, squares = rough_sums(values)
            of_mean = total**2 / rows
            found += wide([total, of_mean, squares - of_mean])
    if sample.schema.is_weighted:
        found += wide([model_total(complete.weights)])
    return np.array(found, np.int64)


@answers(queries.Scores, "regression", *ON_STEPS)
def scores(sample: Sample, query: queries.Scores, seat: Seat) -> Integers:
    sections = _score_test(sample, query, seat) if query.added else _sections(sample, query, seat)
    return np.concatenate([np.ravel(section) for section in sections]).astype(np.int64)


def _sections(sample: Sample, query: queries.Scores, seat: Seat) -> Iterator[Integers]:
    """In the order of `Scores.sections`."""
    model, fit = fitted(sample, query, seat.policy.fewest_rows)
    rows = len(fit.predictor)
    yield model_triangle(fit.step().bordered(), rows)
    if query.products:
        slopes = regression.exposure_slopes(model, query)
        meat, risks = regression.sandwich(model, fit, query.jumps[: query.exposed], slopes)
        yield model_triangle(meat / query.cluster_size, rows)
        if len(risks):
            yield model_sums(risks, np.append(fit.x.std(axis=0), 1))
        if query.exposure_is_curved:
            yield model_sums(model.rows.weights @ slopes, model.rows.weights.mean())
    if query.interaction:
        rank, *matrices = regression.interaction(model, fit, query.exposed)
        yield np.array([rank])
        yield from (model_triangle(matrix, rows) for matrix in matrices)
    if query.leverages is not None:
        sums = covariance.leverages(fit, model.clusters, query.leverages)
        # To about three digits.
        yield model_sums(sums, sums * 2.0**12)
    if query.arms:
        yield np.array(wide(map(model_total, regression.arms(model, fit, query))))
    unit = model.sampling.mean()
    if query.pair:
        scarce = propensity.scarce_rows(fit, model.sampling, query.pair.scarce)
        # To about a tenth of a row.
        yield model_sums(scarce.sum(), unit * 2.0**18)
    if query.balance:
        yield model_sums(model.population.sum(), unit)
        yield model_sums(*regression.balance(model, query))
    if query.between_sites:
        sums = regression.between_sites(model, query)
        yield np.array([sums.any()])
        # To about five digits.
        yield model_sums(sums, np.abs(sums) * 2.0**6)


def _score_test(sample: Sample, query: queries.Scores, seat: Seat) -> Iterator[Integers]:
    model, fit = fitted(sample, query, seat.policy.fewest_rows)
    if query.added == "drift":
        assert isinstance(fit, Cox)
        step, row_scores = fit.drifting(query.n_added)
        meat = model.products(row_scores)
    else:
        wider = regression.with_curves(model, query, model_rules.may_curve(sample, query, seat))
        step, meat = wider.step(), model.products_of(wider)
    for matrix in (step.bordered(), meat / query.cluster_size):
        yield model_triangle(matrix, len(fit.predictor))


@answers(
    queries.OwnEffects, "per_site", offers_regression, *ON_MODELS, wide_curves, spread_propensities
)
def own_effects(sample: Sample, query: queries.OwnEffects, seat: Seat) -> Integers:
    model = model_rows(sample, query, seat.policy.fewest_rows)
    dof, contrasts = regression.own_contrasts(model, query)
    slots = np.zeros((seat.n_sites, query.item_size(1)), np.int64)
    slots[seat.position] = [model.complete.rows, dof, *to_fixed(contrasts.ravel())]
    return slots


@answers(queries.LifeTable, "regression", *ON_MODELS, wide_curves, coarse_intervals)
def life_table(sample: Sample, query: queries.LifeTable, seat: Seat) -> Integers:
    if not model_rules.has_rows_for(sample, query, seat, query.n_arms * len(query.ends)):
        return np.zeros(query.item_size(1), np.int64)
    complete, ends = complete_rows(sample, query, seat.policy.fewest_rows), np.array(query.ends)
    assert complete.follow_up
    weights, arms = complete.weights / query.rows.weight_unit, complete.arms(query)
    # An imputed row is counted once, in the arm of its first copy.
    once, unit = (np.arange(len(weights)) < complete.rows) * 1.0, weights.mean()
    scatters = np.zeros((query.n_arms, 2), np.int64)
    counts, tables = np.zeros((2, query.n_arms, 3, len(ends)), np.int64)
    for arm in np.unique(arms):
        in_arm, step = arms == arm, _AT_RISK_STEP * unit
        follow_up, of_rows = complete.follow_up.among(in_arm), weights[in_arm]
        clusters = None if complete.clusters is None else complete.clusters[in_arm]
        scatters[arm] = coarse(follow_up.scatter(of_rows, clusters), seat, step)
        counts[arm, :2] = follow_up.events_by(ends, once[in_arm])
        counts[arm, 2] = follow_up.at_risk(ends, once[in_arm])
        tables[arm, :2] = model_sums(follow_up.events_by(ends, of_rows), unit)
        tables[arm, 2] = coarse(follow_up.effective_at_risk(ends, of_rows), seat, step)
    return np.concatenate([[complete.rows], scatters, counts, tables], axis=None)
