"""Regressions on the scatter, once the DAG is known."""

from collections.abc import Iterable, Sequence

import networkx as nx
import numpy as np

from fedextend.arrays import Reals
from fedextend.stats.blocks import RIDGE, Scatter, whitened

# A curved effect has a sign if its linear term carries this share of it, and is this many
# standard errors from zero.
_LINEAR_SHARE = 0.9
_LEAST_ERRORS = 3


def effect_signs(scatter: Scatter, child: int, parents: Sequence[int], by_site: bool) -> list[int]:
    """For each parent, 1 or -1 if the child's linear column rises or falls with its own, else 0."""
    family = scatter.of([*parents, child])
    single = np.bincount(family.owners()[~family.curved], minlength=family.n_variables) == 1
    white = whitened(family)
    widths, given = np.diff(white.starts), white.starts[-2]
    if not (single[-1] and widths[-1]):
        return [0] * len(parents)
    matrix = white.within if by_site else white.total
    inverse = np.linalg.inv(matrix[:given, :given] + RIDGE * np.eye(given))
    slopes = inverse @ matrix[:given, given]
    noise = (matrix[given, given] - slopes @ matrix[:given, given]) / white.rows

    def sign(parent: int) -> int:
        start = white.starts[parent]
        if not (single[parent] and widths[parent]) or matrix[start, start] < RIDGE:
            return 0
        squares = slopes[start : start + widths[parent]] ** 2
        least = max(_LINEAR_SHARE * squares.sum(), _LEAST_ERRORS**2 * noise * inverse[start, start])
        straight = widths[parent] == widths[-1] == 1
        return int(np.sign(slopes[start])) if straight or squares[0] > least else 0

    return [sign(parent) for parent in range(len(parents))]


def implied_covariance(scatter: Scatter, arcs: Iterable[tuple[int, int]]) -> Reals:
    """The likeliest covariance within sites under a DAG, over all columns of the scatter."""
    return _implied(scatter, arcs, scatter.within / scatter.rows)


def implied_covariance_of_means(scatter: Scatter, arcs: Iterable[tuple[int, int]]) -> Reals:
    """The covariance of the sites' means under a DAG, to fill the mean of a column that one lacks.

    The covariance within sites would pass a variable's shift on to its parents.
    """
    sampling = scatter.within * scatter.n_sites / scatter.rows
    return _implied(scatter, arcs, (scatter.total - scatter.within + sampling) / scatter.rows)


def _implied(scatter: Scatter, arcs: Iterable[tuple[int, int]], sample: Reals) -> Reals:
    """Slopes come from within sites, and each family's noise from what they leave of `sample`."""
    dag = nx.DiGraph(list(arcs))
    dag.add_nodes_from(range(scatter.n_variables))
    implied = np.zeros_like(sample)
    for child in nx.topological_sort(dag):
        own, given = scatter.columns([child]), scatter.columns(sorted(dag.pred[child]))
        within = scatter.within[given]
        slopes = np.linalg.lstsq(within[:, given], within[:, own], rcond=1e-10)[0].T
        shared = slopes @ implied[given]
        implied[own], implied[:, own] = shared, shared.T
        residual, family = np.hstack([np.eye(len(own)), -slopes]), np.append(own, given)
        noise = residual @ sample[np.ix_(family, family)] @ residual.T
        implied[np.ix_(own, own)] = shared[:, given] @ slopes.T + noise
    return (implied + implied.T) / 2
