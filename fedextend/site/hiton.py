"""HITON-PC with the G² test, and the FedCSL site weight that comes from its marginal tests."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.limits import ROWS_PER_CELL
from fedextend.runtime import halt_flag, kernel, map_in_threads, raise_if_halted
from fedextend.site.counting import SCRATCH, Coded, count_table, popcount
from fedextend.stats.contingency import chi2_tail, table_statistic

_TARGETS_PER_TASK = 32


class Neighbourhoods(NamedTuple):
    neighbours: list[Indices]
    weight: float


def learn_neighbourhoods(
    coded: Coded, alpha: float, max_conditioning: int, threads: int = 1
) -> Neighbourhoods:
    """Every column's neighbours, and the mean normalised p-value over the pairs tested."""
    by_word = np.ascontiguousarray(coded.bits.T)
    n_columns, rows = coded.codes.shape
    largest = np.prod(np.sort(coded.levels)[-(max_conditioning + 2) :], dtype=float)
    most_cells = int(min(largest, rows // ROWS_PER_CELL))

    def learn(first: int) -> list[tuple[Indices, float, int]]:
        counts, scratch = np.empty(most_cells, np.int64), np.empty(SCRATCH, np.int64)
        found, halt = [], halt_flag()
        for target in range(first, min(first + _TARGETS_PER_TASK, n_columns)):
            strengths, credit, tested = _marginal_tests(
                coded, by_word, target, alpha, counts, scratch, halt
            )
            dependent = np.flatnonzero(strengths >= 0)
            # Rounded, so that equal tables tie and the first name wins.
            order = np.argsort(-strengths[dependent].round(8), kind="stable")
            candidates = dependent[order].astype(np.int32)
            kept = _admit(coded, target, candidates, alpha, max_conditioning, counts, scratch, halt)
            raise_if_halted()
            found.append((np.sort(candidates[:kept]), credit, tested))
        return found

    tasks = map_in_threads(learn, range(0, n_columns, _TARGETS_PER_TASK), threads)
    neighbours, credits, tested = zip(*(found for task in tasks for found in task), strict=True)
    return Neighbourhoods(list(neighbours), sum(credits) / max(sum(tested), 1))


@kernel
def _marginal_tests(
    coded: Coded,
    by_word: Array,
    target: int,
    alpha: float,
    counts: Integers,
    scratch: Integers,
    halt: Flags,
) -> tuple[Reals, float, int]:
    """G² of the target with each dependent column, else -1; and its part of the site weight."""
    levels, first_level, bits = coded.levels, coded.first_level, coded.bits
    own_levels = levels[target]
    joint = np.zeros((own_levels, by_word.shape[1]), np.int64)
    for level in range(own_levels):
        if halt[0]:
            break
        for word in range(len(by_word)):
            own = bits[first_level[target] + level, word]
            for other in range(by_word.shape[1]):
                joint[level, other] += popcount(own & by_word[word, other])
    strengths = np.full(len(levels), -1.0)
    credit, tested = 0.0, 0
    for column in range(len(levels)):
        cells = own_levels * levels[column]
        if column == target or cells > len(counts):
            continue
        for level in range(own_levels):
            for other in range(levels[column]):
                counts[level * levels[column] + other] = joint[level, first_level[column] + other]
        statistic, dof, rows = table_statistic(
            counts[:cells], levels[column], own_levels, False, scratch
        )
        if rows < ROWS_PER_CELL * cells:
            continue
        pvalue = chi2_tail(statistic, dof)
        if pvalue <= alpha:
            strengths[column] = statistic
        credit += (alpha - pvalue) / alpha if pvalue <= alpha else (pvalue - alpha) / (1 - alpha)
        tested += 1
    return strengths, credit, tested


@kernel
def _admit(
    coded: Coded,
    target: int,
    candidates: Indices,
    alpha: float,
    max_conditioning: int,
    counts: Integers,
    scratch: Integers,
    halt: Flags,
) -> int:
    """Move the neighbours to the front of `candidates`, and return how many there are."""
    others = np.empty(len(candidates), np.int32)
    test = np.empty(max_conditioning + 2, np.int32)
    chosen = np.empty(max_conditioning + 1, np.int64)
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
            rest = others[:n_others]
            if _separable(coded, test, fixed, rest, chosen, alpha, counts, scratch, halt):
                admitted -= 1
                for later in range(position, admitted):
                    candidates[later] = candidates[later + 1]
                if is_newest:
                    break
    return admitted


@kernel
def _separable(
    coded: Coded,
    test: Indices,
    fixed: int,
    others: Indices,
    chosen: Integers,
    alpha: float,
    counts: Integers,
    scratch: Integers,
    halt: Flags,
) -> bool:
    """Whether some subset of `others`, after the first `fixed` columns, makes `test` pass."""
    levels = coded.levels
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
            if halt[0]:
                return True
            cells = fixed_cells
            for place in range(size):
                test[fixed + place] = others[chosen[place]]
                cells *= levels[test[fixed + place]]
            if cells <= len(counts):
                table = counts[: int(cells)]
                count_table(coded, test[: fixed + size], table, scratch)
                statistic, dof, rows = table_statistic(
                    table, levels[test[0]], levels[test[1]], False, scratch
                )
                if rows >= ROWS_PER_CELL * cells and chi2_tail(statistic, dof) > alpha:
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
