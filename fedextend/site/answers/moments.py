"""Means, spreads and cross-products of numeric columns."""

import math
from fractions import Fraction

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed, to_wide
from fedextend.protocol.schema import Schema
from fedextend.runtime import with_one_blas_thread
from fedextend.site.answers.registry import answers
from fedextend.site.gate import guards, rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import any_columns
from fedextend.site.table.sample import Table, columns_of, complete
from fedextend.stats.correlation import fisher_z

# How a site's sum of squares splits about its own mean is kept to about 1/16 of one row's worth.
_SPLIT_BITS = 4


def centred(numbers: Reals) -> tuple[Reals, Fraction, float]:
    """Deviations from the mean in a unit that keeps their squares in range; the mean; the unit."""
    unit = float(np.ldexp(0.5, np.frexp(np.abs(numbers).max())[1]))
    shifted = numbers / unit - numbers[0] / unit
    mean = Fraction(numbers[0]) + Fraction(shifted.mean()) * Fraction(unit)
    return shifted - shifted.mean(), mean, unit


@answers(queries.Spreads, "moments", (any_columns,), rules.ON_VALUES)
@with_one_blas_thread
def spreads(table: Table, query: queries.Spreads, seat: Seat) -> Integers:
    found = []
    for item in query.columns:
        numbers = table.numbers(item[0])
        numbers = numbers[np.isfinite(numbers)]
        deviations, mean, unit = centred(numbers if len(numbers) else np.zeros(1))
        squares = Fraction(float(deviations @ deviations)) * Fraction(unit) ** 2
        of_mean = len(numbers) * mean**2
        if squares and not seat.policy.is_open:
            # The two parts still add up to the exact sum of squares, which the pooled rows share.
            exponent = math.frexp(float(deviations.var()))[1] - _SPLIT_BITS
            step = Fraction(2) ** exponent * Fraction(unit) ** 2
            moved = round(of_mean / step) * step - of_mean
            of_mean, squares = of_mean + moved, squares - moved
        wide = (len(numbers) * mean, of_mean, squares)
        found.append([len(numbers), *(limb for value in wide for limb in to_wide(value))])
    return np.array(found, np.int64)


def _has_scales(query: queries.Moments, schema: Schema, n_sites: int) -> bool:
    return query.centres.shape == query.scales.shape == query.columns.shape


@answers(
    queries.Moments, "moments", (any_columns, _has_scales), (*rules.ON_VALUES, guards.sound_scales)
)
@with_one_blas_thread
def moments(table: Table, query: queries.Moments, seat: Seat) -> Integers:
    side = query.columns.shape[1] + 1
    products = np.zeros((len(query.columns), side, side))
    for product, item, centres, scales in zip(
        products, query.columns, query.centres, query.scales, strict=True
    ):
        standardised = [
            (table.finite_numbers(column) - centre) / scale
            for column, centre, scale in zip(columns_of(item), centres, scales, strict=False)
        ]
        design = complete([np.ones(table.rows), *standardised])
        product[: len(design), : len(design)] = design @ design.T
    return to_fixed(products[:, *np.triu_indices(side)])


@answers(queries.CorrelationTests, "statistics", (any_columns,), rules.ON_ROWS)
@with_one_blas_thread
def correlation_tests(table: Table, query: queries.CorrelationTests, seat: Seat) -> Integers:
    found = np.zeros((len(query.columns), 3), np.int64)
    for answer, item in zip(found, query.columns, strict=True):
        numbers = complete([table.finite_numbers(column) for column in columns_of(item)])
        if rows := numbers.shape[1]:
            deviations = np.array([centred(column)[0] for column in numbers])
            z = fisher_z(deviations @ deviations.T, rows)
            answer[:] = (0, 0, rows) if z is None else (seat.coarse(z * z), 1, rows)
    return found
