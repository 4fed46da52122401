"""FedCopula at a site: squared cross-correlations of orthonormal functions of the ranks.

Tests on the same rows share their ranks. Those that also have the same conditioning set share its
regression, and each variable's functions. No answer depends on what else is asked with it.

For each variable a site orthonormalises the normal score and cos(jπu), j = 2…10, of the rank u.
Under the null, n − 1 times the sum of squared cross-correlations in the leading k × k block is
about χ²(k²), whatever the sign of an effect. Statistics and degrees of freedom are summed over
sites for k = 1, 2, 3, 5, 7 and 10, and the p-values are joined by the Cauchy combination.

- With ties, the basis stops at the first function that is collinear or has a kurtosis over 4.
- A categorical variable's basis is its indicators: at most 20, with levels of under 5 rows merged.
  An ordinal one is ranked like a number with ties, as X, Y or in Z, unless missing values are one
  of its levels.
- Given Z, it uses the three steps of `damped.py` and k = 1, 2 and 4, with k = 1 counted twice. A
  ranked variable with a point mass has two functions at most. Each squared cross-product is divided
  by its own estimated variance, corrected for leverage, which keeps the level under heteroskedastic
  noise.
- If both variables have a point mass, that variance is one third the observed one and two thirds
  what Z predicts. For two rare events the statistic is then close to G². Without Z, the same holds
  where fewer than about 10 rows carry a cross-product. With very rare events at many small sites,
  the test is conservative.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from fedextend.arrays import Array, Indices, Integers, Reals
from fedextend.protocol import queries
from fedextend.protocol.queries import CONDITIONAL_COPULA_ORDERS, COPULA_ORDERS, PAD
from fedextend.runtime import kernel, until_halted
from fedextend.site.compute.conditioning import Conditioner, conditioner_of
from fedextend.site.compute.products import (
    Side,
    conditional_products,
    marginal_products,
    side_of,
)
from fedextend.site.compute.ranks import FEWEST_ROWS, orthonormalise, score_series
from fedextend.site.compute.variables import Variable, codes_of, variable_of
from fedextend.site.table.sample import Sample

Kept = TypeVar("Kept")
# The conditioning set, X, Y, and the place in the query.
Test = tuple[list[int], int, int, int]

# Past this, a function rests on a few rows and its correlations are far from normal.
_MOST_KURTOSIS = 4.0
# Given Z, finer functions of a variable with a point mass follow Z too closely to be freed of it.
_POINT_MASS_ORDER = 2
_MOST_KEPT_NUMBERS = 2**23
_ORDERS = np.array(COPULA_ORDERS)
_CONDITIONAL_ORDERS = np.array(CONDITIONAL_COPULA_ORDERS)


def copula_tests(sample: Sample, query: queries.SiteTests) -> Reals:
    """For each test and order k: Σ zᵢⱼ² over i, j ≤ k, and the number of its terms; then the rows.

    zᵢⱼ is the cross-product of X's function i and Y's function j, over its standard error.
    """
    found = np.zeros((len(query.columns), query.item_size(1)))
    for rows, tests in _by_complete_rows(sample, query.columns):
        if len(rows) >= FEWEST_ROWS:
            _SameRows(sample, rows).answer(tests, found)
    return found


def _by_complete_rows(sample: Sample, items: Indices) -> Iterator[tuple[Array, list[Test]]]:
    """The tests, grouped by the rows that have all their columns."""
    listed = [[column for column in item if column != PAD] for item in items.tolist()]
    # Columns with gaps in the same rows are stood for by the first of them.
    first_with: dict[bytes, int] = {}
    stand_in = {
        column: first_with.setdefault(np.packbits(gaps).tobytes(), column)
        for column in set(itertools.chain.from_iterable(listed))
        if (gaps := codes_of(sample, column) < 0).any()
    }
    groups: dict[frozenset[int], list[Test]] = {}
    for place, item in enumerate(listed):
        pattern = frozenset([stand_in[column] for column in item if column in stand_in])
        groups.setdefault(pattern, []).append((item[2:], item[0], item[1], place))
    for pattern, tests in until_halted(groups.items()):
        present = np.ones(sample.rows, bool)
        for column in pattern:
            present &= codes_of(sample, column) >= 0
        yield np.flatnonzero(present), tests


class _Shelf(dict[int, Kept]):
    """Keeps what is made for each column while there is room. Evicting would not help: tests
    come back to the columns in a cycle."""

    def __init__(self, make: Callable[[int], Kept], size_of: Callable[[Kept], int]) -> None:
        self._make = make
        self._size_of = size_of
        self._room = _MOST_KEPT_NUMBERS

    def __missing__(self, column: int) -> Kept:
        made = self._make(column)
        if self._room > 0:
            self[column] = made
            self._room -= self._size_of(made)
        return made


class _SameRows:
    """The tests on one set of rows."""

    def __init__(self, sample: Sample, rows: Array) -> None:
        self._rows = len(rows)
        self._series: dict[float, Reals] = {}
        self._variables = variables = _Shelf(
            lambda column: variable_of(sample, column, rows), lambda _: 4 * len(rows)
        )
        self._point_mass_bases = _Shelf(
            lambda column: _marginal_basis(variables[column], _POINT_MASS_ORDER), np.size
        )

    def answer(self, tests: list[Test], found: Reals) -> None:
        for columns, sharing in itertools.groupby(sorted(tests), key=lambda test: test[0]):
            given = conditioner_of([self._variables[c] for c in columns]) if columns else None
            if given and self._rows - given.rank < FEWEST_ROWS:
                continue
            sides = _Shelf(functools.partial(self._side, given), lambda s: 2 * s[0].basis.size)
            orders = _CONDITIONAL_ORDERS if given else _ORDERS
            products = conditional_products if given else marginal_products
            for _, first, second, place in until_halted(sharing):
                (x, x_is_nominal), (y, y_is_nominal) = sides[first], sides[second]
                _sum_blocks(products(x, y), x_is_nominal, y_is_nominal, orders, found[place])
                found[place, -1] = self._rows

    def _side(self, given: Conditioner | None, column: int) -> tuple[Side, bool]:
        variable = self._variables[column]
        if given and variable.has_point_mass:
            basis = self._point_mass_bases[column]
        elif given:
            basis = self._residual_basis(given.residual_copula(variable))
        elif len(variable.counts) == self._rows and not variable.is_nominal:
            basis = self._untied_basis.take(variable.codes, axis=1)
        else:
            basis = _marginal_basis(variable, COPULA_ORDERS[-1])
        return side_of(basis, variable.has_point_mass, given), variable.is_nominal

    @functools.cached_property
    def _untied_basis(self) -> Reals:
        return orthonormalise(_series_at_ranks(self._rows, 1, COPULA_ORDERS[-1]), _MOST_KURTOSIS)

    def _residual_basis(self, copula: Reals) -> Reals:
        """The functions are looked up by average rank, which only a tie can leave at a half."""
        halves = (copula * (2 * self._rows + 2) - 1.5).astype(np.intp)
        step = 0.5 if (halves & 1).any() else 1
        if step not in self._series:
            self._series[step] = _series_at_ranks(self._rows, step, CONDITIONAL_COPULA_ORDERS[-1])
        functions = self._series[step].take(halves >> 1 if step == 1 else halves, axis=1)
        return orthonormalise(functions, _MOST_KURTOSIS)


def _series_at_ranks(rows: int, step: float, count: int) -> Reals:
    return score_series(np.arange(1, rows + step, step) / (rows + 1), count)


def _marginal_basis(variable: Variable, count: int) -> Reals:
    if variable.is_nominal:
        return orthonormalise(variable.indicators(), np.inf)
    series = score_series(variable.copula, count)
    return orthonormalise(series.take(variable.codes, axis=1), _MOST_KURTOSIS)


@kernel
def _sum_blocks(
    products: Reals, x_is_nominal: bool, y_is_nominal: bool, orders: Integers, answer: Reals
) -> None:
    """The statistic and degrees of freedom of the leading block of each order.

    Levels have no order, so every block takes all of a nominal variable's basis.
    """
    for index in range(len(orders)):
        for a in range(products.shape[0]):
            for b in range(products.shape[1]):
                if (x_is_nominal or a < orders[index]) and (y_is_nominal or b < orders[index]):
                    answer[index] += products[a, b] ** 2
                    answer[len(COPULA_ORDERS) + index] += 1
