"""Turns what the sites saw in their own tables into caveats about the study."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping

from fedextend import catalogue
from fedextend.caveats import Caveat, how_to_exclude
from fedextend.errors import listed
from fedextend.federation.quality.derived import derived_columns, groups_of
from fedextend.federation.schema.matching import Matched, Sites
from fedextend.limits import ROWS_PER_CELL
from fedextend.protocol.messages import Profile
from fedextend.protocol.oddities import Oddities
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import Label, alphabetical, label_key

_LEVELS_OF_A_SCALE = 5


def caveats_of(
    sites: Sites, matched: Matched, levels: Mapping[str, tuple[Label, ...]]
) -> list[Caveat]:
    """A guarded site sends no oddities, and speaks by its profiles alone."""
    seen = {site: said.oddities for site, said in sorted(sites.items()) if said.oddities}
    rows = {site: sites[site].capacity.rows for site in seen}
    return [
        *_constant_columns(seen, rows, matched, levels),
        *derived_columns(seen, rows, matched),
        *_duplicates(seen),
    ]


def rating_scales(columns: Iterable[Column], sites: Sites) -> list[Caveat]:
    """Columns of whole numbers with so many levels that, as plain categories, they hide edges."""
    rows = sum(site.capacity.rows for site in sites.values())
    names = tuple(
        name
        for name, levels in sorted((c.name, c.levels) for c in columns if not c.ordered)
        if len(levels) >= _LEVELS_OF_A_SCALE
        and rows < ROWS_PER_CELL * len(levels) ** 3
        and not any(isinstance(label_key(level), str) for level in levels)
    )
    kinds = "ordinal or continuous in types= (--ordinal, --continuous)"
    if any(site.capacity.max_cells_per_row for site in sites.values()):
        kinds = "continuous in types= (--continuous), which also keeps small sites in"
    text = (
        f"Column {listed(names)} holds whole numbers with many levels for so few rows, and as "
        "plain categories most of their edges will be missed. If they are scores or counts, "
        f"declare them {kinds}; if not, declare them categorical."
    )
    return [catalogue.MANY_LEVELS(text, names)] if names else []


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
        kind = catalogue.CONSTANT_COLUMN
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
                "its edges may be lost or may only reflect the site. If that value stands for a "
                "missing one, list it under 'missing' in a codebook."
            )
            kind = kind if levels.get(name) else catalogue.CONSTANT_AT_SITE
        if sites:
            yield kind.of(name, text, sites)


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


def _duplicates(seen: Mapping[str, Oddities]) -> Iterator[Caveat]:
    """Sites that hold the same table, and sites whose rows repeat."""

    def are_same(one: str, other: str) -> bool:
        tag = seen[one].pair_tags.get(other, seen[one].tag)
        return bool(tag) and tag == seen[other].pair_tags.get(one, seen[other].tag)

    for sites in groups_of(pair for pair in itertools.combinations(seen, 2) if are_same(*pair)):
        text = (
            f"Sites {listed(sites)} hold the same table. Its rows count more than once, which "
            "makes chance patterns look like edges. Keep only one of these sites, with "
            "without= (--without)."
        )
        yield catalogue.DUPLICATE_SITES(text, sites=sites)
    sites = tuple(site for site, oddities in seen.items() if oddities.repeats_rows)
    if sites:
        text = (
            f"Site {listed(sites)} has far more duplicated rows than chance gives, IDs aside. "
            "Each copy counts as new evidence, which makes chance patterns look like edges. "
            "Keep one row for each person."
        )
        yield catalogue.DUPLICATE_ROWS(text, sites=sites)
