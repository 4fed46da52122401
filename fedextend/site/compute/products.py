"""Cross-products of the functions of two variables, each over its standard error."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Reals
from fedextend.runtime import kernel
from fedextend.site.compute.conditioning import Conditioner

# With this weight on the observed variance and the rest on the expected one, a squared
# cross-product of two rare indicators is close to their G². The observed variance alone is next
# to nothing when they never meet, and the expected alone makes too much of one meeting.
_OBSERVED_WEIGHT = 1 / 3
# Without Z, the expected variance serves alone if about this many rows carry a cross-product.
_ENOUGH_MEETINGS = 10
_UNUSED = np.empty((0, 0))


class Side(NamedTuple):
    """Orthonormal functions of one variable, as [function, row], that are free of Z if given."""

    basis: Reals
    has_point_mass: bool
    squares: Reals = _UNUSED
    # What Z predicts of the squares, in orthonormal coordinates.
    expected: Reals = _UNUSED


def side_of(basis: Reals, has_point_mass: bool, given: Conditioner | None) -> Side:
    if given is None:
        return Side(basis, has_point_mass, basis * basis if has_point_mass else _UNUSED)
    basis = given.freed(basis)
    squares = basis * basis
    squares *= given.inflation
    expected = given.coefficients(squares) if has_point_mass else _UNUSED
    return Side(basis, has_point_mass, squares, expected)


def marginal_products(x: Side, y: Side) -> Reals:
    """√(n − 1) Σxy for each pair of functions: about standard normal under independence."""
    rows = x.basis.shape[1]
    variances: Reals | float = 1 / (rows - 1)
    if x.has_point_mass and y.has_point_mass:
        fourths = np.outer(*((side.squares**2).sum(axis=1) for side in (x, y)))
        is_sparse = _ENOUGH_MEETINGS * rows * fourths > 1
        variances += is_sparse * _OBSERVED_WEIGHT * (x.squares @ y.squares.T - variances)
    return x.basis @ y.basis.T / np.sqrt(variances)


def conditional_products(x: Side, y: Side) -> Reals:
    """Σxy / √Σx²y². The variances are estimated, since they may depend on Z."""
    return _studentised(x.basis, y.basis, x.squares, y.squares, x.expected, y.expected)


@kernel
def _studentised(
    x: Reals, y: Reals, x_squares: Reals, y_squares: Reals, x_expected: Reals, y_expected: Reals
) -> Reals:
    products = np.empty((len(x), len(y)))
    for a in range(len(x)):
        for b in range(len(y)):
            variance = np.dot(x_squares[a], y_squares[b])
            if len(x_expected) and len(y_expected):
                expected = max(np.dot(x_expected[a], y_expected[b]), 0.0)
                variance = expected + _OBSERVED_WEIGHT * (variance - expected)
            products[a, b] = np.dot(x[a], y[b]) / np.sqrt(max(variance, 1e-6 / x.shape[1]))
    return products
