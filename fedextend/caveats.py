"""The one type for all that is skipped, left out or in doubt, from reading a file to a fit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import pandas as pd

from fedextend.errors import FedExtendWarning, HeterogeneityWarning, listed, warn

_MOST_IN_A_MESSAGE = 12
_MOST_GROUPS = 20

Severity = Literal[
    "note",  # shown by `check` only
    "hint",  # may be no fault, so `check` asks a person
    "warning",  # said when the federation is made, and in every result
    "caution",  # may mislead a fit, and is said with it
    "stop",  # stops the fits that it would harm, until a person settles it
    "blocks",  # must be excluded or declared before a search
    "error",  # no schema can be agreed
]


# What a fit takes from a column: its ranks within a site, its levels, or its numbers.
Fit = Literal["ranks", "tables", "values"]


class Topic(NamedTuple):
    """A heading of the report, and what its reader is to conclude or ask for."""

    title: str
    conclusion: str


class Caveat(msgspec.Struct, frozen=True, omit_defaults=True):
    """One row of `caveats_`. The message names the columns or sites, and the remedy."""

    # A stored result may hold one that the catalogue no longer has.
    kind: str
    variables: tuple[str, ...]
    sites: tuple[str, ...]
    message: str
    # The codebook's entry for its column that would mend it, if one can.
    mend: dict[str, Any] | None = None

    @property
    def severity(self) -> Severity:
        return KINDS[self.kind].severity if self.kind in KINDS else "caution"

    def renamed(self, names: Mapping[str, str]) -> "Caveat":
        """Hidden names are digits, so each stands alone between two quotes, as a site's may."""
        real = {name: names[name] for name in self.variables}
        unclear = {name: real.pop(name) for name in self.sites if name in real}
        message = "'".join(real.get(part, part) for part in self.message.split("'"))
        message += "".join(f" Column {old!r} is {new!r}." for old, new in unclear.items())
        return Caveat(self.kind, tuple(names[name] for name in self.variables), self.sites, message)


class Kind(NamedTuple):
    """An entry of `catalogue.py`."""

    name: str
    topic: Topic | None
    meaning: str
    remedy: str
    severity: Severity
    # The fits that it stops, if they use one of its columns.
    harms: tuple[Fit, ...] = ()
    # Whether it stops them whichever columns they use.
    of_all_rows: bool = False

    def __call__(
        self, message: str, variables: Iterable[str] = (), sites: Iterable[str] = (), **mend: Any
    ) -> Caveat:
        return Caveat(self.name, tuple(variables), tuple(sites), message, mend or None)

    def of(self, column: str, message: str, sites: Iterable[str] = (), **mend: Any) -> Caveat:
        return self(message, [column], sorted(sites), **mend)

    def of_pairs(
        self,
        pairs: Iterable[tuple[int, int]],
        names: Sequence[str],
        opening: str,
        sites: Iterable[str] = (),
    ) -> list[Caveat]:
        """A caveat that lists the pairs after `opening`, or none if there is no pair."""
        left = sorted(set(pairs))
        if not left:
            return []
        variables = [names[node] for node in sorted({node for pair in left for node in pair})]
        groups: list[str] = []
        while left and len(groups) < _MOST_GROUPS:
            hub = Counter(node for pair in left for node in pair).most_common(1)[0][0]
            others = [names[sum(pair) - hub] for pair in left if hub in pair]
            groups.append(f"{names[hub]!r} with {listed(others, _MOST_GROUPS)}")
            left = [pair for pair in left if hub not in pair]
        rest = f"; and {len(left):,} more" if left else ""
        return [self(f"{opening} The pairs: {'; '.join(groups)}{rest}.", variables, sites)]


KINDS: dict[str, Kind] = {}


def kind(
    name: str, topic: Topic | None, meaning: str, remedy: str, severity: Severity = "caution"
) -> Kind:
    return KINDS.setdefault(name, Kind(name, topic, meaning, remedy, severity))


def stop(
    name: str,
    topic: Topic,
    meaning: str,
    remedy: str,
    harms: tuple[Fit, ...] = ("ranks", "tables", "values"),
    of_all_rows: bool = False,
) -> Kind:
    return KINDS.setdefault(name, Kind(name, topic, meaning, remedy, "stop", harms, of_all_rows))


def how_to_exclude(name: str) -> str:
    return f"Leave it out with exclude=[{name!r}] (--exclude)"


def of_kind(caveats: Iterable[Caveat], *kinds: Kind) -> list[Caveat]:
    names = {kind.name for kind in kinds}
    return [caveat for caveat in caveats if caveat.kind in names]


def in_one_message(caveats: Sequence[Caveat], where: str = "run 'fedextend check'") -> str:
    """A line for each, cut short. `where` tells how to see the rest."""
    lines = [caveat.message for caveat in caveats[:_MOST_IN_A_MESSAGE]]
    more = len(caveats) - len(lines)
    return "\n".join([*lines, f"And {more} more like these: {where}."] if more else lines)


def caveat_table(caveats: Iterable[Caveat]) -> pd.DataFrame:
    rows = [(c.kind, c.variables, c.sites, c.message) for c in caveats]
    return pd.DataFrame(rows, columns=["kind", "variables", "sites", "message"])


def warn_of(caveats: Sequence[Caveat]) -> None:
    """One warning for each class of warning, with a line for each caveat."""
    lines: dict[type[FedExtendWarning], list[str]] = {}
    for name in dict.fromkeys(caveat.kind for caveat in caveats):
        category = HeterogeneityWarning if name == "sites_differ" else FedExtendWarning
        alike = [caveat for caveat in caveats if caveat.kind == name]
        lines.setdefault(category, []).append(in_one_message(alike, "see caveats_"))
    for category, messages in lines.items():
        warn("\n".join(messages), category)
