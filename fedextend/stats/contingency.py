"""G² and chi-square of count tables."""

import math
from typing import Any

import numpy as np
from scipy.special import chdtrc

from fedextend.arrays import Array, Indices, Integers, Reals
from fedextend.runtime import kernel

# Looking n·log(n) up is several times faster than computing it, and most counts are small.
_TABULATED = 8192
_N_LOG_N = np.arange(_TABULATED) * np.log(np.maximum(np.arange(_TABULATED), 1))
# For `pearson`. Given a plain False, numba would compile one more copy for just that value.
G_SQUARED: Any = np.False_


@kernel
def n_log_n(count: int) -> float:
    return _N_LOG_N[count] if count < _TABULATED else count * math.log(count)


@kernel
def table_statistic(
    counts: Integers, x_levels: int, y_levels: int, pearson: bool, margins: Integers
) -> tuple[float, int, int]:
    """The statistic, degrees of freedom and rows of a table laid out as [stratum, y, x].

    G² = 2 Σ O log(O / E), and Pearson's is Σ (O − E)² / E, with E from the stratum's margins.
    Each stratum adds (non-empty rows − 1) × (non-empty columns − 1) degrees of freedom.
    `margins` is scratch space for `x_levels + y_levels` numbers.
    """
    statistic, dof, rows = 0.0, 0, 0
    for start in range(0, len(counts), x_levels * y_levels):
        for x in range(x_levels):
            margins[x] = 0
        total, x_seen, y_seen, part = 0, 0, 0, 0.0
        for y in range(y_levels):
            y_total = 0
            for x in range(x_levels):
                count = counts[start + y * x_levels + x]
                margins[x] += count
                y_total += count
                part += n_log_n(count)
            margins[x_levels + y] = y_total
            total += y_total
            y_seen += y_total > 0
            part -= n_log_n(y_total)
        for x in range(x_levels):
            x_seen += margins[x] > 0
            part -= n_log_n(margins[x])
        rows += total
        if x_seen < 2 or y_seen < 2:
            continue
        dof += (x_seen - 1) * (y_seen - 1)
        part = 2 * (part + n_log_n(total))
        # A small G² is a difference of large terms, and its p-value is the most sensitive.
        if pearson or part < 1e-6 * total:
            part = 0.0
            for y in range(y_levels):
                for x in range(x_levels):
                    count = counts[start + y * x_levels + x]
                    expected = float(margins[x]) * margins[x_levels + y] / total
                    if pearson and expected > 0:
                        part += (count - expected) ** 2 / expected
                    elif expected > 0:
                        gap = count - expected
                        part += 2 * ((count * math.log1p(gap / expected) if count else 0.0) - gap)
        statistic += max(part, 0.0)
    return statistic, dof, rows


@kernel
def batch_statistics(
    counts: Integers, sizes: Integers, tables: Indices, levels: Integers, pearson: bool
) -> Reals:
    """One row of (statistic, dof, rows) for each of the tables that lie end to end."""
    outcomes = np.empty((len(tables), 3))
    margins = np.empty(2 * max(levels), np.int64)
    start = 0
    for item in range(len(tables)):
        table = counts[start : start + sizes[item]]
        x_levels, y_levels = levels[tables[item, 0]], levels[tables[item, 1]]
        statistic, dof, rows = table_statistic(table, x_levels, y_levels, pearson, margins)
        outcomes[item, 0], outcomes[item, 1], outcomes[item, 2] = statistic, dof, rows
        start += sizes[item]
    return outcomes


@kernel
def transpose(
    counts: Integers,
    starts: Integers,
    held: Indices,
    wanted: Indices,
    levels: Integers,
    turned: Integers,
) -> None:
    """Fill `turned` with each table that begins at `starts`, its columns in the `wanted` order."""
    end = 0
    for item in range(len(wanted)):
        # First each cell's place in `counts`, built up a column at a time.
        turned[end], cells = starts[item], 1
        for column in wanted[item]:
            if column < 0:
                break
            stride = 1
            for other in held[item]:
                if other == column:
                    break
                stride *= levels[other]
            for cell in range(end + cells, end + cells * levels[column]):
                turned[cell] = turned[cell - cells] + stride
            cells *= levels[column]
        for cell in range(end, end + cells):
            turned[cell] = counts[turned[cell]]
        end += cells


def chi2_pvalues(statistics: Array, dofs: Array) -> Reals:
    """Upper tails of chi-square. No degrees of freedom give 1."""
    return np.where(dofs > 0, chdtrc(np.maximum(dofs, 1), statistics), 1.0)


@kernel
def chi2_tail(statistic: float, dof: int) -> float:
    """`chi2_pvalues` for use inside kernels, by the finite series for whole degrees of freedom."""
    if dof == 0 or statistic <= 0:
        return 1.0
    half = statistic / 2
    power = 0.5 * (dof % 2)
    tail = math.erfc(math.sqrt(half)) if dof % 2 else 0.0
    if half < 700:
        term = math.exp(-half) * (2 * math.sqrt(half / math.pi) if dof % 2 else 1.0)
        for step in range(dof // 2):
            tail += term
            term *= half / (power + step + 1)
    else:
        for step in range(dof // 2):
            tail += math.exp((power + step) * math.log(half) - half - math.lgamma(power + step + 1))
    return min(tail, 1.0)
