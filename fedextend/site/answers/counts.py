"""Counts of rows: in tables, with a value, and between cuts."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import LimitError, SiteError
from fedextend.protocol import queries
from fedextend.protocol.packing import pack
from fedextend.site.answers.registry import answers
from fedextend.site.compute import tables
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS, ON_ROWS, ON_TABLES, few_bins
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_small_counts, no_small_strata
from fedextend.site.table.sample import Sample
from fedextend.stats.cmh import add_deviations


@answers(queries.Counts, "counts", *ON_TABLES, in_clear=no_small_counts)
def counts(sample: Sample, query: queries.Counts, seat: Seat) -> Integers:
    cells = tables.counts(sample, query)
    if not query.bits:
        return cells
    # By the rows and not the counts, so that a refusal says nothing of any cell.
    if sample.rows >> query.bits:
        raise SiteError("the query leaves too few bits for a count.")
    return pack(cells, query.bits, query.slots(seat.n_sites))


@answers(queries.Deviations, "counts", *ON_TABLES, in_clear=no_small_strata)
def deviations(sample: Sample, query: queries.Deviations, seat: Seat) -> Integers:
    levels, widths = sample.coded.levels[query.columns[:, :2]], query.widths(sample.schema)
    lengths = query.item_sizes(sample.schema, 1).astype(np.int64)
    ends = np.cumsum(lengths)
    sums = np.zeros(ends[-1])
    for item, cells in tables.each_table(sample, query.columns):
        of_item = sums[ends[item] - lengths[item] : ends[item] - 1]
        add_deviations(cells, levels[item], widths[item], query.trend[item], of_item)
    found = np.rint(sums / query.step)
    if not (np.abs(found) < 2.0**63).all():
        raise LimitError("a trend over so many levels and rows is too large to sum. Merge levels.")
    found[ends - 1] = sample.complete_rows(query.columns)
    return found.astype(np.int64)


@answers(queries.Presence, "statistics", *ON_COLUMNS)
def presence(sample: Sample, query: queries.Presence, seat: Seat) -> Integers:
    """Single columns are read in full, so a value that the schema cannot place fails here."""
    if query.columns.shape[1] == 1:
        present = np.array([(~np.isnan(sample.values(item[0]))).sum() for item in query.columns])
    else:
        present = rounding.overlaps(sample, query.columns, seat)
    present = rounding.blurred(present, sample.rows, seat)
    return np.column_stack([present, sample.rows - present])


@answers(queries.Histograms, "quantiles", *ON_ROWS, few_bins, in_clear=no_small_counts)
def histograms(sample: Sample, query: queries.Histograms, seat: Seat) -> Integers:
    found = np.array(tables.histograms(sample, query))
    found[:, -1] = 0
    return found
