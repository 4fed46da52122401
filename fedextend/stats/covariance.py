"""How uncertain a fit is, whatever its family: covariances of slopes, and errors of contrasts."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fedextend.arrays import Integers, Reals
from fedextend.stats.families import Family
from fedextend.stats.newton import COLLINEAR, Step
from fedextend.stats.risk_sets import totals_by

# Shares of a variance are sent as parts of this, to keep their squares clear of rounding.
_WHOLE = 2.0**6
# Degrees of freedom under which an error is a guess.
LEAST_DOF = 2


class Allowance(NamedTuple):
    """For a small sample: each slope over its error is `widening` times a t with `dof`."""

    widening: Reals
    dof: Reals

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

    They are the clusters' shares of the slope's variance, the squares of those, and the part of
    them that the residuals lose because the slopes and the site's intercept were fitted.
    """
    x, weights, found = fit.x, fit.weights, np.zeros((len(bread), 3))
    of_intercept = fit.rows.own_intercept / (weights.sum() or np.inf)
    for term, direction in enumerate(bread / np.sqrt(np.diag(bread))[:, None]):
        along = x @ direction
        pulls = weights * along
        pulled, shifts = by_cluster(x * pulls[:, None], clusters), by_cluster(pulls, clusters)
        fitted = (pulled @ bread * pulled).sum(axis=1) + shifts**2 * of_intercept
        lost = np.minimum(fitted / np.maximum(pulled @ direction, 1e-300), 1)
        shares = by_cluster(_WHOLE * pulls * along * fit.rows.weights, clusters)
        found[term] = shares.sum(), shares @ shares, shares @ lost
    return found


def allowance_for_clusters(sums: Reals) -> Allowance:
    """From the study's :func:`leverages`, after Bell and McCaffrey (2002).

    With clusters of one size it is the exact t test on the clusters' means.
    """
    shares, squares, lost = np.maximum(sums, 1e-9).T
    kept = np.maximum(1 - lost / shares, 1e-3)
    return Allowance(kept**-0.5, kept * shares**2 / squares)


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
