"""The one type for all that is skipped, left out or in doubt, from reading a file to a fit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import pandas as pd

from fedextend.errors import FedExtendWarning, HeterogeneityWarning, listed, warn

_MOST_IN_A_MESSAGE = 12
_MOST_GROUPS = 20
# Any other kind is a "caution": it may mislead a search, and is said before one.
_SEVERITIES = {
    "note": "note",  # shown by `check` only
    "hint": "hint",  # may be no fault, so `check` asks a person
    "reading": "warning",  # said when the federation is made, and in every result
    "site_left_out": "warning",
    "unusable_column": "blocks",  # must be excluded or declared before a search
    "disagreement": "error",  # no schema can be agreed
}


class Caveat(msgspec.Struct, frozen=True, omit_defaults=True):
    """One row of `caveats_`. The message names the columns or sites, and the remedy."""

    kind: str
    variables: tuple[str, ...]
    sites: tuple[str, ...]
    message: str
    # The codebook's entry for its column that would mend it, if one can.
    mend: dict[str, Any] | None = None

    @property
    def severity(self) -> str:
        return _SEVERITIES.get(self.kind, "caution")

    def renamed(self, names: Mapping[str, str]) -> "Caveat":
        """Hidden names are digits, so each stands alone between two quotes, as a site's may."""
        own = {name: names[name] for name in self.variables}
        unclear = {name: own.pop(name) for name in self.sites if name in own}
        message = "'".join(own.get(part, part) for part in self.message.split("'"))
        message += "".join(f" Column {old!r} is {new!r}." for old, new in unclear.items())
        return Caveat(self.kind, tuple(names[name] for name in self.variables), self.sites, message)


def about_column(kind: str, name: str, text: str, sites: Iterable[str] = (), **mend: Any) -> Caveat:
    return Caveat(kind, (name,), tuple(sorted(sites)), text, mend or None)


def about_file(text: str, kind: str = "reading") -> Caveat:
    """At a site, which does not know its name. `text` goes after "Site 'name':"."""
    return Caveat(kind, (), (), text)


def how_to_exclude(name: str) -> str:
    return f"Leave it out with exclude=[{name!r}] (--exclude)"


def of_kind(caveats: Iterable[Caveat], *kinds: str) -> list[Caveat]:
    return [caveat for caveat in caveats if caveat.kind in kinds]


def in_one_message(caveats: Sequence[Caveat], where: str = "run 'fedextend check'") -> str:
    """A line for each, cut short. `where` tells how to see the rest."""
    lines = [caveat.message for caveat in caveats[:_MOST_IN_A_MESSAGE]]
    more = len(caveats) - len(lines)
    return "\n".join([*lines, f"And {more} more like these: {where}."] if more else lines)


def caveat_table(caveats: Iterable[Caveat]) -> pd.DataFrame:
    rows = [(own.kind, own.variables, own.sites, own.message) for own in caveats]
    return pd.DataFrame(rows, columns=["kind", "variables", "sites", "message"])


def warn_of(caveats: Sequence[Caveat]) -> None:
    """One warning for each class of warning, with a line for each caveat."""
    lines: dict[type[FedExtendWarning], list[str]] = {}
    for kind in dict.fromkeys(caveat.kind for caveat in caveats):
        category = HeterogeneityWarning if kind == "sites_differ" else FedExtendWarning
        message = in_one_message(of_kind(caveats, kind), "see caveats_")
        lines.setdefault(category, []).append(message)
    for category, messages in lines.items():
        warn("\n".join(messages), category)


def about_pairs(
    kind: str,
    pairs: Iterable[tuple[int, int]],
    names: Sequence[str],
    opening: str,
    sites: Iterable[str] = (),
) -> list[Caveat]:
    """A caveat that lists the pairs after `opening`, or none if there is no pair."""
    left = sorted(set(pairs))
    if not left:
        return []
    variables = tuple(names[node] for node in sorted({node for pair in left for node in pair}))
    groups: list[str] = []
    while left and len(groups) < _MOST_GROUPS:
        hub = Counter(node for pair in left for node in pair).most_common(1)[0][0]
        others = [names[sum(pair) - hub] for pair in left if hub in pair]
        groups.append(f"{names[hub]!r} with {listed(others, _MOST_GROUPS)}")
        left = [pair for pair in left if hub not in pair]
    rest = f"; and {len(left):,} more" if left else ""
    message = f"{opening} The pairs: {'; '.join(groups)}{rest}."
    return [Caveat(kind, variables, tuple(sites), message)]
