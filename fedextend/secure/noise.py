"""Differential privacy's noise and arithmetic, all of it OpenDP's.

Budgets are kept as ρ of zero-concentrated privacy, in which releases add up.
"""

import functools
import math
from typing import Any

import numpy as np

from fedextend.arrays import Integers

# A sum of discrete Gaussians is not quite one. From this scale on, the correction of Kairouz, Liu
# and Steinke (2021) is under 10⁻¹⁰⁰⁰ for any number of sites and any length.
LEAST_SCALE = 16.0
# Covers that correction, and the rounding of the scale.
_MARGIN = 1 + 1e-9


@functools.cache
def opendp() -> Any:
    # It is slow to import, and only a budget needs it.
    import opendp.prelude as dp

    dp.enable_features("contrib")
    return dp


def part_scale(sensitivity: float, rho: float, n_parts: int) -> float:
    """The scale of each of `n_parts` noises whose sum makes a release cost `rho`."""
    return max(_MARGIN * sensitivity / math.sqrt(2 * rho * n_parts), LEAST_SCALE)


def with_noise(vector: Integers, scale: float) -> Integers:
    """Adds exact discrete Gaussian noise, from the system's randomness. It takes no seed."""
    return np.array(_gaussian(scale)(vector.tolist()), np.int64)


@functools.lru_cache(maxsize=256)
def epsilon_of(rho: float, delta: float) -> float:
    if rho <= 0:
        return 0.0
    profile = opendp().c.make_zCDP_to_approxDP(_gaussian(1.0)).map(math.sqrt(2 * rho))
    return float(profile.epsilon(delta))


@functools.lru_cache(maxsize=256)
def rho_of(epsilon: float, delta: float) -> float:
    """The largest ρ that gives (ε, δ), to a millionth."""
    # The textbook conversion is looser than OpenDP's, so its ρ is a lower bound.
    log = math.log(1 / delta)
    low = epsilon**2 / (math.sqrt(log + epsilon) + math.sqrt(log)) ** 2
    high = 2 * low
    while epsilon_of(high, delta) <= epsilon:
        low, high = high, 2 * high
    while high - low > 1e-6 * low:
        middle = (low + high) / 2
        low, high = (middle, high) if epsilon_of(middle, delta) <= epsilon else (low, middle)
    return low


def _gaussian(scale: float) -> Any:
    dp = opendp()
    integers = dp.vector_domain(dp.atom_domain(T="i64"))
    return dp.m.make_gaussian(integers, dp.l2_distance(T="f64"), scale=float(scale))
