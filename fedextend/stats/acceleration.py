"""Anderson's acceleration of EM, for a covariance matrix."""

import numpy as np

from fedextend.arrays import Flags, Reals

_MEMORY = 8
# A leap leaves at least this share of the variance in every direction.
_LEAST_SHARE = 0.25


def extrapolated(tried: list[Reals], found: list[Reals], watched: Flags) -> Reals:
    """Where the steps from each of `tried` to its `found` are heading (Walker and Ni, 2011).

    That is Σ aᵢ foundᵢ, for the weights that add up to 1 and make Σ aᵢ (foundᵢ − triedᵢ) least.
    Only the `watched` terms count. Unlike SQUAREM, it
    leaps after every step, which matters where a step is a round.
    """
    ends = np.array(found[-_MEMORY:])
    steps = (ends - tried[-_MEMORY:])[:, watched][:, :, watched].reshape(len(ends), -1)
    weights = np.linalg.lstsq((steps[:-1] - steps[-1]).T, -steps[-1], rcond=1e-6)[0]
    leap = np.tensordot(weights, ends[:-1] - ends[-1], 1)
    for share in (1, 1 / 2, 1 / 4, 1 / 8):
        if np.linalg.eigvalsh((1 - _LEAST_SHARE) * ends[-1] + share * leap)[0] > -1e-9:
            return ends[-1] + share * leap
    return ends[-1]
