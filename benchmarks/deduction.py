"""Which whole records must be in any data set that has the given count tables.

The unknowns are how often each possible record occurs. Every step only narrows bounds that all
such data sets obey, so the result is a proof, and a stronger search could only add to it.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import linprog

# For ascending columns, the counts with an axis for each.
Tables = Mapping[tuple[int, ...], np.ndarray]

_MOST_UNKNOWNS = 5000
# Far above the solver's error, and far below one row.
_SLACK = 1e-3


def proven_records(tables: Tables, levels: Sequence[int]) -> Counter[tuple[int, ...]]:
    """For each record, the number of rows that provably equal it."""
    if len({column for columns in tables for column in columns}) < len(levels):
        return Counter()
    records = _joined(tables, levels)
    lower, upper = _propagated(tables, records)
    records, lower, upper = records[upper > 0], lower[upper > 0], upper[upper > 0]
    if (lower < upper).any() and len(records) <= _MOST_UNKNOWNS:
        lower = _by_programs(*_equations(tables, records), lower, upper)
    return +Counter(dict(zip(map(tuple, records.tolist()), map(int, lower), strict=True)))


def _joined(tables: Tables, levels: Sequence[int]) -> np.ndarray:
    """The records that fall in no empty cell."""
    possible = np.ones(levels, bool)
    for columns, counts in tables.items():
        possible &= (counts > 0).reshape([n if c in columns else 1 for c, n in enumerate(levels)])
    return np.argwhere(possible)


def _propagated(tables: Tables, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A record has at least what the others in its cell cannot take, at most what they leave."""
    cells = [
        (np.ravel_multi_index(records[:, columns].T, counts.shape), counts.ravel())
        for columns, counts in tables.items()
    ]
    lower, upper = np.zeros(len(records)), np.full(len(records), float(cells[0][1].sum()))
    room = np.inf
    while room > (room := (upper - lower).sum()):
        for cell, counts in cells:
            upper = np.minimum(upper, counts[cell] - np.bincount(cell, lower)[cell] + lower)
            lower = np.maximum(lower, counts[cell] - np.bincount(cell, upper)[cell] + upper)
    return lower, upper


def _equations(tables: Tables, records: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """The cells of every margin that avoid each column's commonest level. The rest follow."""
    margins: dict[tuple[int, ...], np.ndarray] = {}
    for columns, counts in tables.items():
        for kept in itertools.product((False, True), repeat=len(columns)):
            if (subset := tuple(itertools.compress(columns, kept))) not in margins:
                margins[subset] = counts.sum(axis=tuple(np.flatnonzero(np.logical_not(kept))))
    rows, totals = [], []
    for columns, counts in margins.items():
        commonest = [margins[column,].argmax() for column in columns]
        for cell in np.ndindex(counts.shape):
            if counts[cell] and np.not_equal(cell, commonest).all():
                rows.append((records[:, columns] == cell).all(axis=1))
                totals.append(counts[cell])
    return sparse.csr_array(np.array(rows)).astype(float), np.array(totals, float)


def _by_programs(
    matrix: sparse.csr_array, totals: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Each record's least count over all real solutions, rounded up since rows are whole."""
    lower, upper = lower.copy(), upper.copy()
    # The least that each record has had in a solution. No proof can give it more.
    least = upper.copy()

    def minimise(cost: np.ndarray) -> np.ndarray:
        found = linprog(cost, A_eq=matrix, b_eq=totals, bounds=np.column_stack([lower, upper]))
        if not found.success:
            raise ArithmeticError(f"The tables have no solution: {found.message}")
        np.minimum(least, np.ceil(found.x - _SLACK), out=least)
        return found.x

    def still_open() -> np.ndarray:
        return least > lower

    # Records that cannot have one row between them are absent. The equations then fix many.
    if len(lower) < 3 * len(totals):
        absent = lower == 0
        while (solution := minimise(-1.0 * absent)) @ absent > 1 - _SLACK:
            absent &= solution < _SLACK / len(lower)
        upper[absent] = 0
        solution, free = minimise(np.zeros(len(lower))), np.flatnonzero(lower < upper)
        if len(free):
            values, vectors = linalg.eigh((matrix[:, free].T @ matrix[:, free]).toarray())
            fixed = free[np.abs(vectors[:, values < 1e-7]).sum(axis=1) < 1e-6]
            lower[fixed] = upper[fixed] = np.rint(solution[fixed])
    # One solution can clear many records at once.
    remaining = np.inf
    while remaining > (remaining := still_open().sum()) > 0:
        minimise(still_open() / np.maximum(least, 1))
    for record in np.flatnonzero(still_open()):
        if still_open()[record]:
            minimise(1.0 * (np.arange(len(lower)) == record))
            lower[record] = least[record]
    return lower
