"""The term of BDeu for one table. A family scores its own term less that of its parents.

Missing values: every family must be scored on the same rows, so a gap is counted as one more
level. But a gap is no parameter of the model, so only the complete cells bear BDeu's penalty. Each
other cell adds its log-likelihood, less the ½ that fitting a cell gains by chance. Without gaps
this is exactly BDeu, and with them equivalent DAGs still score the same.

BDeu spreads one prior sample over a table's cells, so fine tables get too little of it, and rare
levels draw chance edges. With `GROWING`, the sample grows with the root of the cells.
"""

import math

import numpy as np

from fedextend.arrays import Indices, Integers
from fedextend.runtime import kernel, part_of_kernel

# In the place of an equivalent sample size.
GROWING = 0.0
# Both are at the middle of a flat optimum, on the published networks.
_SAMPLE_PER_ROOT_CELL = 1.4
_ODDS_AGAINST_AN_EDGE = 10


def fedcsl_edge_prior(equivalent_sample_size: float) -> float:
    """The log prior of an edge in the code of FedCSL's authors."""
    return -math.log(equivalent_sample_size + 1)


def pooled_edge_prior(equivalent_sample_size: float, n_variables: int) -> float:
    """Chance edges grow with the pairs, so past 2,500 pairs the odds of an edge fall in step."""
    crowding = max(math.comb(n_variables, 2) / 2500, 1)
    if equivalent_sample_size == GROWING:
        return -math.log(_ODDS_AGAINST_AN_EDGE * crowding)
    return fedcsl_edge_prior(equivalent_sample_size) - math.log(crowding)


@part_of_kernel
def _dirichlet(counts: Integers, prior: float) -> float:
    """Σ log Γ(count + prior) − log Γ(prior)."""
    total, empty = 0.0, math.lgamma(prior)
    for count in counts:
        if count:
            total += math.lgamma(count + prior) - empty
    return total


@part_of_kernel
def _fit(counts: Integers, ess: float) -> float:
    """The log-likelihood less ½ a cell, with the part of BDeu that depends on the rows alone."""
    total, rows = 0.0, 0
    for count in counts:
        if count:
            total += count * math.log(count) - 0.5
            rows += count
    return total - rows * math.log(max(rows, 1)) + math.lgamma(ess + rows)


@kernel
def term_of_cells(counts: Integers, complete: Integers, cells: float, ess: float) -> float:
    """From the counts of all rows and of the complete rows. Empty cells may be left out.

    `cells` is the size of the table of complete rows, empty cells included.
    """
    return _dirichlet(complete, ess / cells) + (_fit(counts, ess) - _fit(complete, ess))


@kernel
def term_of_table(
    counts: Integers, columns: Indices, sizes: Integers, levels: Integers, ess: float
) -> float:
    """Σ log Γ(count + ess / cells) − log Γ(ess / cells), over the cells of a whole table.

    A column whose size exceeds its levels has its gaps in the last place.
    """
    cells, norm = 1, 0.0
    for column in columns:
        cells *= levels[column]
    if ess == GROWING:
        ess, rows = _SAMPLE_PER_ROOT_CELL * math.sqrt(cells), 0
        for count in counts:
            rows += count
        # With one sample size for all tables, this cancels from every score.
        norm = math.lgamma(ess) - math.lgamma(ess + rows)
    if cells == len(counts):
        return norm + _dirichlet(counts, ess / cells)
    complete = np.empty(cells, np.int64)
    for cell in range(cells):
        rest, position, stride = cell, 0, 1
        for column in columns:
            position += rest % levels[column] * stride
            rest //= levels[column]
            stride *= sizes[column]
        complete[cell] = counts[position]
    return norm + term_of_cells(counts, complete, float(cells), ess)


@part_of_kernel
def sum_out(table: Integers, inner: int, size: int, margin: Integers) -> None:
    """Sum over the column of `size` levels that changes every `inner` cells."""
    for outer in range(len(margin) // inner):
        for cell in range(inner):
            total = 0
            for level in range(size):
                total += table[(outer * size + level) * inner + cell]
            margin[outer * inner + cell] = total


@part_of_kernel
def slot_of(keys: Integers, key: int) -> int:
    """Where a hash table holds the key, or else the free slot, marked 0, where it would go."""
    slot = key & (len(keys) - 1)
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + 1) & (len(keys) - 1)
    return slot
