"""Counts of rows: in tables, with a value, and between cuts."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import SiteError
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol import queries
from fedextend.protocol.packing import pack
from fedextend.protocol.schema import Schema
from fedextend.site.answers.registry import answers
from fedextend.site.answers.validation import any_columns, categorical_columns
from fedextend.site.compute import tables
from fedextend.site.gate import query_rules, rounding, small_cell_rules
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample


@answers(
    queries.Counts,
    "counts",
    (categorical_columns,),
    query_rules.ON_TABLES,
    (small_cell_rules.in_counts,),
)
def counts(sample: Sample, query: queries.Counts, seat: Seat) -> Integers:
    return tables.counts(sample, query)


def _few_cells(query: queries.PackedCounts, schema: Schema, n_sites: int) -> bool:
    return bool(query.item_sizes(schema, n_sites).sum() <= MAX_ANSWER_NUMBERS)


@answers(
    queries.PackedCounts,
    "counts",
    (categorical_columns, _few_cells),
    query_rules.ON_TABLES,
    (small_cell_rules.in_packed_counts,),
)
def packed_counts(sample: Sample, query: queries.PackedCounts, seat: Seat) -> Integers:
    # By the rows and not the counts, so that a refusal says nothing of any cell.
    if sample.rows >> query.bits:
        raise SiteError("the query leaves too few bits for a count.")
    return pack(tables.counts(sample, query), query.bits, query.slots(seat.n_sites))


def _strata_fit(query: queries.StratumCounts, schema: Schema, n_sites: int) -> bool:
    fits = 0 < query.width <= query.columns.shape[1] - query.strata.shape[1]
    return fits and len(query.strata) > 0 and query.columns.min() >= 0


@answers(
    queries.StratumCounts,
    "counts",
    (categorical_columns, _strata_fit),
    query_rules.ON_TABLES,
    (small_cell_rules.in_counts,),
)
def stratum_counts(sample: Sample, query: queries.StratumCounts, seat: Seat) -> Integers:
    return tables.stratum_counts(sample, query)


@answers(queries.Completeness, "statistics", (any_columns,), query_rules.ON_COLUMNS)
def completeness(sample: Sample, query: queries.Completeness, seat: Seat) -> Integers:
    """Reads every column in full, so a value that the schema cannot place fails here."""
    present = np.array([(~np.isnan(sample.values(item[0]))).sum() for item in query.columns])
    present = rounding.blurred(present, sample.rows, seat)
    return np.column_stack([present, sample.rows - present])


@answers(queries.Overlaps, "statistics", (any_columns,), query_rules.ON_COLUMNS)
def overlaps(sample: Sample, query: queries.Overlaps, seat: Seat) -> Integers:
    return rounding.overlaps(sample, query.columns, seat)


@answers(
    queries.Thresholds,
    "quantiles",
    (any_columns,),
    (*query_rules.ON_ROWS, query_rules.few_bins),
    (small_cell_rules.in_counts,),
)
def thresholds(sample: Sample, query: queries.Thresholds, seat: Seat) -> Integers:
    found = []
    for item, cuts in zip(query.columns, query.cuts, strict=True):
        numbers = sample.numbers(item[0])
        bins = np.searchsorted(cuts, numbers[~np.isnan(numbers)])
        found.append(np.bincount(bins, minlength=len(cuts) + 1))
    return np.array(found)
