"""G² and chi-square with Yates's continuity correction."""

import numpy as np
from scipy.special import kl_div

from fedextend.arrays import Integers


def corrected_statistic(counts: Integers, x_levels: int, y_levels: int, pearson: bool) -> float:
    """The statistic of a table laid out as [stratum, y, x].

    In each stratum with one degree of freedom, |O − E| becomes max(|O − E| − ½, 0). That is the
    rule of `scipy.stats.chi2_contingency`, which pgmpy's `GSq` and `ChiSquare` follow.
    """
    observed = counts.reshape(-1, y_levels, x_levels).astype(float)
    x_totals = observed.sum(axis=1, keepdims=True)
    y_totals = observed.sum(axis=2, keepdims=True)
    expected = x_totals * y_totals / np.maximum(observed.sum(axis=(1, 2), keepdims=True), 1)
    filled = expected > 0
    x_seen = np.count_nonzero(x_totals, axis=2, keepdims=True)
    y_seen = np.count_nonzero(y_totals, axis=1, keepdims=True)
    shift = np.where((x_seen == 2) & (y_seen == 2), np.clip(expected - observed, -0.5, 0.5), 0)
    corrected, expected = (observed + shift)[filled], expected[filled]
    # kl_div adds E − O to O log(O / E), and those additions sum to zero.
    terms = (corrected - expected) ** 2 / expected if pearson else 2 * kl_div(corrected, expected)
    return max(float(terms.sum()), 0.0)
