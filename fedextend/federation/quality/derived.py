"""Decides which of the relations that single sites see among columns hold for the study."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import networkx as nx

from fedextend import catalogue
from fedextend.caveats import Caveat, how_to_exclude
from fedextend.errors import listed
from fedextend.federation.schema.matching import Matched
from fedextend.protocol.oddities import Oddities
from fedextend.protocol.spelling import alphabetical

Names = tuple[str, ...]
# The sites that show each relation.
Shown = dict[Names, set[str]]

# A smaller site may be unable to show a relation, so its silence is not held against one.
_ROWS_TO_OBJECT = 150
_SHARE_OF_ROWS = 0.75


def derived_columns(
    seen: Mapping[str, Oddities], rows: Mapping[str, int], matched: Matched
) -> Iterator[Caveat]:
    """One caveat for each family of copies, each sum and each set of dummies."""
    shown = _shown(seen, matched)
    copies = _copies(matched)
    linear = _upheld(shown["linear"], rows, matched)
    pairs: Shown = {names: sites for names, sites in linear.items() if len(names) == 2}
    follows = _upheld(shown["follows"], rows, matched)
    # Each sentence is about its first column. Of those that say the same, the first is kept.
    sentences = dict.fromkeys(copies, "duplicates {} at every site")
    for first, second in pairs:
        finer_last = (first, second) in follows and (second, first) not in follows
        pair = (first, second) if finer_last else (second, first)
        sentences.setdefault(pair, "is a rescaled or rounded copy of {}")
    for names in sorted(follows, reverse=True):
        both_ways = names[::-1] in follows
        sentences.setdefault(names, f"is a {'recoding' if both_ways else 'grouping'} of {{}}")
    families = groups_of(sentences)
    for family in families:
        text = _about_family(family, sentences)
        yield catalogue.DERIVED_COLUMN(text, family, _sites_of(family, copies, pairs, follows))

    sums = {names: sites for names, sites in linear.items() if len(names) > 2}
    exclusive = _upheld(shown["exclusive"], rows, matched)
    # Two dummies that add up to one have been named as copies.
    named = copies | pairs | follows
    dummies = {names: sites for names, sites in exclusive.items() if names not in named}
    dummies |= {
        names: sites
        for names, sites in sums.items()
        if names in shown["dummies"] and dummies.keys() & itertools.combinations(names, 2)
    }
    for names in groups_of(dummies):
        # Beside their variable, dummies have been named as its groupings.
        if any(set(names) <= set(family) for family in families):
            continue
        text = (
            f"Columns {listed(names)} are dummies of one variable, so they get edges to each "
            "other and can hide its true ones. Give that variable as one categorical column, and "
            f"leave them out with exclude={list(names)!r} (--exclude)."
        )
        yield catalogue.DERIVED_COLUMN(text, names, _sites_of(names, dummies))
    for names, sites in sums.items():
        if names not in dummies:
            text = (
                f"Each of the columns {listed(names)} is a weighted sum of the others, so they "
                "get edges to each other and hide their true ones. Choose the one that was "
                f"computed, say {names[-1]!r}. {how_to_exclude(names[-1])}."
            )
            yield catalogue.DERIVED_COLUMN(text, names, sorted(sites))


def groups_of(links: Iterable[Collection[str]]) -> list[Names]:
    """The sets of names that the links join, directly or through others."""
    groups = nx.utils.UnionFind()
    for link in links:
        groups.union(*link)
    return sorted(tuple(alphabetical(group)) for group in groups.to_sets())


def _about_family(family: Names, sentences: Mapping[Names, str]) -> str:
    """A sentence for each column but one, so that leaving them all out keeps that one."""
    parts: dict[str, str] = {}
    joined = nx.utils.UnionFind()
    for (name, source), sentence in sentences.items():
        if name in family and name not in parts and joined[name] != joined[source]:
            joined.union(name, source)
            parts[name] = (
                f"Column {name!r} {sentence.format(repr(source))}, so each hides the other's "
                f"edges. {how_to_exclude(name)}."
            )
    return " ".join(parts.values())


def _sites_of(group: Names, *parts: Shown) -> list[str]:
    shown = (sites for part in parts for names, sites in part.items() if names[0] in group)
    return sorted(set().union(*shown))


def _copies(matched: Matched) -> Shown:
    """The columns that repeat another, label for label, at every site. Profiles show these."""
    groups = defaultdict(list)
    for name, profiles in matched.items():
        if not all(profile.constant for profile in profiles.values()):
            groups[frozenset((s, p.copy_of or p.name) for s, p in profiles.items())].append(name)
    return {
        (name, first): set(matched[name]) for first, *copies in groups.values() for name in copies
    }


def _shown(seen: Mapping[str, Oddities], matched: Matched) -> dict[str, Shown]:
    """Each kind's relations under the study's names, without those that need an excluded column."""
    shown: dict[str, Shown] = defaultdict(lambda: defaultdict(set))
    for site, oddities in seen.items():
        if not oddities.relations:
            continue
        study = {profiles[site].name: n for n, profiles in matched.items() if site in profiles}
        sums = []
        found: list[tuple[str, Collection[str]]] = []
        for relation in oddities.relations:
            if relation.kind == "exclusive":
                found += [(relation.kind, p) for p in itertools.combinations(relation.columns, 2)]
            elif relation.kind != "follows":
                sums.append((relation.kind, frozenset(relation.columns)))
            elif len(relation.columns) == 2:
                found.append((relation.kind, relation.columns))
        for kind, columns in [*found, *_eliminated(sums, study)]:
            if len(set(columns)) > 1 and set(columns) <= study.keys():
                names = [study[column] for column in columns]
                key = tuple(names if kind == "follows" else alphabetical(names))
                shown[kind][key].add(site)
                if kind == "dummies":
                    shown["linear"][key].add(site)
    return shown


def _eliminated(
    sums: Iterable[tuple[str, frozenset[str]]], kept: Collection[str]
) -> list[tuple[str, frozenset[str]]]:
    """Two linear relations that share an excluded column give one without it."""
    left = list(sums)
    for gone in sorted({name for _, names in left for name in names if name not in kept}):
        holding = sorted((s for s in left if gone in s[1]), key=lambda s: len(s[1]))
        left = [s for s in left if gone not in s[1]]
        left += [(kind, (names | holding[0][1]) - {gone}) for kind, names in holding[1:]]
    return left


def _upheld(shown: Shown, rows: Mapping[str, int], matched: Matched) -> Shown:
    """The relations that hold for most rows of the sites that could have shown them."""
    upheld: Shown = {}
    wholes: list[Names] = []
    for names in sorted(shown, key=lambda names: (-len(names), names)):
        sites, silent = set(shown[names]), []
        for site in rows.keys() - sites:
            varying = tuple(
                n for n in names if site in matched[n] and not matched[n][site].constant
            )
            # A site that lacks a level of a set of dummies shows the rest of the set.
            if site in shown.get(varying, ()):
                sites.add(site)
            elif len(varying) > 1 or (varying and _is_filled(names, site, matched)):
                silent.append(rows[site])
        large = min(_ROWS_TO_OBJECT, max(rows[site] for site in sites) / 2)
        support, against = sum(rows[site] for site in sites), sum(n for n in silent if n >= large)
        is_part = any(set(names) < set(other) and sites <= upheld[other] for other in wholes)
        if support >= _SHARE_OF_ROWS * (support + against) and not is_part:
            upheld[names] = sites
            if len(names) > 2:
                wholes.append(names)
    return upheld


def _is_filled(names: Names, site: str, matched: Matched) -> bool:
    return all(site in matched[n] and matched[n][site].reading != "empty" for n in names)
