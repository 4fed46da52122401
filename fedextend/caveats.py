"""What a fit skipped, left out or doubts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import pandas as pd

from fedextend.errors import FedExtendWarning, HeterogeneityWarning, listed, warn

_MOST_IN_A_WARNING = 12
_MOST_GROUPS = 20


class Caveat(msgspec.Struct, frozen=True):
    """One row of `caveats_`. The message names the columns or sites, and the remedy."""

    kind: str
    variables: tuple[str, ...]
    sites: tuple[str, ...]
    message: str

    def renamed(self, names: Mapping[str, str]) -> "Caveat":
        own = {name: names[name] for name in self.variables}
        # Hidden names are digits, so each stands alone between two quotes.
        parts = self.message.split("'")
        message = "'".join(own.get(part, part) for part in parts)
        return Caveat(self.kind, tuple(own.values()), self.sites, message)


def caveat_table(caveats: Iterable[Caveat]) -> pd.DataFrame:
    rows = [(own.kind, own.variables, own.sites, own.message) for own in caveats]
    return pd.DataFrame(rows, columns=["kind", "variables", "sites", "message"])


def warn_of(caveats: Iterable[Caveat]) -> None:
    """One warning for each class of warning, with a line for each caveat."""
    by_kind: dict[str, list[str]] = {}
    for caveat in caveats:
        by_kind.setdefault(caveat.kind, []).append(caveat.message)
    lines: dict[type[FedExtendWarning], list[str]] = {}
    for kind, messages in by_kind.items():
        if (more := len(messages) - _MOST_IN_A_WARNING) > 0:
            messages[_MOST_IN_A_WARNING:] = [f"And {more} more like these: see caveats_."]
        category = HeterogeneityWarning if kind == "sites_differ" else FedExtendWarning
        lines.setdefault(category, []).extend(messages)
    for category, messages in lines.items():
        warn("\n".join(messages), category)


def about_pairs(
    kind: str,
    pairs: Iterable[tuple[int, int]],
    names: Sequence[str],
    doubt: str,
    sites: Iterable[str] = (),
) -> list[Caveat]:
    """A caveat that lists the pairs after `doubt`, or none if there is no pair."""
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
    message = f"{doubt} The pairs: {'; '.join(groups)}{rest}."
    return [Caveat(kind, variables, tuple(sites), message)]
