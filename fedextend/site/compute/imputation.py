"""Draws a site's missing values several times, from a normal model of the summary's terms.

The columns are drawn one after another, each given all that is known or drawn of its row. Rows
whose gaps fewer than `fewest` people share are drawn from the site's own fit, so that a model in a
query can move only large groups of rows.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import special

from fedextend.arrays import Flags, Integers, Reals
from fedextend.protocol import codec, queries
from fedextend.protocol.schema import Column
from fedextend.runtime import until_halted
from fedextend.site.compute import filling, moments
from fedextend.site.compute.terms import terms_of
from fedextend.site.table.hiding import with_gaps_hidden
from fedextend.site.table.people import people_with_each
from fedextend.site.table.sample import Sample
from fedextend.stats import curves

COPIES = 10
_RIDGE = 1e-4
# In standard deviations from the study's mean.
_FARTHEST = 5


class Draws(NamedTuple):
    """Of one column: its `values` as [copy, row], and each row's doubt about their model."""

    values: Reals
    doubts: Reals


def draws_of(sample: Sample, imputation: queries.Imputation, fewest: int) -> dict[int, Draws]:
    """For each column with a share. They follow from the site's data alone, and from no seed."""
    key = codec.encode(imputation)
    return sample.remember_last("imputed", key, lambda: _draw(sample, imputation, fewest))


def _draw(sample: Sample, imputation: queries.Imputation, fewest: int) -> dict[int, Draws]:
    model = imputation.model
    assert model.filling
    raw = {column: sample.finite_values(column) for column in imputation.columns}
    held = {c for c, values in raw.items() if sample.size(~np.isnan(values)) >= fewest}
    bends = {bend.column: bend[1:] for bend in model.bends}
    columns = {c: values if c in held else values * np.nan for c, values in raw.items()}
    columns |= {c: curves.bent(columns[c], *bend) for c, bend in bends.items()}
    mean, covariance = (
        moments.expected(sample, model, columns.copy, fewest)[0],
        model.filling.covariance,
    )
    # Two fillings of one patient's gap would differ by a multiple of that patient's record.
    for column in raw:
        raw[column] = with_gaps_hidden(sample, raw[column])
        columns[column] = with_gaps_hidden(sample, columns[column])
    terms, owners = terms_of(model.terms, columns), np.array([term.column for term in model.terms])
    has = np.isin(owners, list(held))
    gaps, pattern = filling.patterns_of(terms)
    is_rare = people_with_each(pattern, len(gaps), sample.clusters) < fewest
    local_mean, local_covariance = mean.copy(), covariance.copy()
    if held and is_rare.any():
        fit = filling.local_model(terms[:, has], moments.weights_of(sample) / model.weight_unit)
        local_mean[has], local_covariance[np.ix_(has, has)] = fit
    copies, found = np.tile(terms, (COPIES, 1, 1)), {}
    # What the site lacks comes last, when the rest of every row is known.
    for column in sorted(raw, key=lambda c: (c not in held, sample.schema.names[c])):
        places = np.flatnonzero(owners == column)
        of_column = [model.terms[place] for place in places]
        lacking, base = np.isnan(columns[column]), imputation.bases.get(column, 0)
        values = np.tile(columns[column], (COPIES, 1))
        chances = _chances(sample, column, raw[column]) if lacking.any() else values
        for group in until_halted(np.unique(pattern[lacking])):
            rows, known = np.flatnonzero(pattern == group), ~gaps[group]
            is_local = is_rare[group] and column in held
            centre, spread = (local_mean, local_covariance) if is_local else (mean, covariance)
            among = spread[np.ix_(known, known)] + _RIDGE * np.eye(known.sum())
            slopes = np.linalg.solve(among, spread[np.ix_(known, places)])
            expected = centre[places] + (copies[:, rows][..., known] - centre[known]) @ slopes
            variance = spread[places[0], places[0]] - spread[places[0], known] @ slopes[:, 0]
            values[:, rows] = _drawn(
                sample.schema.columns[column], of_column, base, expected, variance, chances[:, rows]
            )
        drawn = terms_of(of_column, {column: values.ravel()})
        copies[..., places], gaps[:, places] = drawn.reshape(COPIES, sample.rows, -1), False
        if column in imputation.shares:
            if column in bends:
                values = _unbent(values, *bends[column], raw[column], fewest)
            is_local = is_rare[pattern] & (column in held)
            shares = np.where(is_local, 1 - lacking.mean(), imputation.shares[column])
            distance = _distance(terms[:, has & (owners != column)], lacking)
            doubts = (1 / shares - 1) * (1 + distance)
            found[column] = Draws(np.where(np.isnan(raw[column]), values, raw[column]), doubts)
    return found


def _distance(terms: Reals, lacking: Flags) -> float:
    """Mahalanobis's, squared, of the lacking rows from the others, less that by chance."""
    width = terms.shape[1]
    if not lacking.any() or (~lacking).sum() <= 3 * width:
        return 0.0
    terms = np.nan_to_num(terms - np.nanmean(terms, axis=0))
    gap, others = terms[lacking].mean(axis=0) - terms[~lacking].mean(axis=0), terms[~lacking]
    others = others - others.mean(axis=0)
    precision = np.linalg.inv(others.T @ others / len(others) + _RIDGE * np.eye(width))
    by_chance = width * (1 / lacking.sum() + 1 / len(others))
    return float(np.clip(gap @ precision @ gap - by_chance, 0, _FARTHEST))


def _chances(sample: Sample, column: int, values: Reals) -> Reals:
    """Uniform numbers as [copy, row]. Each row has one in each tenth, so its mean is steady.

    Those of a cluster's rows are as alike as the column's values are.
    """
    content = sample.schema.names[column].encode() + np.nan_to_num(values).tobytes()
    rng = np.random.default_rng(list(hashlib.sha256(content).digest()))
    normal, clusters = rng.normal(size=(COPIES, sample.rows)), sample.clusters
    between, within = moments.variance_components(values, sample.schema.levels[column], clusters)
    if between > 0:
        alike = float(between / (between + within))
        normal = (
            np.sqrt(alike) * rng.normal(size=normal.shape)[:, clusters]
            + np.sqrt(1 - alike) * normal
        )
    return (normal.argsort(axis=0).argsort(axis=0) + rng.random(normal.shape)) / COPIES


def _drawn(
    column: Column,
    terms: list[queries.Term],
    base: int,
    expected: Reals,
    variance: float,
    chances: Reals,
) -> Reals | Integers:
    """A level, whose probability is its indicator's expected value; or else a normal number.

    `base` is the level that takes what the others leave.
    """
    first = terms[0]
    if first.is_level:
        shares = (expected * [t.scale for t in terms] + [t.centre for t in terms]).clip(0, 1)
        ends = np.cumsum(shares, axis=2) / np.maximum(shares.sum(axis=2, keepdims=True), 1)
        codes = np.array([*(term.code for term in terms), base])
        return codes[(ends < chances[..., None]).sum(axis=2)]
    z = expected[..., 0] + np.sqrt(max(variance, 0)) * special.ndtri(chances)
    values = first.centre + first.scale * z.clip(-_FARTHEST, _FARTHEST)
    return np.rint(values).clip(0, len(column.levels) - 1) if column.levels else values


def _unbent(values: Reals, origin: float, unit: float, seen: Reals, fewest: int) -> Reals:
    """A normal tail is far too long off the log scale, so it ends at the site's outer values."""
    values, seen = origin + unit * np.sinh(values), np.sort(seen[~np.isnan(seen)])
    if len(seen) < 4 * max(fewest, COPIES):
        return values
    return values.clip(seen[:fewest].mean(), seen[-fewest:].mean())
