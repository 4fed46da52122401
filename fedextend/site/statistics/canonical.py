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
from fedextend.site import rules
from fedextend.site.records import answers
from fedextend.site.rules import Seat
from fedextend.site.statistics.conditioning import Conditioner
from fedextend.site.statistics.fourier import fourier_features, sides_of
from fedextend.site.statistics.ranks import FEWEST_ROWS, copula_of, fill_copula, whiten
from fedextend.site.table import Table, complete
from fedextend.site.validation import two_sides
from fedextend.stats.stacking import replay_weight

# Cosines of one uniform variable are nearly collinear; weaker directions than this are noise.
_NEGLIGIBLE_VARIANCE = 1e-12
# A share of the usual gap between neighbouring values, within which they differ by rounding.
_VARIATE_TIE = 1e-4
_BLOCK_NUMBERS = 2**16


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
    values = complete([table.values(column) for column in x + y + z])
    copulas = np.array([copula_of(column) for column in values])
    # Seeded by the ranks too: sites draw apart, and the coordinator cannot repeat their draws.
    own_rng = np.random.default_rng(
        [query.seed, int.from_bytes(hashlib.sha256(copulas.data).digest())]
    )
    shuffled = own_rng.permutation(values.shape[1])
    train, test = np.split(shuffled, [round(query.train_fraction * len(shuffled))])
    values = values[:, np.sort(train if part == "train" else test)]
    nothing = np.zeros((n_permutations + 1, MOMENTS))
    if values.shape[1] < FEWEST_ROWS:
        return nothing
    given = Conditioner(values[-len(z) :], [table.is_categorical(c) for c in z]) if z else None
    if given and values.shape[1] - given.rank < FEWEST_ROWS:
        return nothing
    shared_rng = np.random.default_rng(query.seed)
    x_basis = _basis(values[: len(x)], query, given, shared_rng)
    y_basis = _basis(values[len(x) : len(x) + len(y)], query, given, shared_rng)
    if not len(x_basis) or not len(y_basis):
        # A constant side: the rows count, and the correlation is zero.
        return nothing + values.shape[1] * np.array([1, 0.5, 0.5, 0.25, 0.25, 0.25])
    return permuted_moments(x_basis, y_basis, given, n_permutations, own_rng)


def _basis(
    values: Reals,
    query: queries.CanonicalMoments,
    given: Conditioner | None,
    rng: np.random.Generator,
) -> Reals:
    copulas = [copula_of(column) for column in values]
    if given:
        copulas = [given.residual_copula(copula) for copula in copulas]
    features = fourier_features(query.frequency_scale * np.array(copulas), query.n_features, rng)
    basis = whiten(features, _NEGLIGIBLE_VARIANCE)
    return whiten(given.residuals(basis), 1e-4) if given and len(basis) else basis


def permuted_moments(
    x_basis: Reals,
    y_basis: Reals,
    given: Conditioner | None,
    n_permutations: int,
    rng: np.random.Generator,
) -> Reals:
    """Moments for the rows as they are, then for uniform permutations of X's rows."""
    rows = x_basis.shape[1]
    moments = np.empty((n_permutations + 1, MOMENTS))
    block = max(1, _BLOCK_NUMBERS // rows)
    for start in range(0, len(moments), block):
        draws = rng.random((min(block, len(moments) - start), rows))
        permuted = _permute(x_basis, draws, keep_first=start == 0)
        if given:
            permuted = _project_again(permuted, given)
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


def _project_again(permuted: Reals, given: Conditioner) -> Reals:
    """Permuted residuals are no longer free of Z: regress them again, and whiten again."""
    residuals = given.residuals(permuted.reshape(-1, permuted.shape[2])).reshape(permuted.shape)
    variances, directions = np.linalg.eigh(residuals @ residuals.transpose(0, 2, 1))
    scales = np.where(variances > 1e-8, np.maximum(variances, 1e-8) ** -0.5, 0)
    return (directions * scales[:, None]).transpose(0, 2, 1) @ residuals


@kernel
def _permute(basis: Reals, draws: Reals, keep_first: bool) -> Reals:
    """The basis under one Fisher–Yates shuffle of its rows for each row of uniform draws."""
    count, rows = draws.shape
    permuted = np.empty((count, len(basis), rows))
    order = np.empty(rows, np.uint32)
    for draw in range(count):
        for row in range(rows):
            other = row if keep_first and draw == 0 else int(draws[draw, row] * (row + 1))
            order[row] = order[other]
            order[other] = row
        for feature in range(len(basis)):
            for row in range(rows):
                permuted[draw, feature, row] = basis[feature, order[row]]
    return permuted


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
