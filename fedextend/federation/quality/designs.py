"""Repeated visits, weights and censored times that nobody declared."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.federation.schema.events import event_level
from fedextend.federation.schema.levels import Labels, sites_per_label
from fedextend.federation.schema.matching import Matched, Sites
from fedextend.protocol.schema import Column, Roles
from fedextend.protocol.spelling import words_of

_WEIGHTS = re.compile(
    r"(sampl(e|ing)|samp|survey|svy|design|final|person|p|s|ip|ipt|ipc|poststrat)(weights?|wt|wgt)"
    r"|ipt?w|ipcw|wt(mec|int)\w+"
)
_MATCHED = re.compile(
    r"(match(ed|ing)?|(match(ed)?|risk)?(set|pair|stratum|strata))(id|no|number)?"
)
_CASE = re.compile(r"(is)?case(s|control|status)?|cc|casecon")
_COUNT = re.compile(r"counts?|n|freq(uency)?|people|persons|patients|number|total")
_TIME = re.compile(
    r"(fu|[se]|surv|os|pfs|dfs|rfs)?time|t?stop|followup|fu|tte|survival|duration|aval"
)
_UNIT = re.compile(r"days?|weeks?|months?|p?years?|yrs")
_EVENT = re.compile(
    r"(fu)?stat(us)?|events?|died|death|dead|cens(or|ored)?|relapsed?|fail(ed|ure)|cnsr|alive|ev"
)
_ENTRY = re.compile(r"t?start|entry|t0")
_FILLER = re.compile(
    r"to|of|in|at|until|follow|up|obs|last|overall|os|pfs|dfs|rfs|vital|flag|is|had"
)
# Labels are groups within sites if there are so many, and this share is at one site alone.
_FEWEST_GROUPS, _AT_ONE_SITE = 21, 0.9


def undeclared(
    everything: Matched,
    columns: Mapping[str, Column],
    labels: Mapping[str, Labels],
    roles: Roles,
    sites: Sites,
    checked: Collection[str],
) -> Iterator[Caveat]:
    """`everything` has the excluded columns too, and `columns` only the variables."""
    free = {
        n: profiles
        for n, profiles in everything.items()
        if n not in {c.name for c in roles.columns}
    }
    has_cases = any(_CASE.fullmatch("".join(words_of(name))) for name in free)
    if not roles.cluster:
        nested = [name for name, held in labels.items() if name in free and _is_nested(held)]
        for name in dict.fromkeys([*flagged(free, sites, "repeating_ids"), *nested]):
            text = (
                f"Column {name!r} looks like an ID that repeats, as with a patient's visits or the "
                "members of a class. Rows are taken as independent, so expect false edges and "
                f"intervals that are too narrow. Declare it with cluster={name!r} (--cluster)."
            )
            if has_cases:
                text += " If it marks a case and its controls, declare it as matched (--matched)."
            yield catalogue.UNDECLARED_CLUSTER.of(name, text, role="cluster")
        at = [site for site in sorted(sites) if sites[site].withholds_repeating_id]
        # The analyst cannot see that column, so any name that is none of the study's will do.
        if at and set(checked) <= everything.keys():
            text = (
                f"The file of site {at[0]!r} has an ID that repeats, and the codebook leaves it "
                "out. Rows are taken as independent, so expect false edges and intervals that are "
                'too narrow. Ask the stewards to list it with role = "cluster", or to serve with '
                "--checked and its name."
            )
            yield catalogue.UNDECLARED_CLUSTER(text, sites=at)
    named_sets = [name for name in free if _MATCHED.fullmatch("".join(words_of(name)))]
    for name in named_sets if has_cases and not (roles.matched or roles.cluster) else ():
        text = (
            f"Column {name!r} looks like sets of cases and their matched controls. Taken as "
            "independent, they give false risks, and odds ratios too near 1. Declare it as matched "
            "(--matched)."
        )
        yield catalogue.UNDECLARED_MATCHING.of(name, text, role="matched")
    if not roles.weights:
        named = [name for name in free if _WEIGHTS.fullmatch("".join(words_of(name)))]
        for name in dict.fromkeys([*flagged(free, sites, "like_weights"), *named]):
            text = (
                f"Column {name!r} looks like sampling weights, and the rows are not weighted by "
                f"it. If that is what it is, declare it with weights={name!r} (--weights)."
            )
            yield catalogue.UNDECLARED_WEIGHTS.of(name, text, role="weights")
    numbers = [name for name, profiles in free.items() if all(p.numeric for p in profiles.values())]
    for name in () if roles.count else numbers:
        if _COUNT.fullmatch("".join(words_of(name))) and _has_a_row_a_cell(name, columns, sites):
            text = (
                f"Column {name!r} looks like the number of people in each row, and each row is "
                f"taken for one person. If that is what it is, declare it with count={name!r} "
                "(--count)."
            )
            yield catalogue.UNDECLARED_COUNT.of(name, text, role="count")
    flags = [name for name in free if name in columns and len(columns[name].levels) in (2, 3)]
    for outcome in times_to_events(numbers, flags):
        *_, time, event = outcome
        remedy = f"Declare them with survival={{'outcome': {outcome!r}}} (--survival)."
        if any(site.codebook for site in sites.values()):
            remedy = "Ask the stewards to add the outcome to their codebook."
        text = (
            f"Columns {time!r} and {event!r} look like a censored time to an event. As plain "
            f"columns they give false edges and effects. {remedy}"
        )
        mend = {"survival": list(outcome)}
        for doubt in event_level(event, columns[event], None)[1]:
            mend |= doubt.mend or {}
            text += " Say which level is the event." if doubt.mend else f" {doubt.message}"
        yield catalogue.UNDECLARED_SURVIVAL(text, outcome, (), **mend)


def _has_a_row_a_cell(count: str, columns: Mapping[str, Column], sites: Sites) -> bool:
    """Whether the other columns are all categories, and no site has more rows than cells."""
    levels = columns[count].levels if count in columns else ()
    if levels and set(levels) <= set(range(len(levels) + 1)):
        # Those are codes.
        return False
    cells = math.prod(len(column.levels) for name, column in columns.items() if name != count)
    return 0 < max(site.capacity.rows for site in sites.values()) <= cells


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

    `flags` have two or three levels. Each outcome is any time of entry, the time and the event.
    """
    stems = {
        name: _telling(words_of(name), _EVENT, _TIME, _UNIT)
        for name in numbers
        if any(_TIME.fullmatch(word) or _UNIT.fullmatch(word) for word in words_of(name))
        and name not in flags
        # Alone, such a word is a date or a visit.
        and name.lower() not in ("day", "week", "month", "year")
    }
    # As "dtime" stands beside "death", and "ptime" beside "pstat".
    initials = {
        name: name.lower()[:-4] for name in numbers if re.fullmatch("[a-zA-Z]{1,3}time", name)
    }
    for event in flags if stems or initials else ():
        flag, is_event = (
            _telling(words_of(event), _EVENT),
            any(map(_EVENT.fullmatch, words_of(event))),
        )
        for time in stems | initials:
            shares_stem = stems.get(time) == flag and (flag or is_event)
            if shares_stem or (time in initials and _is_flag_of(initials[time], event.lower())):
                entries = (name for name in numbers if name != time and is_entry(name))
                yield *itertools.islice(entries, 1), time, event


def _is_flag_of(initial: str, name: str) -> bool:
    rest = name.removeprefix(initial)
    return rest != name and bool(
        _EVENT.fullmatch(name) or _EVENT.fullmatch(rest) or name == "recur"
    )


def is_entry(name: str) -> bool:
    """As "start" is beside "stop"."""
    words = words_of(name)
    return any(map(_ENTRY.fullmatch, words)) and not _telling(words, _ENTRY, _TIME, _UNIT)


def _telling(words: Collection[str], *usual: re.Pattern[str]) -> set[str]:
    return {
        word for word in words if not any(pattern.fullmatch(word) for pattern in (*usual, _FILLER))
    }
