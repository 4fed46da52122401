"""Settles before a fit which sites take part.

Every site answers every table of a fit, so a table that is too fine for one site is barred for
all. Leaving a small site out loses its rows, and keeping it loses those tables.
"""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Indices, Reals
from fedextend.caveats import Caveat
from fedextend.errors import PolicyError, sites_named
from fedextend.federation import releases
from fedextend.federation.channel import Channel
from fedextend.federation.federation import Federation
from fedextend.federation.releases import Feature
from fedextend.limits import ROWS_PER_CELL, SUBSAMPLE_SHARE
from fedextend.protocol.messages import Capacity
from fedextend.protocol.queries import padded

_RULES_ON_SIZE = ("min_rows", "max_cells_per_row")
_MANY_ROWS = 0.05
_ALL_TOO_SMALL = (
    "But every site refused. With cluster=, each cluster counts as one row. The stewards can merge "
    "sites, lower the rule, or state study_rows in a guarded plan."
)
_ONLY_THE_WHOLE_STUDY = (
    "The others' rule subsets allows sums only over the whole study, or a part that the plan "
    "lists. The stewards can add study_rows to the plan, so that small sites take part, or list "
    "the large sites under subsets."
)
# For each width of table, how many stand for a search's needs. Narrow ones matter the most.
_SAMPLED_TABLES = {2: 400, 3: 300, 4: 200, 5: 100}


class Sizes(NamedTuple):
    """Lower bounds on each site's rows, and on the share of them that each column fills."""

    rows: Reals
    filled: Reals  # [site, column]


def sizes_of(federation: Federation) -> Sizes | None:
    """In the order of the roster. None if a site is too old to say."""
    if releases.too_old_for(Feature.STATED_SIZE, federation.descriptions):
        return None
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
    spare = len(federation.roster) - _fewest_sites(federation.channel)
    restricted = any(c.min_rows or (for_tables and c.max_cells_per_row) for c in capacities)
    if federation.is_private or not restricted or spare < 1:
        return federation
    sizes, items = sizes_of(federation), _typical_items(federation)
    if sizes is None or not len(items):
        return federation
    cells = federation.schema.cells(items) if for_tables else np.ones(len(items))
    allowed = _allowed(items, cells if for_tables else None, capacities, sizes)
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
    small = [s for s, own in capacities.items() if round(SUBSAMPLE_SHARE * own.rows) < own.min_rows]
    if not small or len(federation.roster) - len(small) < _fewest_sites(federation.channel):
        return federation
    text = (
        f"{sites_named(small)} took no part in this fit, since a resample would fall below the "
        "rule min_rows. Fit without n_resamples to count every site in."
    )
    return _without(federation, small, text)


def _without(federation: Federation, leaving: list[str], why: str) -> Federation:
    federation.note(Caveat("site_left_out", (), tuple(leaving), why))
    return federation.among(set(federation.sites) - set(leaving))


def without_refusers(
    channel: Channel, aggregation: str, refusal: PolicyError, if_few_rows: str = ""
) -> tuple[Channel, list[Caveat]]:
    """Leave out the sites that refused for want of rows. Raises the refusal if that cannot be.

    One under `min_rows` then ends with the advice `if_few_rows`.
    """
    advice = f" {if_few_rows}" if if_few_rows and refusal.rule == "min_rows" else ""
    for own in refusal.by_site.values() or [refusal]:
        if own.rule not in _RULES_ON_SIZE:
            raise own from None
    rest = channel.among(set(channel.sites) - set(refusal.by_site))
    if not rest.sites:
        every_site = f" {_ALL_TOO_SMALL}" if len(channel.sites) > 1 else ""
        refusal.args = (f"{refusal}{every_site}{advice}",)
        raise refusal
    obstacle, companions = needs_whole_study(rest, aggregation), []
    if len(rest.sites) < (fewest := _fewest_sites(rest)):
        obstacle = f"The others' rule min_sites needs {fewest} sites. Add a site or merge two."
        if subset := _largest_subset(rest):
            obstacle, companions = "", sorted(set(rest.sites) - subset)
            rest = rest.among(subset)
        elif any(own.codebook for own in rest.descriptions.values()):
            obstacle = _ONLY_THE_WHOLE_STUDY
    if obstacle:
        # The site's own words on min_rows advise what cannot be done.
        small = sorted(site for site, own in refusal.by_site.items() if own.rule == "min_rows")
        cause = f"{refusal} It"
        if refusal.rule == "min_rows":
            cause = f"{sites_named(small, 'has', 'have')} too few rows under the rule min_rows, and"
        refusal.args = (f"{cause} cannot be left out. {obstacle}{advice}",)
        raise refusal
    by_reason: dict[str, list[str]] = {}
    for site, own in sorted(refusal.by_site.items()):
        # Only the site's words name the column with too many levels, whose merging would keep it.
        reason = "too few complete rows." if own.rule == "min_rows" else own.reason
        by_reason.setdefault(f"{own.rule}: {reason}", []).append(site)
    caveats = []
    for reason, sites in by_reason.items():
        text = (
            f"{sites_named(sites, 'is', 'are')} left out, under the rule {reason} To count a small "
            "site in, merge it with another."
        )
        caveats.append(Caveat("site_left_out", (), tuple(sites), text))
    if companions:
        text = (
            f"{sites_named(companions, 'is', 'are')} left out too, since the plan lists no larger "
            "subset without the sites that refused."
        )
        caveats.append(Caveat("site_left_out", (), tuple(companions), text))
    return rest, caveats


def about_the_loss(everyone: Channel, rest: Channel) -> list[Caveat]:
    """What it comes to, where many rows are lost."""
    left, stated = sorted(set(everyone.sites) - set(rest.sites)), everyone.descriptions
    lost = sum(stated[site].capacity.rows for site in left if site in stated)
    share = lost / max(sum(own.capacity.rows for own in stated.values()), 1)
    if len(left) < 2 or share < _MANY_ROWS:
        return []
    # A site under min_rows does not say how many it has.
    amount = "about" if stated.keys() >= set(left) else "over"
    text = (
        f"In all, {len(left)} of the {len(everyone.sites)} sites are left out, with {amount} "
        f"{share:.0%} of the rows. The results hold for the other sites' patients."
    )
    return [Caveat("site_left_out", (), tuple(left), text)]


def _largest_subset(rest: Channel) -> set[str]:
    """Of the subsets that these sites' plans list, the one of them with the most rows."""
    sites = rest.descriptions
    fitting = [
        set(subset)
        for subset in sorted({subset for own in sites.values() for subset in own.subsets})
        if all(site in sites and subset in sites[site].subsets for site in subset)
    ]
    return max(fitting, key=lambda own: sum(sites[s].capacity.rows for s in own), default=set())


def needs_whole_study(channel: Channel, aggregation: str) -> str:
    """Why these sites cannot sum without the rest of their study, or nothing if they can."""
    old = releases.too_old_for(Feature.PART_OF_THE_STUDY, channel.descriptions)
    if not old or aggregation == "plain":
        return ""
    cause = releases.too_old(old, "for secure sums over a part of the study")
    return f"{cause} Upgrade, or assemble a study file of the sites that take part."


def _capacities(federation: Federation) -> dict[str, Capacity]:
    return {site: federation.descriptions[site].capacity for site in federation.roster}


def _fewest_sites(channel: Channel) -> int:
    return max([1, *(own.capacity.min_sites for own in channel.descriptions.values())])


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


def _allowed(
    items: Indices, cells: Reals | None, capacities: list[Capacity], sizes: Sizes
) -> Flags:
    """Whether each site is likely to answer for each item, if gaps fall independently."""
    filled = np.pad(sizes.filled, [(0, 0), (0, 1)], constant_values=1)
    rows = sizes.rows[:, None] * filled[:, items].prod(axis=2)
    allowed = rows >= np.array([[capacity.min_rows] for capacity in capacities])
    for position, capacity in enumerate(capacities):
        if cells is not None and capacity.max_cells_per_row:
            allowed[position] &= cells <= capacity.max_cells_per_row * rows[position]
    return allowed
