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
    """Equations 10 and 11 of the paper, along the last axis. Zero where a side is constant."""
    n, x, y, xx, yy, xy = np.moveaxis(moments, -1, 0)
    x_spread, y_spread = n * xx - x * x, n * yy - y * y
    varies = np.minimum(x_spread, y_spread) > 1e-7 * n * n
    return np.where(varies, (n * xy - x * y) / np.sqrt(np.where(varies, x_spread * y_spread, 1)), 0)


def permutation_pvalue(correlations: Reals) -> Reals:
    """The share of the last axis that reaches its first entry, the observed statistic."""
    return np.mean(correlations >= correlations[..., :1] - _TIE, axis=-1)


@kernel
def weight_gradient(own: Reals, total: Reals) -> float:
    """Equations 21 and 22: the slope of the weighted correlation in one site's weight."""
    n, x, y, xx, yy, xy = total[0], total[1], total[2], total[3], total[4], total[5]
    x_spread, y_spread = n * xx - x * x, n * yy - y * y
    if min(x_spread, y_spread) <= 1e-7 * n * n:
        return 0.0
    cross_slope = own[0] * xy + n * own[5] - own[1] * y - x * own[2]
    x_slope = own[0] * xx + n * own[3] - 2 * x * own[1]
    y_slope = own[0] * yy + n * own[4] - 2 * y * own[2]
    spread_slope = (n * xy - x * y) / 2 * (x_slope / x_spread + y_slope / y_spread)
    return (cross_slope - spread_slope) / math.sqrt(x_spread * y_spread)


@kernel
def replay_weight(own: Reals, history: Reals, step_size: float) -> float:
    """A site's weight after one gradient step for each past total, which lie end to end."""
    weight = _FIRST_WEIGHT
    for start in range(0, len(history), 6):
        weight += step_size * weight_gradient(own, history[start : start + 6])
        weight = min(max(weight, _LEAST_WEIGHT), 1.0)
    return weight


def ascend_weights(site_moments: Reals, step_size: float, n_iterations: int) -> Reals:
    """The same gradient steps in one place, for moments that the sites have disclosed."""
    history = np.empty(0)
    for _ in range(n_iterations + 1):
        weights = np.array([replay_weight(own, history, step_size) for own in site_moments])
        history = np.append(history, weights @ site_moments)
    return weights


def best_subset(site_moments: Reals) -> Array:
    """Zero or one for each site, from moments shaped [site, observed and permuted, moment].

    The subset with the smallest permutation p-value wins, and among equals the one with the
    largest correlation. Without permutations, that is the largest correlation alone.
    """
    n_sites, n_draws = site_moments.shape[:2]
    flat = site_moments.reshape(n_sites, -1)
    block = max(1, 2**18 // n_draws)
    leaders = []
    for first in range(1, 2**n_sites, block):
        subsets = (
            np.arange(first, min(first + block, 2**n_sites))[:, None] >> np.arange(n_sites) & 1
        )
        correlations = correlation((subsets @ flat).reshape(len(subsets), n_draws, -1))
        pvalues, observed = permutation_pvalue(correlations), correlations[:, 0].round(12)
        sizes = subsets.sum(axis=1)
        best = np.lexsort((-sizes, -observed, pvalues))[0]
        leaders.append(((pvalues[best], -observed[best], -sizes[best]), subsets[best]))
    return min(leaders, key=lambda leader: leader[0])[1].astype(np.float64)
