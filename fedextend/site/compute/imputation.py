"""Draws a site's missing values several times, from a normal model of the summary's terms.

The columns are drawn one after another, each given all that is known or drawn of its row. Rows
whose gaps fewer than `fewest` people share are drawn from the site's own fit, so that a model in a
query can move only large groups of rows.
"""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from fedextend.arrays import Flags, Integers, Reals, row_blocks
from fedextend.protocol import codec, queries
from fedextend.protocol.schema import Column
from fedextend.site.compute import filling, moments
from fedextend.site.compute.terms import Terms, terms_of
from fedextend.site.table.hiding import with_gaps_hidden
from fedextend.site.table.people import people_with_each
from fedextend.site.table.sample import Sample
from fedextend.stats import curves

COPIES = 10
_RIDGE = 1e-4
# In standard deviations from the study's mean.
_FARTHEST = 5


class Draws(NamedTuple):
    """For the `rows` that lack a column: `values` as [copy, row], and doubts about their model."""

    rows: Integers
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
    of_study = moments.expected(sample, model, columns.copy, fewest)[0], model.filling.covariance
    # Two fillings of one patient's gap would differ by a multiple of that patient's record.
    for column in raw:
        raw[column] = with_gaps_hidden(sample, raw[column])
        columns[column] = with_gaps_hidden(sample, columns[column])
    owners = np.array([term.column for term in model.terms])
    terms = filling.Incomplete.of(Terms(model.terms, columns).at, sample.rows, len(owners))
    has = np.isin(owners, list(held))
    is_rare = people_with_each(terms.pattern, len(terms.missing), sample.clusters) < fewest
    of_site = of_study[0].copy(), of_study[1].copy()
    if held and is_rare.any():
        weights = moments.weights_of(sample) / model.weight_unit
        of_site[0][has], of_site[1][np.ix_(has, has)] = filling.local_model(
            terms.keeping(has), weights
        )
    # What the site lacks comes last, when the rest of every row is known.
    turns = sorted(raw, key=lambda c: (c not in held, sample.schema.names[c]))
    lacking = {column: np.flatnonzero(np.isnan(columns[column])) for column in turns}
    chances = {c: _chances(sample, c, raw[c], rows) for c, rows in lacking.items()}
    drawn = {column: np.empty((COPIES, len(lacking[column]))) for column in imputation.shares}
    wanted = terms.missing @ np.isin(owners, list(drawn))
    for group, rows in terms.by_pattern(wanted):
        copies, known = np.tile(terms.at(rows), (COPIES, 1, 1)), ~terms.missing[group]
        for column in filter(set(owners[~known].tolist()).__contains__, turns):
            places, at = np.flatnonzero(owners == column), lacking[column].searchsorted(rows)
            of_column = [model.terms[place] for place in places]
            normal = of_site if is_rare[group] and column in held else of_study
            expected, variance = _predicted(*normal, places, known, copies)
            described, base = sample.schema.columns[column], imputation.bases.get(column, 0)
            values = _drawn(described, of_column, base, expected, variance, chances[column][:, at])
            of_values = terms_of(of_column, {column: values.ravel().astype(float)})
            copies[..., places], known[places] = of_values.reshape(COPIES, len(rows), -1), True
            if column in drawn:
                drawn[column][:, at] = values
    distances, found = _Distances(terms.keeping(has)), {}
    for column, values in drawn.items():
        rows = lacking[column]
        if column in bends:
            values = _unbent(values, *bends[column], raw[column], fewest)
        is_local = is_rare[terms.pattern[rows]] & (column in held)
        shares = np.where(is_local, 1 - len(rows) / sample.rows, imputation.shares[column])
        doubts = (1 / shares - 1) * (1 + distances.of(rows, owners[has] != column))
        # A column with too few values to be held still keeps those that it has.
        is_gap = np.isnan(raw[column][rows])
        found[column] = Draws(rows[is_gap], values[:, is_gap], doubts[is_gap])
    return found


def _predicted(
    mean: Reals, covariance: Reals, places: Integers, known: Flags, copies: Reals
) -> tuple[Reals, float]:
    """From the known terms of each copy: the terms at `places`, and the variance of the first."""
    among = covariance[np.ix_(known, known)] + _RIDGE * np.eye(known.sum())
    slopes = np.linalg.solve(among, covariance[np.ix_(known, places)])
    expected = mean[places] + (copies[..., known] - mean[known]) @ slopes
    return expected, covariance[places[0], places[0]] - covariance[places[0], known] @ slopes[:, 0]


class _Distances:
    """How far some rows lie from the others. A gap counts as its term's mean."""

    def __init__(self, terms: filling.Incomplete) -> None:
        self._at, self._rows = terms.at, len(terms.pattern)
        self._width, everyone = terms.missing.shape[1], np.arange(self._rows)
        totals = sum(np.nansum(block, axis=0) for block in self._blocks(everyone))
        self._means = totals / np.maximum(np.bincount(terms.pattern) @ ~terms.missing, 1)
        _, self._products = self._sums(everyone)

    def _blocks(self, rows: Integers) -> Iterator[Reals]:
        return (self._at(rows[block]) for block in row_blocks(len(rows), self._width))

    def _sums(self, rows: Integers) -> tuple[Reals, Reals]:
        sums, products = np.zeros(self._width), np.zeros((self._width, self._width))
        for block in self._blocks(rows):
            centred = np.nan_to_num(block - self._means, copy=False)
            sums, products = sums + centred.sum(axis=0), products + centred.T @ centred
        return sums, products

    def of(self, rows: Integers, among: Flags) -> float:
        """Mahalanobis's distance along the flagged terms, squared, less that by chance."""
        width, others = among.sum(), self._rows - len(rows)
        if not len(rows) or others <= 3 * width:
            return 0.0
        sums, products = self._sums(rows)
        # All rows together sum to zero.
        centre = -sums[among] / others
        gap = sums[among] / len(rows) - centre
        covariance = (self._products - products)[np.ix_(among, among)] / others - np.outer(
            centre, centre
        )
        distance = gap @ np.linalg.solve(covariance + _RIDGE * np.eye(width), gap)
        return float(np.clip(distance - width * (1 / len(rows) + 1 / others), 0, _FARTHEST))


def _chances(sample: Sample, column: int, values: Reals, rows: Integers) -> Reals:
    """Uniform numbers as [copy, one of `rows`]. Each row has one in each tenth, to steady its mean.

    Those of a cluster's rows are as alike as the column's values are.
    """
    if not len(rows):
        return np.empty((COPIES, 0))
    content = sample.schema.names[column].encode() + np.nan_to_num(values).tobytes()
    rng = np.random.default_rng(list(hashlib.sha256(content).digest()))
    normal, clusters = rng.normal(size=(COPIES, len(rows))), sample.clusters
    between, within = moments.variance_components(values, sample.schema.levels[column], clusters)
    if clusters is not None and between > 0:
        alike, owners = (
            float(between / (between + within)),
            np.unique(clusters[rows], return_inverse=True)[1],
        )
        shared = rng.normal(size=normal.shape)[:, owners]
        normal = np.sqrt(alike) * shared + np.sqrt(1 - alike) * normal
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
