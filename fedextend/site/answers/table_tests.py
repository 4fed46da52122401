"""What a site computes from its own count tables, for the tests that condition on the site."""

import numpy as np
from scipy.special import xlogy

from fedextend.arrays import Integers
from fedextend.errors import LimitError
from fedextend.protocol import queries
from fedextend.site.answers.registry import answers
from fedextend.site.compute import tables
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_TABLES
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_small_margins, no_small_strata
from fedextend.site.table.sample import Sample
from fedextend.stats.cmh import add_deviations
from fedextend.stats.contingency import batch_statistics
from fedextend.stats.shuffling import moment_weights
from fedextend.stats.strata import batch_moments


@answers(queries.TableTests, "statistics", *ON_TABLES)
def table_tests(sample: Sample, query: queries.TableTests, seat: Seat) -> Integers:
    statistics, counts = np.hsplit(tables.own_tests(sample, query.columns, query.pearson), [1])
    return np.hstack([rounding.coarse(statistics, seat), counts.astype(np.int64)])


@answers(queries.Likelihoods, "statistics", *ON_TABLES, in_clear=no_small_margins)
def likelihoods(sample: Sample, query: queries.Likelihoods, seat: Seat) -> Integers:
    sizes = sample.schema.levels[query.columns[:, 0]]
    found = tables.counts(sample, queries.Counts(query.columns[:, :1].copy()))
    starts = np.cumsum(sizes) - sizes
    rows = np.add.reduceat(found, starts)
    likelihood = np.add.reduceat(xlogy(found, found), starts) - xlogy(rows, rows)
    return np.column_stack([rounding.coarse(likelihood, seat, rounding.LIKELIHOOD_STEP), rows > 0])


@answers(queries.TableScores, "statistics", *ON_TABLES)
def table_scores(sample: Sample, query: queries.TableScores, seat: Seat) -> Integers:
    found = np.empty((len(query.columns), query.item_size(1)), np.int64)
    found[:, 2] = sample.complete_rows(query.columns)
    for items, counts, sizes in tables.own_tables(sample, query.columns):
        block = counts, sizes, query.columns[items], sample.coded.levels, query.pearson
        statistics, found[items, 1], _ = batch_statistics(*block).T
        found[items, 0] = rounding.coarse(statistics, seat)
        moments = batch_moments(*block, moment_weights()) / query.step
        # Upwards, so that no spread is lost. The slack keeps an exact value from going up a step.
        moments[:, 2] = np.ceil(moments[:, 2] - 1e-6)
        found[items, 3:] = np.rint(moments)
    return found


@answers(queries.Deviations, "counts", *ON_TABLES, in_clear=no_small_strata)
def deviations(sample: Sample, query: queries.Deviations, seat: Seat) -> Integers:
    levels, widths = sample.coded.levels[query.columns[:, :2]], query.widths(sample.schema)
    lengths = query.item_sizes(sample.schema, 1).astype(np.int64)
    ends = np.cumsum(lengths)
    sums = np.zeros(ends[-1])
    for item, cells in tables.each_table(sample, query.columns):
        own = sums[ends[item] - lengths[item] : ends[item] - 1]
        add_deviations(cells, levels[item], widths[item], query.trend[item], own)
    found = np.rint(sums / query.step)
    if not (np.abs(found) < 2.0**63).all():
        raise LimitError("a trend over so many levels and rows is too large to sum. Merge levels.")
    found[ends - 1] = sample.complete_rows(query.columns)
    return found.astype(np.int64)
