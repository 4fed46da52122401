"""BDeu on a site's own rows, as a search sees it."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Indices, Integers, Reals
from fedextend.runtime import kernel
from fedextend.search.scorer import scoring_kernel, toggled
from fedextend.site.compute.counting import Coded, count_table
from fedextend.stats.bdeu import slot_of, sum_out, term_of_cells, term_of_table

# No level's key has this bit, so no cell's key is zero, which marks a free slot.
_NO_LEVELS = 2**62


class RowScore(NamedTuple):
    """A column that has more levels in `coded` than in `levels` has its gaps as the last one.

    A cell is known by the exclusive or of its `level_keys`. Tables are counted in
    `counts`, so one thread at a time can use this.
    """

    coded: Coded
    levels: Integers
    ess: float
    edge_prior: float
    level_keys: Integers
    counts: Integers
    scratch: Integers


@kernel
def _sparse_term(score: RowScore, columns: Indices) -> float:
    """The term of a table that is too large to hold whole, from its occupied cells."""
    codes, slots, cells = score.coded.codes, 2, 1.0
    while slots < 2 * codes.shape[1]:
        slots *= 2
    tally = np.zeros((3, slots), np.int64)
    keys, counts, complete = tally[0], tally[1], tally[2]
    for row in range(codes.shape[1]):
        key, is_complete = _NO_LEVELS, True
        for column in columns:
            key ^= score.level_keys[score.coded.first_level[column] + codes[column, row]]
            is_complete &= codes[column, row] < score.levels[column]
        slot = slot_of(keys, key)
        keys[slot] = key
        counts[slot] += 1
        complete[slot] += is_complete
    for column in columns:
        cells *= score.levels[column]
    return term_of_cells(counts, complete, cells, score.ess)


@kernel
def bdeu_of(score: RowScore, family: Indices) -> float:
    """Of a child, which comes first, given the other columns."""
    coded, levels, ess, _, _, counts, scratch = score
    cells = 1.0
    for column in family:
        cells *= coded.levels[column]
    if cells > len(counts):
        return _sparse_term(score, family) - _sparse_term(score, family[1:])
    table = counts[: int(cells)]
    count_table(coded, family, table, scratch)
    term = term_of_table(table, family, coded.levels, levels, ess)
    child_levels = coded.levels[family[0]]
    strata = table[: len(table) // child_levels]
    sum_out(table, 1, child_levels, strata)
    return term - term_of_table(strata, family[1:], coded.levels, levels, ess)


@scoring_kernel
def score_rows(
    score: RowScore, child: int, parents: Indices, candidates: Indices, gains: Reals
) -> float:
    """The `family` of a `Scorer`."""
    family = np.empty(len(parents) + 2, np.int32)
    family[0] = child
    for place, parent in enumerate(parents):
        family[1 + place] = parent
    current = bdeu_of(score, family[:-1])
    for place, candidate in enumerate(candidates):
        count = toggled(parents, candidate, family[1:])
        prior = score.edge_prior * (count - len(parents))
        gains[place] = bdeu_of(score, family[: 1 + count]) - current + prior
    return current + score.edge_prior * len(parents)
