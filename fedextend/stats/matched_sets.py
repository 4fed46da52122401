"""Which members of a matched set are its cases, given how many are.

Matched sets have the exact conditional likelihood, by the recursion of Gail, Lubin and Rubinstein
(1981). Robust errors take each set as a cluster.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from fedextend.arrays import Integers, Reals


class Conditional(NamedTuple):
    """Each row's chance of being a case; and summed over the sets, the log of the total odds of all
    choices of cases, and the covariance of the cases' total terms.
    """

    chances: Reals
    log_total: float
    information: Reals


def conditional(sets: Integers, y: Reals, x: Reals, predictor: Reals) -> Conditional:
    """Exact for any number of cases in a set. Sets of one shape are worked out together."""
    sizes, cases = np.bincount(sets), np.bincount(sets, y).astype(int)
    in_order = np.argsort(sets, kind="stable")
    chances, log_total, information = np.zeros(len(y)), 0.0, np.zeros((x.shape[1],) * 2)
    for size, n_cases in np.unique([sizes, cases], axis=1).T:
        has_shape = (sizes == size) & (cases == n_cases)
        members = in_order[has_shape[sets[in_order]]].reshape(-1, size).T
        found = _of_one_shape(x[members], predictor[members], n_cases)
        chances[members] = found.chances
        log_total += found.log_total
        information += found.information
    return Conditional(chances, log_total, information)


def _of_one_shape(x: Reals, predictor: Reals, n_cases: int) -> Conditional:
    """`predictor` is [member, set]. After Gail, Lubin and Rubinstein (1981).

    The total odds B(i, k) of choosing k cases from member i onwards is B(i + 1, k) +
    exp(η) B(i + 1, k - 1). The second term's share p is the chance that i is chosen while k are
    wanted. Each such choice adds p (1 - p) δ δᵀ to the covariance, where δ is what it does to the
    expected total of the terms.
    """
    size, n_sets = predictor.shape
    # As [set, cases wanted]. A huge negative number stands for the log of zero.
    logs = np.full((n_sets, n_cases + 1), -1e300)
    logs[:, 0] = 0
    chosen = np.zeros((size, n_sets, n_cases))
    for member in reversed(range(size)):
        with_member = predictor[member, :, None] + logs[:, :-1]
        chosen[member] = special.expit(with_member - logs[:, 1:])
        logs[:, 1:] = np.logaddexp(with_member, logs[:, 1:])
    # The chance that so many cases are wanted, and that the member is one.
    wanted, taken = np.zeros_like(logs), np.zeros_like(chosen)
    wanted[:, -1] = 1
    for member in range(size):
        taken[member] = wanted[:, 1:] * chosen[member]
        wanted[:, 1:] -= taken[member]
        wanted[:, :-1] += taken[member]
    expected, information = np.zeros((*logs.shape, x.shape[2])), np.zeros((x.shape[2],) * 2)
    for member in reversed(range(size)):
        change = x[member, :, None] + expected[:, :-1] - expected[:, 1:]
        doubt = taken[member] * (1 - chosen[member])
        information += np.tensordot(change * doubt[..., None], change, ([0, 1], [0, 1]))
        expected[:, 1:] += chosen[member, ..., None] * change
    return Conditional(taken.sum(axis=2), logs[:, -1].sum(), information)
