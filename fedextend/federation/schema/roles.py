"""Columns with a role, which are no variables: a cluster, weights, and times to an event."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from msgspec.structs import replace

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, SchemaError, listed, sites_named
from fedextend.federation.schema.matching import Matched, Sites, is_unpinned, study_name
from fedextend.protocol.codebook import CodebookSource, Entry, load_codebook
from fedextend.protocol.messages import Profile
from fedextend.protocol.schema import Column, Roles, Survival
from fedextend.protocol.spelling import label_key, name_key

Outcomes = Mapping[Any, Sequence[Any]] | None

_EVENT_WORDS = re.compile(r"(1[\W_]+)?(y|yes|dead|died|death|deceased|event|failed|relapsed?)")
_CENSORED_WORDS = re.compile(r"(0[\W_]+)?(n|no|alive|living|survived|censor(ed)?|none|no.?event)")


class Named(NamedTuple):
    """The roles by column name."""

    cluster: Any = None
    weights: Any = None
    survival: Mapping[Any, Sequence[Any]] = {}

    @property
    def columns(self) -> list[Any]:
        """Each once, but for a time that several outcomes share."""
        times = {name: 0 for columns in self.survival.values() for name in columns[:-1]}
        events = [columns[-1] for columns in self.survival.values()]
        return [name for name in (*self[:2], *times, *events) if name is not None]

    def renamed(self, rename: Any) -> "Named":
        cluster, weights = (None if name is None else rename(name) for name in self[:2])
        return Named(
            cluster,
            weights,
            {n: tuple(map(rename, columns)) for n, columns in self.survival.items()},
        )


def parsed(texts: Iterable[str]) -> dict[str, list[str]]:
    """Survival outcomes from texts such as "death=days,died", or "days,died" to name it "died"."""
    outcomes = {}
    for text in texts:
        name, _, rest = text.rpartition("=")
        columns = [part.strip() for part in re.split("[,:]", rest)]
        if not name and len(columns) > 2 and re.match("[^,:]+:[^:]+$", rest):
            name, *columns = columns
        if len(columns) not in (2, 3) or not all(columns):
            raise OptionError(
                f"A survival outcome is NAME=TIME,EVENT or NAME=START,STOP,EVENT; got {text!r}."
            )
        outcomes[name.strip() or columns[-1]] = columns
    return outcomes


def named(cluster: Any, weights: Any, survival: Outcomes) -> Named:
    """The options of `federate`, checked."""
    for option, name in (("cluster", cluster), ("weights", weights)):
        if not isinstance(name, str | Integral | None):
            raise OptionError(f"{option} is the name of one column; got a {type(name).__name__}.")
    survival = {} if survival is None else survival
    if not isinstance(survival, Mapping) or not all(
        isinstance(columns, list | tuple) and len(columns) in (2, 3)
        for columns in survival.values()
    ):
        raise OptionError(
            'survival names each outcome and its columns, as in {"death": ("days", "died")} or '
            f'{{"death": ("start", "stop", "died")}}; got {survival!r}.'
        )
    return Named(
        cluster, weights, {str(name).strip(): columns for name, columns in survival.items()}
    )


def _in_codebook(codebook: Mapping[str, Entry]) -> Named:
    holders = {entry.role: name for name, entry in codebook.items()}
    outcomes = {name: entry.survival for name, entry in codebook.items() if entry.survival}
    return Named(holders.get("cluster"), holders.get("weights"), outcomes)


def declared(given: Named, codebook: CodebookSource, matched: Matched, sites: Sites) -> Named:
    """Each role from the options, else the analyst's codebook, else the sites' own."""
    books = [load_codebook(codebook), *(sites[site].roles for site in sorted(sites))]
    layers = [given, *map(_in_codebook, books)]
    cluster = next((layer.cluster for layer in layers if layer.cluster is not None), None)
    weights = next((layer.weights for layer in layers if layer.weights is not None), None)
    # An outcome that the options rename is still one outcome.
    by_event = {str(c[-1]): (n, c) for layer in reversed(layers) for n, c in layer.survival.items()}
    roles = Named(cluster, weights, dict(by_event.values()) | dict(given.survival))
    if roles.columns:
        if private := [name for name, site in sites.items() if site.budget]:
            raise OptionError(
                f"{sites_named(private, 'has', 'have')} a privacy budget, whose guarantee is for "
                "one unweighted row. Leave out cluster=, weights= and survival=, and keep one row "
                "for each person, with the outcome at a fixed time."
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
    return study_name(name, matched, "cluster, weights or survival")


def _check(roles: Named, matched: Matched, sites: Sites) -> None:
    for names in (roles.columns, *roles.survival.values()):
        if twice := [name for name in names if names.count(name) > 1]:
            raise OptionError(f"Column {twice[0]!r} is given two roles. Give it one.")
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
        level = _event_level(flag, columns.get(flag))
        start = columns[times[0]] if len(times) > 1 else None
        outcomes.append(Survival(name, start, columns[times[-1]], columns[flag], level))
        text = f"{name!r} is the {outcomes[-1].meaning}. Other rows are censored."
        found.append(catalogue.NOTE.of(name, text))
    return Roles(columns.get(roles.cluster), columns.get(roles.weights), tuple(outcomes))


def _event_level(name: str, column: Column | None) -> int:
    """By R's rule for numbers: 1 among 0 and 1, and 2 among 1 and 2."""
    levels = column.levels if column else ()
    keys = [label_key(level) for level in levels]
    if set(keys) == {1, 2}:
        return keys.index(2)
    events = [key == 1 or bool(_EVENT_WORDS.fullmatch(str(key))) for key in keys]
    censored = [key == 0 or bool(_CENSORED_WORDS.fullmatch(str(key))) for key in keys]
    # Beside a lone 1, labels that were too rare to name may be either 0 or 2.
    alone = column is not None and len(keys) == 1 and not column.has_gaps
    if sum(events) == 1 and (alone or sum(censored) == len(keys) - 1 > 0):
        return events.index(True)
    raise SchemaError(
        f"Column {name!r} does not say plainly who had the event: its values are "
        f"{listed(levels) or 'too rare to be named'}. Use 0 for censored and 1 for the event, or "
        "give it levels = [0, 1] in a codebook, with aliases that map its values onto those."
    )
