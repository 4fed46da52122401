"""One round of the summary: from the sites' totals to the scatter matrices.

T is the scatter about the study's mean, and W that within sites. W is rounded at the sites, so the
coordinator makes T − W a valid scatter between that many sites again.
"""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from scipy import linalg
from scipy.sparse.linalg import eigsh

from fedextend.arrays import Flags, Reals, symmetric
from fedextend.federation.federation import Federation
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.runtime import one_blas_thread
from fedextend.stats.blocks import Scatter, plus_diagonal
from fedextend.summary.layout import Layout, Presence

# In a direction with less variance than this, rounding would pass for a difference between sites.
_NEARLY_COLLINEAR = 3e-4
_STEPS = 16
_SWEEPS = 4


def fetch_scatter(
    federation: Federation,
    layout: Layout,
    presence: Presence,
    filling: queries.Filling | None = None,
    on_compared: Callable[[Reals], object] | None = None,
) -> tuple[Scatter, Reals]:
    """The scatter, and the study's mean of each term. The sites fill their gaps from `filling`.

    The total scatter is Σxxᵀ − n·x̄x̄ᵀ. That within sites is the sum of each site's, about its means.
    With `on_compared`, the same round compares the sites, and that is given the moments.
    """
    width, n_sites = len(layout.columns), len(federation.roster)
    means, total, within, pair_rows = np.empty(0), np.empty((0, 0)), np.empty((0, 0)), None
    if width:
        used, rows = np.unique(layout.columns), layout.rows(federation.schema.columns)
        if filling:
            rows = replace(rows, filling=filling._replace(means=filling.means.reshape(-1, 1)))
        if presence.masses:
            rows = replace(rows, weight_unit=presence.masses.total_weight / presence.rows)
        query = queries.Products(queries.one_each(used), rows)
        (answer,) = federation.sender.sum(replace(query, compared=bool(on_compared)))
        answer, compared = np.split(answer, [int(federation.sender.size(query))])
        if on_compared:
            on_compared(from_fixed(compared).reshape(4, -1))
        _, sums, triangles, overlaps = np.split(answer, np.cumsum([1, width, width * (width + 1)]))
        about_zero, rounded = symmetric(from_fixed(triangles).reshape(2, -1), width)
        means = from_fixed(sums) / presence.rows
        total = about_zero - presence.rows * np.outer(means, means)
        with one_blas_thread():
            within = _consistent(rounded, total, presence.rows, n_sites)
        if len(overlaps):
            pair_rows = np.minimum.outer(presence.present, presence.present).astype(float)
            pair_rows[np.ix_(used, used)] = symmetric(overlaps, len(used))
    starts = layout.starts(len(presence.present))
    scatter = Scatter(
        total, within, starts, layout.curved, presence.rows, n_sites, pair_rows, presence.sites
    )
    return scatter, means


def completed(correlation: Reals, seen: Flags) -> Reals:
    """Make terms that were never seen together independent given the rest.

    Left at zero they would be independent outright, which reads as a collider between them.
    """
    for _ in range(_SWEEPS):
        for known in np.unique(seen[~seen.all(axis=1)], axis=0):
            alike = (seen == known).all(axis=1)
            given = known & ~alike
            among = correlation[np.ix_(given, given)] + 0.01 * np.eye(given.sum())
            slopes = np.linalg.solve(among, correlation[np.ix_(given, alike)])
            implied = (correlation[np.ix_(~known, given)] @ slopes).clip(-1, 1)
            correlation[np.ix_(~known, alike)] = implied
            correlation[np.ix_(alike, ~known)] = implied.T
    return correlation


def _consistent(rounded: Reals, total: Reals, rows: int, n_sites: int) -> Reals:
    """Undo what rounding did to the scatter within sites, as far as it must be undone.

    What is left of the total, the scatter between sites, has a rank below the number of sites,
    nothing in the directions in which columns are collinear, and nowhere more than the total.
    """
    width = len(total)
    if n_sites == 1:
        return total
    values, vectors = _leading(total - rounded, min(n_sites - 1, width))
    between = vectors * np.sqrt(np.maximum(values, 0))
    # After k steps, `total @ weights` has the share 1 − (r / (λ + r))ᵏ of `between` along a
    # direction of scatter λ, for the ridge r: all of it, unless the direction is nearly collinear.
    ridge = _STEPS * _NEARLY_COLLINEAR * rows
    factor = linalg.cho_factor(plus_diagonal(total, ridge).T, overwrite_a=True, check_finite=False)
    weights = np.zeros_like(between)
    for _ in range(_STEPS):
        weights = linalg.cho_solve(factor, between + ridge * weights, check_finite=False)
    between = total @ weights
    shares, turns = np.linalg.eigh(weights.T @ between)
    between = between @ turns / np.sqrt(np.maximum(shares, 1))
    varies = np.diag(rounded) > 0
    return (total - between @ between.T) * np.outer(varies, varies)


def _leading(matrix: Reals, count: int) -> tuple[Reals, Reals]:
    """The largest eigenvalues and their vectors. For a few of many, Lanczos's method is faster."""
    width = len(matrix)
    if width > 100 * count and matrix.any():
        return eigsh(matrix, count, which="LA", v0=np.ones(width), tol=1e-9)
    return linalg.eigh(matrix, subset_by_index=(width - count, width - 1))
