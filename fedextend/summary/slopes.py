"""Slopes that differ by site, which the summary's one slope for all turns into false links.

One slope for all sites leaves a false link between two variables whose slopes on a third differ. So
the summary's own round also compares each covariance between the sites, by analysis of variance of
the clipped products, with false alarms in one study of 1,000. If some differ, FedBOSS takes one
more round, in which each site tests the edges at those variables by its own regressions, given up
to 15 sets of their neighbours. An edge goes if the sum of the sites' statistics is not significant
at 0.001, and is also far below the summary's. It goes after the search, which would otherwise bend
other edges to stand in for it. Cochran's Q, in both directions, gives `edges_.differs_by_site`.
FedLRT does the same for each batch of tests that has such a variable, and also finds effects that
cancel over the sites. FedBOSS names those only where they explain an edge away, and does not draw
them.

Sets keep to the sites' `max_conditioning`, and a site with too few complete rows sits a test out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from fedextend import catalogue
from fedextend.arrays import Flags, Indices, Reals
from fedextend.federation.federation import Federation
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats.blocks import Scatter, likelihood_ratio
from fedextend.summary.layout import Layout
from fedextend.summary.summary import Summary

# The chance of a false alarm in a whole study, and the p-value above which a link is not seen.
LEVEL = 0.001
_MOST_TERMS = 500
# How far the root of a statistic must fall within sites. A true link's hardly falls at all.
_LEAST_FALL = 0.7
# Tests on the complete rows alone also differ by chance. This many standard errors allow for it.
_ERRORS = 3


class WithinSites(NamedTuple):
    """For each test. `outcomes` has its statistic, p-value, degrees of freedom and rows."""

    outcomes: Reals
    vanishes: Flags
    # The p-value of Cochran's Q, for one slope of y on x at all sites.
    same_slope: Reals


def can_compare(federation: Federation, layout: Layout) -> bool:
    """The sites' own tests count rows as independent and of equal weight."""
    schema, straight = federation.schema, int((~layout.curved).sum())
    return (
        len(federation.roster) > 1
        and federation.policies.offer("statistics")
        and not (schema.is_clustered or schema.is_weighted)
        and straight <= _MOST_TERMS
        and 2 * (len(layout.curved) + 2) ** 2 + 2 * straight**2 <= federation.sender.capacity
    )


def uneven_pairs(moments: Reals, layout: Layout, n_sites: int) -> list[tuple[int, int]]:
    """The variables whose covariance differs by site: one-way analysis of variance of products."""
    rows, sums, of_means, squares = moments
    free = np.maximum(rows - n_sites, 1)
    between = np.maximum(of_means - sums**2 / np.maximum(rows, 1), 0) / (n_sites - 1)
    within = np.maximum(squares - of_means, 1) / free
    owners = layout.columns[~layout.curved, 0]
    first, second = (owners[side] for side in np.triu_indices(len(owners)))
    differs = (fdtrc(n_sites - 1, free, between / within) < LEVEL / len(rows)) & (first != second)
    return sorted(set(zip(first[differs].tolist(), second[differs].tolist(), strict=True)))


def tested_within_sites(
    federation: Federation, summary: Summary, scatter: Scatter, items: Indices
) -> WithinSites:
    """Each (x, y, *given) with slopes of each site's own, on the terms that `scatter` has.

    If the slopes are alike, the sum of the sites' statistics is that of the summary plus a
    heterogeneity. So a link vanishes only if the sum is not significant and also far smaller.
    """
    layout, limits = summary.layout, (d.max_conditioning for d in federation.descriptions.values())
    widest = min((limit + 2 for limit in limits if limit is not None), default=items.shape[1])
    asked = (items[:, widest:] == queries.PAD).all(axis=1)
    asked &= np.isin(items, [queries.PAD, *layout.columns[:, 0]]).all(axis=1)
    totals = np.zeros((len(items), queries.SiteSlopes.item_length))
    if asked.any():
        is_curved = np.isin(layout.columns[:, 0], scatter.owners()[scatter.curved])
        rows = layout.keeping(~layout.curved | is_curved).rows(federation.schema.columns)
        query = queries.SiteSlopes(items[asked, :widest], rows)
        answer = federation.memory.remember(
            ("slopes", query.columns.shape, query.columns.tobytes(), is_curved.tobytes()),
            lambda: federation.sender.sum_rows(query),
        )
        totals[asked] = from_fixed(answer)
    statistics, dofs, counts, sites, weights, slopes, squares = totals.T
    pvalues = chdtrc(np.maximum(dofs, 1), statistics)
    vanishes = (dofs > 0) & (pvalues > LEVEL)
    for place in np.flatnonzero(vanishes):
        part = scatter.of([column for column in items[place].tolist() if column != queries.PAD])
        part = part.keeping(~part.curved | (part.owners() > 1))
        common = likelihood_ratio(part, 0, 1, range(2, part.n_variables), by_site=True)
        share = min(counts[place] / max(common.rows, 1), 1)
        fall = np.sqrt(share * max(common.statistic, 0)) - np.sqrt(statistics[place])
        vanishes[place] = fall > _LEAST_FALL + _ERRORS * np.sqrt(1 - share)
    spread = np.maximum(squares - slopes**2 / np.maximum(weights, 1), 0)
    same_slope = np.where(sites > 1, chdtrc(np.maximum(sites - 1, 1), spread), 1)
    return WithinSites(np.column_stack([statistics, pvalues, dofs, counts]), vanishes, same_slope)


def note_slopes(federation: Federation, pairs: list[tuple[int, int]]) -> None:
    text = (
        "A false link between other variables was dropped. It arose since some effects differ by "
        "site, so that one figure for all sites is only their average."
    )
    federation.notes.add(*catalogue.SLOPES_DIFFER.of_pairs(pairs, federation.schema.names, text))


def explaining(summary: Summary, items: Indices) -> list[tuple[int, int]]:
    """Of links that vanished, the pairs of an end and a condition whose covariance differs."""
    pairs = {(a, b) for item in items.tolist() for a in item[:2] for b in item[2:]}
    return [pair for pair in summary.uneven if pair in pairs or pair[::-1] in pairs]
