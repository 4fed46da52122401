"""Regressions whose errors may be correlated, by iterative conditional fitting (Drton, 2009)."""

from collections.abc import Sequence

import numpy as np

from fedextend.arrays import Flags, Integers, Reals

_MOST_SWEEPS = 30
_SETTLED = 1e-9


def least_log_det(
    matrix: Reals, outcomes: Sequence[Integers], parents: Sequence[Integers], linked: Flags
) -> float:
    """Of the errors' covariance, at its likeliest.

    Each step regresses one outcome on its parents, and on Ω⁻¹ε of the errors that it is linked to,
    where ε are the other errors and Ω is their covariance.

    `outcomes` and `parents` hold each regression's columns of the covariance `matrix`. The errors
    of two regressions are uncorrelated unless they are `linked`.
    """
    used = np.unique(np.concatenate([*outcomes, *parents]))
    matrix, pick = matrix[np.ix_(used, used)], np.eye(len(used))
    owners = np.repeat(np.arange(len(outcomes)), list(map(len, outcomes)))
    # Each error, as a combination of the columns.
    errors = pick[np.searchsorted(used, np.concatenate(outcomes))]
    covariance = errors @ matrix @ errors.T * (owners[:, None] == owners)
    last = np.inf
    for _ in range(_MOST_SWEEPS):
        for turn, (outcome, causes) in enumerate(zip(outcomes, parents, strict=True)):
            fitted, rest = owners == turn, owners != turn
            spouses = linked[turn, owners[rest]]
            precision = np.linalg.inv(covariance[np.ix_(rest, rest)])
            given = pick[np.searchsorted(used, causes)]
            terms = np.vstack([given, (precision @ errors[rest])[spouses]])
            y = pick[np.searchsorted(used, outcome)]
            slopes = np.linalg.solve(terms @ matrix @ terms.T, terms @ matrix @ y.T).T
            left = y - slopes @ terms
            errors[fitted] = y - slopes[:, : len(given)] @ given
            shared = np.zeros((len(y), len(spouses)))
            shared[:, spouses] = slopes[:, len(given) :]
            covariance[np.ix_(fitted, rest)], covariance[np.ix_(rest, fitted)] = shared, shared.T
            covariance[np.ix_(fitted, fitted)] = (
                left @ matrix @ left.T + shared @ precision @ shared.T
            )
        misfit = np.trace(np.linalg.solve(covariance, errors @ matrix @ errors.T)) - len(owners)
        found = float(np.linalg.slogdet(covariance)[1] + misfit)
        if len(outcomes) == 1 or last - found < _SETTLED:
            break
        last = found
    return found
