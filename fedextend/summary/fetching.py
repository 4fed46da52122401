"""The summary of a federation, fetched once."""

import numpy as np

from fedextend import options
from fedextend.arrays import Reals
from fedextend.caveats import Caveat
from fedextend.errors import LimitError, OptionError
from fedextend.federation.federation import Federation
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.runtime import one_blas_thread
from fedextend.stats.blocks import FORMS, Scatter
from fedextend.summary.caveats import about_gaps, note_differences
from fedextend.summary.layout import Layout, Presence, lay_out
from fedextend.summary.private.fetching import fetch_private
from fedextend.summary.resampling import drawn_from
from fedextend.summary.rounds import NO_GAPS, Model, completed, fetch_scatter
from fedextend.summary.scales import note_no_log_scale
from fedextend.summary.sizes import as_independent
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
        if (seed := federation.resample_to_draw) is not None:
            return drawn_from(summary_of(federation.resampled(None)), seed)
        return federation.remember("summary", lambda: _fetch(federation))
    held: list[Summary] = federation.remember("private summaries", list)
    if not held or (epsilon and held[-1].privacy and epsilon > held[-1].privacy.epsilon * 1.001):
        note_no_log_scale(federation, (), "a private summary has none")
        held.append(fetch_private(federation, epsilon, force))
    return held[-1]


def check_settings(sites: str, basis: int) -> None:
    options.one_of("sites", sites, FORMS)
    options.one_of("basis", basis, (1, 3))


def scatter_for(federation: Federation, sites: str, basis: int) -> Scatter:
    """For a test or a score. Notes the summary's caveats, and sites that differ if pooled."""
    summary = summary_of(federation)
    scatter = summary.scatter
    federation.note(*summary.caveats)
    if not summary.settled:
        text = (
            "There are so many missing values that "
            " filling them had not settled, so dependence may be "
            "misjudged. Use FedBOSS, which fills them from its graph, or leave out the emptiest "
            "columns."
        )
        federation.note(Caveat("unsettled", (), (), text))
    if sites == "pooled":
        note_differences(federation, scatter)
    return scatter if basis == 3 else scatter.keeping(~scatter.curved)


def _fetch(federation: Federation) -> Summary:
    caveats: list[Caveat] = []
    federation = federation.noting(caveats)
    layout, presence = lay_out(federation)
    has_gaps = bool((presence.present[layout.columns] < presence.rows).any())
    layout = _fitting(federation, layout, has_gaps)
    if has_gaps:
        scatter, means, settled = _by_em(federation, layout, presence)
        caveats += about_gaps(federation, scatter, presence)
    else:
        (scatter, means), settled = fetch_scatter(federation, layout, presence, NO_GAPS), True
    scatter = as_independent(scatter, presence.masses)
    return Summary(scatter, means, layout, presence, settled, tuple(caveats))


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


def _by_em(
    federation: Federation, layout: Layout, presence: Presence
) -> tuple[Scatter, Reals, bool]:
    width = len(layout.columns)
    # Of normal scores, the second curved term has about this mean, and both this variance.
    variances = np.where(layout.curved, 0.07, 1.0)
    means = np.where(layout.curved & (layout.terms[:, 0] == 2), -0.24, 0.0)
    model = Model(np.diag(variances), means, np.eye(width))
    for step in range(MOST_EM_ROUNDS):
        scatter, means = fetch_scatter(federation, layout, presence, model)
        covariance = _from_pairs(scatter) if step == 0 else scatter.within / scatter.rows
        moved = np.abs(covariance - model.covariance).max() * np.sqrt(scatter.rows)
        if step and moved < _SETTLED:
            return scatter, means, True
        covariance = covariance + _LEAST_VARIANCE * np.diag(np.diag(covariance) < _LEAST_VARIANCE)
        model = Model(covariance, means, covariance)
    return scatter, means, False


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
