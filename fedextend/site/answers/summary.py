"""The summary at a site: each column's margin, then the cross-products of all their terms."""

import functools

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.site.answers.moments import wide
from fedextend.site.answers.registry import answers
from fedextend.site.compute import moments
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS, sound_scales
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_summary
from fedextend.site.table.sample import Sample

_RULES = (*ON_COLUMNS, no_summary)


@answers(queries.Margins, "summary", *_RULES)
def margins(sample: Sample, query: queries.Margins, seat: Seat) -> Integers:
    found: list[int] = []
    for column in query.columns[:, 0].tolist():
        values = rounding.values_or_none(sample, column, seat)
        values = values[~np.isnan(values)]
        found += [sample.rows, len(values), len(values) > 0]
        if levels := sample.schema.levels[column]:
            found += np.bincount(values.astype(int), minlength=levels).tolist()
        else:
            found += wide(rounding.rough_sums(values))
    return np.array(found, np.int64)


@answers(queries.BlockMoments, "summary", *_RULES, sound_scales)
def block_moments(sample: Sample, query: queries.BlockMoments, seat: Seat) -> Integers:
    read = functools.partial(rounding.values_or_none, sample, seat=seat)
    if query.covariance.size:
        mean, within, overlaps = moments.expected(sample, query, read, seat.policy.fewest_rows)
    else:
        (mean, within), overlaps = moments.observed(sample, query, read), np.empty(0, np.int64)
    upper = np.triu_indices(len(mean))
    about_zero = within + sample.rows * np.outer(mean, mean)
    rounded = rounding.within_products(within, sample.rows)
    parts = (sample.rows * mean, about_zero[upper], rounded[upper])
    return np.concatenate([[sample.rows], *map(to_fixed, parts), overlaps])
