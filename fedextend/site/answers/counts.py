"""Count tables, and what a site computes from its own."""

import math

import numpy as np
from scipy.special import xlogy

from fedextend.arrays import Indices, Integers, Reals
from fedextend.errors import PolicyError, SiteError
from fedextend.protocol import queries
from fedextend.protocol.schema import Schema
from fedextend.site.answers.registry import answers
from fedextend.site.answers.strata import shared_strata
from fedextend.site.compute.counting import count_tables, number_strata
from fedextend.site.gate import rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import any_columns, categorical_columns
from fedextend.site.table.sample import Table, columns_of
from fedextend.stats.contingency import batch_statistics, chi2_pvalues, table_statistic

_DENSE_CELLS = 2**16
_BLOCK_CELLS = 2**21
_LIKELIHOOD_STEP = 0.5
# The cuts with which `bins=` narrows one quantile in one round.
_CUTS_OF_A_BRACKET = 17


@answers(queries.Counts, "counts", (categorical_columns,), rules.ON_TABLES, (rules.no_small_cells,))
def counts(table: Table, query: queries.Counts, seat: Seat) -> Integers:
    return count_tables(
        table.coded_as(query.with_gaps), query.columns, int(query.size(table.schema, 1))
    )


def _strata_fit(query: queries.StratumCounts, schema: Schema, n_sites: int) -> bool:
    fits = 0 < query.width <= query.columns.shape[1] - query.strata.shape[1]
    return fits and len(query.strata) > 0 and query.columns.min() >= 0


@answers(
    queries.StratumCounts,
    "counts",
    (categorical_columns, _strata_fit),
    rules.ON_TABLES,
    (rules.no_small_cells,),
)
def stratum_counts(table: Table, query: queries.StratumCounts, seat: Seat) -> Integers:
    coded = table.coded_as(query.with_gaps)
    columns, counted = query.columns[0], query.counted()[0]
    fixed = columns[len(columns) - query.strata.shape[1] :]
    if ((query.strata < 0) | (query.strata >= coded.levels[fixed])).any():
        raise SiteError("a stratum names a level that does not exist.")
    codes = (
        coded.codes[:, (coded.codes[columns] >= 0).all(axis=0)] if table.has_gaps else coded.codes
    )
    # Number the asked strata and the rows together, so that equal ones get equal numbers.
    numbers, count = number_strata(np.hstack([query.strata.T, codes[fixed]]), coded.levels[fixed])
    asked = np.full(count, -1)
    asked[numbers[: len(query.strata)]] = np.arange(len(query.strata))
    cells = asked[numbers[len(query.strata) :]]
    wanted = cells >= 0
    for column in counted[::-1]:
        cells = cells * coded.levels[column] + codes[column]
    return np.bincount(cells[wanted], minlength=int(query.size(table.schema, 1)))


def own_tests(table: Table, tests: Indices, pearson: bool) -> Reals:
    """One row of (statistic, dof, rows) for each test, on this site's rows alone."""
    cells = table.schema.cells(tests)
    outcomes = np.empty((len(tests), 3))
    dense = np.flatnonzero(cells <= _DENSE_CELLS)
    blocks = np.cumsum(cells[dense]) // _BLOCK_CELLS
    for items in np.split(dense, np.flatnonzero(np.diff(blocks)) + 1):
        sizes = cells[items].astype(np.int64)
        found = count_tables(table.coded, tests[items], int(sizes.sum()))
        outcomes[items] = batch_statistics(found, sizes, tests[items], table.coded.levels, pearson)
    for item in np.flatnonzero(cells > _DENSE_CELLS):
        outcomes[item] = _sparse_test(table, columns_of(tests[item]), pearson)
    return outcomes


def _sparse_test(table: Table, columns: list[int], pearson: bool) -> tuple[float, int, int]:
    found = shared_strata(table, columns)
    x_levels, y_levels = table.coded.levels[columns[:2]].tolist()
    margins = np.empty(x_levels + y_levels, np.int64)
    statistic, dof, _ = table_statistic(found, x_levels, y_levels, pearson, margins)
    return statistic, dof, int((table.coded.codes[columns] >= 0).all(axis=0).sum())


def own_pvalues(table: Table, tests: Indices) -> Reals:
    """A conditional test that has no rows separates nothing."""
    statistics, dofs, rows = own_tests(table, tests, pearson=False).T
    conditional = (tests[:, 2:] != queries.PAD).any(axis=1)
    return np.where(conditional & (rows == 0), 0, chi2_pvalues(statistics, dofs))


@answers(queries.TableTests, "statistics", (categorical_columns,), rules.ON_TABLES)
def table_tests(table: Table, query: queries.TableTests, seat: Seat) -> Integers:
    outcomes = own_tests(table, query.columns, query.pearson)
    return np.column_stack([seat.coarse(outcomes[:, 0]), outcomes[:, 1:].astype(np.int64)])


def _no_small_margins(table: Table, query: queries.Query, seat: Seat, answer: Integers) -> None:
    """With the rows, a column's likelihood gives its rarer counts away."""
    if seat.policy.min_cell > 1:
        margins = queries.Counts(query.columns[:, :1].copy())
        rules.no_small_cells(table, margins, seat, counts(table, margins, seat))


@answers(
    queries.Likelihoods, "statistics", (categorical_columns,), rules.ON_TABLES, (_no_small_margins,)
)
def likelihoods(table: Table, query: queries.Likelihoods, seat: Seat) -> Integers:
    sizes = table.schema.levels[query.columns[:, 0]]
    found = count_tables(table.coded, query.columns[:, :1].copy(), int(sizes.sum()))
    starts = np.cumsum(sizes) - sizes
    rows = np.add.reduceat(found, starts)
    likelihood = np.add.reduceat(xlogy(found, found), starts) - xlogy(rows, rows)
    return np.column_stack([seat.coarse(likelihood, _LIKELIHOOD_STEP), rows > 0])


def _blurred(present: Integers, rows: int, seat: Seat) -> Integers:
    """In the clear, fewer than `min_cell` rows with a value, or without one, count as that many."""
    least = min(seat.policy.min_cell, rows // 2) if seat.in_clear else 0
    return np.where((present > 0) & (present < rows), present.clip(least, rows - least), present)


@answers(queries.Completeness, "statistics", (any_columns,), rules.ON_COLUMNS)
def completeness(table: Table, query: queries.Completeness, seat: Seat) -> Integers:
    """Reads every column in full, so a value that the schema cannot place fails here."""
    present = np.array([(~np.isnan(table.values(item[0]))).sum() for item in query.columns])
    present = _blurred(present, table.rows, seat)
    return np.column_stack([present, table.rows - present])


@answers(queries.Overlaps, "statistics", (any_columns,), rules.ON_COLUMNS)
def overlaps(table: Table, query: queries.Overlaps, seat: Seat) -> Integers:
    """Fewer rows than the policy lets an answer rest on count as none."""
    rows = table.complete_rows(query.columns)
    return _blurred(rows * (rows >= seat.policy.fewest_rows), table.rows, seat)


def _few_bins(table: Table, query: queries.Thresholds, seat: Seat) -> None:
    """Each item seeks one cut point, so a column's items make its levels."""
    if (most := seat.policy.max_levels) is None:
        return
    items = np.bincount(query.columns[:, 0])
    if items.max() * math.ceil(query.cuts.shape[1] / _CUTS_OF_A_BRACKET) >= most:
        raise PolicyError(
            f"column {table.schema.names[items.argmax()]!r} would be cut into more than {most} "
            "levels. Ask for fewer bins.",
            "max_levels",
        )


@answers(
    queries.Thresholds,
    "quantiles",
    (any_columns,),
    (*rules.ON_ROWS, _few_bins),
    (rules.no_small_cells,),
)
def thresholds(table: Table, query: queries.Thresholds, seat: Seat) -> Integers:
    found = []
    for item, cuts in zip(query.columns, query.cuts, strict=True):
        numbers = table.numbers(item[0])
        bins = np.searchsorted(cuts, numbers[~np.isnan(numbers)])
        found.append(np.bincount(bins, minlength=len(cuts) + 1))
    return np.array(found)
