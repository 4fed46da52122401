"""The summary at a site: each column's margin, then the cross-products of all their terms."""

import functools

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.protocol.schema import Schema
from fedextend.site.answers.moments import wide
from fedextend.site.answers.registry import answers
from fedextend.site.answers.validation import any_columns
from fedextend.site.compute import moments
from fedextend.site.gate import query_rules, rounding, small_cell_rules
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample

_RULES = (*query_rules.ON_COLUMNS, small_cell_rules.no_summary)


def _has_terms(query: queries.BlockMoments, schema: Schema, n_sites: int) -> bool:
    width = len(query.columns)
    fields = (query.columns, query.terms, query.centres, query.scales)
    if any(field.shape != (width, 1) or not np.isfinite(field).all() for field in fields):
        return False
    matrices = (query.covariance, query.covariance_of_means)
    if {matrix.shape for matrix in matrices} not in ({(0, 0)}, {(width, width)}):
        return False
    if query.means.shape != (len(query.covariance), 1) or not np.isfinite(query.means).all():
        return False
    usable = all(schema.columns[column].kind != "unusable" for column in query.columns[:, 0])
    return usable and bool((query.scales > 0).all() and np.isfinite(matrices).all())


@answers(queries.Margins, "summary", (any_columns,), _RULES)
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


@answers(
    queries.BlockMoments, "summary", (any_columns, _has_terms), (*_RULES, query_rules.sound_scales)
)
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
