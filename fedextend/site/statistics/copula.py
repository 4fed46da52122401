"""FedCopula at a site: squared cross-correlations of orthonormal functions of the ranks."""

import functools

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.protocol.queries import CONDITIONAL_COPULA_ORDERS, COPULA_ORDERS
from fedextend.runtime import kernel, with_one_blas_thread
from fedextend.site import rules
from fedextend.site.records import answers
from fedextend.site.rules import Seat
from fedextend.site.statistics.conditioning import Conditioner
from fedextend.site.statistics.ranks import FEWEST_ROWS, copula_of, indicators, score_series
from fedextend.site.table import Table, columns_of, complete
from fedextend.site.validation import any_columns

# Past this, a function rests on a few rows and its correlations are far from normal.
_MOST_KURTOSIS = 4.0
_RAREST_LEVEL = 5
_MOST_LEVELS = 20


@answers(queries.CopulaTests, "statistics", (any_columns,), rules.ON_ROWS)
@with_one_blas_thread
def copula_tests(table: Table, query: queries.CopulaTests, seat: Seat) -> Integers:
    found = np.zeros((len(query.columns), query.item_size(1)), np.int64)
    items = [columns_of(item) for item in query.columns]

    @functools.lru_cache(maxsize=1)
    def conditioner(given: tuple[int, ...], gaps: tuple[int, ...]) -> Conditioner:
        values = complete([table.values(column) for column in given + gaps])
        return Conditioner(values[: len(given)], [table.is_categorical(c) for c in given])

    # Tests that share a conditioning set come together, and share its regression.
    for index in sorted(range(len(items)), key=lambda index: items[index][2:]):
        columns = items[index]
        values = complete([table.values(column) for column in columns])
        rows = values.shape[1]
        if rows < FEWEST_ROWS:
            continue
        gaps = tuple(columns[:2]) if rows < table.rows else ()
        given = conditioner(tuple(columns[2:]), gaps) if columns[2:] else None
        if given and rows - given.rank < FEWEST_ROWS:
            continue
        categorical = [table.is_categorical(column) for column in columns[:2]]
        statistics, dofs = _statistics(values[:2], categorical, given)
        found[index, : len(dofs)] = to_fixed(statistics)
        found[index, len(COPULA_ORDERS) :][: len(dofs)] = dofs
        found[index, -1] = rows
    return found


def _statistics(
    pair: Reals, categorical: list[bool], given: Conditioner | None
) -> tuple[list[float], list[int]]:
    orders = CONDITIONAL_COPULA_ORDERS if given else COPULA_ORDERS
    x, y = (
        _level_basis(values, given) if flag else _rank_basis(values, orders[-1], given)
        for values, flag in zip(pair, categorical, strict=True)
    )
    # Levels have no order, so every block takes all of a categorical variable's basis.
    sizes = [
        (len(x) if categorical[0] else min(k, len(x)), len(y) if categorical[1] else min(k, len(y)))
        for k in orders
    ]
    squares = (x @ y.T) ** 2 / _variances(x, y, given)
    return [squares[:a, :b].sum() for a, b in sizes], [a * b for a, b in sizes]


def _variances(x: Reals, y: Reals, given: Conditioner | None) -> Reals | float:
    """The null variance of each cross-product. Given Z it is estimated, as it may depend on Z."""
    rows = x.shape[1]
    if given is None:
        return 1 / (rows - 1)
    # A residual is smaller than its error by a factor of √(1 − leverage).
    return np.maximum((x * x / np.maximum(1 - given.leverages, 1e-3)) @ (y * y).T, 1e-6 / rows)


def _rank_basis(values: Reals, count: int, given: Conditioner | None) -> Reals:
    copula = copula_of(values)
    if given:
        copula = given.residual_copula(copula)
    basis = _orthonormal_prefix(score_series(copula, count), _MOST_KURTOSIS)
    if given is None:
        return basis
    return _orthonormal_prefix(given.residuals(basis) * np.sqrt(len(values)), np.inf)


def _level_basis(codes: Reals, given: Conditioner | None) -> Reals:
    """Indicators of the common levels. Rare levels are merged, and join another if still rare."""
    levels = indicators(codes)[:_MOST_LEVELS]
    counts = levels.sum(axis=1)
    levels = levels[(counts >= _RAREST_LEVEL) & (len(codes) - np.cumsum(counts) >= _RAREST_LEVEL)]
    return _orthonormal_prefix(given.residuals(levels) if given and len(levels) else levels, np.inf)


@kernel
def _orthonormal_prefix(functions: Reals, most_kurtosis: float) -> Reals:
    """Centre and orthonormalise in order, up to the first collinear or heavy-tailed function."""
    count, rows = functions.shape
    basis = np.empty((count, rows))
    for index in range(count):
        mean = functions[index].sum() / rows
        for row in range(rows):
            basis[index, row] = functions[index, row] - mean
        for earlier in range(index):
            overlap = 0.0
            for row in range(rows):
                overlap += basis[index, row] * basis[earlier, row]
            for row in range(rows):
                basis[index, row] -= overlap * basis[earlier, row]
        squares, fourths = 0.0, 0.0
        for row in range(rows):
            squares += basis[index, row] ** 2
            fourths += basis[index, row] ** 4
        # The first function may be as heavy-tailed as an indicator of five rows.
        limit = max(most_kurtosis, rows / _RAREST_LEVEL) if index == 0 else most_kurtosis
        if squares < 1e-9 * rows or rows * fourths > limit * squares**2:
            return basis[:index]
        for row in range(rows):
            basis[index, row] /= np.sqrt(squares)
    return basis
