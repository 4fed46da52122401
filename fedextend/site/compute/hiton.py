"""HITON-PC with the G² test, as each site runs it in FedCSL (Guo et al., 2024).

A target's candidates are the columns that depend on it, the strongest first. Each is admitted in
turn, and any member that some subset of the others separates from the target is dropped for good.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.limits import ROWS_PER_CELL
from fedextend.runtime import (
    halt_flag,
    inlined,
    kernel,
    map_in_threads,
    part_of_kernel,
    raise_if_halted,
)
from fedextend.site.compute.counting import BITSET_CELLS, SCRATCH, Coded, count_table, popcount
from fedextend.site.compute.marginal import dependent_pairs
from fedextend.stats.contingency import G_SQUARED, chi2_tail, n_log_n, table_statistic

_TARGETS_PER_TASK = 64


class _Tester(NamedTuple):
    """The settings of the conditional tests, and room for one thread to run them."""

    alpha: float
    max_conditioning: int
    # For each number of degrees of freedom, the G² at which the p-value is alpha.
    critical: Reals
    # Has room for the largest table that may be tested.
    counts: Integers
    scratch: Integers
    # Two sets of rows.
    masks: Integers
    halt: Flags


class Neighbourhoods(NamedTuple):
    neighbours: list[Indices]
    weight: float


def learn_neighbourhoods(
    coded: Coded, alpha: float, max_conditioning: int, threads: int = 1
) -> Neighbourhoods:
    """Every column's neighbours, and the mean normalised p-value over the pairs tested."""
    dependent, weight = dependent_pairs(coded, alpha, threads)
    n_columns, rows = coded.codes.shape
    largest = np.prod(np.sort(coded.levels)[-(max_conditioning + 2) :], dtype=float)
    most_cells = int(min(largest, rows // ROWS_PER_CELL))
    critical = chdtri(np.arange(min(most_cells, BITSET_CELLS) + 1), alpha)

    def learn(first: int) -> list[Indices]:
        counts, scratch = np.empty(most_cells, np.int64), np.empty(SCRATCH, np.int64)
        masks = np.empty((2, coded.bits.shape[1]), np.int64)
        tester = _Tester(alpha, max_conditioning, critical, counts, scratch, masks, halt_flag())
        block = slice(first, first + _TARGETS_PER_TASK)
        linked = dependent[block] | dependent[:, block].T
        targets, others = np.divmod(np.flatnonzero(linked), n_columns)
        pairs = np.column_stack([others, targets + first]).astype(np.int32)
        # Rounded, so that equal tables tie and the first name wins.
        strengths = _strengths(coded, pairs, counts, scratch).round(8)
        candidates = pairs[np.lexsort((-strengths, targets)), 0]
        starts = np.searchsorted(targets, np.arange(len(linked) + 1))
        stops = starts[1:].copy()
        _admit_each(coded, tester, first, candidates, starts, stops)
        raise_if_halted()
        return [np.sort(candidates[a:b]) for a, b in zip(starts, stops, strict=False)]

    tasks = map_in_threads(learn, range(0, n_columns, _TARGETS_PER_TASK), threads)
    return Neighbourhoods([found for task in tasks for found in task], weight)


@kernel
def _strengths(coded: Coded, pairs: Indices, counts: Integers, scratch: Integers) -> Reals:
    """The G² of each pair."""
    strengths = np.empty(len(pairs))
    for item in range(len(pairs)):
        x_levels, y_levels = coded.levels[pairs[item, 0]], coded.levels[pairs[item, 1]]
        table = counts[: x_levels * y_levels]
        count_table(coded, pairs[item], table, scratch)
        strengths[item] = table_statistic(table, x_levels, y_levels, G_SQUARED, scratch)[0]
    return strengths


@kernel
def _admit_each(
    coded: Coded, tester: _Tester, first: int, candidates: Indices, starts: Array, stops: Array
) -> None:
    """`_admit` for the targets from `first` on. Each stop moves to the end of the neighbours."""
    for item in range(len(stops)):
        of_target = candidates[starts[item] : stops[item]]
        stops[item] = starts[item] + _admit(coded, tester, first + item, of_target)


@inlined
def _admit(coded: Coded, tester: _Tester, target: int, candidates: Indices) -> int:
    """Move the neighbours to the front of `candidates`, and return how many there are."""
    others = np.empty(len(candidates), np.int32)
    test = np.empty(tester.max_conditioning + 2, np.int32)
    chosen = np.empty(tester.max_conditioning + 1, np.int64)
    test[0] = target
    admitted = 0
    for newest in candidates.copy():
        candidates[admitted] = newest
        admitted += 1
        for position in range(admitted - 1, -1, -1):
            test[1] = candidates[position]
            is_newest = test[1] == newest
            n_others = 0
            for member in candidates[:admitted]:
                if member != test[1] and member != newest:
                    others[n_others] = member
                    n_others += 1
            # An older member has already met every subset that lacks the newest.
            fixed = 2 if is_newest else 3
            if fixed > len(test):
                break
            if not is_newest:
                test[2] = newest
            if _separable(coded, tester, test, fixed, others[:n_others], chosen):
                admitted -= 1
                for later in range(position, admitted):
                    candidates[later] = candidates[later + 1]
                if is_newest:
                    break
    return admitted


@part_of_kernel
def _separable(
    coded: Coded, tester: _Tester, test: Indices, fixed: int, others: Indices, chosen: Integers
) -> bool:
    """Whether some subset of `others`, after the first `fixed` columns, makes `test` pass."""
    levels, counts, scratch = coded.levels, tester.counts, tester.scratch
    fewest_levels = 2**20
    for other in others:
        fewest_levels = min(fewest_levels, levels[other])
    fixed_cells = 1.0
    for column in test[:fixed]:
        fixed_cells *= levels[column]
    for size in range(3 - fixed, min(len(test) - fixed, len(others)) + 1):
        if fixed_cells * float(fewest_levels) ** size > len(counts):
            break
        for place in range(size):
            chosen[place] = place
        while True:
            if tester.halt[0]:
                return True
            cells = fixed_cells
            for place in range(size):
                test[fixed + place] = others[chosen[place]]
                cells *= levels[test[fixed + place]]
            if cells <= len(counts):
                if cells <= BITSET_CELLS:
                    statistic, dof, rows = _until_dependent(
                        coded.bits, coded.first_level, levels, test, fixed + size,
                        tester.critical, tester.masks, scratch,
                    )  # fmt: skip
                else:
                    table = counts[: int(cells)]
                    count_table(coded, test[: fixed + size], table, scratch)
                    statistic, dof, rows = table_statistic(
                        table, levels[test[0]], levels[test[1]], G_SQUARED, scratch
                    )
                if rows >= ROWS_PER_CELL * cells and chi2_tail(statistic, dof) > tester.alpha:
                    return True
            place = size - 1
            while place >= 0 and chosen[place] == len(others) - size + place:
                place -= 1
            if place < 0:
                break
            chosen[place] += 1
            for later in range(place + 1, size):
                chosen[later] = chosen[later - 1] + 1
    return False


@inlined
def _until_dependent(
    bits: Array,
    first_level: Integers,
    levels: Integers,
    test: Indices,
    width: int,
    critical: Reals,
    masks: Integers,
    x_totals: Integers,
) -> tuple[float, int, int]:
    """G², its degrees of freedom and its rows; but no rows once the test is sure to reject.

    No stratum lowers G², so most tests of a true neighbour are settled after one or two.
    Each adds 2 (Σ nₓᵧ log nₓᵧ − Σ nₓ log nₓ − Σ nᵧ log nᵧ + n log n). That is summed while
    counting, since a call of `table_statistic` for each stratum slows the search by a tenth.
    """
    x_levels, y_levels, words = levels[test[0]], levels[test[1]], np.uint64(bits.shape[1])
    strata = 1
    for place in range(2, width):
        strata *= levels[test[place]]
    enough = critical[strata * (x_levels - 1) * (y_levels - 1)] + 1e-6
    statistic, dof, rows = 0.0, 0, 0
    for stratum in range(strata):
        for word in range(words):
            masks[0, word] = -1
        rest = np.uint32(stratum)
        for place in range(2, width):
            size = np.uint32(levels[test[place]])
            line, rest = np.uint64(first_level[test[place]] + rest % size), rest // size
            for word in range(words):
                masks[0, word] &= bits[line, word]
        for x in range(x_levels):
            x_totals[x] = 0
        total, x_seen, y_seen, part = 0, 0, 0, 0.0
        for y in range(y_levels):
            line, y_total = np.uint64(first_level[test[1]] + y), 0
            for word in range(words):
                masks[1, word] = masks[0, word] & bits[line, word]
            for x in range(x_levels):
                line, count = np.uint64(first_level[test[0]] + x), 0
                for word in range(words):
                    count += popcount(masks[1, word] & bits[line, word])
                x_totals[x] += count
                y_total += count
                part += n_log_n(count)
            total += y_total
            y_seen += y_total > 0
            part -= n_log_n(y_total)
        for x in range(x_levels):
            x_seen += x_totals[x] > 0
            part -= n_log_n(x_totals[x])
        rows += total
        if x_seen > 1 and y_seen > 1:
            dof += (x_seen - 1) * (y_seen - 1)
            statistic += max(2 * (part + n_log_n(total)), 0.0)
            if statistic > enough:
                return statistic, dof, 0
    return statistic, dof, rows
