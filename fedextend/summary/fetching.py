"""The summary of a federation, fetched once."""

import numpy as np

from fedextend.arrays import Flags, Reals
from fedextend.caveats import Caveat
from fedextend.errors import LimitError, OptionError
from fedextend.federation.federation import Federation
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.runtime import one_blas_thread
from fedextend.stats.blocks import Scatter
from fedextend.summary import caveats as summary_caveats
from fedextend.summary.completion import completed
from fedextend.summary.layout import Layout, Margins, lay_out
from fedextend.summary.private.fetching import fetch_private
from fedextend.summary.rounds import NO_GAPS, Model, fetch_scatter
from fedextend.summary.summary import Summary

MOST_EM_ROUNDS = 12
# EM has settled when no covariance moves by more than this many standard errors.
_SETTLED = 0.05
_LEAST_VARIANCE = 1e-4
_SHRINKAGE = 0.3


def summary_of(
    federation: Federation, epsilon: float | None = None, force: bool = False
) -> Summary:
    """Two rounds without gaps. The caller notes the caveats that bear on its own result.

    At private sites the first call spends `epsilon`, by default all that is left. A later call
    spends again only if it asks for more than the summary in hand had.
    """
    if not federation.is_private:
        if epsilon is not None:
            raise OptionError(
                "epsilon needs sites with a privacy budget, as from Policy.guarded(codebook, "
                "epsilon=, delta=). These have none, and would answer without noise."
            )
        return federation.remember("summary", lambda: _fetch(federation))
    held: list[Summary] = federation.remember("private summaries", list)
    if not held or (epsilon and held[-1].privacy and epsilon > held[-1].privacy.epsilon * 1.001):
        held.append(fetch_private(federation, epsilon, force))
    return held[-1]


def _fetch(federation: Federation) -> Summary:
    caveats: list[Caveat] = []
    layout, margins = lay_out(federation.noting(caveats))
    has_gaps = bool((margins.present[layout.columns] < margins.rows).any())
    layout = _fitting(federation.noting(caveats), layout, has_gaps)
    if has_gaps:
        scatter, means, settled = _by_em(federation, layout, margins)
        caveats += summary_caveats.about_gaps(federation, scatter, margins)
    else:
        (scatter, means), settled = fetch_scatter(federation, layout, margins, NO_GAPS), True
    return Summary(scatter, means, layout, margins, settled, tuple(caveats))


def fits_one_round(federation: Federation, width: int, has_gaps: bool) -> bool:
    """With gaps, two matrices go to the sites, and the rows of each pair of columns come back."""
    numbers = (width + 1) ** 2 + has_gaps * (len(federation.profiles) + 1) ** 2 // 2
    return numbers <= federation.capacity and has_gaps * 16 * width**2 < 0.9 * MAX_REQUEST_BYTES


def _fitting(federation: Federation, layout: Layout, has_gaps: bool) -> Layout:
    """The layout, less its curved terms if it would not fit in one round with them."""
    for kept in (layout, layout.keeping(~layout.curved)):
        width = len(kept.columns)
        if fits_one_round(federation, width, has_gaps):
            if kept is not layout:
                text = (
                    "There are too many columns for curved terms, so only straight-line effects "
                    "are found. Leave columns out to get them back."
                )
                federation.note(Caveat("linear_only", (), (), text))
            return kept
    raise LimitError(
        f"The summary would have {width:,} terms, too many for one {federation.aggregation} sum. "
        "Leave out columns, merge levels, or use FedCSL or FedPC."
    )


def _by_em(federation: Federation, layout: Layout, margins: Margins) -> tuple[Scatter, Reals, bool]:
    width = len(layout.columns)
    # Of normal scores, the second curved term has about this mean, and both this variance.
    variances = np.where(layout.curved, 0.07, 1.0)
    means = np.where(layout.curved & (layout.terms[:, 0] == 2), -0.24, 0.0)
    model = Model(np.diag(variances), means, np.eye(width))
    for step in range(MOST_EM_ROUNDS):
        scatter, means = fetch_scatter(federation, layout, margins, model)
        covariance = _from_pairs(scatter) if step == 0 else scatter.within / scatter.rows
        moved = np.abs(covariance - model.covariance).max() * np.sqrt(scatter.rows)
        if step and moved < _SETTLED:
            return scatter, means, True
        covariance = covariance + _LEAST_VARIANCE * np.diag(_is_flat(covariance))
        model = Model(covariance, means, covariance)
    return scatter, means, False


def _is_flat(covariance: Reals) -> Flags:
    return np.diag(covariance) < _LEAST_VARIANCE


def _from_pairs(scatter: Scatter) -> Reals:
    """Each covariance from the rows that have both terms: a far better start than independence."""
    owners = scatter.owners()
    rows = scatter.rows_of_pairs()[np.ix_(owners, owners)]
    covariance = scatter.within / np.where(np.eye(len(rows)), scatter.rows, np.maximum(rows, 30))
    with one_blas_thread():
        spreads = np.sqrt(np.maximum(np.diag(covariance), _LEAST_VARIANCE))
        correlation = completed(covariance / np.outer(spreads, spreads), rows > 0)
        values, vectors = np.linalg.eigh(correlation)
        # Well away from singular: along directions that no row has whole, EM never recovers.
        shrunk = (1 - _SHRINKAGE) * np.maximum(values, 0) + _SHRINKAGE
        return (vectors * shrunk) @ vectors.T * np.outer(spreads, spreads)
