"""Turns what the sites saw in their own tables into caveats about the study."""

import itertools
import math
from collections.abc import Iterator, Mapping

from fedextend.caveats import Caveat
from fedextend.errors import listed
from fedextend.federation.quality.derived import derived_columns, groups_of
from fedextend.federation.quality.findings import how_to_exclude
from fedextend.federation.schema.matching import Matched
from fedextend.protocol.messages import Profile
from fedextend.protocol.oddities import Oddities
from fedextend.protocol.spelling import Label, alphabetical


def caveats_of(
    oddities: Mapping[str, Oddities | None],
    sizes: Mapping[str, int | None],
    matched: Matched,
    levels: Mapping[str, tuple[Label, ...]],
) -> list[Caveat]:
    """A site without oddities is too old to look for them, and speaks by its profiles alone."""
    seen = {site: own for site in sorted(oddities) if (own := oddities[site]) is not None}
    rows = {site: sizes.get(site) or 0 for site in seen}
    return [
        *_constant_columns(seen, rows, matched, levels),
        *derived_columns(seen, rows, matched),
        *_duplicate_sites(seen),
        *_duplicate_rows(seen),
    ]


def _constant_columns(
    seen: Mapping[str, Oddities],
    rows: Mapping[str, int],
    matched: Matched,
    levels: Mapping[str, tuple[Label, ...]],
) -> Iterator[Caveat]:
    beyond_chance = 10 + math.log(max(len(matched) * len(seen), 1))
    for name in alphabetical(matched):
        profiles = {site: p for site, p in matched[name].items() if p.reading != "empty"}
        sites = sorted(site for site, profile in profiles.items() if profile.constant)
        if len(levels.get(name, ())) == 1:
            sites, remedy = sorted(matched[name]), how_to_exclude(name)
            text = f"Column {name!r} is constant at every site, so it gets no edge. {remedy}."
        elif not sites:
            continue
        elif len(sites) == len(profiles):
            text = (
                f"Column {name!r} is constant within every site. Its effects cannot be told from "
                f"other differences between the sites. {how_to_exclude(name)}."
            )
        else:
            surprises = _surprises(profiles, seen, rows)
            sites = [site for site in sites if surprises.get(site, 0) >= beyond_chance]
            text = (
                f"Column {name!r} is constant at site {listed(sites)} but varies elsewhere, so "
                "its edges may be lost or may only reflect the site. "
                f"{how_to_exclude(name)}, or, if the value stands for a gap, list it under "
                "'missing' in a codebook."
            )
        if sites:
            yield Caveat("constant_column", (name,), tuple(sites), text)


def _surprises(
    profiles: Mapping[str, Profile], seen: Mapping[str, Oddities], rows: Mapping[str, int]
) -> dict[str, float]:
    """Minus the log of the chance that a site is constant, were it like those that vary."""
    names = {site: profile.name for site, profile in profiles.items() if site in seen}
    varying = [site for site in names if not profiles[site].constant]
    off_mode = sum(rows[s] * 2 ** -seen[s].varied.get(names[s], math.inf) for s in varying)
    share = min(off_mode / max(sum(rows[site] for site in varying), 1), 0.5)
    return {
        site: -math.log1p(-share) * rows[site] / 2 ** seen[site].filled.get(name, 0)
        for site, name in names.items()
    }


def _duplicate_sites(seen: Mapping[str, Oddities]) -> Iterator[Caveat]:
    def are_same(one: str, other: str) -> bool:
        tag = seen[one].pair_tags.get(other, seen[one].tag)
        return bool(tag) and tag == seen[other].pair_tags.get(one, seen[other].tag)

    for sites in groups_of(pair for pair in itertools.combinations(seen, 2) if are_same(*pair)):
        text = (
            f"Sites {listed(sites)} hold the same table. Its rows count more than once, which "
            "makes chance patterns look like edges. Keep only one of these sites."
        )
        yield Caveat("duplicate_sites", (), sites, text)


def _duplicate_rows(seen: Mapping[str, Oddities]) -> Iterator[Caveat]:
    if sites := tuple(site for site, own in seen.items() if own.repeats_rows):
        text = (
            f"Site {listed(sites)} has far more duplicated rows than chance gives, IDs aside. "
            "Each copy counts as new evidence, which makes chance patterns look like edges. "
            "Keep one row for each person."
        )
        yield Caveat("duplicate_rows", (), sites, text)
