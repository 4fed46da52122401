"""Removes the conditioning variables by regression on features of their ranks."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import ndtri

from fedextend.arrays import Array, Reals
from fedextend.site.counting import number_strata
from fedextend.site.statistics.ranks import copula_of, cosines, indicators

_MOST_FEATURES = 150
_MOST_COSINES = 12
# More random features of two variables than this are nearly collinear with the others.
_FEATURES_PER_PAIR = 60
_RESIDUAL_TIE = 1e-7


class Conditioner:
    """Least squares on an intercept and up to min(n/4, 5√n, 150) features of Z."""

    def __init__(self, given: Reals, categorical: Sequence[bool]) -> None:
        features = _features(given, np.array(categorical))
        gram = (features @ features.T).T
        # Pivoting drops the features that the others already span.
        factor, pivots, rank, _ = lapack.dpstrf(gram, 1e-7 * given.shape[1], lower=1, overwrite_a=1)
        inverse, _ = lapack.dtrtri(factor[:rank, :rank], lower=1)
        kept = features[pivots[:rank] - 1].T
        self._basis = blas.dtrmm(1.0, inverse, kept, side=1, lower=1, trans_a=1, overwrite_b=1).T
        self.rank = int(rank)

    def residuals(self, targets: Reals) -> Reals:
        return targets - (targets @ self._basis.T) @ self._basis

    @functools.cached_property
    def leverages(self) -> Reals:
        return np.einsum("fr,fr->r", self._basis, self._basis)

    def residual_copula(self, copula: Reals) -> Reals:
        """The copula of what Z leaves of a variable's normal score."""
        return copula_of(self.residuals(ndtri(copula)[None])[0], _RESIDUAL_TIE)


def _features(given: Reals, categorical: Array) -> Reals:
    rows = given.shape[1]
    budget = int(min(rows / 4, 5 * np.sqrt(rows), _MOST_FEATURES))
    blocks = [np.ones((1, rows))]
    groups = _category_features(given[categorical], budget)
    blocks += groups
    copulas = [copula_of(column) for column in given[~categorical]]
    if copulas:
        scores = ndtri(np.array(copulas))
        blocks += [scores, scores**2]
        left = budget - sum(map(len, blocks))
        count = min(max(left, 0) // (3 * len(copulas)), _MOST_COSINES)
        if len(given) == 1:
            count = min(max(left, 0), 2 * _MOST_COSINES)
        blocks += [cosines(copula, count) for copula in copulas]
        if len(given) > 1:
            levels = [indicators(column)[1:] for column in given[categorical]]
            blocks += _interactions(scores, levels, budget - sum(map(len, blocks)))
    return np.vstack(blocks)


def _category_features(codes: Reals, budget: int) -> list[Reals]:
    """Each variable's indicators, and those of the most common combinations."""
    blocks = [indicators(column)[1:] for column in codes]
    if len(codes) > 1:
        whole = codes.astype(np.int64)
        strata, _ = number_strata(whole, whole.max(axis=1) + 1)
        common = np.argsort(-np.bincount(strata), kind="stable")[:budget]
        blocks.append((strata == common[:, None]).astype(np.float64))
    return blocks


def _interactions(scores: Reals, levels: list[Reals], count: int) -> list[Array]:
    """Products of pairs, then random Fourier features, `count` in all."""
    points = np.vstack([scores, *levels])
    products = [a * b for i, a in enumerate(scores) for b in points[i + 1 :]][: max(count, 0)]
    frequencies, phases = _frequencies(len(points))
    count = min(max(count - len(products), 0), _FEATURES_PER_PAIR * math.comb(len(points), 2))
    # Single precision is several times faster, and any smooth function serves as a feature.
    angles = frequencies[:count] @ points.astype(np.float32)
    angles += phases[:count]
    return [*(product[None] for product in products), np.cos(angles, out=angles)]


@functools.lru_cache(maxsize=64)
def _frequencies(dimensions: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(dimensions)
    frequencies = rng.standard_normal((_MOST_FEATURES, dimensions)) * np.sqrt(2 / dimensions)
    phases = rng.uniform(-np.pi, np.pi, (_MOST_FEATURES, 1))
    return frequencies.astype(np.float32), phases.astype(np.float32)
