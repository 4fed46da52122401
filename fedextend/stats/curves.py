"""The terms that let a number act along a curve: Legendre polynomials of tanh(z / 2)."""

import numpy as np

from fedextend.arrays import Reals

CURVED_DEGREES = (2, 3)


def bent(values: Reals, origin: float, unit: float) -> Reals:
    """The logarithm far from `origin`, on either side, and a straight line through it."""
    with np.errstate(over="ignore"):
        return np.arcsinh(((values - origin) / unit).clip(-1e300, 1e300))


def term_of(z: Reals, degree: int) -> Reals:
    """Of a standardised number, which is its own term of degree 1."""
    return z if degree == 1 else curved_terms(z)[CURVED_DEGREES.index(degree)]


def curved_terms(z: Reals) -> tuple[Reals, Reals]:
    u = np.tanh(z * 0.5)
    squares = u * u
    return 1.5 * squares - 0.5, (2.5 * squares - 1.5) * u


def slope_of(z: Reals, degree: int) -> Reals:
    if degree == 1:
        return np.ones_like(z)
    u = np.tanh(z / 2)
    return (3 * u if degree == 2 else 7.5 * u * u - 1.5) * (1 - u * u) / 2
