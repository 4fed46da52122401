"""What `check` asks a person to look at. Each hint may be no fault, so none stops a search."""

import contextlib
import math
import statistics
from collections.abc import Collection, Iterator

import numpy as np
from msgspec.structs import replace

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import PolicyError, SchemaError, listed, sites_named
from fedextend.federation.federation import Federation
from fedextend.federation.participation import Sizes, sizes_of
from fedextend.federation.quality import values
from fedextend.federation.quality.shapes import about_extremes, shapes_of
from fedextend.protocol.spelling import label_key

_HARDLY = 1 / 8
# A site with so many values of a column should have met most of its levels.
_ENOUGH_ROWS = 100


def review(federation: Federation, stops: Collection[Caveat]) -> Iterator[Caveat]:
    """Of the columns that neither `stops` nor a person has dealt with."""
    sizes, hints = sizes_of(federation), values.hints_of(federation)
    dealt_with = set(federation.agreement.checked).union(*(stop.variables for stop in stops))
    names = [name for name in federation.variables if name not in dealt_with]
    with contextlib.suppress(PolicyError, SchemaError):
        yield from _shapes(federation, names)
    for name in names:
        by_site = hints.get(name, {})
        if name in federation.levels:
            # As a level of its own, a code does no harm.
            for caveat in values.gap_codes(name, by_site):
                yield replace(caveat, kind=catalogue.HINT.name)
        for site, here, usual in values.far_sites(by_site):
            yield catalogue.HINT.of(name, values.about_unit(name, site, here[0], usual[0]), [site])
        if federation.types[name] != "unusable":
            yield from _hardly_recorded(name, federation, sizes)
            gaps = {code for hint in by_site.values() for code in hint.gap_codes}
            yield from _shorter_scales(name, gaps, federation, sizes)


def gaps_by_site(federation: Federation, name: str) -> dict[str, float]:
    """Upper bounds, for the sites that say and that lack over a sixteenth of the values."""
    shares = {}
    for site, described in federation.descriptions.items():
        profile = federation.profiles[name].get(site)
        if profile is None or profile.reading == "empty":
            shares[site] = 1.0
        elif (filled := described.capacity.filled.get(profile.name, 16)) < 15:
            shares[site] = 1 - filled / 16
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _shapes(federation: Federation, names: list[str]) -> Iterator[Caveat]:
    shapes = shapes_of(federation, map(federation.index_of, names))
    if skewed := [federation.schema.names[c] for c, shape in shapes.items() if shape.is_skewed]:
        text = (
            f"Column {listed(skewed)} is very skewed. FedBOSS and FedLRT put it on a log-like "
            "scale. Effects stay in its own units, where its largest values weigh most."
        )
        yield catalogue.NOTE(text, skewed)
    others = {column: shape for column, shape in shapes.items() if not shape.is_skewed}
    yield from about_extremes(federation.schema.names, others)


def _hardly_recorded(name: str, federation: Federation, sizes: Sizes) -> Iterator[Caveat]:
    filled = sizes.filled[:, federation.index_of(name)]
    hardly = (filled < _HARDLY) & (filled.max() >= _HARDLY)
    if sites := np.array(federation.roster)[hardly].tolist():
        text = (
            f"{sites_named(sites)} hardly recorded column {name!r}, or not at all, so its edges "
            "rest on the others. FedBOSS fills it in. Other methods use only the rows that have it."
        )
        yield catalogue.HINT.of(name, text, sites)


def _shorter_scales(
    name: str, gap_codes: set[float], federation: Federation, sizes: Sizes
) -> Iterator[Caveat]:
    """A site with many rows and at most half the levels that most others have."""
    labels = federation.agreement.labels.get(name)
    if not labels or not all(profile.numeric for profile in federation.profiles[name].values()):
        return
    rows = sizes.rows * sizes.filled[:, federation.index_of(name)]
    keys = {
        site: {float(label_key(label)) for label in labels[site]} - gap_codes
        for site, count in zip(federation.roster, rows, strict=True)
        if count >= _ENOUGH_ROWS
    }
    usual = math.ceil(statistics.median(map(len, keys.values()))) if keys else 0
    widest = max(keys.values(), key=len, default=set())
    for site, held in keys.items():
        if len(held) > 1 and 2 * len(held) <= (len(widest) if len(keys) == 2 else usual):
            ours, theirs = ([values.plain(key) for key in sorted(each)] for each in (held, widest))
            text = (
                f"Column {name!r} is {listed(ours)} at site {site!r} but {listed(theirs)} "
                "elsewhere. If the site uses a shorter scale, map the other levels onto it."
            )
            nearest = {str(k): min(ours, key=lambda v: abs(v - k)) for k in theirs if k not in ours}
            yield catalogue.HINT.of(name, text, [site], aliases=nearest)
