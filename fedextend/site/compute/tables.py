"""A site's count tables, and the tests on them."""

from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Indices, Integers, Reals
from fedextend.errors import LimitError, SiteError
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol import queries
from fedextend.runtime import until_halted
from fedextend.site.compute.counting import count_tables, number_strata
from fedextend.site.table.sample import Sample, columns_of
from fedextend.stats.contingency import batch_statistics, chi2_pvalues

_DENSE_CELLS = 2**16
_BLOCK_CELLS = 2**21


def histograms(sample: Sample, query: queries.Histograms) -> list[Integers]:
    """For each item: the rows between, below and above the cuts; then those without a value."""
    found = []
    for column, cuts in zip(query.columns[:, 0].tolist(), query.cuts, strict=True):
        values, cells = sample.numbers(column), len(cuts) + 1
        places = np.searchsorted(cuts[1:-1], values)
        places[values > cuts[-1]] = cells - 1
        places[values < cuts[0]] = cells - 2
        found.append(np.bincount(np.where(np.isnan(values), cells, places), minlength=cells + 1))
    return found


def counts(sample: Sample, query: queries.Counts) -> Integers:
    """The cells of the tables, end to end."""
    coded, size = sample.coded_as(query.with_gaps), int(query.item_sizes(sample.schema, 1).sum())
    if query.strata is None:
        return count_tables(coded, query.columns, size)
    columns = query.columns[0]
    free, fixed = np.split(columns, [len(columns) - query.strata.shape[1]])
    if ((query.strata < 0) | (query.strata >= coded.levels[fixed])).any():
        raise SiteError("a stratum names a level that does not exist.")
    codes = (
        coded.codes[:, (coded.codes[columns] >= 0).all(axis=0)] if sample.has_gaps else coded.codes
    )
    # Number the asked strata and the rows together, so that equal ones get equal numbers.
    numbers, count = number_strata(np.hstack([query.strata.T, codes[fixed]]), coded.levels[fixed])
    asked = np.full(count, -1)
    asked[numbers[: len(query.strata)]] = np.arange(len(query.strata))
    cells = asked[numbers[len(query.strata) :]]
    wanted = cells >= 0
    for column in free[::-1][: query.width]:
        cells = cells * coded.levels[column] + codes[column]
    return np.bincount(cells[wanted], minlength=size)


def local_tables(sample: Sample, tests: Indices) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Blocks of tests: their positions, their tables end to end, and the tables' sizes."""
    cells = sample.schema.cells(tests)
    dense = np.flatnonzero(cells <= _DENSE_CELLS)
    blocks = np.cumsum(cells[dense]) // _BLOCK_CELLS
    for items in np.split(dense, np.flatnonzero(np.diff(blocks)) + 1):
        sizes = cells[items].astype(np.int64)
        yield items, count_tables(sample.coded, tests[items], int(sizes.sum())), sizes
    for item in until_halted(np.flatnonzero(cells > _DENSE_CELLS)):
        counts = _shared_strata(sample, columns_of(tests[item]))
        yield np.array([item]), counts, np.array([len(counts)])


def each_table(sample: Sample, tests: Indices) -> Iterator[tuple[int, Integers]]:
    for items, found, sizes in local_tables(sample, tests):
        split = np.split(found, np.cumsum(sizes))
        yield from until_halted(zip(items.tolist(), split, strict=False))


def _shared_strata(sample: Sample, columns: list[int]) -> Integers:
    """A table over only the strata that hold two rows or more: the others add nothing."""
    codes, levels = sample.coded.codes[columns], sample.coded.levels[columns]
    codes = codes[:, (codes >= 0).all(axis=0)]
    strata, _ = number_strata(codes[2:], levels[2:])
    shared = np.bincount(strata)[strata] > 1
    kept, strata = np.unique(strata[shared], return_inverse=True)
    x_levels, y_levels = levels[:2].tolist()
    if len(kept) * x_levels * y_levels > 4 * MAX_ANSWER_NUMBERS:
        raise LimitError("a table has too many occupied cells. Condition on fewer variables.")
    cells = (strata * y_levels + codes[1, shared]) * x_levels + codes[0, shared]
    return np.bincount(cells, minlength=len(kept) * x_levels * y_levels)


def local_pvalues(sample: Sample, tests: Indices) -> Reals:
    """Of G² on this site's rows alone. A conditional test that has no rows separates nothing."""
    outcomes = np.empty((len(tests), 3))
    for items, found, sizes in local_tables(sample, tests):
        outcomes[items] = batch_statistics(found, sizes, tests[items], sample.coded.levels, False)
    conditional = (tests[:, 2:] != queries.PAD).any(axis=1)
    is_empty = conditional & (sample.complete_rows(tests) == 0)
    return np.where(is_empty, 0, chi2_pvalues(outcomes[:, 0], outcomes[:, 1]))
