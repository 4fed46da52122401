"""Counts of rows: in tables, with a value, and between cuts."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import SiteError
from fedextend.protocol import queries
from fedextend.protocol.packing import pack
from fedextend.site.answers.registry import answers
from fedextend.site.compute import tables
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS, ON_ROWS, ON_TABLES, few_bins
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_small_counts, no_small_packed_counts
from fedextend.site.table.sample import Sample


@answers(queries.Counts, "counts", *ON_TABLES, in_clear=no_small_counts)
def counts(sample: Sample, query: queries.Counts, seat: Seat) -> Integers:
    return tables.counts(sample, query)


@answers(queries.PackedCounts, "counts", *ON_TABLES, in_clear=no_small_packed_counts)
def packed_counts(sample: Sample, query: queries.PackedCounts, seat: Seat) -> Integers:
    # By the rows and not the counts, so that a refusal says nothing of any cell.
    if sample.rows >> query.bits:
        raise SiteError("the query leaves too few bits for a count.")
    return pack(tables.counts(sample, query), query.bits, query.slots(seat.n_sites))


@answers(queries.StratumCounts, "counts", *ON_TABLES, in_clear=no_small_counts)
def stratum_counts(sample: Sample, query: queries.StratumCounts, seat: Seat) -> Integers:
    return tables.stratum_counts(sample, query)


@answers(queries.Completeness, "statistics", *ON_COLUMNS)
def completeness(sample: Sample, query: queries.Completeness, seat: Seat) -> Integers:
    """Reads every column in full, so a value that the schema cannot place fails here."""
    present = np.array([(~np.isnan(sample.values(item[0]))).sum() for item in query.columns])
    present = rounding.blurred(present, sample.rows, seat)
    return np.column_stack([present, sample.rows - present])


@answers(queries.Overlaps, "statistics", *ON_COLUMNS)
def overlaps(sample: Sample, query: queries.Overlaps, seat: Seat) -> Integers:
    return rounding.overlaps(sample, query.columns, seat)


@answers(queries.Thresholds, "quantiles", *ON_ROWS, few_bins, in_clear=no_small_counts)
def thresholds(sample: Sample, query: queries.Thresholds, seat: Seat) -> Integers:
    found = []
    for item, cuts in zip(query.columns, query.cuts, strict=True):
        numbers = sample.numbers(item[0])
        bins = np.searchsorted(cuts, numbers[~np.isnan(numbers)])
        found.append(np.bincount(bins, minlength=len(cuts) + 1))
    return np.array(found)
