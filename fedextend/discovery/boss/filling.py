"""Structural EM: where the gaps leave covariances open, fill them from the graph.

If the summary's EM has not settled, or a site lacks a column, FedBOSS adds 6 rounds that send the
covariance which its graph implies.
"""

from collections.abc import Iterable

import msgspec
import networkx as nx
import numpy as np

from fedextend.arrays import Reals
from fedextend.discovery.boss.learning import learn
from fedextend.discovery.progress import Progress
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Arc
from fedextend.protocol.queries import Filling
from fedextend.runtime import one_blas_thread
from fedextend.stats.blocks import Scatter
from fedextend.summary.caveats import never_together, seldom_together
from fedextend.summary.fetching import summary_of
from fedextend.summary.resampling import drawn_from
from fedextend.summary.rounds import fetch_scatter
from fedextend.summary.sizes import as_independent
from fedextend.summary.summary import Summary

STRUCTURAL_ROUNDS = 6
_RESTARTS = 4


def summary_for_search(
    federation: Federation, summary: Summary, threads: int, bar: Progress
) -> Summary:
    """It takes no account of a fit's settings or knowledge, so that refits can share it."""
    seed = federation.sender.resample
    if seed is not None and federation.policies.are_guarded:
        whole = federation.resampled(None)
        return drawn_from(summary_for_search(whole, summary_of(whole), threads, bar), seed)
    scatter = summary.scatter
    open_pairs = never_together(scatter) or seldom_together(scatter)
    if summary.settled and not open_pairs and (summary.presence.sites >= scatter.n_sites).all():
        return summary
    if scatter.pair_rows is None or summary.privacy:
        return summary
    return federation.memory.remember(
        "filled", lambda: _refilled(federation, summary, threads, bar)
    )


def _refilled(federation: Federation, summary: Summary, threads: int, bar: Progress) -> Summary:
    scatter, means, order = summary.scatter, summary.means, None
    step = bar.begin(
        "FedBOSS: rounds of filling in missing values from the graph", STRUCTURAL_ROUNDS
    )
    for _ in range(STRUCTURAL_ROUNDS):
        found = learn(scatter, n_restarts=_RESTARTS, threads=threads, start_order=order)
        with one_blas_thread():
            within = implied_covariance(scatter, found.dag)
            model = Filling(within, means, implied_covariance_of_means(scatter, found.dag))
        scatter, means = fetch_scatter(federation, summary.layout, summary.presence, model)
        scatter, order = as_independent(scatter, summary.presence.masses), found.order
        step()
    return msgspec.structs.replace(summary, scatter=scatter, means=means)


def implied_covariance(scatter: Scatter, arcs: Iterable[Arc]) -> Reals:
    """The likeliest covariance within sites under a DAG, over all columns of the scatter."""
    return _implied(scatter, arcs, scatter.within / scatter.rows)


def implied_covariance_of_means(scatter: Scatter, arcs: Iterable[Arc]) -> Reals:
    """The covariance of the sites' means under a DAG, to fill the mean of a column that one lacks.

    The covariance within sites would pass a variable's shift on to its parents.
    """
    sampling = scatter.within * scatter.n_sites / scatter.rows
    return _implied(scatter, arcs, (scatter.total - scatter.within + sampling) / scatter.rows)


def _implied(scatter: Scatter, arcs: Iterable[Arc], sample: Reals) -> Reals:
    """Slopes come from within sites, and each family's noise from what they leave of `sample`."""
    dag = nx.DiGraph(list(arcs))
    dag.add_nodes_from(range(scatter.n_variables))
    implied = np.zeros_like(sample)
    for child in nx.topological_sort(dag):
        outcome, given = scatter.columns([child]), scatter.columns(sorted(dag.pred[child]))
        within = scatter.within[given]
        slopes = np.linalg.lstsq(within[:, given], within[:, outcome], rcond=1e-10)[0].T
        shared = slopes @ implied[given]
        implied[outcome], implied[:, outcome] = shared, shared.T
        residual, family = np.hstack([np.eye(len(outcome)), -slopes]), np.append(outcome, given)
        noise = residual @ sample[np.ix_(family, family)] @ residual.T
        implied[np.ix_(outcome, outcome)] = shared[:, given] @ slopes.T + noise
    return (implied + implied.T) / 2
