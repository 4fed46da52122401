"""How uncertain a fit is, whatever its family: covariances of slopes, and errors of contrasts.

Errors are corrected for leverage, with their degrees of freedom, after Bell and McCaffrey (2002). A
level of one row borrows the others' variance.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fedextend.arrays import Flags, Integers, Reals
from fedextend.stats.families import Family
from fedextend.stats.newton import COLLINEAR, Step
from fedextend.stats.risk_sets import totals_by

# Shares of a variance are sent as parts of this, to keep their squares clear of rounding.
_WHOLE = 2.0**6
# Degrees of freedom under which an error is a guess.
_LEAST_DOF = 2
# A residual that keeps less of its variance than this has none.
_NOTHING_KEPT = 1e-3


class Allowance(NamedTuple):
    """For a small sample: each slope over its error is `widening` times a t with `dof`."""

    widening: Reals
    dof: Reals

    @property
    def is_a_guess(self) -> Flags:
        """Where too few clusters have residuals, or those keep under a quarter of the variance."""
        return (self.dof < _LEAST_DOF) | (self.widening > 2)

    def null(self, term: Any = slice(None)) -> Any:
        # Sites import this module too, and scipy.stats would add half a second to their start.
        from scipy import stats

        return stats.t(self.dof[term], scale=self.widening[term])


def by_cluster(values: Reals, clusters: Integers | None) -> Reals:
    return values if clusters is None else totals_by(clusters, int(clusters.max()) + 1) @ values


def score_products(scores: Reals, clusters: Integers | None) -> Reals:
    """The meat of a sandwich. Only the rows of a cluster may depend on each other."""
    scores = by_cluster(scores, clusters)
    return scores.T @ scores


def leverages(fit: Family, clusters: Integers | None, bread: Reals) -> Reals:
    """For each slope, three sums over a site's clusters, were their rows independent.

    A cluster has a share s of the slope's variance. Its residuals keep the part k of that, since
    the slopes and the site's intercept were fitted: for a single row, 1 less its leverage. The
    sums are Σ s, Σ k s² and Σ k s.
    """
    x, weights, found = fit.x, fit.weights, np.zeros((len(bread), 3))
    of_intercept = fit.rows.own_intercept / (weights.sum() or np.inf)
    lost = weights * (np.einsum("ij,ij->i", x @ bread, x) + of_intercept)
    for term, direction in enumerate(bread / np.sqrt(np.diag(bread))[:, None]):
        along = x @ direction
        pulls = weights * along
        if clusters is not None:
            pulled, shifts = by_cluster(x * pulls[:, None], clusters), by_cluster(pulls, clusters)
            fitted = (pulled @ bread * pulled).sum(axis=1) + shifts**2 * of_intercept
            lost = fitted / np.maximum(pulled @ direction, 1e-300)
        shares = by_cluster(_WHOLE * pulls * along * fit.rows.weights, clusters)
        kept = np.where(lost < 1 - _NOTHING_KEPT, shares * (1 - lost), 0)
        found[term] = shares.sum(), kept @ shares, kept.sum()
    return found


def allowance_for_clusters(sums: Reals) -> Allowance:
    """From the study's :func:`leverages`, after Bell and McCaffrey (2002).

    The variance is widened by Σ s / Σ k s, and has (Σ k s)² / Σ k s² degrees of freedom. With
    clusters of one size it is the exact t test on the clusters' means. A level of one row has no
    residual, and borrows the variance of the rows that it is compared with.
    """
    shares, squares, kept = np.maximum(sums, 1e-9).T
    return Allowance(np.sqrt(shares / kept), np.maximum(kept**2 / squares, 0.5))


def score_pvalues(step: Step, meat: Reals, widths: list[int]) -> list[float]:
    """Robust score tests of the leading coefficients, in groups of these widths, which are zero.

    The statistic is Uᵀ V⁻ U, for a group's score U with the other coefficients projected out, and
    its sandwich variance V. It is χ² on the rank of V.
    """
    added, information = sum(widths), step.information
    through = np.linalg.solve(information[added:, added:], information[added:, :added])
    found = []
    for group in np.split(np.hstack([np.eye(added), -through.T]), np.cumsum(widths)[:-1]):
        variances, vectors = np.linalg.eigh(group @ meat @ group.T)
        told = variances > max(COLLINEAR * (group**2 @ np.diag(meat)).max(), 1e-6)
        statistic = ((vectors.T @ group @ step.gradient)[told] ** 2 / variances[told]).sum()
        found.append(float(special.chdtrc(told.sum(), max(statistic, 0))) if told.any() else 1.0)
    return found


def contrasts(
    coefficients: Reals, step: Step, meat: Reals, risks: Reals, compared: Reals, rows: float
) -> Reals:
    """As [contrast, (slope, difference, log risk ratio), (estimate, sandwich error)].

    A row of `compared` weights the exposure's terms. One of `risks` is the gradient of a total
    risk, then that total. `meat` has the products of the rows' scores, and after those of their
    pull on each risk through the site's intercept.
    """
    width, bread = len(coefficients), step.bread
    found, exposed = np.zeros((len(compared), 3, 2)), compared.shape[1]

    def with_errors(estimates: Reals, loadings: Reals) -> Reals:
        variances = np.einsum("ij,jk,ik->i", loadings, meat, loadings)
        return np.column_stack([estimates, np.sqrt(np.maximum(variances, 0))])

    slopes = np.pad(compared @ bread[:exposed], [(0, 0), (0, len(risks))])
    estimates = compared @ (coefficients + step.move())[:exposed]
    found[:, 0] = found[:, 1] = with_errors(estimates, slopes)
    totals, loadings = risks[:, width], np.hstack([risks[:, :width] @ bread, np.eye(len(risks))])
    if len(risks) == 1:
        found[:, 1] = with_errors(totals, loadings) / rows
    elif len(risks):
        found[:, 1] = with_errors(totals[1:] - totals[0], loadings[1:] - loadings[0]) / rows
        relative = loadings / totals[:, None]
        found[:, 2] = with_errors(np.log(totals[1:] / totals[0]), relative[1:] - relative[0])
    return found
