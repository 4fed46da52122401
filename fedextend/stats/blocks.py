"""A scatter matrix in which each variable is a block of columns, and a test on it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from fedextend.arrays import Flags, Integers, Reals

# Scores treat each column as if it had this share of independent noise. So an exact copy, or a
# column that is constant within sites, has a large but finite gain.
RIDGE = 1e-7
# A variance below this, on the standardised scale, is rounding.
_NO_VARIANCE = 1e-9
# Past this many columns, Gram and Schmidt's method is the faster.
_MOST_FOR_EIGENVECTORS = 200
# For each choice of `sites`, the forms that a family may take: has each site its own intercept?
FORMS = {"auto": (False, True), "pooled": (False,), "stratified": (True,)}


@dataclass(frozen=True, eq=False)
class Scatter:
    """The sums of squares and products of a study's block columns, on a standardised scale.

    Attributes
    ----------
    total, within : array [m, m]
        About the study's mean, and about each site's own.
    starts : array [d + 1]
        Variable v owns the columns `starts[v]:starts[v + 1]`, which may be none.
    curved : array [m]
        Marks the curved terms. They follow the linear term of their block.
    rows : float
        With noise in the sums, an effective number.
    n_sites : int
    pair_rows : array [d, d], optional
        With gaps, the rows in which both variables were seen.
    sites_with : array [d], optional
        How many sites have each variable, if not all do.
    """

    total: Reals
    within: Reals
    starts: Integers
    curved: Flags
    rows: float
    n_sites: int
    pair_rows: Reals | None = None
    sites_with: Integers | None = None

    @property
    def n_variables(self) -> int:
        return len(self.starts) - 1

    def columns(self, variables: Iterable[int]) -> Integers:
        """The columns of these variables, in turn."""
        spans = (range(self.starts[v], self.starts[v + 1]) for v in variables)
        return np.array([column for span in spans for column in span], np.int64)

    def owners(self) -> Integers:
        """The variable of each column."""
        return np.repeat(np.arange(self.n_variables), np.diff(self.starts))

    def about(self, by_site: bool) -> Reals:
        """The scatter about each site's mean, or about the study's."""
        return self.within if by_site else self.total

    def keeping(self, kept: Flags) -> "Scatter":
        """The same variables with only the marked columns: `keeping(~curved)` is linear."""
        if kept.all():
            return self
        return self._with_columns(np.flatnonzero(kept), np.append(0, np.cumsum(kept))[self.starts])

    def of(self, variables: Sequence[int]) -> "Scatter":
        """The scatter of these variables, numbered in the order given."""
        chosen = np.array(variables, np.int64)
        return self._with_columns(
            self.columns(variables),
            np.append(0, np.cumsum(np.diff(self.starts)[chosen])),
            pair_rows=None if self.pair_rows is None else self.pair_rows[np.ix_(chosen, chosen)],
            sites_with=None if self.sites_with is None else self.sites_with[chosen],
        )

    def halves(self) -> "Scatter":
        """Twice the variables: first the linear part of each, then the curved terms of each."""
        owners, twice = self.owners() + self.n_variables * self.curved, 2 * self.n_variables
        return self._with_columns(
            np.argsort(owners, kind="stable"),
            np.append(0, np.cumsum(np.bincount(owners, minlength=twice))),
            pair_rows=None if self.pair_rows is None else np.tile(self.pair_rows, (2, 2)),
            sites_with=None if self.sites_with is None else np.tile(self.sites_with, 2),
        )

    def _with_columns(self, columns: Integers, starts: Integers, **more: Any) -> "Scatter":
        total, within = (m.take(columns, 0).take(columns, 1) for m in (self.total, self.within))
        curved = self.curved[columns]
        return replace(self, total=total, within=within, starts=starts, curved=curved, **more)

    def rows_of_pairs(self) -> Reals:
        """`pair_rows`, also where there are no gaps, and never above `rows`."""
        if self.pair_rows is None:
            return np.full((self.n_variables,) * 2, float(self.rows))
        return np.minimum(self.pair_rows, float(self.rows))

    def sites_of_variables(self) -> Integers:
        """`sites_with`, also where all sites have all variables."""
        if self.sites_with is None:
            return np.full(self.n_variables, self.n_sites)
        return np.maximum(self.sites_with, 1)


class LikelihoodRatio(NamedTuple):
    """A test on `rows` rows. With no degree of freedom nothing was tested, and `pvalue` is NaN."""

    statistic: float
    dof: int
    pvalue: float
    rows: float


def plus_diagonal(matrix: Reals, amount: float) -> Reals:
    raised = matrix.copy()
    raised.flat[:: len(matrix) + 1] += amount
    return raised


def whitened(scatter: Scatter) -> Scatter:
    """Make each block orthonormal in `total`, without its constant and collinear columns.

    Scores are unchanged but for a constant, and a block's width is now its rank. Each column keeps
    only what the earlier ones of its block leave, so linear terms stay linear and keep their sign.
    """
    matrices, kept = _whitening(
        scatter.starts, _NO_VARIANCE * scatter.rows, scatter.total, scatter.within
    )
    return replace(scatter, total=matrices[0], within=matrices[1]).keeping(kept)


def _whitening(starts: Integers, least: float, *matrices: Reals) -> tuple[list[Reals], Flags]:
    """The matrices, once the blocks of the first are orthonormal; and the columns that are left."""
    widths, kept, groups = np.diff(starts), np.zeros(starts[-1], bool), []
    # Blocks of one width are taken together, as [block, column].
    for width in np.unique(widths[widths > 0]):
        columns = starts[:-1][widths == width, None] + np.arange(width)
        steps = _orthonormalising(matrices[0][columns[:, :, None], columns[:, None]], least)
        kept[columns] = steps.diagonal(axis1=1, axis2=2) > 0
        groups.append((columns, steps))

    def mixed(matrix: Reals) -> Reals:
        found = np.empty(matrix.shape)
        for columns, steps in groups:
            found[columns] = steps @ matrix[columns]
        return found

    return [mixed(mixed(matrix).T.copy()) for matrix in matrices], kept


def _orthonormalising(blocks: Reals, least: float) -> Reals:
    """Gram and Schmidt's steps as a triangle for each block, with zeros for a needless column.

    It goes by halves: the first, and then what that leaves of the second.
    """
    half = blocks.shape[-1] // 2
    if not half:
        return (blocks > least) / np.sqrt(np.maximum(blocks, least))
    steps = np.zeros(blocks.shape)
    first = steps[..., :half, :half] = _orthonormalising(blocks[..., :half, :half], least)
    slopes = blocks[..., half:, :half] @ first.mT
    second = _orthonormalising(blocks[..., half:, half:] - slopes @ slopes.mT, least)
    steps[..., half:, half:], steps[..., half:, :half] = second, -second @ slopes @ first
    return steps


def narrowed(matrix: Reals, starts: Integers) -> tuple[Reals, Integers]:
    """With a block that is wider than all others together cut down to their width.

    The directions that go are uncorrelated with all else, so every model loses the same constant.
    """
    widths = np.diff(starts)
    block = np.arange(starts[widths.argmax()], starts[widths.argmax() + 1])
    others = np.delete(np.arange(len(matrix)), block)
    if len(block) <= len(others):
        return matrix, starts
    unit = _unit_directions(matrix[np.ix_(block, block)], RIDGE / 2)
    kept = unit @ np.linalg.qr(unit.T @ matrix[np.ix_(block, others)])[0]
    widths[widths.argmax()] = kept.shape[1]
    mixing = linalg.block_diag(np.eye(block[0]), kept, np.eye(len(others) - block[0]))
    return mixing.T @ matrix @ mixing, np.append(0, np.cumsum(widths))


def likelihood_ratio(
    scatter: Scatter, x: int, y: int, given: Sequence[int] = (), *, by_site: bool = False
) -> LikelihoodRatio:
    """Wilks's test of block x against block y, given other blocks and perhaps the site.

    With r the partial canonical correlations of the blocks' p and q columns, Λ = Π (1 − r²). On f
    residual degrees of freedom, Bartlett's statistic is −(f − (p + q + 1) / 2) log Λ. The p-value
    is from Rao's F, which is exact for Gaussian data if either block has at most two columns. With
    gaps, the test counts only the rows that saw both x and y.
    """
    part = scatter.of([x, y, *given])
    rows = float(part.rows_of_pairs()[0, 1])
    matrix = part.about(by_site)
    least = _NO_VARIANCE * scatter.rows
    first, second, rest = (
        slice(part.starts[1]),
        slice(*part.starts[1:3]),
        slice(part.starts[2], None),
    )

    conditions = _unit_directions(matrix[rest, rest], least)
    ends = slice(part.starts[2])
    explained = matrix[ends, rest] @ conditions
    left = matrix[ends, ends] - explained @ explained.T
    of_x, of_y = (_unit_directions(left[block, block], least) for block in (first, second))
    p, q = of_x.shape[1], of_y.shape[1]
    intercepts = part.sites_of_variables()[:2].min() if by_site else 1
    free = rows - intercepts - conditions.shape[1]
    if p * q == 0 or free < p + q:
        return LikelihoodRatio(0.0, 0, math.nan, rows)

    correlations = np.linalg.svd(of_x.T @ left[first, second] @ of_y, compute_uv=False)
    log_wilks = np.log(np.maximum(1 - correlations**2, np.finfo(float).eps)).sum()
    size = free - (p + q + 1) / 2
    root = math.sqrt((p * p * q * q - 4) / (p * p + q * q - 5)) if p * q > 2 else 1
    pvalue = special.betainc((size * root - p * q / 2 + 1) / 2, p * q / 2, np.exp(log_wilks / root))
    return LikelihoodRatio(float(-size * log_wilks), p * q, float(pvalue), rows)


def pvalues_given_all(scatter: Scatter, by_site: bool) -> Reals:
    """For each pair of variables, the test of their independence given all others, or NaN.

    With r the blocks' partial canonical correlations and f the free rows, f Σ r² is χ²(pq). The r
    are the singular values of their part of the precision matrix, once its blocks are whitened.
    """
    matrix = scatter.about(by_site)
    precision = np.linalg.inv(plus_diagonal(matrix, RIDGE)).astype(float)
    (white,), kept = _whitening(scatter.starts, _NO_VARIANCE * scatter.rows, precision)
    members = np.eye(scatter.n_variables)[scatter.owners()]
    free = scatter.rows_of_pairs() - len(matrix) - scatter.n_sites * by_site
    dofs = np.outer(kept @ members, kept @ members)
    pvalues = special.chdtrc(dofs, free * (members.T @ white**2 @ members))
    return np.where((free > dofs) & (dofs > 0), pvalues, np.nan)


def _unit_directions(matrix: Reals, least: float) -> Reals:
    """As columns, uncorrelated combinations of unit scatter: as many as the rank."""
    if len(matrix) > _MOST_FOR_EIGENVECTORS:
        steps = _orthonormalising(matrix, least)
        return steps[steps.diagonal() > 0].T
    values, vectors = np.linalg.eigh(matrix)
    return vectors[:, values > least] / np.sqrt(values[values > least])
