"""Asks the sites for their labels, and deals with those that are codes or too rare to name."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import SchemaError, listed, sites_named
from fedextend.federation.channel import Channel
from fedextend.federation.schema.levels import (
    Labels,
    Places,
    agree_levels,
    as_listed,
    in_order,
    is_alphabetical,
    keeps_spelling,
)
from fedextend.protocol.codebook import Entry, column_of
from fedextend.protocol.messages import Levels, ListLevels
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import spelt_apart


class Listing(NamedTuple):
    """What the sites say of one column's labels. Unless `whole`, they hold rarer ones too."""

    labels: Labels
    spellings: Labels
    places: Places
    whole: bool
    sequences: Places


def ask_labels(
    channel: Channel, columns: Mapping[str, Column], entries: Mapping[str, Entry], cluster: str
) -> dict[str, Listing]:
    """Of the categorical columns that have no levels yet."""
    names = tuple(
        n for n, column in columns.items() if column.kind == "categorical" and not column.levels
    )
    spelt = tuple(name for name in names if entries[name].type == "categorical")
    partial = any(column.partial for column in columns.values())
    request = ListLevels(names, partial, spelt=spelt, cluster=cluster)
    replies = dict(channel.ask(request, Levels)) if names else {}
    return {
        name: Listing(
            {site: replies[site].labels[position] for site in channel.sites},
            {
                site: reply.spellings[name]
                for site, reply in replies.items()
                if name in reply.spellings
            },
            {site: reply.places[name] for site, reply in replies.items() if name in reply.places},
            not any(name in reply.withheld for reply in replies.values()),
            {
                site: reply.sequences[name]
                for site, reply in replies.items()
                if name in reply.sequences
            },
        )
        for position, name in enumerate(names)
    }


def with_levels(
    column: Column, listing: Listing, entry: Entry, found: list[Caveat]
) -> Column | None:
    """None if no site can name any of its labels."""
    name, ordered = column.name, entry.type == "ordinal"
    labels = _as_spelt(name, listing, entry, found)
    levels = agree_levels(name, labels, entry, found, listing.whole)
    if not levels and listing.whole:
        raise SchemaError(f"The codebook marks every value of {name!r} as missing.")
    if not levels:
        text = (
            f"Column {name!r} is left out: all its labels are too rare to be named, under the rule "
            "min_cell, so they are read as missing. Unless it is free text, list its levels in a "
            "codebook."
        )
        found.append(catalogue.READING.of(name, text))
        return None
    if ordered or (listing.places and entry.type is None):
        ranked = in_order(name, levels, labels, listing.places or listing.sequences)
        if isinstance(ranked, Caveat):
            # Unless it was declared ordinal, the column can still serve without an order.
            found.append(ranked if ordered else replace(ranked, kind="reading"))
        else:
            levels, ordered = ranked, True
            # pandas and Stata sort the labels that nobody has put in order.
            if not listing.places and len(levels) > 2 and is_alphabetical(levels):
                text = (
                    f"Column {name!r} is ordinal in the order {listed(levels, 8)}, which is "
                    "alphabetical. If that is not its true order, list its levels in a codebook."
                )
                found.append(catalogue.READING.of(name, text))
    elif places := {**listing.sequences, **listing.places}:
        levels = as_listed(name, levels, listing.labels, places, found)
    agreed = column_of(name, column.kind, levels, entry, column.has_gaps)
    return replace(agreed, ordered=ordered, partial=column.partial)


def _as_spelt(name: str, listing: Listing, entry: Entry, found: list[Caveat]) -> Labels:
    """The spellings if they tell codes apart at some site. Otherwise 1 and 1.0 are one level."""
    written = {**listing.labels, **listing.spellings}
    groups = spelt_apart(itertools.chain(*written.values()))
    if keeps_spelling(written, entry) and groups:
        text = (
            f"In column {name!r}, {listed(next(iter(groups.values())))} and the like are different "
            "codes. If they are one, map them in a codebook."
        )
        typed = [site for site, held in written.items() if set(map(type, held)) - {str}]
        if typed:
            text += f" Site {listed(typed)} gave numbers, which count as their shortest spelling."
        found.append(catalogue.READING.of(name, text, typed))
        return written
    fractions = [texts for number, texts in groups.items() if number % 1]
    if fractions and listing.spellings:
        text = (
            f"In column {name!r}, {listed(fractions[0])} at different sites were read as one "
            "level. If they are different codes, list them as text in a codebook's levels."
        )
        found.append(catalogue.READING.of(name, text))
    return listing.labels


def unnamed_as_gaps(
    channel: Channel,
    columns: dict[str, Column],
    listings: Mapping[str, Listing],
    cluster: str,
    found: list[Caveat],
) -> None:
    """Ask which columns have rare labels outside the agreed levels, and mark their gaps."""
    whole = {name for name, listing in listings.items() if listing.whole}
    asked = tuple(
        column
        for column in columns.values()
        if column.levels and not column.cuts and column.name not in whole
    )
    described = channel.descriptions.items()
    sites = [site for site, said in described if said.capacity.min_cell > 1 and not said.codebook]
    if not (asked and sites):
        return
    request = ListLevels(tuple(column.name for column in asked), agreed=asked, cluster=cluster)
    replies = dict(channel.ask(request, Levels, sites=sites))
    for name in request.names:
        if holders := [site for site in sites if name in replies[site].withheld]:
            text = (
                f"{sites_named(holders, 'has', 'have')} labels in column {name!r} that are too "
                "rare to be named, under the rule min_cell. They are read as missing. To keep "
                "them, list them in a codebook as levels or aliases."
            )
            found.append(catalogue.READING.of(name, text, holders))
            columns[name] = replace(columns[name], has_gaps=True)
