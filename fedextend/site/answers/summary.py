"""The summary at a site: each column's margin, then the cross-products of all their terms."""

from fractions import Fraction

import numpy as np

from fedextend.arrays import Integers, Reals, upper_triangle
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.site.answers.moments import wide
from fedextend.site.answers.registry import answers
from fedextend.site.compute import moments
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS, sound_scales
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_summary
from fedextend.site.table.people import people_with_each
from fedextend.site.table.sample import Sample
from fedextend.stats import curves
from fedextend.stats.covariance import by_cluster

_RULES = (*ON_COLUMNS, no_summary)


@answers(queries.Margins, "summary", *_RULES)
def margins(sample: Sample, query: queries.Margins, seat: Seat) -> Integers:
    found: list[int] = []
    for column in query.columns[:, 0].tolist():
        values = rounding.values_or_none(sample, column, seat)
        seen = ~np.isnan(values)
        found += [sample.rows, int(seen.sum()), int(seen.any())]
        if levels := sample.schema.levels[column]:
            found += people_with_each(np.where(seen, values, -1), levels, sample.clusters).tolist()
        else:
            found += wide(rounding.rough_sums(values[seen]))
    return np.array(found, np.int64)


@answers(queries.Masses, "summary", *_RULES)
def masses(sample: Sample, query: queries.Masses, seat: Seat) -> Integers:
    weights, clusters = moments.weights_of(sample), sample.clusters
    of_people = by_cluster(weights, clusters)
    totals = [weights.sum(), of_people @ of_people, weights @ weights]
    found = [Fraction(float(total)) for total in totals]
    for column in query.columns[:, 0].tolist() if clusters is not None else ():
        values = rounding.values_or_none(sample, column, seat)
        parts = moments.variance_components(values, sample.schema.levels[column], sample.clusters)
        found += map(rounding.leading_bits, parts)
    return np.array([sample.size(), *wide(found)], np.int64)


@answers(queries.BlockMoments, "summary", *_RULES, sound_scales)
def block_moments(sample: Sample, query: queries.BlockMoments, seat: Seat) -> Integers:
    bends = {column: rest for column, *rest in query.bends}

    def read(column: int) -> Reals:
        values = rounding.values_or_none(sample, column, seat)
        return curves.bent(values, *bends[column]) if column in bends else values

    if query.covariance.size:
        mean, within, overlaps = moments.expected(sample, query, read, seat.policy.fewest_rows)
    else:
        (mean, within), overlaps = moments.observed(sample, query, read), np.empty(0, np.int64)
    upper, mass = upper_triangle(len(mean)), moments.weights_of(sample).sum() / query.weight_unit
    about_zero = within + mass * np.outer(mean, mean)
    rounded = rounding.within_products(within, sample.rows)
    parts = (mass * mean, about_zero[upper], rounded[upper])
    return np.concatenate([[sample.rows], *map(to_fixed, parts), overlaps])
