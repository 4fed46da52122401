"""What the summary cannot say, for its missing values or for sites that differ."""

import numpy as np
from scipy.special import fdtrc

from fedextend import catalogue
from fedextend.arrays import Flags
from fedextend.caveats import Caveat, how_to_exclude
from fedextend.errors import counted
from fedextend.federation.federation import Federation
from fedextend.federation.tables import CLEAR_DIFFERENCE, note_pooling
from fedextend.stats.blocks import Scatter
from fedextend.summary.layout import Presence

_MOSTLY = 0.5
# Two columns are seldom seen together in under this share of the rows that the emptier one has.
_SELDOM = 0.2


def never_together(scatter: Scatter) -> list[tuple[int, int]]:
    return _pairs(scatter, scatter.rows_of_pairs() == 0)


def seldom_together(scatter: Scatter) -> list[tuple[int, int]]:
    rows = scatter.rows_of_pairs()
    alone = np.minimum.outer(np.diag(rows), np.diag(rows))
    return _pairs(scatter, (rows > 0) & (rows < _SELDOM * alone))


def about_gaps(federation: Federation, scatter: Scatter, presence: Presence) -> list[Caveat]:
    names, caveats = federation.schema.names, []
    for index in np.flatnonzero(presence.present < presence.rows).tolist():
        name, share = names[index], presence.present[index] / presence.rows
        if federation.schema.columns[index].kind == "unusable":
            continue
        profiles = federation.profiles[name]
        holding = [s for s in federation.sites if s in profiles and profiles[s].reading != "empty"]
        unused = len(holding) - presence.sites[index]
        if share < _MOSTLY:
            text = (
                f"Column {name!r} is mostly empty: {share:.0%} of the rows have a usable value. "
                "Its weaker edges will be missed, and the rest hold only if its missing values are "
                f"random given the other columns. {how_to_exclude(name)} to see what rests on it."
            )
            caveats.append(catalogue.MOSTLY_MISSING.of(name, text))
        elif unused > 0:
            text = (
                f"Column {name!r} is read as missing at {counted(unused, 'site')}, with too few "
                "values of it for the policy, or only its missing codes. Check that this is meant."
            )
            caveats.append(catalogue.MOSTLY_MISSING.of(name, text))
    remedy = "Record them together, or settle them with expert_knowledge."
    never = f"Some pairs are never recorded together, so no edge can be found there. {remedy}"
    seldom = f"Some pairs are seldom recorded together, so their edge is uncertain. {remedy}"
    return [
        *caveats,
        *catalogue.UNTESTED_PAIRS.of_pairs(never_together(scatter), names, never),
        *catalogue.SELDOM_TOGETHER.of_pairs(seldom_together(scatter), names, seldom),
    ]


def _pairs(scatter: Scatter, marked: Flags) -> list[tuple[int, int]]:
    has_terms = np.diff(scatter.starts) > 0
    found = np.argwhere(np.triu(marked & np.outer(has_terms, has_terms), 1))
    return [(a, b) for a, b in found.tolist()]


def differ_by_site(scatter: Scatter, level: float) -> Flags:
    """For each variable, whether any of its straight terms has means that differ by site.

    By one-way analysis of variance over k sites: F = (between / (k − 1)) / (within / (n − k)).
    """
    owners, total, within = scatter.owners(), np.diag(scatter.total), np.diag(scatter.within)
    between = scatter.sites_of_variables()[owners] - 1
    free = np.maximum(np.diag(scatter.rows_of_pairs())[owners] - between - 1, 1)
    ratio = np.maximum(total - within, 0) / np.maximum(within, 1e-9) * free / np.maximum(between, 1)
    differs = (fdtrc(np.maximum(between, 1), free, ratio) < level) & (between > 0) & ~scatter.curved
    return np.bincount(owners, differs, scatter.n_variables) > 0


def note_differences(federation: Federation, scatter: Scatter) -> None:
    differing = differ_by_site(scatter, CLEAR_DIFFERENCE / scatter.n_variables)
    note_pooling(federation, np.flatnonzero(differing), 'Use sites="auto".')
