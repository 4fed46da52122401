"""The mean of an effect over a population of sites, from sums that hide whose estimate is which.

Random effects are Paule and Mandel's, with normal intervals. The sites add up w, w θ and w θ² for
25 fixed values of τ², and the coordinator interpolates.
"""

import numpy as np
from scipy import interpolate, optimize

from fedextend.arrays import Reals


def paule_mandel(variances: Reals, sums: Reals, sites: int) -> tuple[float, float, float]:
    """The mean, its error, and the standard deviation τ between sites (Paule and Mandel, 1982).

    For each τ² of `variances`, `sums` has Σ w, Σ w θ and Σ w θ², with w = 1 / (v + τ²) for a site's
    estimate θ and its variance v. τ² is where Σ w (θ - mean)² is the sites less one.
    """
    weights, means = sums[:, 0], sums[:, 1] / sums[:, 0]
    figures = [sums[:, 2] - weights * means**2 - (sites - 1), means, -np.log(weights) / 2]
    at = interpolate.CubicSpline(np.arcsinh(variances / variances[1]), np.transpose(figures))
    place = 0.0 if figures[0][0] <= 0 else at.x[-1]
    if figures[0][0] > 0 > figures[0][-1]:
        place = optimize.brentq(lambda x: at(x)[0], 0, place)
    _, mean, log_error = at(place)
    return float(mean), float(np.exp(log_error)), float(np.sqrt(np.sinh(place) * variances[1]))
