"""The summary of a federation, fetched once.

With missing values, the coordinator sends a covariance, and each site returns the scatter that it
expects under it, about its own likeliest means. This EM starts from shrunken pairwise covariances,
takes columns that are never seen together as independent given the rest, and runs for up to 12
rounds, each followed by a leap of Anderson's acceleration (Walker and Ni, 2011). Gaps are first
filled along straight lines. Under a policy, rows with rare patterns of missing values are completed
from their site's own fit, which costs some accuracy. Curved terms are dropped if a row lacks over
75 terms on average, since the work grows with the cube of that.
"""

from collections.abc import Callable

import numpy as np

from fedextend import catalogue, options
from fedextend.arrays import Reals
from fedextend.caveats import Caveat
from fedextend.errors import LimitError, OptionError, warn
from fedextend.federation.federation import Federation
from fedextend.limits import LONG_SECONDS, MAX_REQUEST_BYTES
from fedextend.protocol.queries import Filling
from fedextend.runtime import one_blas_thread
from fedextend.stats.acceleration import extrapolated
from fedextend.stats.blocks import FORMS, Scatter
from fedextend.summary.caveats import about_gaps, note_differences
from fedextend.summary.curved_filling import curves_that_show, with_slopes
from fedextend.summary.layout import Layout, Presence, lay_out
from fedextend.summary.private.fetching import fetch_private
from fedextend.summary.resampling import drawn_from
from fedextend.summary.rounds import completed, fetch_scatter
from fedextend.summary.scales import note_no_log_scale
from fedextend.summary.sizes import as_independent
from fedextend.summary.slopes import can_compare, uneven_pairs
from fedextend.summary.summary import Summary

MOST_EM_ROUNDS = 12
# EM has settled when no covariance moves by more than this many standard errors.
_SETTLED = 0.05
# Curves are sought once the moves are this small, or from this step on.
_NEAR = 1.0
_LATEST_CURVES = 8
_LEAST_VARIANCE = 1e-4
_SHRINKAGE = 0.3
# Filling in a row takes time in the cube of its missing terms.
_MOST_MISSING_TERMS = 75
_SECONDS_A_STEP = 4e-10


def summary_of(
    federation: Federation,
    epsilon: float | None = None,
    force: bool = False,
    on_round: Callable[[], object] = lambda: None,
) -> Summary:
    """Two rounds if no value is missing. The caller notes the caveats that bear on its own result.

    At private sites the first call spends `epsilon`, by default the graph's part of the budget. A
    later call spends again only if it asks for more than the summary in hand had.
    """
    if not federation.policies.are_private:
        if epsilon is not None:
            raise OptionError(
                "epsilon needs sites with a privacy budget, as from Policy.private(codebook) or "
                "--policy private. These have none, and would "
                "answer without noise."
            )
        seed = federation.sender.resample
        if seed is not None and federation.policies.are_guarded:
            return drawn_from(summary_of(federation.resampled(None)), seed)
        return federation.memory.remember("summary", lambda: _fetch(federation, on_round))
    held: list[Summary] = federation.memory.remember("private summaries", list)
    if not held or (epsilon and held[-1].privacy and epsilon > held[-1].privacy.epsilon * 1.001):
        note_no_log_scale(federation, (), "a private summary has none")
        held.append(fetch_private(federation, epsilon, force))
    federation.traffic.record(["Histograms.noisy", "Products.noisy"])
    return held[-1]


def has_summary(federation: Federation) -> bool:
    """Whether a private one is in hand."""
    return bool(federation.memory.recall("private summaries"))


def check_settings(sites: str, basis: int) -> None:
    options.one_of("sites", sites, FORMS)
    options.one_of("basis", basis, (1, 3))


def scatter_for(federation: Federation, sites: str, basis: int) -> Scatter:
    """For a test or a score. Notes the summary's caveats, and sites that differ if pooled."""
    summary = summary_of(federation)
    scatter = summary.scatter
    federation.notes.add(*summary.caveats)
    if not summary.settled:
        text = (
            "There are so many missing values that filling them had not settled, so dependence "
            "may be misjudged. Use FedBOSS, which fills them from its graph, or leave out the "
            "emptiest columns."
        )
        federation.notes.add(catalogue.UNSETTLED(text))
    if sites == "pooled":
        note_differences(federation, scatter)
    return scatter if basis == 3 else scatter.keeping(~scatter.curved)


def _fetch(federation: Federation, on_round: Callable[[], object]) -> Summary:
    caveats: list[Caveat] = []
    federation = federation.noting(caveats)
    layout, presence = lay_out(federation)
    has_gaps = bool((presence.present[layout.columns] < presence.rows).any())
    layout = _fitting(federation, layout, presence, has_gaps)
    uneven: list[tuple[int, int]] = []

    def compare(moments: Reals) -> None:
        uneven.extend(uneven_pairs(moments, layout, len(federation.roster)))

    on_compared = compare if can_compare(federation, layout) else None
    if has_gaps:
        _warn_if_slow(layout, presence)
        scatter, means, settled = _by_em(federation, layout, presence, on_round, on_compared)
        caveats += about_gaps(federation, scatter, presence)
    else:
        (scatter, means), settled = (
            fetch_scatter(federation, layout, presence, None, on_compared),
            True,
        )
    scatter = as_independent(scatter, presence.masses)
    return Summary(scatter, means, layout, presence, settled, tuple(caveats), uneven=tuple(uneven))


def fits_one_round(federation: Federation, width: int, has_gaps: bool) -> bool:
    """With gaps, two matrices go to the sites, and the rows of each pair of columns come back."""
    numbers = (width + 1) ** 2 + has_gaps * (len(federation.profiles) + 1) ** 2 // 2
    return (
        numbers <= federation.sender.capacity and has_gaps * 16 * width**2 < 0.9 * MAX_REQUEST_BYTES
    )


def _missing_terms(layout: Layout, presence: Presence) -> float:
    """In an average row. A site fills in a column that it lacks for all its rows at once."""
    held = presence.rows * presence.sites / max(presence.sites.max(), 1)
    return float((held - presence.present).clip(0)[layout.columns].sum() / presence.rows)


def _warn_if_slow(layout: Layout, presence: Presence) -> None:
    missing = _missing_terms(layout, presence)
    each = missing**2 * (missing + 60) + 2 * len(layout.columns) ** 2 * min(missing, 1)
    seconds = presence.rows * each * _SECONDS_A_STEP * MOST_EM_ROUNDS
    if seconds > LONG_SECONDS:
        warn(
            f"Filling in the missing values may take about {seconds / 60:.0f} minutes of one core. "
            "To shorten that, leave out the emptiest columns with exclude= (--exclude)."
        )


def _fitting(federation: Federation, layout: Layout, presence: Presence, has_gaps: bool) -> Layout:
    """The layout, less its curved terms if it would be too large or too slow with them."""
    for kept in (layout, layout.keeping(~layout.curved)):
        width = len(kept.columns)
        is_slow = kept is layout and _missing_terms(kept, presence) > _MOST_MISSING_TERMS
        if fits_one_round(federation, width, has_gaps) and not is_slow:
            if width < len(layout.columns):
                text = (
                    "There are too many columns, or missing values, for curved terms, so only "
                    "straight-line effects are found. Leave columns out to get them back."
                )
                federation.notes.add(catalogue.LINEAR_ONLY(text))
            return kept
    raise LimitError(
        f"The summary would have {width:,} terms, too many for one {federation.aggregation} sum. "
        "Leave out columns, merge levels, or use FedCSL or FedPC."
    )


def _by_em(
    federation: Federation,
    layout: Layout,
    presence: Presence,
    on_round: Callable[[], object],
    on_compared: Callable[[Reals], object] | None,
) -> tuple[Scatter, Reals, bool]:
    """The scatter and means by EM for a normal model, and whether it settled. A round is a step."""
    width = len(layout.columns)
    # Of normal scores, the second curved term has about this mean, and both this variance.
    variances = np.where(layout.curved, 0.07, 1.0)
    means = np.where(layout.curved & (layout.terms[:, 0] == 2), -0.24, 0.0)
    model = Filling(np.diag(variances), means, np.eye(width))
    owners, curved = layout.columns[:, 0], layout.curved
    is_whole = presence.present[owners] == presence.rows
    free = (owners[curved, None] == owners[~curved]) | is_whole[~curved]
    watched, moved = ~curved, np.inf
    tried: list[Reals] = []
    found: list[Reals] = []
    for step in range(MOST_EM_ROUNDS):
        scatter, means = fetch_scatter(
            federation, layout, presence, model, None if step else on_compared
        )
        on_round()
        covariance = _from_pairs(scatter) if step == 0 else scatter.within / scatter.rows
        covariance = covariance + _LEAST_VARIANCE * np.diag(np.diag(covariance) < _LEAST_VARIANCE)
        with one_blas_thread():
            # Until the slopes are near right, the filled values themselves lie on a bend.
            if moved < _NEAR or step >= _LATEST_CURVES:
                shown = curves_that_show(covariance, curved, scatter.rows) & ~free
                if shown.any():
                    free, tried, found = free | shown, [], []
                    watched[curved] |= shown.any(axis=1)
            covariance = with_slopes(covariance, curved, free)
            if step:
                tried.append(model.covariance)
                found.append(covariance)
                covariance = extrapolated(tried, found, watched)
        # Where EM crawls, a small step is no sign that the end is near. A small leap is.
        before, moved = (
            moved,
            np.abs(covariance - model.covariance)[watched][:, watched].max(initial=0)
            * np.sqrt(scatter.rows),
        )
        if step and moved < _SETTLED and (before < _NEAR or free.all()):
            return scatter, means, True
        model = Filling(covariance, means, covariance)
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
