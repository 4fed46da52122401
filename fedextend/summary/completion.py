"""Covariances of terms that no row has together."""

import numpy as np

from fedextend.arrays import Flags, Reals

_SWEEPS = 4


def completed(correlation: Reals, seen: Flags) -> Reals:
    """Make terms that were never seen together independent given the rest.

    Left at zero they would be independent outright, which reads as a collider between them.
    """
    for _ in range(_SWEEPS):
        for known in np.unique(seen[~seen.all(axis=1)], axis=0):
            own = (seen == known).all(axis=1)
            given = known & ~own
            among = correlation[np.ix_(given, given)] + 0.01 * np.eye(given.sum())
            slopes = np.linalg.solve(among, correlation[np.ix_(given, own)])
            implied = (correlation[np.ix_(~known, given)] @ slopes).clip(-1, 1)
            correlation[np.ix_(~known, own)], correlation[np.ix_(own, ~known)] = implied, implied.T
    return correlation
