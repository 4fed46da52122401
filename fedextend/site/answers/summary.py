"""The summary at a site: each column's margin, then the cross-products of all their terms."""

import functools
from fractions import Fraction

import numpy as np

from fedextend.arrays import Integers, Reals, upper_triangle, where_true
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed, wide
from fedextend.site.answers.registry import answers
from fedextend.site.compute import moments, slopes
from fedextend.site.compute.terms import bent
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS, sound_scales
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_summary
from fedextend.site.table.people import people_with_each
from fedextend.site.table.sample import Sample
from fedextend.stats.covariance import by_cluster


@answers(queries.Margins, "summary", *ON_COLUMNS, no_summary)
def margins(sample: Sample, query: queries.Margins, seat: Seat) -> Integers:
    found: list[int] = []
    for column in query.columns[:, 0].tolist():
        values, levels = rounding.values_or_none(sample, column, seat), sample.schema.levels[column]
        seen = ~np.isnan(values)
        found += [sample.rows, int(np.count_nonzero(seen)), int(seen.any())]
        if levels:
            found += people_with_each(np.where(seen, values, -1), levels, sample.clusters).tolist()
        else:
            found += wide(rounding.rough_sums(where_true(values, seen)))
        if query.people:
            variances = moments.variance_components(values, levels, sample.clusters)
            found += wide(map(rounding.leading_bits, variances))
    if query.people:
        of_rows = moments.weights_of(sample)
        of_people = by_cluster(of_rows, sample.clusters)
        totals = of_rows.sum(), of_people @ of_people, of_rows @ of_rows
        found += [sample.size(), *wide(Fraction(float(total)) for total in totals)]
    return np.array(found, np.int64)


@answers(queries.Products, "summary", *ON_COLUMNS, no_summary, sound_scales)
def products(sample: Sample, query: queries.Products, seat: Seat) -> Integers:
    rows = query.rows

    @functools.cache
    def read() -> dict[int, Reals]:
        named = query.columns[:, 0].tolist()
        columns = {column: rounding.values_or_none(sample, column, seat) for column in named}
        return bent(columns, rows)

    if rows.filling:
        mean, within, overlaps = moments.expected(sample, rows, read, seat.policy.fewest_rows)
    else:
        mean, within = moments.observed(sample, rows, read())
        overlaps = np.empty(0, np.int64)
    upper, mass = upper_triangle(len(mean)), moments.weights_of(sample).sum() / rows.weight_unit
    about_zero = within[upper] + mass * np.outer(mean, mean)[upper]
    sums = (mass * mean, about_zero, rounding.within_products(within, sample.rows))
    answer = np.concatenate([[sample.rows], *map(to_fixed, sums), overlaps])
    if not query.compared:
        return answer
    compared = slopes.product_moments(rows, read(), seat.policy.fewest_rows)
    return np.append(answer, rounding.coarse(compared, seat))
