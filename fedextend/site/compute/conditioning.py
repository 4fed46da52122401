"""Removes the conditioning variables by regression on features of their ranks.

Rows with the same values of Z form a cell. The regression is on the cells, weighted by their rows.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from fedextend.arrays import Array, Integers, Reals
from fedextend.runtime import kernel
from fedextend.site.compute.counting import number_strata
from fedextend.site.compute.ranks import copula_of, cosines, orthonormalise
from fedextend.site.compute.variables import Variable, renumbered

_MOST_FEATURES = 150
_MOST_COSINES = 12
# More random features of two variables than this are nearly collinear with the others.
_FEATURES_PER_PAIR = 60
# Cells are numbered through a table of all combinations, up to this many for each row.
_COMBINATIONS_PER_ROW = 16
_RESIDUAL_TIE = 1e-7


class Cells(NamedTuple):
    of_row: Integers
    counts: Integers
    # One row of each cell.
    examples: Integers


@dataclass
class Conditioner:
    """Least squares on an intercept and about min(n/4, 5√n, 150) features of Z."""

    cell_of_row: Integers
    # One over the square root of each cell's rows.
    scales: Reals
    # Orthonormal, as [feature, cell]. None where each cell has a mean of its own.
    basis: Reals | None
    # For each row, its error over its residual: 1 / √(1 − leverage).
    inflation: Reals

    @property
    def rank(self) -> int:
        return len(self.scales if self.basis is None else self.basis)

    def coefficients(self, targets: Reals) -> Reals:
        """Each target's projection, in orthonormal coordinates."""
        sums = _cell_sums(targets, self.cell_of_row, self.scales)
        return sums if self.basis is None else sums @ self.basis.T

    def residuals(self, targets: Reals, factor: float = 1.0) -> Reals:
        """What Z leaves of each target, times `factor`."""
        found = self.coefficients(targets)
        fitted = found if self.basis is None else found @ self.basis
        return _less_fitted(targets, fitted, self.cell_of_row, self.scales, factor)

    def freed(self, basis: Reals) -> Reals:
        """An orthonormal basis of what Z leaves of another."""
        return orthonormalise(self.residuals(basis, math.sqrt(basis.shape[1])), np.inf)

    def residual_copula(self, variable: Variable) -> Reals:
        """The copula of what Z leaves of a variable's normal score."""
        return copula_of(self.residuals(variable.scores[variable.codes][None])[0], _RESIDUAL_TIE)


def conditioner_of(given: Sequence[Variable]) -> Conditioner:
    rows = len(given[0].codes)
    budget = int(min(rows / 4, 5 * math.sqrt(rows), _MOST_FEATURES))
    cells = _cells_of([variable.codes for variable in given], [len(v.counts) for v in given])
    roots = np.sqrt(cells.counts)
    basis, leverages = None, 1 / cells.counts
    if len(roots) > budget:
        features = _features(given, cells, budget)
        if len(roots) < rows:
            features *= roots
        basis = _orthonormal_span(features, rows)
        leverages *= np.einsum("fc,fc->c", basis, basis)
    inflation = 1 / np.sqrt(np.maximum(1 - leverages, 1e-3))
    return Conditioner(cells.of_row, 1 / roots, basis, inflation[cells.of_row])


def _orthonormal_span(features: Reals, rows: int) -> Reals:
    gram = (features @ features.T).T
    # Pivoting drops the features that the others already span.
    factor, pivots, rank, _ = lapack.dpstrf(gram, 1e-7 * rows, lower=1, overwrite_a=1)
    inverse, _ = lapack.dtrtri(factor[:rank, :rank], lower=1)
    kept = features[pivots[:rank] - 1].T
    return blas.dtrmm(1.0, inverse, kept, side=1, lower=1, trans_a=1, overwrite_b=1).T


def _cells_of(codes: list[Integers], levels: list[int]) -> Cells:
    each_row = np.arange(len(codes[0]))
    if max(levels) == len(each_row):
        return Cells(each_row, np.ones_like(each_row), each_row)
    if math.prod(levels) <= _COMBINATIONS_PER_ROW * len(each_row):
        numbers = codes[0]
        for column, size in zip(codes[1:], levels[1:], strict=True):
            numbers = numbers * size + column
    else:
        numbers, _ = number_strata(np.array(codes), np.array(levels))
    of_row, counts = renumbered(numbers)
    examples = np.empty_like(counts)
    examples[of_row] = each_row
    return Cells(of_row, counts, examples)


def _features(given: Sequence[Variable], cells: Cells, budget: int) -> Reals:
    nominal = [variable for variable in given if variable.is_nominal]
    ranked = [(v, v.codes[cells.examples]) for v in given if not v.is_nominal]
    levels = [v.codes[cells.examples] == v.by_frequency[1:, None] for v in nominal]
    blocks: list[Array] = [np.ones((1, len(cells.counts))), *levels]
    if len(nominal) > 1:
        blocks.append(_common_strata(nominal, cells, budget))
    if ranked:
        scores = np.array([variable.scores[codes] for variable, codes in ranked])
        blocks += [scores, scores**2]
        left = max(budget - sum(map(len, blocks)), 0)
        count = min(left // (3 * len(ranked)), _MOST_COSINES)
        if len(given) == 1:
            count = min(left, 2 * _MOST_COSINES)
        blocks += [cosines(variable.copula[codes], count) for variable, codes in ranked]
        if len(given) > 1:
            blocks += _interactions(scores, levels, max(budget - sum(map(len, blocks)), 0))
    return np.concatenate(blocks)


def _common_strata(nominal: list[Variable], cells: Cells, count: int) -> Array:
    """Indicators of the most common combinations of levels."""
    codes = [variable.codes[cells.examples] for variable in nominal]
    strata = _cells_of(codes, [len(variable.counts) for variable in nominal])
    # The strata are numbered in the order of their levels, so that of the rows breaks no tie.
    by_size = np.argsort(-np.bincount(strata.of_row, cells.counts), kind="stable")
    return strata.of_row == by_size[:count, None]


def _interactions(scores: Reals, levels: list[Array], count: int) -> list[Array]:
    """Products of pairs, then random Fourier features, `count` in all."""
    points = np.concatenate([scores, *levels])
    products = np.concatenate([a * points[i + 1 :] for i, a in enumerate(scores)])[:count]
    frequencies, phases = _frequencies(len(points))
    count = min(count - len(products), _FEATURES_PER_PAIR * math.comb(len(points), 2))
    # Single precision is several times faster, and any smooth function serves as a feature.
    angles = frequencies[:count] @ points.astype(np.float32)
    angles += phases[:count]
    return [products, np.cos(angles, out=angles)]


@functools.lru_cache(maxsize=64)
def _frequencies(dimensions: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(dimensions)
    frequencies = rng.standard_normal((_MOST_FEATURES, dimensions)) * np.sqrt(2 / dimensions)
    phases = rng.uniform(-np.pi, np.pi, (_MOST_FEATURES, 1))
    return frequencies.astype(np.float32), phases.astype(np.float32)


@kernel
def _cell_sums(targets: Reals, cell_of_row: Integers, scales: Reals) -> Reals:
    sums = np.zeros((len(targets), len(scales)))
    for index in range(len(targets)):
        for row in range(len(cell_of_row)):
            sums[index, np.uint64(cell_of_row[row])] += targets[index, row]
        for cell in range(len(scales)):
            sums[index, cell] *= scales[cell]
    return sums


@kernel
def _less_fitted(
    targets: Reals, fitted: Reals, cell_of_row: Integers, scales: Reals, factor: float
) -> Reals:
    left = np.empty(targets.shape)
    for index in range(len(targets)):
        for row in range(len(cell_of_row)):
            cell = np.uint64(cell_of_row[row])
            left[index, row] = factor * (targets[index, row] - fitted[index, cell] * scales[cell])
    return left
