"""FedIT-CS at a site: copula, random features, canonical pair, second copula, moment sums."""

import hashlib

import numpy as np

from fedextend.arrays import Array, Integers, Reals
from fedextend.limits import MAX_ITERATIONS
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.protocol.queries import MOMENTS
from fedextend.protocol.schema import Schema
from fedextend.runtime import kernel, with_one_blas_thread
from fedextend.site.answers.fourier import fourier_features, sides_of
from fedextend.site.answers.registry import answers
from fedextend.site.compute.conditioning import conditioner_of
from fedextend.site.compute.damped import damped_moments, damped_side
from fedextend.site.compute.ranks import (
    BLOCK_ROWS,
    FEWEST_ROWS,
    NEGLIGIBLE_VARIANCE,
    fill_copula,
    permute,
    whiten,
)
from fedextend.site.compute.variables import codes_of, variable_of
from fedextend.site.gate import rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import two_sides
from fedextend.site.table.sample import Table
from fedextend.stats.stacking import replay_weight

# A share of the usual gap between neighbouring values, within which they differ by rounding.
_VARIATE_TIE = 1e-4


def _enough_rows_in_each_part(table: Table, query: queries.CanonicalMoments, seat: Seat) -> None:
    rules.enough_rows(table, query, seat, min(query.train_fraction, 1 - query.train_fraction) or 1)


def _has_whole_steps(query: queries.LearnedMoments, schema: Schema, n_sites: int) -> bool:
    steps, rest = divmod(query.history.shape[1], MOMENTS)
    return not rest and steps <= MAX_ITERATIONS


def _has_weights(query: queries.WeightedMoments, schema: Schema, n_sites: int) -> bool:
    return query.weights.shape[1] == n_sites


_RULES = (*rules.ON_COLUMNS, _enough_rows_in_each_part)


@answers(queries.CanonicalMoments, "ranks", (two_sides,), _RULES)
@with_one_blas_thread
def plain_moments(table: Table, query: queries.CanonicalMoments, seat: Seat) -> Integers:
    return canonical_moments(table, query, np.ones(len(query.columns)))


@answers(queries.LearnedMoments, "ranks", (two_sides, _has_whole_steps), _RULES)
@with_one_blas_thread
def learned_moments(table: Table, query: queries.LearnedMoments, seat: Seat) -> Integers:
    """The weights stay at the site, which derives them again from the history in each query."""
    weights = [
        replay_weight(_moments(table, query, item, "train", 0)[0], history, query.step_size)
        for item, history in zip(query.columns, query.history, strict=True)
    ]
    return canonical_moments(table, query, np.array(weights))


@answers(queries.WeightedMoments, "per_site", (two_sides, _has_weights), _RULES)
@with_one_blas_thread
def weighted_moments(table: Table, query: queries.WeightedMoments, seat: Seat) -> Integers:
    return canonical_moments(table, query, query.weights[:, seat.position])


@answers(queries.SiteMoments, "per_site", (two_sides,), _RULES)
def site_moments(table: Table, query: queries.SiteMoments, seat: Seat) -> Integers:
    own = plain_moments(table, query, seat)
    slots = np.zeros((len(own), seat.n_sites, own.shape[1]), np.int64)
    slots[:, seat.position] = own
    return slots


@answers(queries.SubsetMoments, "per_site", (two_sides,), _RULES)
def subset_moments(table: Table, query: queries.SubsetMoments, seat: Seat) -> Integers:
    return plain_moments(table, query, seat)


def canonical_moments(table: Table, query: queries.CanonicalMoments, weights: Reals) -> Integers:
    """Each item's moments times its weight, then the rows that took part."""
    found = np.zeros((len(query.columns), MOMENTS * (query.n_permutations + 1) + 1), np.int64)
    for answer, item, weight in zip(found, query.columns, weights, strict=True):
        if weight:
            moments = _moments(table, query, item, query.part, query.n_permutations)
            answer[:-1], answer[-1] = to_fixed(weight * moments).ravel(), moments[0, 0]
    return found


def _moments(
    table: Table, query: queries.CanonicalMoments, item: Array, part: str, n_permutations: int
) -> Reals:
    if n_permutations:
        return _compute(table, query, item, part, n_permutations)
    settings = (
        query.side,
        query.n_features,
        query.seed,
        query.frequency_scale,
        query.train_fraction,
    )
    key = ("moments", item.tobytes(), part, settings)
    return table.remember(key, lambda: _compute(table, query, item, part, 0))


def _compute(
    table: Table, query: queries.CanonicalMoments, item: Array, part: str, n_permutations: int
) -> Reals:
    x, y, z = sides_of(item, query.side)
    rows = np.flatnonzero(np.min([codes_of(table, column) for column in x + y + z], axis=0) >= 0)
    if len(rows) < FEWEST_ROWS:
        return np.zeros((n_permutations + 1, MOMENTS))
    variables = [variable_of(table, column, rows) for column in x + y + z]
    copulas = np.array([variable.copula[variable.codes] for variable in variables])
    # Seeded by the ranks too: sites draw apart, and the coordinator cannot repeat their draws.
    own_rng = np.random.default_rng(
        [query.seed, int.from_bytes(hashlib.sha256(copulas.data).digest())]
    )
    train, test = np.split(own_rng.permutation(rows), [round(query.train_fraction * len(rows))])
    chosen = np.sort(train if part == "train" else test)
    nothing = np.zeros((n_permutations + 1, MOMENTS))
    if len(chosen) < FEWEST_ROWS:
        return nothing
    if len(chosen) < len(rows):
        variables = [variable_of(table, column, chosen) for column in x + y + z]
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
            return damped_moments(x_side, y_side, n_permutations, own_rng)
    else:
        x_basis, y_basis = (
            whiten(features([v.copula[v.codes] for v in side]), NEGLIGIBLE_VARIANCE)
            for side in sides
        )
        if len(x_basis) and len(y_basis):
            return permuted_moments(x_basis, y_basis, n_permutations, own_rng)
    # A constant side: the rows count, and the correlation is zero.
    return nothing + len(chosen) * np.array([1, 0.5, 0.5, 0.25, 0.25, 0.25])


def permuted_moments(
    x_basis: Reals,
    y_basis: Reals,
    n_permutations: int,
    rng: np.random.Generator,
) -> Reals:
    """Moments for the rows as they are, then for uniform permutations of X's rows."""
    rows = x_basis.shape[1]
    moments = np.empty((n_permutations + 1, MOMENTS))
    block = max(1, BLOCK_ROWS // rows)
    for start in range(0, len(moments), block):
        draws = rng.random((min(block, len(moments) - start), rows))
        permuted = permute(x_basis, draws, keep_first=start == 0)
        # Both bases are orthonormal, so the leading singular pair is the canonical pair.
        left, _, right = np.linalg.svd(permuted @ y_basis.T, full_matrices=False)
        x_variates = (left[:, None, :, 0] @ permuted)[:, 0]
        y_variates = right[:, 0] @ y_basis
        _second_copula(
            x_variates,
            y_variates,
            np.argsort(x_variates),
            np.argsort(y_variates),
            moments[start : start + block],
        )
    return moments


@kernel
def _second_copula(x: Reals, y: Reals, x_order: Array, y_order: Array, moments: Reals) -> None:
    rows = x.shape[1]
    u, v = np.empty(rows), np.empty(rows)
    for draw in range(len(x)):
        fill_copula(x[draw], x_order[draw], _VARIATE_TIE / rows**1.5, u)
        fill_copula(y[draw], y_order[draw], _VARIATE_TIE / rows**1.5, v)
        uu, vv, uv = 0.0, 0.0, 0.0
        for row in range(rows):
            uu += u[row] * u[row]
            vv += v[row] * v[row]
            uv += u[row] * v[row]
        # Average ranks over n + 1 always sum to n / 2.
        moments[draw, 0], moments[draw, 1], moments[draw, 2] = rows, rows / 2, rows / 2
        moments[draw, 3], moments[draw, 4], moments[draw, 5] = uu, vv, uv
