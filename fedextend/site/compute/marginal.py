"""The marginal G² tests of all pairs of columns, each pair once, and FedCSL's site weight."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.limits import ROWS_PER_CELL
from fedextend.runtime import inlined, kernel, map_in_threads
from fedextend.site.compute.counting import Coded, popcount
from fedextend.stats.contingency import G_SQUARED, chi2_tail, n_log_n, table_statistic

_COLUMNS_PER_TASK = 64


class ColumnTotals(NamedTuple):
    """What is known of each column alone."""

    rows: int
    # For each level of any column.
    totals: Integers
    is_complete: Flags
    levels_seen: Integers
    # Σ n log n over the column's levels.
    terms: Reals


def dependent_pairs(coded: Coded, alpha: float, threads: int) -> tuple[Flags, float]:
    """Which pairs are dependent, below the diagonal; and the tests' mean normalised p-value.

    That is the mean of (alpha − p) / alpha where p ≤ alpha, and of (p − alpha) / (1 − alpha)
    elsewhere: the site's weight in FedCSL (Guo et al., 2024).
    """
    by_word = np.ascontiguousarray(coded.bits.T)
    n_columns, rows = coded.codes.shape
    totals = np.bitwise_count(coded.bits.view(np.uint64)).sum(axis=1, dtype=np.int64)
    filled, seen, terms = (
        np.add.reduceat(of_levels, coded.first_level)
        for of_levels in (totals, np.sign(totals), xlogy(totals, totals))
    )
    margins = ColumnTotals(rows, totals, filled == rows, seen, terms)
    dependent = np.zeros((n_columns, n_columns), bool)

    def run(first: int) -> tuple[float, int]:
        stop = min(first + _COLUMNS_PER_TASK, n_columns)
        return _test_earlier(coded, by_word, margins, first, stop, alpha, dependent)

    tasks = map_in_threads(run, range(0, n_columns, _COLUMNS_PER_TASK), threads)
    credits, tested = zip(*tasks, strict=True)
    return dependent, sum(credits) / max(sum(tested), 1)


@kernel
def _test_earlier(
    coded: Coded,
    by_word: Array,
    margins: ColumnTotals,
    first: int,
    stop: int,
    alpha: float,
    dependent: Flags,
) -> tuple[float, int]:
    """Test some columns against those before them. Gives the summed credit, and the tests run."""
    levels, first_level = coded.levels, coded.first_level
    is_complete, seen, terms = margins.is_complete, margins.levels_seen, margins.terms
    most_cells = margins.rows // ROWS_PER_CELL
    counts, scratch = np.empty(most_cells, np.int64), np.empty(most_cells + 1, np.int64)
    cell_terms = np.empty(by_word.shape[1])
    credit, tested = 0.0, 0
    for target in range(first, stop):
        target_levels = levels[target]
        joint = _joint_counts(coded, by_word, margins, target, cell_terms)
        target_term = n_log_n(margins.rows) - terms[target]
        for column in range(target):
            start, size = first_level[column], levels[column]
            if target_levels * size > most_cells:
                continue
            statistic, dof = 0.0, (seen[target] - 1) * (seen[column] - 1)
            if is_complete[target] and is_complete[column]:
                # Without gaps, a table's margins are those of its columns.
                for place in range(np.uint64(start), np.uint64(start + size)):
                    statistic += cell_terms[place]
                statistic = 2 * (statistic + target_term - terms[column])
            # A small G² is a difference of large terms, and takes the careful way too.
            if statistic < 1e-6 * margins.rows:
                for level in range(target_levels):
                    for other in range(size):
                        counts[level * size + other] = joint[level, start + other]
                table = counts[: target_levels * size]
                statistic, dof, rows = table_statistic(
                    table, size, target_levels, G_SQUARED, scratch
                )
                if rows < ROWS_PER_CELL * len(table):
                    continue
            pvalue = chi2_tail(statistic, dof)
            if pvalue <= alpha:
                dependent[target, column] = True
                credit += (alpha - pvalue) / alpha
            else:
                credit += (pvalue - alpha) / (1 - alpha)
            tested += 1
    return credit, tested


@inlined
def _joint_counts(
    coded: Coded, by_word: Array, margins: ColumnTotals, target: int, cell_terms: Reals
) -> Integers:
    """The target's levels against all earlier levels. Puts each one's Σ n log n in `cell_terms`."""
    start, target_levels = coded.first_level[target], coded.levels[target]
    earlier = np.uint64(start)
    joint = np.zeros((target_levels, start), np.int64)
    # In a column without gaps, the last level has the rows that the others leave.
    counted = target_levels - margins.is_complete[target]
    for level in range(counted):
        for word in range(len(by_word)):
            of_level = coded.bits[start + level, word]
            for other in range(earlier):
                joint[level, other] += popcount(of_level & by_word[word, other])
    for other in range(earlier):
        cell_terms[other] = 0.0
    if margins.is_complete[target]:
        for other in range(earlier):
            joint[counted, other] = margins.totals[other]
        for level in range(counted):
            for other in range(earlier):
                joint[counted, other] -= joint[level, other]
        for level in range(target_levels):
            for other in range(earlier):
                cell_terms[other] += n_log_n(joint[level, other])
    return joint
