"""Columns with a role, which are no variables: clusters, weights, counts, sets and times."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, get_args

import numpy as np
from msgspec.structs import replace

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, SchemaError, listed, sites_named
from fedextend.federation.schema.events import competing_places, event_level
from fedextend.federation.schema.matching import Matched, Sites, is_unpinned, study_name
from fedextend.protocol.codebook import Entry
from fedextend.protocol.messages import Profile
from fedextend.protocol.schema import Column, ColumnRole, Roles, Survival
from fedextend.protocol.spelling import Label, name_key

Books = Sequence[Mapping[str, Entry]]


class Named(NamedTuple):
    """The roles by column name."""

    # By role, the column that holds it.
    holders: Mapping[str, Any] = {}
    survival: Mapping[Any, Sequence[Any]] = {}
    # By the name of a column, the level that is the event.
    events: Mapping[str, Label] = {}
    # Likewise, the levels that compete with it.
    competing: Mapping[str, Sequence[Label]] = {}

    @property
    def columns(self) -> list[Any]:
        """Each once, but for a time that several outcomes share."""
        times = {name: 0 for columns in self.survival.values() for name in columns[:-1]}
        events = [columns[-1] for columns in self.survival.values()]
        return [*self.holders.values(), *times, *events]

    def renamed(self, rename: Any) -> "Named":
        return Named(
            {role: rename(name) for role, name in self.holders.items()},
            {n: tuple(map(rename, columns)) for n, columns in self.survival.items()},
            {rename(name): level for name, level in self.events.items()},
            {rename(name): levels for name, levels in self.competing.items()},
        )


def parsed(texts: Iterable[str]) -> dict[str, list[str]]:
    """Survival outcomes from texts such as "death=days,died", or "days,died" to name it "died"."""
    outcomes = {}
    for text in texts:
        # An = after the first comma names the event, as in "days,status=2".
        found = re.fullmatch(r"(?:([^,]*)=(?=.*[,:]))?(.*)", text, re.S)
        name, rest = found.groups("") if found else ("", text)
        columns = [part.strip() for part in re.split("[,:]", rest)]
        if not name and len(columns) > 2 and re.match("[^,:]+:[^:]+$", rest):
            name, *columns = columns
        if len(columns) not in (2, 3) or not all(columns):
            raise OptionError(
                f"A survival outcome is NAME=TIME,EVENT or NAME=START,STOP,EVENT; got {text!r}."
            )
        outcomes[name.strip() or columns[-1].partition("=")[0]] = columns
    return outcomes


def named(given: Mapping[str, Any]) -> Named:
    """The options of `federate`, checked."""
    holders = {role: given[role] for role in get_args(ColumnRole) if given[role] is not None}
    for option, name in holders.items():
        if not isinstance(name, str | Integral | None):
            raise OptionError(f"{option} is the name of one column; got a {type(name).__name__}.")
    survival = {} if given["survival"] is None else given["survival"]
    if not isinstance(survival, Mapping) or not all(
        isinstance(columns, list | tuple) and len(columns) in (2, 3)
        for columns in survival.values()
    ):
        raise OptionError(
            'survival names each outcome and its columns, as in {"death": ("days", "died")} or '
            f'{{"death": ("start", "stop", "died")}}; got {survival!r}.'
        )
    competing = np.ravel([] if given["competing"] is None else given["competing"]).tolist()
    if competing and len(survival) != 1:
        raise OptionError(
            "competing goes with one outcome in survival (--survival). Otherwise give it in a "
            "codebook, in its outcome's entry."
        )
    outcomes = {str(name).strip(): columns for name, columns in survival.items()}
    return Named(holders, outcomes, {}, {c[-1]: competing for c in outcomes.values() if competing})


def _in_codebook(codebook: Mapping[str, Entry]) -> Named:
    entries = codebook.items()
    flags = [entry.survival[-1] for entry in codebook.values() if entry.survival]
    if shared := [flag for flag in flags if flags.count(flag) > 1]:
        raise OptionError(
            f"Two outcomes of the codebook share the event column {shared[0]!r}. Keep one, or give "
            "each a copy of the column."
        )
    return Named(
        {entry.role: name for name, entry in entries if entry.role},
        {name: entry.survival for name, entry in entries if entry.survival},
        {(name, *e.survival)[-1]: e.event for name, e in entries if e.event is not None},
        {entry.survival[-1]: entry.competing for entry in codebook.values() if entry.competing},
    )


def _with_events(given: Named, matched: Matched) -> Named:
    """A flag such as "status=2" names the event, unless a column has that very name."""
    outcomes, events, competing = dict(given.survival), {}, dict(given.competing)
    for name, (*times, flag) in given.survival.items():
        column, _, level = str(flag).rpartition("=")
        if column and name_key(flag) not in map(name_key, matched):
            outcomes[name], events[column] = (*times, column), level
            if flag in competing:
                competing[column] = competing.pop(flag)
    return Named(given.holders, outcomes, events, competing)


def declared(given: Named, books: Books, matched: Matched, sites: Sites) -> Named:
    """Each role from the options, else from the first of the codebooks that gives it."""
    given = _with_events(given, matched)
    layers = [*map(_in_codebook, reversed(books)), given]
    # An outcome that the options rename is still one outcome.
    by_event = {str(c[-1]): (n, c) for layer in layers for n, c in layer.survival.items()}
    roles = Named(
        {role: name for layer in layers for role, name in layer.holders.items()},
        dict(by_event.values()) | dict(given.survival),
        {name: level for layer in layers for name, level in layer.events.items()},
        {name: levels for layer in layers for name, levels in layer.competing.items()},
    )
    roles = roles.renamed(lambda name: _study_name(name, matched, sites))
    _check(roles, matched, sites)
    return roles


def _study_name(name: Any, matched: Matched, sites: Sites) -> str:
    if is_unpinned(name, matched, sites):
        raise OptionError(
            f"The sites' pinned codebook has no column {name!r}. Ask the stewards to list it with "
            'its role, as in role = "cluster".'
        )
    return study_name(name, matched, "cluster, weights, matched or survival")


def _check(roles: Named, matched: Matched, sites: Sites) -> None:
    for names in (roles.columns, *roles.survival.values()):
        if twice := [name for name in names if names.count(name) > 1]:
            raise OptionError(f"Column {twice[0]!r} is given two roles. Give it one.")
    if "matched" in roles.holders and (roles.survival or {"cluster", "weights"} & {*roles.holders}):
        raise OptionError(
            "matched is for sets of cases and controls, and does not go with cluster, weights or "
            "survival. For a matched cohort, give the set as the cluster."
        )
    for name in roles.columns:
        if lacking := [site for site in sites if site not in matched[name]]:
            raise SchemaError(
                f"{sites_named(lacking, 'lacks', 'lack')} column {name!r}, which has a role. Add "
                "it there, or leave the site out with without= (--without)."
            )
    others = {"", *map(name_key, matched.keys() - roles.columns)}
    if taken := [name for name in roles.survival if name_key(name) in others]:
        raise OptionError(f"The survival outcome {taken[0]!r} needs a name that no column has.")


def variables(matched: Matched, roles: Named) -> Matched:
    """Without the columns that have a role. An outcome stands where its event did."""
    outcomes = {columns[-1]: (name, columns[-2]) for name, columns in roles.survival.items()}
    found = {}
    for name, profiles in matched.items():
        if name in outcomes:
            outcome, time = outcomes[name]
            found[outcome] = {
                site: Profile(
                    outcome, "continuous", True, flag.has_gaps or matched[time][site].has_gaps
                )
                for site, flag in profiles.items()
            }
        elif name not in roles.columns:
            found[name] = profiles
    return found


def set_kinds(entries: dict[str, Entry], roles: Named) -> None:
    """Events are labels. The other roles' values never leave a site, so none is listed."""
    events = {columns[-1] for columns in roles.survival.values()}
    for name in roles.columns:
        entry = entries[name]
        if name not in events:
            entries[name] = Entry("continuous", missing=entry.missing, range=entry.range)
        elif not entry.levels:
            entries[name] = replace(entry, type="categorical")


def roles_of(roles: Named, columns: Mapping[str, Column], found: list[Caveat]) -> Roles:
    """Notes which value of each event column was taken for the event."""
    outcomes = []
    for name, (*times, flag) in sorted(roles.survival.items()):
        competing = competing_places(columns.get(flag), roles.competing.get(flag, ()))
        level, doubts = event_level(flag, columns.get(flag), roles.events.get(flag), competing)
        start = columns[times[0]] if len(times) > 1 else None
        outcomes.append(Survival(name, start, columns[times[-1]], columns[flag], level, competing))
        rivals = f", with {listed(outcomes[-1].competing_levels)} competing" if competing else ""
        text = f"{name!r} is the {outcomes[-1].meaning}{rivals}. Other rows are censored."
        found += doubts or [catalogue.NOTE.of(name, text)]
    holders = {role: columns[name] for role, name in roles.holders.items()}
    return Roles(survival=tuple(outcomes), **holders)
