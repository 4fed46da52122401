"""Each person's part of a model's private sums.

It depends on that person's rows alone, and no value can cause an error. No row is dropped: one
that lacks a value has no weight.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from fedextend.arrays import Integers, Reals
from fedextend.protocol import queries
from fedextend.site.compute.personal import life_cells, row_shares, sampling_weights
from fedextend.site.compute.terms import standardised, terms_of
from fedextend.site.table.sample import Sample
from fedextend.stats.covariance import by_cluster

# What to clip and add up: a vector for each line, and the person to whom each line belongs.
Lines = tuple[Reals, Integers | None]


class _Rows(NamedTuple):
    """`outcomes` and `times` are [row, interval]."""

    x: Reals
    outcomes: Reals
    times: Reals
    # The row's share of its person, and its weight in the sums.
    shares: Reals
    weights: Reals


def of_step(sample: Sample, query: queries.Scores, slot: int) -> dict[str, Lines]:
    """The scores w r z and the information's roots √(w v) z, for a residual r of variance v."""
    bounds, rows = query.bounds, _read(sample, query)
    assert bounds
    is_first = np.arange(bounds.intervals) == 0
    row, interval = np.nonzero((rows.times > 0) | is_first)
    people = sample.clusters
    if bounds.edges:
        people = row if people is None else people[row]
    predictor = _predictor(rows.x, query, slot)[row] + bounds.offsets[interval, 0]
    observed, weights = rows.outcomes[row, interval], rows.weights[row]
    if query.family == "linear":
        expected, variances = predictor, np.ones(len(row))
    elif query.family == "logistic":
        expected = special.expit(predictor)
        variances = expected * (1 - expected)
    else:
        expected = variances = np.exp(predictor.clip(-60, 60)) * rows.times[row, interval]
    if bounds.edges:
        assert people is not None
        start = sample.follow_up(query.outcome)[0]
        entry = np.zeros(len(row)) if start is None else start[row]
        followed = _until_cap(expected * (weights > 0), people, entry, bounds.largest_variance)
        observed, expected = observed * (followed == 1), expected * followed
        residuals, variances = observed - expected, expected
    else:
        eased = _at_most_one(bounds.largest_variance / variances)
        residuals, variances = eased * (observed - expected), eased * variances
    clipped = residuals.clip(-bounds.longest_residual, bounds.longest_residual)
    # A residual that is clipped no longer moves with the coefficients.
    variances = variances * (clipped == residuals)

    of_terms, of_intervals = np.split(bounds.whitening, [rows.x.shape[1]])
    whitened = _times(rows.x, of_terms)[row] + of_intervals[interval]
    z = np.column_stack([np.full(len(row), bounds.site_term), whitened])
    weights = weights * _at_most_one(1 / (z * z).sum(axis=1))
    if bounds.directions is not None:
        z = _times(whitened, bounds.directions[len(bounds.intercepts) :]) + bounds.directions[slot]
        weights = weights * _at_most_one(1 / (z * z).sum(axis=1))
    scores = z * (weights * clipped / bounds.longest_score)[:, None]
    roots = z * np.sqrt(weights * variances / bounds.largest_variance)[:, None]
    return {
        "gradient": (scores, people),
        "information": (roots, people),
        "products": (by_cluster(np.nan_to_num(scores), people), None),
    }


def of_arms(sample: Sample, query: queries.Scores, slot: int) -> dict[str, Lines]:
    bounds, rows = query.bounds, _read(sample, query)
    assert bounds
    exposure = rows.x[:, : query.exposed]
    in_arm = np.ones((sample.rows, 1))
    if query.n_arms:
        in_arm = np.column_stack([1 - exposure.sum(axis=1), exposure])
    weights = rows.weights[:, None]

    def by_arm(cells: Reals) -> Reals:
        return (in_arm[:, :, None] * (weights * cells)[:, None, :]).reshape(sample.rows, -1)

    slopes = query.coefficients[: query.exposed, 0]
    predictor = _predictor(rows.x, query, slot) + bounds.offsets[0, 0]
    risks = special.expit(predictor)[:, None]
    rises = risks * (1 - risks)
    if query.n_arms:
        unexposed = predictor[:, None] - _times(exposure, slopes[:, None])
        risks = special.expit(unexposed)
        rises = (special.expit(unexposed + slopes) - risks) / slopes
    both = np.hstack([risks / bounds.longest_score, rises / bounds.largest_variance])
    found = {
        "people": in_arm * rows.shares[:, None],
        "outcomes": by_arm(rows.outcomes / bounds.longest_residual),
        "times": by_arm(rows.times / np.sqrt(bounds.intervals)),
        "risks": weights * both / np.sqrt(both.shape[1]),
    }
    if bounds.edges:
        competing, _ = life_cells(sample, query.outcome, np.array(bounds.edges), competing=True)
        found["competing"] = by_arm(competing)
    return {name: (lines, sample.clusters) for name, lines in found.items()}


def _read(sample: Sample, query: queries.Scores) -> _Rows:
    assert query.bounds
    terms, edges = query.rows.terms, np.array(query.bounds.edges)
    x = terms_of(terms, {term.column: sample.values(term.column) for term in terms})
    if len(edges):
        outcomes, times = life_cells(sample, query.outcome, edges)
    else:
        outcomes, times = _numbers(sample, query, query.outcome), np.ones((sample.rows, 1))
        if query.family != "logistic":
            outcomes = standardised(outcomes, query.outcome_centre, query.outcome_scale)
        if query.person_time is not None:
            times = _numbers(sample, query, query.person_time) / query.time_unit
            times = np.where(times > 0, times, np.nan)
    complete = np.isfinite(np.hstack([x, outcomes, times])).all(axis=1)
    x, outcomes, times = (np.where(complete[:, None], each, 0) for each in (x, outcomes, times))
    shares = row_shares(sample, complete)
    # How many rows a person's follow-up has depends on the outcome, so they are not averaged.
    weights = sampling_weights(sample) * (complete if len(edges) else shares)
    return _Rows(x, outcomes, times, shares, weights)


def _numbers(sample: Sample, query: queries.Scores, column: int) -> Reals:
    values, numbers = (
        sample.values(column),
        queries.level_numbers(sample.schema.columns[column].levels),
    )
    if numbers and query.family != "logistic":
        values = np.append(numbers, np.nan)[np.nan_to_num(values, nan=-1).astype(int)]
    return values[:, None]


def _predictor(x: Reals, query: queries.Scores, slot: int) -> Reals:
    assert query.bounds
    return _times(x, query.coefficients)[:, 0] + query.bounds.intercepts[slot, 0]


def _times(x: Reals, matrix: Reals) -> Reals:
    """x @ matrix. BLAS may round a row differently as other rows come and go, and this does not."""
    product = np.zeros((len(x), matrix.shape[1]))
    for column, row in zip(x.T, matrix, strict=True):
        product += column[:, None] * row
    return product


def _until_cap(hazards: Reals, people: Integers, entry: Reals, cap: float) -> Reals:
    """The share of each line that comes before its person's cumulative hazard reaches `cap`.

    To stop there is to censor at a time that the covariates set, which biases nothing.
    """
    order = np.argsort(entry, kind="stable")
    reached = np.empty(len(hazards))
    reached[order] = pd.Series(hazards[order]).groupby(people[order]).cumsum()
    return np.where(reached <= cap, 1, np.nan_to_num(1 - (reached - cap) / hazards).clip(0, 1))


def _at_most_one(factors: Reals) -> Reals:
    return np.minimum(factors, 1)
