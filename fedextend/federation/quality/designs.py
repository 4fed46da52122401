"""Repeated visits, weights and censored times that nobody declared."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.federation.schema.levels import Labels, sites_per_label
from fedextend.federation.schema.matching import Matched, Sites
from fedextend.protocol.schema import Column, Roles
from fedextend.protocol.spelling import words_of

_WEIGHTS = re.compile(
    r"(sampl(e|ing)|samp|survey|svy|design|final|person|p|s|ip|ipt|ipc|poststrat)(weights?|wt|wgt)"
    r"|wgt|ipt?w|ipcw|wt(mec|int)\w+"
)
_TIME = re.compile(r"(fu|s|surv|os|pfs|dfs)?time|t?stop|followup|fu|tte|survival|duration")
_UNIT = re.compile(r"days?|weeks?|months?|p?years?|yrs")
_EVENT = re.compile(r"(fu)?stat(us)?|events?|died|death|dead|cens(or|ored)?|relapsed?|fail(ed|ure)")
_ENTRY = re.compile(r"t?start|entry|t0")
_FILLER = re.compile(r"to|of|in|at|until|follow|up|obs|last|overall|os|pfs|dfs|vital|flag|is|had")
# Labels are groups within sites if there are so many, and this share is at one site alone.
_FEWEST_GROUPS, _AT_ONE_SITE = 21, 0.9


def undeclared(
    everything: Matched,
    columns: Mapping[str, Column],
    labels: Mapping[str, Labels],
    roles: Roles,
    sites: Sites,
) -> Iterator[Caveat]:
    """`everything` has the excluded columns too, and `columns` only the variables."""
    free = {
        n: profiles
        for n, profiles in everything.items()
        if n not in {c.name for c in roles.columns}
    }
    if not roles.cluster:
        nested = [name for name, held in labels.items() if name in free and _is_nested(held)]
        for name in dict.fromkeys([*flagged(free, sites, "repeating_ids"), *nested]):
            text = (
                f"Column {name!r} looks like an ID that repeats, as with a patient's visits or the "
                "members of a class. Rows are taken as independent, so expect false edges and "
                f"intervals that are too narrow. Declare it with cluster={name!r} (--cluster)."
            )
            yield catalogue.UNDECLARED_CLUSTER.of(name, text, role="cluster")
        at = [site for site in sorted(sites) if sites[site].withholds_repeating_id]
        if at:
            text = (
                f"The file of site {at[0]!r} has an ID that repeats, and the codebook leaves it "
                "out. Rows are taken as independent, so expect false edges and intervals that are "
                'too narrow. Ask the stewards to list it with role = "cluster".'
            )
            yield catalogue.UNDECLARED_CLUSTER(text, sites=at)
    if not roles.weights:
        named = [name for name in free if _WEIGHTS.fullmatch("".join(words_of(name)))]
        for name in dict.fromkeys([*flagged(free, sites, "like_weights"), *named]):
            text = (
                f"Column {name!r} looks like sampling weights, and the rows are not weighted by "
                f"it. If that is what it is, declare it with weights={name!r} (--weights)."
            )
            yield catalogue.UNDECLARED_WEIGHTS.of(name, text, role="weights")
    numbers = [name for name, profiles in free.items() if all(p.numeric for p in profiles.values())]
    flags = [name for name in free if name in columns and len(columns[name].levels) == 2]
    for outcome in times_to_events(numbers, flags):
        *_, time, event = outcome
        remedy = f"Declare them with survival={{'outcome': {outcome!r}}} (--survival)."
        if any(site.codebook for site in sites.values()):
            remedy = f"Ask the stewards to add {survival_entry(outcome)} to their codebook."
        text = (
            f"Columns {time!r} and {event!r} look like a censored time to an event. As plain "
            f"columns they give false edges and effects. {remedy}"
        )
        yield catalogue.UNDECLARED_SURVIVAL(text, outcome, survival=list(outcome))


def outcome_name(outcome: Sequence[str]) -> str:
    return f"time to {outcome[-1]}"


def survival_entry(outcome: Sequence[str]) -> str:
    """As a line under a codebook's [columns]. JSON's strings are TOML's too."""
    name, columns = (
        msgspec.json.encode(part).decode() for part in (outcome_name(outcome), outcome)
    )
    return f"{name} = {{ survival = {columns} }}"


def flagged(free: Matched, sites: Sites, field: str) -> list[str]:
    """The columns that sites with a third of the rows list in this field of their oddities."""
    rows = {site: max(described.capacity.rows, 1) for site, described in sites.items()}
    said = {site: getattr(described.oddities, field, ()) for site, described in sites.items()}
    return [
        name
        for name, profiles in free.items()
        if 3 * sum(rows[s] for s, profile in profiles.items() if profile.name in said[s])
        >= sum(rows.values())
    ]


def _is_nested(labels: Labels) -> bool:
    holders = sites_per_label(labels)
    alone = list(holders.values()).count(1)
    several = len(labels) > 2 and len(holders) >= max(_FEWEST_GROUPS, 2 * len(labels))
    return several and alone >= _AT_ONE_SITE * len(holders)


def times_to_events(numbers: Sequence[str], flags: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """By their names: "days" beside "status", or "stroke_time" beside "stroke".

    `flags` have two levels. Each outcome is any time of entry, the time and the event.
    """
    stems = {
        name: _telling(words_of(name), _EVENT, _TIME, _UNIT)
        for name in numbers
        if any(_TIME.fullmatch(word) or _UNIT.fullmatch(word) for word in words_of(name))
        and name not in flags
    }
    for event in flags if stems else ():
        flag = _telling(words_of(event), _EVENT)
        for time, stem in stems.items():
            if stem == flag and (stem or any(map(_EVENT.fullmatch, words_of(event)))):
                entries = (name for name in numbers if name != time and _is_entry(name))
                yield *itertools.islice(entries, 1), time, event


def _is_entry(name: str) -> bool:
    """As "start" is beside "stop"."""
    words = words_of(name)
    return any(map(_ENTRY.fullmatch, words)) and not _telling(words, _ENTRY, _TIME, _UNIT)


def _telling(words: Collection[str], *usual: re.Pattern[str]) -> set[str]:
    return {
        word for word in words if not any(pattern.fullmatch(word) for pattern in (*usual, _FILLER))
    }
