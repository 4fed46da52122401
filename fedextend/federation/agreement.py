"""The two rounds in which the sites agree one schema."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec

from fedextend import options
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, SchemaError
from fedextend.federation import kinds, matching
from fedextend.federation.channel import Channel
from fedextend.federation.codebook import CodebookSource, Entry, load_codebook
from fedextend.federation.findings import Finding
from fedextend.federation.levels import Labels, Places, agree_levels, in_order, rating_scales
from fedextend.federation.oddities import caveats_of
from fedextend.limits import MAX_LEVELS
from fedextend.protocol.messages import Levels, ListLevels
from fedextend.protocol.schema import MISSING_LEVEL, Column, Kind, Schema
from fedextend.protocol.spelling import Label, alphabetical, label_key

Types = str | Mapping[Any, str] | None
Bins = int | Mapping[Any, int] | None
_TYPES = ("categorical", "ordinal", "continuous")


@dataclass(frozen=True)
class Preparation:
    """The analyst's choices about the columns. See :func:`fedextend.federate`."""

    types: Types = None
    exclude: Collection[Any] = ()
    common_columns: bool = False
    codebook: CodebookSource = None
    missing: str = "drop"
    bins: Bins = None
    tolerant: bool = False
    all_columns: bool = False

    def __post_init__(self) -> None:
        if self.all_columns and self.common_columns:
            raise OptionError("Give all_columns or common_columns, not both.")
        options.one_of("missing", self.missing, ("drop", "category"))
        for kind in self.types.values() if isinstance(self.types, Mapping) else [self.types]:
            if kind is not None:
                options.one_of("types", kind, _TYPES)
        for count in self.bins.values() if isinstance(self.bins, Mapping) else [self.bins]:
            if count is not None:
                options.whole_number("bins", count, 2, MAX_LEVELS)
        if isinstance(self.exclude, str) or not isinstance(self.exclude, Collection):
            object.__setattr__(self, "exclude", [] if self.exclude is None else [self.exclude])

    def renamed(self, rename: Callable[[Any], str]) -> "Preparation":
        """The same choices with every column name passed through `rename`."""

        def by_column(choice: Any) -> Any:
            return (
                {rename(k): v for k, v in choice.items()} if isinstance(choice, Mapping) else choice
            )

        return replace(
            self,
            types=by_column(self.types),
            bins=by_column(self.bins),
            codebook=by_column(msgspec.to_builtins(load_codebook(self.codebook))),
            exclude=[rename(name) for name in self.exclude],
        )


class Agreement(NamedTuple):
    schema: Schema
    # In the first site's order.
    profiles: matching.Matched
    findings: list[Finding]
    # What would spoil a search over all the columns.
    cautions: list[Caveat]
    missing: str
    bins: Bins


def agree(channel: Channel, preparation: Preparation) -> Agreement:
    """Labels are asked for only once every site's profile says that a column is categorical."""
    descriptions = channel.describe()
    findings = [
        Finding("note" if note.startswith("read ") else "warning", None, f"Site {site!r}: {note}.")
        for site, description in descriptions.items()
        for note in description.notes
    ]
    matched = matching.match_columns(descriptions, findings)
    entries = _entries(matched, preparation)
    excluded = {matching.study_name(name, matched, "exclude") for name in preparation.exclude}
    if len(excluded) == len(matched):
        raise OptionError("exclude leaves no column.")
    matched = {name: profiles for name, profiles in matched.items() if name not in excluded}
    if preparation.all_columns:
        matched = matching.keep_all(matched, descriptions, findings)
    else:
        matched = matching.keep_common(matched, descriptions, preparation.common_columns, findings)
    partial = {name for name, profiles in matched.items() if len(profiles) < len(descriptions)}
    findings = [finding for finding in findings if finding.column not in excluded]

    agreed = {
        name: kinds.agree_kind(name, profiles, entries[name].type, findings)
        for name, profiles in matched.items()
    }
    unlisted = [
        name for name in matched if agreed[name] == "categorical" and not entries[name].levels
    ]
    levels = {name: entries[name].levels for name in matched}
    ordinal = {name for name in matched if entries[name].type == "ordinal"}
    for name, (labels, places) in _ask_labels(channel, unlisted, bool(partial)).items():
        levels[name] = agree_levels(name, labels, entries[name], findings)
        if not levels[name]:
            raise SchemaError(f"The codebook marks every value of {name!r} as missing.")
        if name in ordinal or (places and entries[name].type is None):
            try:
                levels[name] = in_order(name, levels[name], labels, places)
                ordinal.add(name)
            except SchemaError as error:
                # Unless it was declared ordinal, the column can still serve without an order.
                findings.append(
                    Finding("error" if name in ordinal else "warning", name, str(error))
                )
    cautions = caveats_of(
        {site: own.oddities for site, own in descriptions.items()},
        {site: own.capacity.rows if own.capacity else None for site, own in descriptions.items()},
        matched,
        levels,
    )
    # A site that is constant in a column with codes for a gap most likely holds only such a code.
    coded = {(name,) for name in matched if entries[name].missing}
    cautions = [
        caution
        for caution in cautions
        if not (caution.variables in coded and len(caution.sites) < len(descriptions))
    ]
    undeclared = {
        name: levels[name] for name in unlisted if not entries[name].type and name not in ordinal
    }
    cautions += rating_scales(undeclared, descriptions)
    findings += [Finding("caution", next(iter(c.variables), None), c.message) for c in cautions]

    columns = []
    for name in alphabetical(matched):
        has_gaps = bool(entries[name].missing) or any(p.has_gaps for p in matched[name].values())
        column = _column(
            name, agreed[name], levels[name], entries[name], has_gaps or name in partial
        )
        column = msgspec.structs.replace(
            column, ordered=name in ordinal and bool(column.levels), partial=name in partial
        )
        columns.append(with_gap_level(column) if preparation.missing == "category" else column)
    schema = Schema(tuple(columns))
    return Agreement(schema, matched, findings, cautions, preparation.missing, preparation.bins)


def with_gap_level(column: Column) -> Column:
    """Make a missing value one more level of a categorical column, which then has no order."""
    if not (column.has_gaps and column.levels):
        return column
    levels = (*column.levels, MISSING_LEVEL)
    return msgspec.structs.replace(
        column, levels=levels, gap_level=True, has_gaps=False, ordered=False
    )


def _entries(matched: matching.Matched, preparation: Preparation) -> dict[str, Entry]:
    """What is declared of each column: `types` by name, else the codebook, else `types` for all."""
    entries = dict.fromkeys(matched, Entry())
    for name, entry in load_codebook(preparation.codebook).items():
        entries[matching.study_name(name, matched, "The codebook")] = entry
    if isinstance(preparation.types, Mapping):
        types = {matching.study_name(n, matched, "types"): t for n, t in preparation.types.items()}
    else:
        types = {name: entry.type or preparation.types or "" for name, entry in entries.items()}
    for name, kind in types.items():
        if kind == "continuous":
            entries[name] = Entry("continuous", missing=entries[name].missing)
        elif kind:
            entries[name] = msgspec.structs.replace(entries[name], type=kind)
    return entries


def _ask_labels(
    channel: Channel, names: list[str], partial: bool
) -> dict[str, tuple[Labels, Places]]:
    if not names:
        return {}
    replies = dict(channel.ask(ListLevels(tuple(names), partial), Levels))
    return {
        name: (
            {site: replies[site].labels[position] for site in channel.sites},
            {site: own.places[name] for site, own in replies.items() if name in own.places},
        )
        for position, name in enumerate(names)
    }


def _column(
    name: str, kind: Kind, levels: tuple[Label, ...], entry: Entry, has_gaps: bool
) -> Column:
    level_for = {label_key(level): level for level in levels}
    aliases = tuple(
        (alias, level if level in levels else level_for[label_key(level)])
        for alias, level in entry.aliases.items()
        if label_key(level) in level_for
    )
    levels = levels if kind == "categorical" else ()
    return Column(name, kind, levels, has_gaps, aliases=aliases, missing_labels=entry.missing)
