"""Means and cross-products: of one column, and of all the terms of the summary."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from fedextend.arrays import Flags, Integers, Reals, row_blocks, upper_triangle
from fedextend.errors import SiteError
from fedextend.protocol import queries
from fedextend.runtime import until_halted
from fedextend.site.compute import filling
from fedextend.site.compute.terms import Terms
from fedextend.site.table.sample import Sample


def centred(numbers: Reals) -> tuple[Reals, Fraction, float]:
    """Deviations from the mean in a unit that keeps their squares in range; the mean; the unit."""
    if not len(numbers):
        numbers = np.zeros(1)
    unit = math.ldexp(0.5, math.frexp(max(numbers.max(), -numbers.min()))[1])
    deviations = numbers / unit
    deviations -= deviations[0]
    shift = deviations.sum() / len(numbers)
    deviations -= shift
    return deviations, Fraction(numbers[0]) + Fraction(shift) * Fraction(unit), unit


def weights_of(sample: Sample) -> Reals:
    """In the summary a person's rows together weigh as one."""
    weights, clusters = sample.weights, sample.clusters
    weights = np.ones(sample.rows) if weights is None else weights
    return weights if clusters is None else weights / np.bincount(clusters)[clusters]


def variance_components(
    values: Reals, levels: int, clusters: Integers | None
) -> tuple[Fraction, Fraction]:
    """Between clusters and within them, by analysis of variance, each times the clusters less one.

    Within is the mean square MSW, and between is (MSB − MSW) / n₀, where k clusters of nᵢ rows have
    n₀ = (n − Σnᵢ² / n) / (k − 1). Those of a categorical column are the totals over its levels'
    indicators.
    """
    if clusters is None:
        return Fraction(0), Fraction(0)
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


def observed(sample: Sample, rows: queries.Rows, columns: dict[int, Reals]) -> tuple[Reals, Reals]:
    """The terms' means, and their products about those."""
    terms, width = Terms(rows.terms, columns), len(rows.terms)
    # About the first row, so that a column that is constant here has no scatter at all.
    origin = terms.at(slice(1))[0]
    sums, products = np.zeros(width), np.zeros((width, width))
    weights = weights_of(sample) / rows.weight_unit
    for chosen in until_halted(row_blocks(sample.rows, width)):
        block = terms.at(chosen)
        block -= origin
        sums += weights[chosen] @ block
        if sample.schema.is_weighted or sample.schema.is_clustered:
            block *= np.sqrt(weights[chosen, None])
        products += block.T @ block
    if np.isnan(sums).any():
        raise SiteError("it has missing values, and the query does not say how to fill them.")
    mean = sums / weights.sum()
    products -= np.outer(mean, sums)
    return origin + mean, products


def expected(
    sample: Sample, rows: queries.Rows, read: Callable[[], dict[int, Reals]], fewest: int
) -> tuple[Reals, Reals, Integers]:
    """As `observed` with gaps filled in, then the rows that have each pair of columns."""
    assert rows.filling
    covariance, means, covariance_of_means = rows.filling
    weights = weights_of(sample) / rows.weight_unit

    def prepare() -> tuple[Flags, filling.Groups | None, Integers]:
        columns = read()
        overlaps = np.zeros((len(columns), len(columns)))
        for block in row_blocks(sample.rows, len(columns)):
            seen = ~np.isnan([values[block] for values in columns.values()]) * 1.0
            overlaps += seen @ seen.T
        counts = overlaps[upper_triangle(len(columns))].astype(np.int64)
        terms = filling.Incomplete.of(Terms(rows.terms, columns).at, sample.rows, len(rows.terms))
        has = np.asarray(~terms.missing.all(axis=0))
        if not has.any():
            return has, None, counts
        return has, filling.grouped(terms.keeping(has), fewest, weights, sample.clusters), counts

    has, groups, overlaps = sample.remember_last("summary", rows.without_filling(), prepare)
    if groups is None:
        return np.zeros(len(has)), weights.sum() * covariance, overlaps
    mean, within = filling.expected(groups, covariance[np.ix_(has, has)])
    # The terms of a column that the site lacks are predicted from the others.
    slopes, centre = _slopes(covariance, has), means[:, 0]
    unexplained = (covariance - slopes @ covariance[has]) * np.outer(~has, ~has)
    mean = centre + _slopes(covariance_of_means, has) @ (mean - centre[has])
    return mean, slopes @ within @ slopes.T + weights.sum() * unexplained, overlaps


def _slopes(covariance: Reals, has: Flags) -> Reals:
    """The regression of every term on those that the site has."""
    slopes = np.eye(len(has))[:, has]
    if not has.all():
        precision = filling.precision_of(covariance[np.ix_(has, has)])
        slopes[~has] = covariance[np.ix_(~has, has)] @ precision
    return slopes
