"""What is done about a refusal: go on without the items, or without the sites, or give up."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Flags, Indices, Integers
from fedextend.caveats import Caveat
from fedextend.errors import PolicyError, SchemaError, sites_named
from fedextend.federation.channel import Channel
from fedextend.federation.federation import Federation
from fedextend.federation.rounds import Ask, Task
from fedextend.protocol import queries

Outcome = TypeVar("Outcome")

_RULES_ON_SIZE = ("min_rows", "max_cells_per_row")
_MANY_ROWS = 0.05
_MOST_ROWS_LOST = 0.1
_ALL_TOO_SMALL = (
    "But every site refused. With cluster=, each cluster counts as one row. The stewards can merge "
    "sites, lower the rule, or state study_rows in a guarded plan."
)
_ONLY_THE_WHOLE_STUDY = (
    "The others' rule subsets allows sums only over the whole study, or a part that the plan "
    "lists. The stewards can add study_rows to the plan, so that small sites take part, or list "
    "the large sites under subsets."
)


def without_refused(
    items: Indices, attempt: Callable[[Indices], Outcome], refusers: set[str]
) -> tuple[Flags, Outcome | None]:
    """Which items are not too fine for any site, and the outcome of an attempt on those.

    The sites that refused are added to `refusers`.
    """
    kept = np.ones(len(items), bool)
    while kept.any():
        try:
            return kept, attempt(items[kept])
        except PolicyError as error:
            sets = (frozenset(row) - {queries.PAD} for row in items.tolist())
            refused = np.array([columns in error.refused for columns in sets])
            if not (refused & kept).any():
                raise
            kept &= ~refused
            refusers.update(error.by_site)
    return kept, None


def attempt(task: Task[Outcome]) -> Task[Outcome | PolicyError | SchemaError]:
    """The same task, which ends with its error if the rows or the policies do not allow it."""
    try:
        return (yield from task)
    except (PolicyError, SchemaError) as error:
        return error


def if_granted(task: Task[Outcome]) -> Task[Outcome | None]:
    """The same task, which gives up at the first refusal and so never needs rounds of its own."""
    try:
        ask = next(task)
        while True:
            ask = task.send((yield ask))
    except StopIteration as end:
        return end.value
    except (PolicyError, SchemaError):
        return None


def among_the_large_enough(
    federation: Federation,
    asked: Sequence[queries.Query],
    if_few_rows: Callable[[PolicyError], str],
) -> Task[tuple[Federation, list[Integers]]]:
    """The sites that have rows enough for these queries, and their totals. Notes the others."""
    caveats: list[Caveat] = []
    first: PolicyError | None = None
    while True:
        try:
            totals = yield Ask(federation, asked)
        except PolicyError as refusal:
            if first and refusal.rule not in _RULES_ON_SIZE:
                first.args = (f"{first} It cannot be left out. {refusal}",)
                raise first from None
            first = first or refusal
            channel, left_out = without_refusers(federation.channel, refusal, if_few_rows(refusal))
            federation, caveats = federation.among(channel.sites), caveats + left_out
        else:
            federation.notes.add(*caveats)
            return federation, totals


def among_the_willing(
    federation: Federation, query: queries.Query
) -> Task[tuple[Federation, Integers] | None]:
    """The sites that answer a query which each may decline, and their total. None if none does."""
    sites = federation.descriptions
    willing = {name for name, site in sites.items() if query.kind not in site.withheld}
    while willing:
        federation = federation.among(willing)
        try:
            (total,) = yield Ask(federation, [query])
        except PolicyError as refusal:
            willing -= set(refusal.by_site) or willing
        else:
            return federation, total
    return None


def without_refusers(
    channel: Channel, refusal: PolicyError, if_few_rows: str = ""
) -> tuple[Channel, list[Caveat]]:
    """Leave out the sites that refused for want of rows. Raises the refusal if that cannot be.

    One under `min_rows` then ends with the advice `if_few_rows`.
    """
    advice = f" {if_few_rows}" if if_few_rows and refusal.rule == "min_rows" else ""
    for each in refusal.by_site.values() or [refusal]:
        if each.rule not in _RULES_ON_SIZE:
            raise each from None
    rest = channel.among(set(channel.sites) - set(refusal.by_site))
    if not rest.sites:
        every_site = f" {_ALL_TOO_SMALL}" if len(channel.sites) > 1 else ""
        refusal.args = (f"{refusal}{every_site}{advice}",)
        raise refusal
    obstacle, companions = "", []
    fewest = fewest_sites(rest)
    if len(rest.sites) < fewest:
        obstacle = f"The others' rule min_sites needs {fewest} sites. Add a site or merge two."
        if subset := _largest_subset(rest):
            obstacle, companions = "", sorted(set(rest.sites) - subset)
            rest = rest.among(subset)
        elif any(site.codebook for site in rest.descriptions.values()):
            obstacle = _ONLY_THE_WHOLE_STUDY
    if obstacle:
        # The site's own words on min_rows advise what cannot be done.
        small = sorted(site for site, each in refusal.by_site.items() if each.rule == "min_rows")
        cause = f"{refusal} It"
        if refusal.rule == "min_rows":
            cause = f"{sites_named(small, 'has', 'have')} too few rows under the rule min_rows, and"
        refusal.args = (f"{cause} cannot be left out. {obstacle}{advice}",)
        raise refusal
    by_reason: dict[str, list[str]] = {}
    for site, each in sorted(refusal.by_site.items()):
        # Only the site's words name the column with too many levels, whose merging would keep it.
        reason = "too few complete rows." if each.rule == "min_rows" else each.reason
        by_reason.setdefault(f"{each.rule}: {reason}", []).append(site)
    caveats = []
    for reason, sites in by_reason.items():
        text = (
            f"{sites_named(sites, 'is', 'are')} left out, under the rule {reason} To count a small "
            "site in, merge it with another."
        )
        caveats.append(catalogue.SITE_LEFT_OUT(text, sites=sites))
    if companions:
        text = (
            f"{sites_named(companions, 'is', 'are')} left out too, since the plan lists no larger "
            "subset without the sites that refused."
        )
        caveats.append(catalogue.SITE_LEFT_OUT(text, sites=companions))
    return rest, caveats


def about_the_loss(everyone: Channel, rest: Channel) -> list[Caveat]:
    """What it comes to, where many rows are lost. Over a tenth is a stop."""
    left, stated = sorted(set(everyone.sites) - set(rest.sites)), everyone.descriptions
    lost = sum(stated[site].capacity.rows for site in left if site in stated)
    share = lost / max(sum(site.capacity.rows for site in stated.values()), 1)
    # A site under min_rows does not say how many it has, so it may have almost that many.
    fewest = max(site.capacity.min_rows for site in stated.values())
    unstated = max(fewest - 1, 0) * len(set(left) - stated.keys())
    most = (lost + unstated) / max(
        unstated + sum(site.capacity.rows for site in stated.values()), 1
    )
    if most > _MOST_ROWS_LOST:
        text = (
            f"Rules on size leave out {len(left)} of the {len(everyone.sites)} sites, with "
            f"{'up to' if unstated else 'about'} {most:.0%} of the rows, whose patients may differ "
            f"from the rest. Merge small sites, or go on with without={left!r} (--without)."
        )
        return [catalogue.ROWS_LOST(text, sites=left)]
    if len(left) < 2 or share < _MANY_ROWS:
        return []
    # A site under min_rows does not say how many it has.
    amount = "about" if stated.keys() >= set(left) else "over"
    text = (
        f"In all, {len(left)} of the {len(everyone.sites)} sites are left out, with {amount} "
        f"{share:.0%} of the rows. The results hold for the other sites' patients."
    )
    return [catalogue.SITE_LEFT_OUT(text, sites=left)]


def _largest_subset(rest: Channel) -> set[str]:
    """Of the subsets that these sites' plans list, the one of them with the most rows."""
    sites = rest.descriptions
    fitting = [
        set(subset)
        for subset in sorted({subset for site in sites.values() for subset in site.subsets})
        if all(site in sites and subset in sites[site].subsets for site in subset)
    ]
    return max(
        fitting, key=lambda subset: sum(sites[s].capacity.rows for s in subset), default=set()
    )


def fewest_sites(channel: Channel) -> int:
    return max([1, *(site.capacity.min_sites for site in channel.descriptions.values())])
