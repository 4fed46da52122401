"""Finds columns that are a function of one other: groupings, cuts and monotone recodings."""

import math

import numpy as np
from scipy.special import gammaln

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.limits import MAX_INFERRED_LEVELS
from fedextend.protocol.oddities import Relation
from fedextend.runtime import kernel, part_of_kernel
from fedextend.site.quality.cells import Cells
from fedextend.site.table.sample import complete

_MOST_CANDIDATES = 5_000
_FIRST_LOOK = 16
_RISES, _FALLS, _SPLITS = 1, 2, 4


def functions(cells: Cells, row_hashes: Array) -> list[Relation]:
    """Every pair is listed, so that a column that is later excluded hides no other."""
    needed = cells.beyond_chance
    pairs = np.empty((_MOST_CANDIDATES, 2), np.int64)
    with np.errstate(over="ignore"):
        by_row = cells.sample.T.astype(np.float32, order="C")
    found = _screen(
        cells.sample,
        by_row,
        row_hashes[cells.sampled_rows],
        cells.order,
        cells.filled,
        cells.distinct,
        cells.worded,
        cells.entropy,
        needed,
        np.empty(len(cells.names), np.uint8),
        pairs,
    )
    if not found:
        return []
    # Copies of a row would make every column seem to follow one that has many values.
    originals = np.unique(row_hashes, return_index=True)[1]
    relations = []
    for derived, source in pairs[:found].tolist():
        pair = np.array([cells.whole(derived), cells.whole(source)])
        if cells.distinct[source] > MAX_INFERRED_LEVELS:
            pair = pair[:, originals]
        if _surprise(complete(pair), not cells.worded[source]) >= needed:
            relations.append(cells.relation("follows", (derived, source)))
    return relations


def _surprise(pair: Reals, ordered: bool) -> float:
    """Minus the log of the chance that a shuffled column follows its source so well.

    With n_k of the n rows at the derived value k, each tie in the source agrees with chance
    n_k / n. If the values lie in one run each along an ordered source, the chance is at most
    (orders of the runs) prod(n_k!) / n!, with 2 orders if they are monotone and K! if not.
    """
    derived, source = pair[:, np.argsort(pair[1])]
    tied, steps = source[1:] == source[:-1], np.diff(derived)
    if steps[tied].any():
        return 0.0
    _, levels, counts = np.unique(derived, return_inverse=True, return_counts=True)
    surprise = -np.log(counts[levels[1:][tied]] / len(derived)).sum()
    if ordered and np.count_nonzero(steps) == len(counts) - 1:
        monotone = (steps >= 0).all() or (steps <= 0).all()
        orders = math.log(2) if monotone else gammaln(len(counts) + 1)
        surprise = max(surprise, gammaln(len(derived) + 1) - gammaln(counts + 1).sum() - orders)
    return float(surprise)


@kernel
def _screen(
    sample: Reals,
    by_row: Array,
    row_hashes: Array,
    order: Integers,
    filled: Integers,
    distinct: Integers,
    worded: Flags,
    entropy: Reals,
    needed: float,
    faults: Array,
    pairs: Integers,
) -> int:
    """Fill `pairs` with the (derived, source) that hold in the sample, and count them."""
    width, found = len(order), 0
    for source in range(width):
        rows, line = order[source, : filled[source]], sample[source]
        has_many, ties = distinct[source] > MAX_INFERRED_LEVELS, 0
        if distinct[source] < 2:
            continue
        # A first look at all columns at once, without branches, rules out nearly all of them.
        for column in range(width):
            faults[column] = 0
        for at in range(1, len(rows)):
            one, other = rows[at - 1], rows[at]
            if line[one] == line[other] and not (has_many and row_hashes[one] == row_hashes[other]):
                ties += 1
                if ties <= _FIRST_LOOK:
                    _mark_steps(by_row[one], by_row[other], _SPLITS, _SPLITS, faults)
        if ties < _FIRST_LOOK < len(rows):
            for at in range(_FIRST_LOOK // 2):
                _mark_steps(by_row[rows[at]], by_row[rows[at + 1]], _RISES, _FALLS, faults)
        for derived in range(width):
            if faults[derived] >= _SPLITS or derived == source:
                continue
            ties_suffice = ties * entropy[derived] >= needed
            # A cut may have its few values in any order. Any other recoding must be monotone.
            most_steps = distinct[derived] - 1 if distinct[derived] <= MAX_INFERRED_LEVELS else 0
            unordered = worded[source] or (faults[derived] == _RISES | _FALLS and not most_steps)
            if (unordered and not ties_suffice) or entropy[derived] * len(rows) < needed:
                continue
            telling = _telling_rows(line, sample[derived], rows, most_steps, ties_suffice)
            if telling * entropy[derived] >= needed:
                pairs[found, 0], pairs[found, 1] = derived, source
                found += 1
                if found == len(pairs):
                    return found
    return found


@part_of_kernel
def _mark_steps(one: Array, other: Array, rise: int, fall: int, faults: Array) -> None:
    up, down = np.uint8(rise), np.uint8(fall)
    for column in range(len(faults)):
        faults[column] |= up * (other[column] > one[column]) | down * (other[column] < one[column])


@part_of_kernel
def _telling_rows(
    source: Reals, derived: Reals, rows: Integers, most_steps: int, ties_suffice: bool
) -> int:
    """How many rows, in the source's order, bear out a function. Zero once one does not."""
    last_x, last_y, seen, ties, rises, falls, in_order = np.nan, np.nan, 0, 0, 0, 0, True
    for row in rows:
        x, y = source[row], derived[row]
        if not math.isnan(y):
            rises += y > last_y
            falls += y < last_y
            in_order = rises == 0 or falls == 0 or rises + falls <= most_steps
            if (x == last_x and y != last_y) or not (in_order or ties_suffice):
                return 0
            ties += x == last_x
            last_x, last_y, seen = x, y, seen + 1
    return 0 if rises + falls == 0 else seen if in_order else ties
