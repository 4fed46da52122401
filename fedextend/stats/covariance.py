"""How uncertain a fit is, whatever its family: covariances of slopes, and errors of contrasts."""

import numpy as np

from fedextend.arrays import Reals
from fedextend.stats.newton import Step


def model_covariance(step: Step, dispersion: float) -> Reals:
    return dispersion * np.linalg.inv(step.information)


def score_products(scores: Reals) -> Reals:
    """The meat of a sandwich. A row of `scores` is independent of the others."""
    return scores.T @ scores


def sandwich_covariance(step: Step, meat: Reals) -> Reals:
    bread = np.linalg.inv(step.information)
    return bread @ meat @ bread


def contrasts(
    coefficients: Reals, step: Step, meat: Reals, risks: Reals, exposed: int, rows: int
) -> Reals:
    """As [contrast, (slope, difference, log risk ratio), (estimate, sandwich error)].

    A row of `risks` is the gradient of a total risk, then that total. `meat` has the products of
    the rows' scores, and after those of their pull on each risk through the site's intercept.
    """
    width, bread = len(coefficients), np.linalg.inv(step.information)
    found = np.zeros((exposed, 3, 2))

    def with_errors(estimates: Reals, loadings: Reals) -> Reals:
        variances = np.einsum("ij,jk,ik->i", loadings, meat, loadings)
        return np.column_stack([estimates, np.sqrt(np.maximum(variances, 0))])

    slopes = np.pad(bread[:exposed], [(0, 0), (0, len(risks))])
    found[:, 0] = found[:, 1] = with_errors((coefficients + step.move())[:exposed], slopes)
    totals, loadings = risks[:, width], np.hstack([risks[:, :width] @ bread, np.eye(len(risks))])
    if len(risks) == 1:
        found[:, 1] = with_errors(totals, loadings) / rows
    elif len(risks):
        found[:, 1] = with_errors(totals[1:] - totals[0], loadings[1:] - loadings[0]) / rows
        relative = loadings / totals[:, None]
        found[:, 2] = with_errors(np.log(totals[1:] / totals[0]), relative[1:] - relative[0])
    return found
