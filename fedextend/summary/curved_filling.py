"""Which curved terms help to fill in a missing value.

Values are often missing at one end of another column's range. A curve that is fitted to the rest
and carried out there is wild, and EM crawls towards it. So a curve is used only once it shows.
"""

import numpy as np

from fedextend.arrays import Flags, Reals
from fedextend.stats.blocks import RIDGE

# In standard errors.
_SHOWS = 4


def curves_that_show(covariance: Reals, curved: Flags, rows: float) -> Flags:
    """At [curved term, straight term]: whether the two are related, given the straight terms."""
    straight = ~curved
    precision = np.linalg.inv(covariance[straight][:, straight] + RIDGE * np.eye(straight.sum()))
    shared = covariance[curved][:, straight]
    slopes = shared @ precision
    noise = covariance.diagonal()[curved] - (slopes * shared).sum(axis=1)
    return rows * slopes**2 > _SHOWS**2 * np.outer(noise, precision.diagonal())


def with_slopes(covariance: Reals, curved: Flags, free: Flags) -> Reals:
    """The covariance if each curved term is regressed only on its `free` straight terms."""
    straight, slopes = np.flatnonzero(~curved), np.zeros(covariance.shape)
    for term, chosen in zip(np.flatnonzero(curved), free, strict=True):
        given = straight[chosen]
        among = covariance[np.ix_(given, given)] + RIDGE * np.eye(len(given))
        slopes[term, given] = np.linalg.solve(among, covariance[given, term])
    unit = np.eye(len(curved))
    noise = (unit - slopes) @ covariance @ (unit - slopes).T
    noise *= curved == curved[:, None]
    return np.asarray((unit + slopes) @ noise @ (unit + slopes).T)
