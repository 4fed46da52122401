"""FedIT-CS's aggregation. Moments come in the order n, Σx, Σy, Σx², Σy², Σxy."""

import math

import numpy as np

from fedextend.arrays import Array, Reals
from fedextend.runtime import kernel

_FIRST_WEIGHT = 0.5
# Keeps some weight at every site, so that the correlation stays defined.
_LEAST_WEIGHT = 1e-3
# Statistics this close count as equal, since their sums are rounded.
_TIE = 1e-8


def correlation(moments: Reals) -> Reals:
    """Equations 10 and 11 of the paper, along the last axis. Zero where a side is constant.

    r = (nΣxy − ΣxΣy) / √((nΣx² − (Σx)²)(nΣy² − (Σy)²))
    """
    n, x, y, xx, yy, xy = np.moveaxis(moments, -1, 0)
    x_spread, y_spread = n * xx - x * x, n * yy - y * y
    varies = np.minimum(x_spread, y_spread) > 1e-7 * n * n
    return np.where(varies, (n * xy - x * y) / np.sqrt(np.where(varies, x_spread * y_spread, 1)), 0)


def permutation_pvalue(correlations: Reals) -> Reals:
    """The share of the last axis that reaches its first entry, the observed statistic."""
    return np.mean(correlations >= correlations[..., :1] - _TIE, axis=-1)


@kernel
def weight_gradient(site: Reals, total: Reals) -> float:
    """Equations 21 and 22: the slope of the weighted correlation in one site's weight."""
    n, x, y, xx, yy, xy = total
    site_n, site_x, site_y, site_xx, site_yy, site_xy = site
    x_spread, y_spread = n * xx - x * x, n * yy - y * y
    if min(x_spread, y_spread) <= 1e-7 * n * n:
        return 0.0
    cross_slope = site_n * xy + n * site_xy - site_x * y - x * site_y
    x_slope = site_n * xx + n * site_xx - 2 * x * site_x
    y_slope = site_n * yy + n * site_yy - 2 * y * site_y
    spread_slope = (n * xy - x * y) / 2 * (x_slope / x_spread + y_slope / y_spread)
    return (cross_slope - spread_slope) / math.sqrt(x_spread * y_spread)


@kernel
def replay_weight(site: Reals, history: Reals, step_size: float) -> float:
    """A site's weight after one gradient step for each past total, which lie end to end."""
    weight = _FIRST_WEIGHT
    for start in range(0, len(history), 6):
        weight += step_size * weight_gradient(site, history[start : start + 6])
        weight = min(max(weight, _LEAST_WEIGHT), 1.0)
    return weight


def ascend_weights(site_moments: Reals, step_size: float, n_iterations: int) -> Reals:
    """The same gradient steps in one place, for moments that the sites have disclosed."""
    history, site_moments = np.empty(0), np.ascontiguousarray(site_moments)
    for _ in range(n_iterations + 1):
        weights = np.array([replay_weight(site, history, step_size) for site in site_moments])
        history = np.append(history, weights @ site_moments)
    return weights


def subsets_of(n_sites: int, numbers: slice = slice(None)) -> Array:
    """The subsets that are not empty, or a run of them, as a zero or a one for each site."""
    run = range(1, 2**n_sites)[numbers]
    return np.arange(run.start, run.stop)[:, None] >> np.arange(n_sites) & 1


def leader(subsets: Array, correlations: Reals) -> int:
    """The place of the best subset, from correlations shaped [subset, observed and permuted].

    The subset with the smallest permutation p-value wins, and among equals the one with the
    largest correlation. Without permutations, that is the largest correlation alone.
    """
    keys = -subsets.sum(axis=1), -correlations[:, 0].round(12), permutation_pvalue(correlations)
    return int(np.lexsort(keys)[0])


def best_subset(site_moments: Reals) -> Array:
    """Zero or one for each site, from moments shaped [site, observed and permuted, moment]."""
    n_sites, n_draws = site_moments.shape[:2]
    flat = site_moments.reshape(n_sites, -1)
    block = max(1, 2**18 // n_draws)
    leaders = []
    for first in range(0, 2**n_sites - 1, block):
        subsets = subsets_of(n_sites, slice(first, first + block))
        correlations = correlation((subsets @ flat).reshape(len(subsets), n_draws, -1))
        best = leader(subsets, correlations)
        leaders.append((subsets[best].copy(), correlations[best].copy()))
    subsets, correlations = map(np.array, zip(*leaders, strict=True))
    return subsets[leader(subsets, correlations)].astype(np.float64)
