"""Means, spreads and cross-products of a few numeric columns at a time."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed, wide
from fedextend.site.answers.registry import answers
from fedextend.site.compute.terms import terms_of
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_ROWS, sound_scales
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_disguised_table
from fedextend.site.table.sample import Sample, columns_of, complete


@answers(queries.Spreads, "moments", *ON_ROWS, no_disguised_table)
def spreads(sample: Sample, query: queries.Spreads, seat: Seat) -> Integers:
    found = []
    for item in query.columns:
        numbers = sample.numbers(item[0])
        numbers = numbers[np.isfinite(numbers)]
        found.append([len(numbers), *wide(rounding.split_sums(numbers, seat))])
    return np.array(found, np.int64)


@answers(queries.Moments, "moments", *ON_ROWS, no_disguised_table, sound_scales)
def moments(sample: Sample, query: queries.Moments, seat: Seat) -> Integers:
    side, term_of = query.columns.shape[1] + 1, {term.column: term for term in query.rows.terms}
    products = np.zeros((len(query.columns), side, side))
    for product, item in zip(products, query.columns, strict=True):
        numbers = {column: sample.finite_numbers(column) for column in columns_of(item)}
        terms = terms_of([term_of[column] for column in numbers], numbers)
        design = complete([np.ones(sample.rows), *terms.T])
        product[: len(design), : len(design)] = design @ design.T
    return to_fixed(products[:, *np.triu_indices(side)])
