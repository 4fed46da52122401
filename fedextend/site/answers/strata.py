"""Sums over a site's strata, for the tests that condition on the site."""

from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Indices, Integers
from fedextend.errors import LimitError, PolicyError, listed
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol import queries
from fedextend.protocol.schema import Schema
from fedextend.site.answers.registry import answers
from fedextend.site.compute.counting import count_tables, number_strata
from fedextend.site.gate import rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import categorical_columns
from fedextend.site.table.sample import Table, columns_of
from fedextend.stats.cmh import add_deviations
from fedextend.stats.contingency import batch_statistics
from fedextend.stats.shuffling import moment_weights
from fedextend.stats.strata import batch_moments

_DENSE_CELLS = 2**16
_BLOCK_CELLS = 2**21


def own_tables(table: Table, tests: Indices) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Blocks of tests: their positions, their tables end to end, and the tables' sizes."""
    cells = table.schema.cells(tests)
    dense = np.flatnonzero(cells <= _DENSE_CELLS)
    blocks = np.cumsum(cells[dense]) // _BLOCK_CELLS
    for items in np.split(dense, np.flatnonzero(np.diff(blocks)) + 1):
        sizes = cells[items].astype(np.int64)
        yield items, count_tables(table.coded, tests[items], int(sizes.sum())), sizes
    for item in np.flatnonzero(cells > _DENSE_CELLS):
        counts = shared_strata(table, columns_of(tests[item]))
        yield np.array([item]), counts, np.array([len(counts)])


def shared_strata(table: Table, columns: list[int]) -> Integers:
    """A table over only the strata that hold two rows or more: the others add nothing."""
    codes, levels = table.coded.codes[columns], table.coded.levels[columns]
    codes = codes[:, (codes >= 0).all(axis=0)]
    strata, _ = number_strata(codes[2:], levels[2:])
    shared = np.bincount(strata)[strata] > 1
    kept, strata = np.unique(strata[shared], return_inverse=True)
    x_levels, y_levels = levels[:2].tolist()
    if len(kept) * x_levels * y_levels > 4 * MAX_ANSWER_NUMBERS:
        raise LimitError("a table has too many occupied cells. Condition on fewer variables.")
    cells = (strata * y_levels + codes[1, shared]) * x_levels + codes[0, shared]
    return np.bincount(cells, minlength=len(kept) * x_levels * y_levels)


@answers(queries.TableScores, "statistics", (categorical_columns,), rules.ON_TABLES)
def table_scores(table: Table, query: queries.TableScores, seat: Seat) -> Integers:
    found = np.empty((len(query.columns), query.item_size(1)), np.int64)
    found[:, 2] = table.complete_rows(query.columns)
    for items, counts, sizes in own_tables(table, query.columns):
        tables = counts, sizes, query.columns[items], table.coded.levels, query.pearson
        statistics, found[items, 1], _ = batch_statistics(*tables).T
        found[items, 0] = seat.coarse(statistics)
        moments = batch_moments(*tables, moment_weights()) / query.step
        # Upwards, so that no spread is lost. The slack keeps an exact value from going up a step.
        moments[:, 2] = np.ceil(moments[:, 2] - 1e-6)
        found[items, 3:] = np.rint(moments)
    return found


def _trends_fit(query: queries.Deviations, schema: Schema, n_sites: int) -> bool:
    return query.trend.shape[1] == 2 and bool(np.isin(query.trend, (0, 1)).all())


def _no_small_cells(table: Table, query: queries.Deviations, seat: Seat, answer: Integers) -> None:
    """The covariance shows the margins, and with them the deviations show the table."""
    if (least := seat.policy.min_cell) <= 1:
        return
    rows = table.complete_rows(query.columns)
    for items, counts, sizes in own_tables(table, query.columns):
        for item, cells in zip(items, np.split(counts, np.cumsum(sizes)), strict=False):
            # Rows that are missing from a table are alone in their strata.
            if cells.sum() < rows[item] or ((cells > 0) & (cells < least)).any():
                names = listed(table.schema.names[c] for c in columns_of(query.columns[item]))
                raise PolicyError(
                    f"the table over {names} has a cell under {least}, and its deviations would "
                    'give it away in the clear. Use aggregation="masked" or "paillier", or FedGSq '
                    'with sites="stratified".',
                    "min_cell",
                )


@answers(
    queries.Deviations,
    "counts",
    (categorical_columns, _trends_fit),
    rules.ON_TABLES,
    (_no_small_cells,),
)
def deviations(table: Table, query: queries.Deviations, seat: Seat) -> Integers:
    levels, widths = table.coded.levels[query.columns[:, :2]], query.widths(table.schema)
    lengths = query.item_sizes(table.schema, 1).astype(np.int64)
    ends = np.cumsum(lengths)
    sums = np.zeros(ends[-1])
    for items, counts, sizes in own_tables(table, query.columns):
        for item, cells in zip(items.tolist(), np.split(counts, np.cumsum(sizes)), strict=False):
            own = sums[ends[item] - lengths[item] : ends[item] - 1]
            add_deviations(cells, levels[item], widths[item], query.trend[item], own)
    found = np.rint(sums / query.step)
    if not (np.abs(found) < 2.0**63).all():
        raise LimitError("a trend over so many levels and rows is too large to sum. Merge levels.")
    found[ends - 1] = table.complete_rows(query.columns)
    return found.astype(np.int64)
