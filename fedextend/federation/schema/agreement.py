"""The two rounds in which the sites agree one schema."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fedextend import catalogue
from fedextend.caveats import Caveat, of_kind
from fedextend.errors import LimitError, OptionError, PolicyError, SchemaError, listed
from fedextend.federation.channel import Channel
from fedextend.federation.quality.designs import flagged, undeclared
from fedextend.federation.quality.oddities import caveats_of, rating_scales
from fedextend.federation.schema import kinds, labels, matching, roles
from fedextend.federation.schema.captions import agree_captions
from fedextend.federation.schema.events import with_event_last
from fedextend.federation.schema.levels import Labels
from fedextend.federation.schema.matching import Matched, Sites
from fedextend.federation.schema.preparation import Bins, Preparation, declared
from fedextend.protocol.codebook import Caption, Entry, column_of, load_codebook
from fedextend.protocol.schema import MISSING_LEVEL, Column, Schema
from fedextend.protocol.spelling import alphabetical, label_key

_ROWS_TO_SHOW_CODES = 20


class Agreement(NamedTuple):
    schema: Schema
    # In the first site's order.
    profiles: Matched
    # All that was noticed on the way.
    caveats: list[Caveat]
    missing: str = "drop"
    bins: Bins = None
    # Each site's labels of the columns whose levels no codebook gave.
    labels: Mapping[str, Labels] = {}
    captions: Mapping[str, Caption] = {}
    # The columns and sites that a person has found right as they stand.
    checked: tuple[str, ...] = ()

    @property
    def cautions(self) -> list[Caveat]:
        """What would spoil a search over all the columns."""
        return [caveat for caveat in self.caveats if caveat.severity == "caution"]


def agree(channel: Channel, preparation: Preparation) -> Agreement:
    """Labels are asked for only once every site's profile says that a column is categorical."""
    sites = channel.describe()
    found = [
        catalogue.KINDS[kind](f"Site {name!r}: {text}.", sites=[name])
        for name, site in sites.items()
        for kind, text in site.notes
    ]
    everything = matching.match_columns(sites, found)
    books = [load_codebook(preparation.codebook), *(sites[site].roles for site in sorted(sites))]
    named = roles.declared(preparation.roles, books, everything, sites)
    checked = _checked(preparation.checked, books, named, everything, sites)
    entries = declared(preparation, everything, sites)
    roles.set_kinds(entries, named)
    matched = _wanted(everything, sites, preparation, named, found)
    columns = {name: _column(name, matched, entries[name], len(sites), found) for name in matched}
    cluster = named.holders.get("cluster", "")
    columns, listings = _labelled(channel, columns, matched, entries, cluster, found)
    if not columns:
        raise SchemaError(" ".join(c.message for c in found if listings.keys() & c.variables))
    labels.unnamed_as_gaps(channel, columns, listings, cluster, found)
    matched = {name: matched[name] for name in columns}
    cast = roles.roles_of(named, columns, found)
    columns = {name: column for name, column in columns.items() if name not in named.columns}
    for name, column in columns.items():
        if name in named.events or (name in listings and not column.ordered):
            columns[name] = with_event_last(column, named.events.get(name))
    site_labels = {name: listing.labels for name, listing in listings.items()}
    designs = list(undeclared(everything, columns, site_labels, cast, sites, checked))
    found += designs + _cautions(columns, matched, entries, sites, designs)
    found += _doubts_of_sites(matched, columns, sites)
    if cast.count or of_kind(designs, catalogue.UNDECLARED_COUNT):
        # Tables of counts list the same cells.
        found = [caveat for caveat in found if caveat.kind != catalogue.DUPLICATE_SITES.name]
    if cast.cluster:
        # Copies within a cluster count as one.
        found = [caveat for caveat in found if caveat.kind != catalogue.DUPLICATE_ROWS.name]
    found = [caveat for caveat in found if not _may_be_chance(caveat, sites)]
    found = unsettled(found, checked)
    if checked:
        text = f"A person has checked {listed(checked, len(checked))}, and found no fault."
        found.append(catalogue.CHECKED(text, [name for name in checked if name in columns]))

    columns |= {name: Column(name, "continuous", has_gaps=True) for name in named.survival}
    if not columns:
        raise OptionError("Every column has a role, which leaves no variable.")
    agreed = (with_gap_level(columns[name], preparation.missing) for name in alphabetical(columns))
    variables = roles.variables(matched, named)
    return Agreement(
        Schema(tuple(agreed), cast),
        variables,
        found,
        preparation.missing,
        preparation.bins,
        site_labels,
        agree_captions(matched | variables, sites, preparation.codebook),
        checked,
    )


def _may_be_chance(caveat: Caveat, sites: Sites) -> bool:
    """A handful of rows can lack a level, and so can the parts of one array, named X1 and on."""
    if caveat.kind != catalogue.OTHER_CODES.name:
        return False
    is_small = max(site.capacity.rows for site in sites.values()) < _ROWS_TO_SHOW_CODES
    return is_small or bool(re.fullmatch(r"X\d+", caveat.variables[0]))


def _checked(
    given: Collection[object],
    books: roles.Books,
    named: roles.Named,
    matched: Matched,
    sites: Sites,
) -> tuple[str, ...]:
    """In the study's spelling. An outcome stands for its columns."""
    stated = [name for book in books for name, entry in book.items() if entry.checked]
    names: set[str] = set()
    for name in map(str, [*given, *stated]):
        if name in named.survival:
            names.update(named.survival[name])
        elif name in sites or matching.is_unpinned(name, matched, sites):
            names.add(name)
        else:
            names.add(matching.study_name(name, matched, "checked"))
    return tuple(alphabetical(names))


def unsettled(caveats: list[Caveat], checked: Collection[str]) -> list[Caveat]:
    """Without the stops that a person's look has settled. Only a level can settle an event."""
    return [
        caveat
        for caveat in caveats
        if not can_be_checked(caveat) or set(checked).isdisjoint(caveat.variables or caveat.sites)
    ]


def can_be_checked(caveat: Caveat) -> bool:
    return caveat.severity == "stop" and not of_kind(
        [caveat], catalogue.UNCLEAR_EVENT, catalogue.ROWS_LOST
    )


def with_gap_level(column: Column, missing: str) -> Column:
    """If so chosen, make a missing value one more level of a column, which then has no order."""
    if not (missing == "category" and column.has_gaps and column.levels):
        return column
    levels = (*column.levels, MISSING_LEVEL)
    return replace(column, levels=levels, gap_level=True, has_gaps=False, ordered=False)


def _wanted(
    matched: Matched,
    sites: Sites,
    preparation: Preparation,
    cast: roles.Named,
    found: list[Caveat],
) -> Matched:
    """Without the excluded columns, or what was noticed of them."""
    named = [n for n in preparation.exclude if not matching.is_unpinned(n, matched, sites)]
    excluded = {matching.study_name(name, matched, "exclude") for name in named}
    # To give a column a role is to leave it out of the variables.
    excluded -= set(cast.columns)
    if len(excluded) == len(matched):
        raise OptionError("exclude leaves no column.")
    found[:] = [caveat for caveat in found if excluded.isdisjoint(caveat.variables)]
    matched = {name: profiles for name, profiles in matched.items() if name not in excluded}
    if preparation.all_columns:
        return matching.keep_all(matched, sites, found)
    return matching.keep_common(matched, sites, preparation.common_columns, found)


def _column(name: str, matched: Matched, entry: Entry, n_sites: int, found: list[Caveat]) -> Column:
    """As far as the profiles and the codebook settle it."""
    profiles = matched[name]
    kind, partial = kinds.agree_kind(name, profiles, entry.type, found), len(profiles) < n_sites
    has_gaps = (
        partial or bool(entry.missing) or any(profile.has_gaps for profile in profiles.values())
    )
    return replace(column_of(name, kind, entry.levels, entry, has_gaps), partial=partial)


def _labelled(
    channel: Channel,
    columns: dict[str, Column],
    matched: Matched,
    entries: Mapping[str, Entry],
    cluster: str,
    found: list[Caveat],
) -> tuple[dict[str, Column], dict[str, labels.Listing]]:
    """With their levels. An ID that repeats and has too many is set aside, to be declared."""
    read, noticed = dict(columns), list[Caveat]()
    try:
        listings = _listings(channel, read, matched, entries, cluster, noticed)
        for name, listing in listings.items():
            if column := labels.with_levels(read[name], listing, entries[name], noticed):
                read[name] = column
            else:
                del read[name]
    except (LimitError, PolicyError) as error:
        ids = [
            name
            for name in flagged(matched, channel.descriptions, "repeating_ids")
            if columns[name].kind == "categorical" and not entries[name].type
        ]
        if not ids or getattr(error, "rule", "max_levels") != "max_levels":
            raise
        for name in ids:
            columns[name] = replace(columns[name], kind="unusable")
            text = (
                f"Column {name!r} has too many labels to be a variable. Declare it as the cluster."
            )
            found.append(catalogue.UNUSABLE_COLUMN.of(name, text))
        return _labelled(channel, columns, matched, entries, cluster, found)
    found += noticed
    return read, listings


def _listings(
    channel: Channel,
    columns: dict[str, Column],
    matched: Matched,
    entries: Mapping[str, Entry],
    cluster: str,
    found: list[Caveat],
) -> dict[str, labels.Listing]:
    """Ask for the labels, and make continuous those columns that are counts at small sites."""
    sites = channel.descriptions
    doubtful = [
        name
        for name, column in columns.items()
        if column.kind == "categorical" and not entries[name].type
        if kinds.may_be_counts(matched[name], sites)
    ]
    # Under a policy such values are too rare to be listed, so the sites' word must do.
    listable = not any(
        site.capacity.min_cell > 1 or site.capacity.max_cells_per_row for site in sites.values()
    )
    asked = {name: column for name, column in columns.items() if listable or name not in doubtful}
    listings = labels.ask_labels(channel, asked, entries, cluster)
    for name in doubtful:
        if not listable or kinds.are_counts(listings[name].labels, sites):
            columns[name] = replace(columns[name], kind="continuous")
            text = (
                f"Column {name!r} has few values at each site, but they seldom repeat, so it is "
                "read as continuous. If they are codes, declare it categorical."
            )
            found.append(catalogue.NOTE.of(name, text))
            listings.pop(name, None)
    return listings


def _cautions(
    columns: Mapping[str, Column],
    matched: Matched,
    entries: Mapping[str, Entry],
    sites: Sites,
    designs: list[Caveat],
) -> list[Caveat]:
    # All that is fixed for a person follows from an ID, as an entry may from a time: no fault.
    columns = dict(columns)
    for caveat in designs:
        is_id = caveat.kind == catalogue.UNDECLARED_CLUSTER.name
        # Of a survival outcome's columns, the last two are its time and its event.
        for name in caveat.variables if is_id else caveat.variables[:-2]:
            columns.pop(name, None)
    matched = {name: matched[name] for name in columns}
    oddities = caveats_of(sites, matched, {name: column.levels for name, column in columns.items()})
    # A site that is constant in a column with codes for a gap most likely holds only such a code.
    coded = {(name,) for name in columns if entries[name].missing}
    kept = [odd for odd in oddities if odd.variables not in coded or len(odd.sites) == len(sites)]
    untyped = [
        column for n, column in columns.items() if not (entries[n].type or entries[n].levels)
    ]
    return kept + rating_scales(untyped, sites)


def _doubts_of_sites(
    matched: Matched, columns: Mapping[str, Column], sites: Sites
) -> Iterator[Caveat]:
    """Of the columns that sites name in their descriptions."""
    for name, profiles in matched.items():
        if at := [site for site, p in profiles.items() if p.name in sites[site].clipped]:
            yield about_clipping(name, at)
        column = columns.get(name)
        at = [site for site, p in profiles.items() if p.name in sites[site].na_in_doubt]
        if at and column and column.levels:
            settled = (*column.levels, *dict(column.aliases), *column.missing_labels)
            text = (
                f"In column {name!r}, NA may be a level, such as North America. If it is not, "
                'write missing = ["NA"] in place of these levels.'
            )
            if "na" not in map(label_key, settled):
                yield catalogue.NA_AS_LEVEL.of(name, text, at, levels=[*column.levels, "NA"])
        said = {site: sites[site].oddities for site in profiles}
        if at := [s for s, odd in said.items() if odd and profiles[s].name in odd.unopened]:
            text = (
                f"Checkbox {name!r} is 0 in incomplete forms at site {listed(at)}, and REDCap "
                "writes 0 for a form that nobody opened. Empty those cells in the file."
            )
            yield catalogue.UNOPENED_FORMS.of(name, text, at)


def about_clipping(name: str, sites: list[str]) -> Caveat:
    text = (
        f"At site {listed(sites)}, many values of {name!r} lie outside the codebook, and are "
        "clipped or read as missing. Ask the steward whether the site uses other units or codes."
    )
    return catalogue.CLIPPED.of(name, text, sites)
