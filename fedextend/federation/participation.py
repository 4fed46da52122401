"""Settles before a fit which sites take part.

Every site answers every table of a fit, so a table that is too fine for one site is barred for
all. Leaving a small site out loses its rows, and keeping it loses those tables.

1. When the federation is made, a site below `min_rows`, or too small for a column's levels, is left
   out.
2. Before a search, the fit draws 1,000 typical tables of two to five columns, and estimates which
   each site would allow. It leaves out the most restricted sites so as to make the most of the rows
   that stay times the tables that stay possible. FedCSL's votes skip this step.
3. `fit_parameters` starts from the sites of the search, and leaves out any that is too small for
   one of its tables.

A site below `min_rows` does not state its size, and counts as just below it.
"""

from typing import NamedTuple

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Flags, Indices, Reals
from fedextend.caveats import of_kind
from fedextend.errors import sites_named
from fedextend.federation.federation import Federation
from fedextend.federation.quality.wording import refuse
from fedextend.federation.refusals import about_the_loss, fewest_sites
from fedextend.limits import ROWS_PER_CELL, SUBSAMPLE_SHARE
from fedextend.protocol.messages import Capacity
from fedextend.protocol.queries import padded

# For each width of table, how many stand for a search's needs. Narrow ones matter the most.
_SAMPLED_TABLES = {2: 400, 3: 300, 4: 200, 5: 100}


class Sizes(NamedTuple):
    """Lower bounds on each site's rows, and on the share of them that each column fills."""

    rows: Reals
    filled: Reals  # [site, column]


def sizes_of(federation: Federation) -> Sizes:
    """In the order of the roster."""
    capacities, names = _capacities(federation), federation.schema.names
    filled = np.ones((len(capacities), len(names)))
    for position, (site, capacity) in enumerate(capacities.items()):
        for column, name in enumerate(names if federation.schema.has_gaps else ()):
            profile = federation.profiles[name].get(site)
            filled[position, column] = capacity.filled.get(profile.name, 16) / 16 if profile else 0
    return Sizes(np.array([capacity.rows for capacity in capacities.values()], float), filled)


def for_search(federation: Federation, for_tables: bool) -> Federation:
    """The sites that make the most of the rows that stay times the tests that stay possible."""
    capacities = list(_capacities(federation).values())
    spare = len(federation.roster) - fewest_sites(federation.channel)
    restricted = any(c.min_rows or (for_tables and c.max_cells_per_row) for c in capacities)
    if federation.policies.are_private or not restricted or spare < 1:
        return federation
    sizes, items = sizes_of(federation), _typical_items(federation)
    if not len(items):
        return federation
    cells = federation.schema.cells(items) if for_tables else np.ones(len(items))
    allowed = _allowed(items, cells if for_tables else 0, capacities, sizes)
    order = np.lexsort((sizes.rows, allowed.sum(axis=1)))
    # Entry k is for leaving out the first k sites of that order.
    rows = np.cumsum(sizes.rows[order][::-1])[::-1]
    possible = np.logical_and.accumulate(allowed[order][::-1])[::-1]
    useful = possible & (ROWS_PER_CELL * cells <= rows[0])
    count = int((rows * useful.mean(axis=1))[: spare + 1].argmax())
    if not count:
        return federation
    leaving = sorted(federation.roster[position] for position in order[:count])
    share = 1 - rows[count] / rows[0]
    before, after = possible[[0, count]].mean(axis=1)
    text = (
        f"{sites_named(leaving)} took no part in this fit, which loses "
        f"{f'about {share:.0%}' if share >= 0.01 else 'under 1%'} of the rows. That raises the "
        f"share of {'tables' if for_tables else 'tests'} that the sites' policies allow from about "
        f"{before:.0%} to {after:.0%}. To count a small site in, merge it with another."
    )
    return _without(federation, leaving, text)


def for_resamples(federation: Federation) -> Federation:
    """Without the sites whose subsamples would fall below their `min_rows`."""
    capacities = _capacities(federation)
    small = [s for s, c in capacities.items() if round(SUBSAMPLE_SHARE * c.rows) < c.min_rows]
    if not small or len(federation.roster) - len(small) < fewest_sites(federation.channel):
        return federation
    text = (
        f"{sites_named(small)} took no part in this fit, since a resample would fall below the "
        "rule min_rows. Fit without n_resamples to count every site in."
    )
    return _without(federation, small, text)


def _without(federation: Federation, leaving: list[str], why: str) -> Federation:
    rest = federation.among(set(federation.sites) - set(leaving))
    refuse(of_kind(about_the_loss(federation.channel, rest.channel), catalogue.ROWS_LOST))
    federation.notes.add(catalogue.SITE_LEFT_OUT(why, sites=leaving))
    return rest


def _capacities(federation: Federation) -> dict[str, Capacity]:
    return {site: federation.descriptions[site].capacity for site in federation.roster}


def _typical_items(federation: Federation) -> Indices:
    limit, n_columns = federation.max_conditioning, len(federation.schema.names)
    widest = n_columns if limit is None else min(n_columns, limit + 2)
    rng = np.random.default_rng(0)
    return padded(
        [
            rng.choice(n_columns, width, replace=False).tolist()
            for width, count in _SAMPLED_TABLES.items()
            for _ in range(count if width <= widest else 0)
        ]
    )


def _allowed(items: Indices, cells: Reals | int, capacities: list[Capacity], sizes: Sizes) -> Flags:
    """Whether each site is likely to answer for each item, if gaps fall independently."""
    filled = np.pad(sizes.filled, [(0, 0), (0, 1)], constant_values=1)
    rows = sizes.rows[:, None] * filled[:, items].prod(axis=2)
    allowed = rows >= np.array([[capacity.min_rows] for capacity in capacities])
    for position, capacity in enumerate(capacities):
        if capacity.max_cells_per_row:
            allowed[position] &= cells <= capacity.max_cells_per_row * rows[position]
    return allowed
