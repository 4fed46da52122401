"""Means, spreads and cross-products of numeric columns, and of their random features."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed, to_wide
from fedextend.site.answers.registry import answers
from fedextend.site.compute import fourier
from fedextend.site.compute.moments import centred
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_ROWS, sound_scales
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_disguised_table
from fedextend.site.table.sample import Sample, columns_of, complete
from fedextend.stats.correlation import fisher_z

_RULES = (*ON_ROWS, no_disguised_table)


@answers(queries.Spreads, "moments", *_RULES)
def spreads(sample: Sample, query: queries.Spreads, seat: Seat) -> Integers:
    found = []
    for item in query.columns:
        numbers = sample.numbers(item[0])
        numbers = numbers[np.isfinite(numbers)]
        found.append([len(numbers), *wide(rounding.split_sums(numbers, seat))])
    return np.array(found, np.int64)


def wide(sums: Iterable[Fraction]) -> list[int]:
    return [limb for total in sums for limb in to_wide(total)]


@answers(queries.Moments, "moments", *_RULES, sound_scales)
def moments(sample: Sample, query: queries.Moments, seat: Seat) -> Integers:
    side = query.columns.shape[1] + 1
    products = np.zeros((len(query.columns), side, side))
    for product, item, centres, scales in zip(
        products, query.columns, query.centres, query.scales, strict=True
    ):
        standardised = [
            (sample.finite_numbers(column) - centre) / scale
            for column, centre, scale in zip(columns_of(item), centres, scales, strict=False)
        ]
        design = complete([np.ones(sample.rows), *standardised])
        product[: len(design), : len(design)] = design @ design.T
    return to_fixed(products[:, *np.triu_indices(side)])


@answers(queries.CorrelationTests, "statistics", *ON_ROWS)
def correlation_tests(sample: Sample, query: queries.CorrelationTests, seat: Seat) -> Integers:
    found = np.zeros((len(query.columns), 3), np.int64)
    for answer, item in zip(found, query.columns, strict=True):
        numbers = complete([sample.finite_numbers(column) for column in columns_of(item)])
        if rows := numbers.shape[1]:
            deviations = np.array([centred(column)[0] for column in numbers])
            z = fisher_z(deviations @ deviations.T, rows)
            answer[:] = (0, 0, rows) if z is None else (rounding.coarse(z * z, seat), 1, rows)
    return found


@answers(queries.Bandwidths, "features", *ON_ROWS)
def bandwidths(sample: Sample, query: queries.Bandwidths, seat: Seat) -> Integers:
    return fourier.bandwidths(sample, query)


@answers(queries.FeatureCovariances, "features", *_RULES)
def feature_covariances(sample: Sample, query: queries.FeatureCovariances, seat: Seat) -> Integers:
    return fourier.feature_covariances(sample, query)
