"""Means and cross-products: of one column, and of all the terms of the summary."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.errors import SiteError
from fedextend.protocol import queries
from fedextend.runtime import until_halted
from fedextend.site.compute import filling
from fedextend.site.table.sample import Sample
from fedextend.stats import curves

_BLOCK_NUMBERS = 2**22
# Gives the values of the column of this index.
Reader = Callable[[int], Reals]


def centred(numbers: Reals) -> tuple[Reals, Fraction, float]:
    """Deviations from the mean in a unit that keeps their squares in range; the mean; the unit."""
    unit = float(np.ldexp(0.5, np.frexp(np.abs(numbers).max())[1]))
    shifted = numbers / unit - numbers[0] / unit
    mean = Fraction(numbers[0]) + Fraction(shifted.mean()) * Fraction(unit)
    return shifted - shifted.mean(), mean, unit


def weights_of(sample: Sample) -> Reals:
    """In the summary a person's rows together weigh as one."""
    weights, clusters = sample.weights, sample.clusters
    weights = np.ones(sample.rows) if weights is None else weights
    return weights if clusters is None else weights / np.bincount(clusters)[clusters]


def variance_components(values: Reals, levels: int, clusters: Any) -> tuple[Fraction, Fraction]:
    """Between clusters and within them, by analysis of variance, each times the clusters less one.

    Those of a categorical column are the totals over its levels' indicators.
    """
    seen = ~np.isnan(values)
    _, owners, sizes = np.unique(clusters[seen], return_inverse=True, return_counts=True)
    rows, count, unit = len(owners), len(sizes), 1.0
    if count < 2 or rows == count:
        return Fraction(0), Fraction(0)
    if levels:
        codes = values[seen].astype(np.int64)
        cells, held = np.unique(owners * levels + codes, return_counts=True)
        within = rows - (held**2 / sizes[cells // levels]).sum()
        whole = rows - (np.bincount(codes) ** 2).sum() / rows
    else:
        deviations, _, unit = centred(values[seen])
        whole = deviations @ deviations
        within = whole - (np.bincount(owners, deviations) ** 2 / sizes).sum()
    noise, usual_size = within / (rows - count), (rows - sizes @ sizes / rows) / (count - 1)
    between = ((whole - within) / (count - 1) - noise) / usual_size
    scale = (count - 1) * Fraction(unit) ** 2
    return Fraction(between) * scale, Fraction(noise) * scale


def observed(sample: Sample, query: queries.BlockMoments, read: Reader) -> tuple[Reals, Reals]:
    """The terms' means, and their products about those."""
    columns, width = {c: read(c) for c in np.unique(query.columns).tolist()}, len(query.columns)
    # About the first row, so that a column that is constant here has no scatter at all.
    origin = _terms(sample, query, columns, slice(1))[0]
    sums, products = np.zeros(width), np.zeros((width, width))
    step, weights = max(1, _BLOCK_NUMBERS // width), weights_of(sample) / query.weight_unit
    for start in until_halted(range(0, sample.rows, step)):
        block = _terms(sample, query, columns, slice(start, start + step)) - origin
        sums += weights[start : start + step] @ block
        if sample.schema.is_weighted or sample.schema.is_clustered:
            block *= np.sqrt(weights[start : start + step, None])
        products += block.T @ block
    if np.isnan(sums).any():
        raise SiteError("it has missing values, and the query does not say how to fill them.")
    return origin + sums / weights.sum(), products - np.outer(sums, sums) / weights.sum()


def expected(
    sample: Sample, query: queries.BlockMoments, read: Reader, fewest: int
) -> tuple[Reals, Reals, Integers]:
    """As `observed` with gaps filled in, then the rows that have each pair of columns."""

    def prepare() -> tuple[Flags, filling.Groups | None, Integers]:
        columns = {c: read(c) for c in np.unique(query.columns).tolist()}
        seen = ~np.isnan(list(columns.values())) * 1.0
        overlaps = (seen @ seen.T)[np.triu_indices(len(seen))].astype(np.int64)
        terms = _terms(sample, query, columns, slice(None))
        has = np.asarray(~np.isnan(terms).all(axis=0))
        if not has.any():
            return has, None, overlaps
        return has, filling.grouped(terms[:, has], fewest, weights, sample.clusters), overlaps

    weights = weights_of(sample) / query.weight_unit
    key = (
        query.weight_unit,
        query.bends,
        *(getattr(query, field).tobytes() for field in query.per_item),
    )
    has, groups, overlaps = sample.remember_last("summary", key, prepare)
    if groups is None:
        return np.zeros(len(has)), weights.sum() * query.covariance, overlaps
    mean, within = filling.expected(groups, query.covariance[np.ix_(has, has)])
    slopes = _slopes(query.covariance, has)
    unexplained = query.covariance - slopes @ query.covariance[has]
    centre = query.means[:, 0]
    mean = centre + _slopes(query.covariance_of_means, has) @ (mean - centre[has])
    return (
        mean,
        slopes @ within @ slopes.T + weights.sum() * unexplained * np.outer(~has, ~has),
        overlaps,
    )


def _terms(
    sample: Sample, query: queries.BlockMoments, columns: dict[int, Reals], rows: slice
) -> Reals:
    """The terms of some rows as [row, term], NaN where their column has a gap."""
    items = zip(*(getattr(query, field)[:, 0].tolist() for field in query.per_item), strict=True)
    found = []
    for column, term, centre, scale in items:
        values, kind = columns[column][rows], sample.schema.columns[column]
        if kind.levels and not kind.ordered:
            values, term = np.where(np.isnan(values), np.nan, values == term), 1
        # In halves, so that the difference of two huge numbers cannot overflow.
        z = (values / 2 - centre / 2) / scale * 2
        found.append(curves.term_of(z, term))
    return np.array(found).T


def _slopes(covariance: Reals, has: Flags) -> Reals:
    """The regression of every term on those that the site has."""
    slopes = np.eye(len(has))[:, has]
    if not has.all():
        precision = filling.precision_of(covariance[np.ix_(has, has)])
        slopes[~has] = covariance[np.ix_(~has, has)] @ precision
    return slopes
