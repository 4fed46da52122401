"""Structural EM: where the gaps leave covariances open, fill them from the graph."""

from collections.abc import Callable

import msgspec

from fedextend.discovery.boss.effects import implied_covariance, implied_covariance_of_means
from fedextend.discovery.boss.learning import learn
from fedextend.federation.federation import Federation
from fedextend.runtime import one_blas_thread
from fedextend.summary.caveats import never_together, seldom_together
from fedextend.summary.rounds import Model, fetch_scatter
from fedextend.summary.summary import Summary

STRUCTURAL_ROUNDS = 6
_RESTARTS = 4


def summary_for_search(
    federation: Federation, summary: Summary, threads: int, step: Callable[[], object]
) -> Summary:
    """It takes no account of a fit's settings or knowledge, so that refits can share it."""
    scatter = summary.scatter
    open_pairs = never_together(scatter) or seldom_together(scatter)
    if summary.settled and not open_pairs and (summary.presence.sites >= scatter.n_sites).all():
        return summary
    if scatter.pair_rows is None or summary.privacy:
        return summary
    return federation.remember("filled", lambda: _refilled(federation, summary, threads, step))


def _refilled(
    federation: Federation, summary: Summary, threads: int, step: Callable[[], object]
) -> Summary:
    scatter, means, order = summary.scatter, summary.means, None
    for _ in range(STRUCTURAL_ROUNDS):
        found = learn(scatter, n_restarts=_RESTARTS, threads=threads, start_order=order)
        with one_blas_thread():
            within = implied_covariance(scatter, found.dag)
            model = Model(within, means, implied_covariance_of_means(scatter, found.dag))
        scatter, means = fetch_scatter(federation, summary.layout, summary.presence, model)
        order = found.order
        step()
    return msgspec.structs.replace(summary, scatter=scatter, means=means)
