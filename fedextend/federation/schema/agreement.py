"""The two rounds in which the sites agree one schema."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import msgspec

from fedextend import options
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, PolicyError, SchemaError, SiteError, listed, sites_named
from fedextend.federation.channel import Channel
from fedextend.federation.quality.findings import Finding
from fedextend.federation.quality.oddities import caveats_of
from fedextend.federation.schema import codes, kinds, matching, unnamed
from fedextend.federation.schema.levels import Labels, Places, agree_levels, in_order, rating_scales
from fedextend.limits import MAX_LEVELS
from fedextend.protocol.codebook import CodebookSource, Entry, column_of, load_codebook, with_cuts
from fedextend.protocol.messages import Description, Levels, ListLevels
from fedextend.protocol.schema import MISSING_LEVEL, Column, Schema
from fedextend.protocol.spelling import alphabetical, name_key

Types = str | Mapping[Any, str] | None
Bins = int | Mapping[Any, int | Sequence[float]] | None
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
        if isinstance(self.bins, Mapping):
            object.__setattr__(self, "bins", {n: _checked_bins(b) for n, b in self.bins.items()})
        elif self.bins is not None:
            options.whole_number("bins", self.bins, 2, MAX_LEVELS)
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


def _checked_bins(bins: Any) -> int | list[float]:
    """A number of bins, or the points at which to cut."""
    if isinstance(bins, str) or not isinstance(bins, Iterable):
        return options.whole_number("bins", bins, 2, MAX_LEVELS)
    points = list(bins)
    if not points or not all(isinstance(point, Real) for point in points):
        raise OptionError(f"The cut points in bins must be one number or more; got {bins!r}.")
    return [float(point) for point in points]


class Agreement(NamedTuple):
    schema: Schema
    # In the first site's order.
    profiles: matching.Matched
    findings: list[Finding]
    # What would spoil a search over all the columns.
    cautions: list[Caveat]
    missing: str
    bins: Bins
    # The columns whose levels the sites listed, since no codebook did.
    listed: tuple[str, ...] = ()


def agree(channel: Channel, preparation: Preparation) -> Agreement:
    """Labels are asked for only once every site's profile says that a column is categorical."""
    descriptions = channel.describe()
    findings = [
        Finding("note" if note.startswith("read ") else "warning", None, f"Site {site!r}: {note}.")
        for site, description in descriptions.items()
        for note in description.notes
    ]
    matched = matching.match_columns(descriptions, findings)
    entries = _entries(matched, preparation, descriptions)
    pinned = any(own.codebook for own in descriptions.values())
    # A guarded site has left out all that its codebook does not list.
    known = set(map(name_key, matched))
    named = [name for name in preparation.exclude if not pinned or name_key(str(name)) in known]
    excluded = {matching.study_name(name, matched, "exclude") for name in named}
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
    # The columns in which a site may hold a rare label that is not among the levels.
    doubted = {name for name in matched if levels[name] and not entries[name].cuts}
    spelt = [name for name in unlisted if entries[name].type == "categorical"]
    asked = _ask_labels(channel, unlisted, bool(partial), spelt)
    for name, (labels, spellings, places, whole) in asked.items():
        labels = codes.labels_to_use(name, labels, spellings, entries[name], findings)
        levels[name] = agree_levels(name, labels, entries[name], findings, whole)
        if not levels[name] and whole:
            raise SchemaError(f"The codebook marks every value of {name!r} as missing.")
        if not levels[name]:
            findings.append(unnamed.wholly(name))
            del matched[name]
            continue
        if not whole:
            doubted.add(name)
        if name in ordinal or (places and entries[name].type is None):
            try:
                levels[name] = in_order(name, levels[name], labels, places)
                ordinal.add(name)
            except SchemaError as error:
                # Unless it was declared ordinal, the column can still serve without an order.
                findings.append(
                    Finding("error" if name in ordinal else "warning", name, str(error))
                )
    if not matched:
        raise SchemaError(" ".join(found.text for found in findings if found.column in unlisted))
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
        name: levels[name]
        for name in unlisted
        if name in matched and not entries[name].type and name not in ordinal
    }
    cautions += rating_scales(undeclared, descriptions)
    findings += [Finding("caution", next(iter(c.variables), None), c.message) for c in cautions]

    columns = []
    for name in alphabetical(matched):
        has_gaps = bool(entries[name].missing) or any(p.has_gaps for p in matched[name].values())
        column = column_of(
            name, agreed[name], levels[name], entries[name], has_gaps or name in partial
        )
        column = msgspec.structs.replace(
            column, ordered=name in ordinal and bool(column.levels), partial=name in partial
        )
        columns.append(column)
    columns = unnamed.as_gaps(channel, columns, doubted, findings)
    _require_clipping(columns, descriptions)
    codes.require_spelling(columns, descriptions)
    category = preparation.missing == "category"
    schema = Schema(tuple(with_gap_level(column) if category else column for column in columns))
    return Agreement(
        schema, matched, findings, cautions, preparation.missing, preparation.bins, tuple(unlisted)
    )


def with_gap_level(column: Column) -> Column:
    """Make a missing value one more level of a categorical column, which then has no order."""
    if not (column.has_gaps and column.levels):
        return column
    levels = (*column.levels, MISSING_LEVEL)
    return msgspec.structs.replace(
        column, levels=levels, gap_level=True, has_gaps=False, ordered=False
    )


def _require_clipping(columns: list[Column], descriptions: Mapping[str, Description]) -> None:
    ranged = [column.name for column in columns if column.range and column.cuts is None]
    if ranged and (old := [site for site, own in descriptions.items() if own.capacity is None]):
        raise SiteError(
            f"{sites_named(old, 'runs', 'run')} a release of fedextend that is too old to clip "
            f"column {listed(ranged)}. Ask for an upgrade, or take the range out of the codebook."
        )


def _entries(
    matched: matching.Matched, preparation: Preparation, descriptions: Mapping[str, Description]
) -> dict[str, Entry]:
    """What is declared of each column: `bins` and `types` by name, else the analyst's codebook,
    else the one that a site has pinned, else `types` for all."""
    entries, known = dict.fromkeys(matched, Entry()), set(map(name_key, matched))
    codebook = load_codebook(preparation.codebook)
    for site, own in sorted(descriptions.items()):
        pinned = set(map(name_key, own.codebook))
        if pinned and (
            others := [name for name in codebook if name_key(name) not in pinned | known]
        ):
            text = f"its pinned codebook has no column {listed(others)}. Leave codebook= out."
            raise PolicyError(
                f"Site {site!r} refused under its rule codebook: {text}", "codebook", site=site
            )
        for name in (name for name in own.codebook if name_key(name) in known):
            entries[matching.study_name(name, matched, "The codebook")] = own.codebook[name]
    # A pinned column may be one that no site offers.
    absent = {name_key(name) for own in descriptions.values() for name in own.codebook} - known
    for name, entry in codebook.items():
        if name_key(name) not in absent:
            entries[matching.study_name(name, matched, "The codebook")] = entry
    if isinstance(preparation.types, Mapping):
        types = {matching.study_name(n, matched, "types"): t for n, t in preparation.types.items()}
    else:
        types = {name: entry.type or preparation.types or "" for name, entry in entries.items()}
    for name, kind in types.items():
        if kind == "continuous":
            entries[name] = Entry(
                "continuous", missing=entries[name].missing, range=entries[name].range
            )
        elif kind:
            bounds = entries[name].range if entries[name].cuts else None
            entries[name] = msgspec.structs.replace(entries[name], type=kind, range=bounds)
    for given, cuts in preparation.bins.items() if isinstance(preparation.bins, Mapping) else ():
        if not isinstance(cuts, int):
            name = matching.study_name(given, matched, "bins")
            if tuple(cuts) != entries[name].cuts:
                entries[name] = with_cuts(name, entries[name], tuple(cuts))
    return entries


def _ask_labels(
    channel: Channel, names: list[str], partial: bool, spelt: list[str]
) -> dict[str, tuple[Labels, Labels, Places, bool]]:
    """For each column: the labels, their spellings and places, and whether that is all."""
    if not names:
        return {}
    replies = dict(channel.ask(ListLevels(tuple(names), partial, spelt=tuple(spelt)), Levels))
    return {
        name: (
            {site: replies[site].labels[position] for site in channel.sites},
            {site: own.spellings[name] for site, own in replies.items() if name in own.spellings},
            {site: own.places[name] for site, own in replies.items() if name in own.places},
            not any(name in own.withheld for own in replies.values()),
        )
        for position, name in enumerate(names)
    }
