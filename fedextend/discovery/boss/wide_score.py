"""The block BIC where some variables have many levels.

Factoring such a block anew for each family would take nearly all the time. So the other columns are
given each subset of the wide blocks once, and a family then factors only its narrow columns.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.discovery.boss.score import BlockScore, score_blocks
from fedextend.discovery.boss.whole_score import log_det_given
from fedextend.runtime import part_of_kernel
from fedextend.search.scorer import Scorer, scorer, scoring_kernel

_WIDE_FROM = 12
_MOST_WIDE = 6
_MOST_NUMBERS = 2**24


class WideScore(NamedTuple):
    """`given[subset, form]` is the narrow columns' matrix, and `log_dets` are the subsets' own.

    Each wide variable has a bit in a subset, and no column in `starts`.
    """

    given: Reals
    log_dets: Reals
    bits: Integers
    widths: Integers
    form_costs: Reals
    edge_costs: Reals
    starts: Integers
    half_rows: float
    most_columns: float
    # Whether a family with too many columns scores minus infinity, as the sampler needs.
    bars: bool


def wide_scorer(score: BlockScore, bars: bool = False) -> Scorer | None:
    """None if no variable is wide."""
    widths = np.diff(score.starts)
    wide = [v for v in np.argsort(-widths, kind="stable")[:_MOST_WIDE] if widths[v] >= _WIDE_FROM]
    while wide and 2 ** len(wide) * (widths.sum() - widths[wide].sum()) ** 2 > _MOST_NUMBERS:
        wide.pop()
    if not wide:
        return None
    bits = np.zeros(len(widths), np.int64)
    bits[wide] = 2 ** np.arange(len(wide))
    of_columns = np.repeat(bits, widths)
    narrow = np.flatnonzero(of_columns == 0)
    given = np.empty((2 ** len(wide), len(score.matrices), len(narrow), len(narrow)))
    log_dets = np.empty(given.shape[:2])
    for subset, form in np.ndindex(log_dets.shape):
        matrix, own = score.matrices[form], np.flatnonzero(of_columns & subset)
        factor = np.linalg.cholesky(matrix[np.ix_(own, own)])
        shared = matrix[np.ix_(own, narrow)]
        explained = linalg.solve_triangular(factor, shared, lower=True) if shared.size else shared
        given[subset, form] = matrix[np.ix_(narrow, narrow)] - explained.T @ explained
        log_dets[subset, form] = 2 * np.log(factor.diagonal()).sum()
    starts = np.append(0, np.cumsum(widths * (bits == 0)))
    rest = score.form_costs, score.edge_costs, starts, score.half_rows, score.most_columns, bars
    return scorer(score_wide, WideScore(given, log_dets, bits, widths, *rest))


@part_of_kernel
def _family(
    score: WideScore, child: int, parents: Flags, changed: int, columns: Integers, factor: Reals
) -> float:
    """The score, with the `changed` variable added or removed."""
    given, log_dets, bits, _, form_costs, costs, starts, half_rows, _, _ = score
    subset, count, cost = 0, 0, 0.0
    for other in range(len(parents)):
        if parents[other] != (other == changed):
            subset, cost = subset | bits[other], cost + costs[child, other]
            for column in range(starts[other], starts[other + 1]):
                columns[count] = column
                count += 1
    whole, with_child, best = subset | bits[child], count, -np.inf
    for column in range(starts[child], starts[child + 1]):
        columns[with_child] = column
        with_child += 1
    for form in range(len(form_costs)):
        family = log_det_given(given[whole, form], columns, 0, with_child, factor)
        causes = log_det_given(given[subset, form], columns, 0, count, factor)
        log_det = log_dets[whole, form] + family - (log_dets[subset, form] + causes)
        best = max(best, -half_rows * log_det - cost - form_costs[form, child])
    return best


@scoring_kernel
def score_wide(score: WideScore, child: int, parents: Flags, free: Flags, gains: Array) -> float:
    given, _, bits, widths, form_costs, costs, starts, half_rows, most_columns, bars = score
    subset, used, narrow, widest = 0, widths[child], starts[child + 1] - starts[child], 0
    for other in range(len(parents)):
        widest = max(widest, starts[other + 1] - starts[other])
        if parents[other]:
            subset, used = subset | bits[other], used + widths[other]
            narrow += starts[other + 1] - starts[other]
    if bars and used > most_columns and used > widths[child]:
        return -np.inf
    side = narrow + widest
    columns, factor = np.empty(side, np.int64), np.empty((side, side))
    own = _family(score, child, parents, -1, columns, factor)
    if not (bars or bits[child]):
        room = most_columns - (used - narrow)
        blocks = BlockScore(given[subset], form_costs, costs, starts, half_rows, room)
        score_blocks(blocks, child, parents, free, gains)
    for other in range(len(parents)):
        fits = parents[other] or used + widths[other] <= most_columns
        if free[other] and (bits[child] or bits[other]) and widths[other] and fits:
            gains[other] = max(_family(score, child, parents, other, columns, factor) - own, 0.0)
    return own
