"""Merges the sites' labels into one list of levels."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from operator import itemgetter
from typing import Any

import networkx as nx
import numpy as np

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import LimitError, listed
from fedextend.limits import MAX_INFERRED_LEVELS, MAX_LEVELS
from fedextend.protocol.codebook import Entry
from fedextend.protocol.spelling import Label, code_key, label_key, spelt_apart, told_by_spelling

Key = float | str
# By site: its labels of one column, and where they have an order, each one's place in it.
Labels = Mapping[str, Sequence[Label]]
Places = Mapping[str, Sequence[int]]


def sites_per_label(labels: Labels) -> Counter[Key]:
    """How many sites hold each label, however they spell it."""
    return Counter(key for held in labels.values() for key in set(map(label_key, held)))


def keeps_spelling(labels: Labels, entry: Entry) -> bool:
    """Whether a declared column has codes that only their spelling tells apart."""
    aliased = bool(told_by_spelling((), entry.aliases.items()))
    unmapped = ([c for c in held if str(c) not in entry.aliases] for held in labels.values())
    return entry.type == "categorical" and (aliased or any(map(spelt_apart, unmapped)))


def agree_levels(
    name: str, labels: Labels, entry: Entry, found: list[Caveat], whole: bool
) -> tuple[Label, ...]:
    """Sorted levels, each in the spelling that most sites use. Unless `whole`, sites hold more."""
    key_of = code_key if keeps_spelling(labels, entry) else label_key
    aliases = {key_of(alias): level for alias, level in entry.aliases.items()}
    missing = {label_key(label) for label in entry.missing}
    labels = {
        site: [
            aliases.get(key_of(label), label) for label in held if label_key(label) not in missing
        ]
        for site, held in labels.items()
    }
    # Counted by repr, since 1 and True are equal and yet are different spellings.
    votes = Counter(repr(label) for held in labels.values() for label in held)
    spellings: dict[Key, dict[str, Label]] = {}
    for label in itertools.chain(*labels.values()):
        spellings.setdefault(key_of(label), {})[repr(label)] = label
    if len(spellings) > MAX_LEVELS:
        raise LimitError(f"Column {name!r} has more than {MAX_LEVELS:,} levels. Exclude it.")
    levels = []
    for written in spellings.values():
        levels.append(written[max(written, key=lambda spelling: (votes[spelling], spelling))])
        if len(written) > 1:
            text = f"In column {name!r}, {listed(written.values())} were read as {levels[-1]!r}."
            found.append(catalogue.READING.of(name, text))
    if any(len(held) < len(levels) for held in labels.values()) or len(votes) > len(levels):
        _check_vocabularies(name, labels, entry, found, whole)
    return tuple(sorted(levels, key=_sorting_key))


def in_order(
    name: str, levels: tuple[Label, ...], labels: Labels, places: Places
) -> tuple[Label, ...] | Caveat:
    """The levels in the order that the sites give, or else by their value, or why neither works."""
    level_for = {label_key(level): level for level in levels}
    before = nx.DiGraph()
    place_of: dict[Key, int] = {}
    for site in sorted(places):
        keys = sorted(
            zip(map(label_key, labels[site]), places[site], strict=True), key=itemgetter(1)
        )
        ranked = {key: place for key, place in keys if key in level_for}
        place_of |= ranked
        nx.add_path(before, ranked)
    remedy = "List its levels in order in a codebook, or declare it categorical."
    if not nx.is_directed_acyclic_graph(before):
        text = f"Site {listed(sorted(places))} put the levels of {name!r} in different orders."
        return catalogue.DISAGREEMENT.of(name, f"{text} {remedy}", places)
    if len(before) == len(levels):
        ordered = nx.lexicographical_topological_sort(before, lambda k: (place_of[k], str(k)))
        return tuple(level_for[key] for key in ordered)
    if words := [level_for[k] for k in level_for if isinstance(k, str) and k not in before]:
        text = f"Column {name!r} is ordinal, but no site gives the place of {listed(words, 6)}."
        return catalogue.DISAGREEMENT.of(name, f"{text} {remedy}")
    return levels


def as_listed(
    name: str, levels: tuple[Label, ...], labels: Labels, places: Places, found: list[Caveat]
) -> tuple[Label, ...]:
    """Unordered levels as the sites' files list them, which settles the reference and the event."""
    orders = {
        site: tuple(labels[site][at] for at in np.argsort(places[site], kind="stable"))
        for site in places
    }
    first, *others = set(orders.values())
    if not others and list(map(repr, sorted(first, key=_sorting_key))) == list(map(repr, levels)):
        return levels if is_alphabetical(first) else first
    listing = {site: places[site] for site, order in orders.items() if not is_alphabetical(order)}
    placed = {label_key(label) for site in listing for label in labels[site]}
    known = tuple(level for level in levels if label_key(level) in placed)
    ranked = in_order(name, known, labels, listing) if known else ()
    if isinstance(ranked, Caveat):
        text = (
            f"Site {listed(ranked.sites)} list the levels of {name!r} in different orders, so they "
            "are sorted by alphabet. To choose the order, list them in a codebook."
        )
        found.append(catalogue.READING.of(name, text, ranked.sites))
        return levels
    return (*ranked, *(level for level in levels if label_key(level) not in placed))


def is_alphabetical(labels: Sequence[Label]) -> bool:
    """By either of the usual sorts, which differ on capitals."""
    words = [label for label in labels if isinstance(label_key(label), str)]
    return bool(words) and list(labels) in (
        sorted(labels, key=str),
        sorted(labels, key=_sorting_key),
    )


def _sorting_key(level: Label) -> tuple[bool, Key, str]:
    key = label_key(level)
    # A key such as "II" keeps its case, as a genotype's does, and must still follow "I".
    return isinstance(key, str), key.casefold() if isinstance(key, str) else key, str(level)


def _check_vocabularies(
    name: str, labels: Labels, entry: Entry, found: list[Caveat], whole: bool
) -> None:
    """Catch sites that code the same thing differently."""
    keys = {site: {label_key(label) for label in held} for site, held in labels.items() if held}
    union: set[Key] = set().union(*keys.values())
    numeric = {site: not any(isinstance(key, str) for key in held) for site, held in keys.items()}
    for first, second in itertools.combinations(keys, 2):
        if keys[first] & keys[second] or any(
            held & keys[first] and held & keys[second] for held in keys.values()
        ):
            continue
        both_vary = min(len(keys[first]), len(keys[second])) > 1
        if numeric[first] != numeric[second] or (both_vary and not numeric[first]):
            text = (
                f"Column {name!r} is {listed(labels[first], 6)} at site {first!r} but "
                f"{listed(labels[second], 6)} at site {second!r}. Map one to the other in a "
                f'codebook (codebook= or --codebook), as in [columns."{name}"] '
                'aliases = { "0" = "no", "1" = "yes" }, '
                "or list its levels there if they really differ."
            )
            found.append(catalogue.DISAGREEMENT.of(name, text, (first, second)))
            return
    if all(numeric.values()) and len(union) > MAX_INFERRED_LEVELS and entry.type is None:
        text = (
            f"Column {name!r} has few values at each site but {len(union)} in all, and was read as "
            "categorical. If it is a measurement, declare it continuous."
        )
        found.append(catalogue.READING.of(name, text))
    elif all(numeric.values()) and (shifted := _shifted_sites(keys)):
        first, second = shifted
        text = (
            f"Column {name!r} is {listed(labels[first])} at site {first!r} but "
            f"{listed(labels[second])} at site {second!r}. If those mean the same, recode one "
            "site's file: a codebook reads a code alike at all sites."
        )
        found.append(catalogue.OTHER_CODES.of(name, text, shifted))
    elif not whole:
        return
    elif (
        all(1 < len(held) < len(union) for held in keys.values())
        and len(set(map(len, keys.values()))) == 1
    ):
        text = (
            f"In column {name!r} the sites use different labels, which were read as {len(union)} "
            "levels. If some mean the same, map them in a codebook; if not, list them there."
        )
        found.append(catalogue.READING.of(name, text))
    elif len(keys) > 1 and not all(numeric.values()):
        _note_lone_labels(name, labels, found)


def _shifted_sites(keys: Mapping[str, set[Any]]) -> tuple[str, str] | None:
    """Two sites of which one counts from 0 and the other from 1, where none has all the codes."""
    most = max(map(len, keys.values()))
    from_zero, from_one = (
        [site for site in sorted(keys) if keys[site] == set(range(first, first + most))]
        for first in (0, 1)
    )
    return (from_zero[0], from_one[0]) if most > 1 and from_zero and from_one else None


def _note_lone_labels(name: str, labels: Labels, found: list[Caveat]) -> None:
    """A label at only one site may be a slip, above all a near miss or a word among numbers."""
    users = sites_per_label(labels)
    shared = [key for key, count in users.items() if count > 1 and isinstance(key, str)]
    for site, held in labels.items():
        if lone := [label for label in held if users[label_key(label)] == 1]:
            words = [key for key in map(label_key, lone) if isinstance(key, str)]
            # A word that is like several others is one of a series, such as stage 1, 2 and 3.
            nearest = [get_close_matches(word, shared, 2, 0.85) for word in words]
            likely = any(not shared or len(alike) == 1 for alike in nearest)
            text = (
                f"In column {name!r}, only site {site!r} has {listed(lone, 6)}. If that is a slip, "
                "mend it or map it in a codebook."
            )
            kind = catalogue.READING if likely else catalogue.NOTE
            found.append(kind.of(name, text, [site]))
