"""FedIT-CS at a site: copula, random features, canonical pair, second copula, moment sums.

The source is "Powerful Independence Testing on Heterogeneous Federated Clients".
"""

import functools
import hashlib

import numpy as np

from fedextend.arrays import Array, Integers, Reals
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.protocol.queries import MOMENTS
from fedextend.runtime import kernel, until_halted
from fedextend.site.compute.conditioning import conditioner_of
from fedextend.site.compute.damped import damped_moments, damped_side
from fedextend.site.compute.fourier import fourier_features, sides_of
from fedextend.site.compute.ranks import (
    FEWEST_ROWS,
    NEGLIGIBLE_VARIANCE,
    fill_copula,
    permutations,
    whiten,
)
from fedextend.site.compute.variables import codes_of, variable_of
from fedextend.site.table.sample import Sample

# A share of the usual gap between neighbouring values, within which they differ by rounding.
_VARIATE_TIE = 1e-4


def canonical_moments(sample: Sample, query: queries.RankMoments, weights: Reals) -> Integers:
    """Each item's moments times its weight, then the rows that took part."""
    found = np.zeros((len(query.columns), MOMENTS * (query.n_permutations + 1) + 1), np.int64)
    for answer, item, weight in until_halted(zip(found, query.columns, weights, strict=True)):
        if weight:
            moments = item_moments(sample, query, item, query.part, query.n_permutations)
            answer[:-1], answer[-1] = to_fixed(weight * moments).ravel(), moments[0, 0]
    return found


def item_moments(
    sample: Sample, query: queries.RankMoments, item: Array, part: str, n_permutations: int
) -> Reals:
    """n, Σu, Σv, Σu², Σv² and Σuv, as observed and then for each permutation.

    u and v are the ranks, over n + 1, of the canonical pair of X's and Y's random features.
    """
    compute = functools.partial(_compute, sample, query, item, part, n_permutations)
    if n_permutations:
        return compute()
    features = query.side, query.n_features, query.seed, query.frequency_scale
    key = "moments", item.tobytes(), part, query.train_fraction, features
    return sample.remember(key, compute)


def _compute(
    sample: Sample, query: queries.RankMoments, item: Array, part: str, n_permutations: int
) -> Reals:
    x, y, z = sides_of(item, query.side)
    rows = np.flatnonzero(np.min([codes_of(sample, column) for column in x + y + z], axis=0) >= 0)
    nothing = np.zeros((n_permutations + 1, MOMENTS))
    if len(rows) < FEWEST_ROWS:
        return nothing
    variables = [variable_of(sample, column, rows) for column in x + y + z]
    copulas = np.array([variable.copula[variable.codes] for variable in variables])
    # Seeded by the ranks too: sites draw apart, and the coordinator cannot repeat their draws.
    site_rng = np.random.default_rng(
        [query.seed, int.from_bytes(hashlib.sha256(copulas.data).digest())]
    )
    train, test = np.split(site_rng.permutation(rows), [round(query.train_fraction * len(rows))])
    chosen = np.sort(train if part == "train" else test)
    if len(chosen) < FEWEST_ROWS:
        return nothing
    if len(chosen) < len(rows):
        variables = [variable_of(sample, column, chosen) for column in x + y + z]
    sides = variables[: len(x)], variables[len(x) : len(x) + len(y)]
    shared_rng = np.random.default_rng(query.seed)

    def features(copulas: list[Reals]) -> Reals:
        points = query.frequency_scale * np.array(copulas)
        return fourier_features(points, query.n_features, shared_rng)

    if z:
        given = conditioner_of(variables[-len(z) :])
        if len(chosen) - given.rank < FEWEST_ROWS:
            return nothing
        x_side, y_side = (damped_side(side, features, given) for side in sides)
        if len(x_side.weights) and len(y_side.weights):
            return damped_moments(x_side, y_side, n_permutations, site_rng)
    else:
        x_basis, y_basis = (
            whiten(features([v.copula[v.codes] for v in side]), NEGLIGIBLE_VARIANCE)
            for side in sides
        )
        if len(x_basis) and len(y_basis):
            return permuted_moments(x_basis, y_basis, n_permutations, site_rng)
    # A constant side: the rows count, and the correlation is zero.
    return nothing + len(chosen) * np.array([1, 0.5, 0.5, 0.25, 0.25, 0.25])


def permuted_moments(
    x_basis: Reals, y_basis: Reals, n_permutations: int, rng: np.random.Generator
) -> Reals:
    """Moments for the rows as they are, then for uniform permutations of X's rows."""
    moments = []
    for permuted in permutations(x_basis, n_permutations + 1, rng, keep_first=True):
        # Both bases are orthonormal, so the leading singular pair is the canonical pair.
        left, _, right = np.linalg.svd(permuted @ y_basis.T, full_matrices=False)
        x_variates = (left[:, None, :, 0] @ permuted)[:, 0]
        y_variates = right[:, 0] @ y_basis
        orders = np.argsort(x_variates), np.argsort(y_variates)
        moments.append(_second_copula(x_variates, y_variates, *orders))
    return np.concatenate(moments)


@kernel
def _second_copula(x: Reals, y: Reals, x_order: Array, y_order: Array) -> Reals:
    """The moments of the ranks of each draw's two variates."""
    draws, rows = x.shape
    tie = _VARIATE_TIE / rows**1.5
    u, v = np.empty(rows), np.empty(rows)
    # Average ranks over n + 1 always sum to n / 2.
    moments = np.full((draws, MOMENTS), rows / 2)
    for draw in range(draws):
        fill_copula(x[draw], x_order[draw], tie, u)
        fill_copula(y[draw], y_order[draw], tie, v)
        moments[draw, 0] = rows
        moments[draw, 3], moments[draw, 4], moments[draw, 5] = u @ u, v @ v, u @ v
    return moments
