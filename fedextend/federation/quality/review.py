"""What `check` asks a person to look at. Each hint may be no fault, so none stops a search."""

import contextlib
import math
import statistics
from collections.abc import Iterator, Mapping

import numpy as np

from fedextend import catalogue
from fedextend.caveats import Caveat, how_to_exclude, of_kind
from fedextend.errors import PolicyError, SchemaError, listed, sites_named
from fedextend.federation.federation import Federation
from fedextend.federation.participation import Sizes, sizes_of
from fedextend.federation.quality.shapes import about_extremes, shapes_of
from fedextend.figures import number
from fedextend.protocol.messages import Hints, Inspect, Inspection
from fedextend.protocol.spelling import label_key

_HARDLY = 1 / 8
# A site with so many values of a column should have met most of its levels.
_ENOUGH_ROWS = 100
# Another unit moves a mean by at least this factor, and by so many spreads.
_UNIT_FACTOR, _UNIT_SPREADS = 1.5, 2


def review(federation: Federation) -> Iterator[Caveat]:
    sizes, hints = sizes_of(federation), _hints(federation)
    found = of_kind(
        federation.agreement.caveats, catalogue.UNUSABLE_COLUMN, catalogue.UNDECLARED_CLUSTER
    )
    ids = {name for caveat in found for name in caveat.variables}
    names = [name for name in federation.variables if name not in ids]
    # A code such as 999 explains a column's extremes, and has a better mend than a range.
    coded = {name for columns in hints.values() for name, hint in columns.items() if hint.gap_codes}
    with contextlib.suppress(PolicyError, SchemaError):
        yield from _shapes(federation, [name for name in names if name not in coded])
    for name in names:
        by_site = {site: columns[name] for site, columns in hints.items() if name in columns}
        yield from _codes(name, by_site)
        yield from _units(name, by_site)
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


def _hints(federation: Federation) -> dict[str, dict[str, Hints]]:
    """From the sites whose policies allow it."""
    able = [name for name, site in federation.descriptions.items() if not site.codebook]
    request, found = Inspect(federation.sender.encoded_schema), {}
    # A cell that cannot be read is reported with the missing values.
    with contextlib.suppress(PolicyError, SchemaError):
        for site, reply in federation.channel.ask(request, Inspection, sites=able) if able else ():
            found[site] = reply.columns
    return dict(sorted(found.items()))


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


def _codes(name: str, hints: Mapping[str, Hints]) -> Iterator[Caveat]:
    if sites := [site for site, hint in hints.items() if hint.gap_codes]:
        codes = sorted({_plain(code) for site in sites for code in hints[site].gap_codes})
        text = (
            f"{sites_named(sites, 'has', 'have')} {listed(codes)} in column {name!r}, well apart "
            "from the usual values. If that stands for a missing value, list it under 'missing'."
        )
        yield catalogue.HINT.of(name, text, sites, missing=codes)
    if 2 * sum(hint.looks_like_codes for hint in hints.values()) > len(hints):
        text = (
            f"Column {name!r} is read as a quantity, but looks like codes, such as postcodes or "
            "diagnoses. Are they categories? If so, declare that, and merge the rare ones."
        )
        yield catalogue.HINT.of(name, text, type="categorical")


def _units(name: str, hints: Mapping[str, Hints]) -> Iterator[Caveat]:
    known = {s: (hint.mean, hint.spread) for s, hint in hints.items() if hint.mean and hint.spread}
    for site, (mean, spread) in list(known.items())[: 1 if len(known) == 2 else None]:
        others = [figures for other, figures in known.items() if other != site]
        if not others:
            return
        # With its own mean counted, one odd site among three does not make the others look odd.
        usual = (
            others[0][0] if len(others) == 1 else statistics.median(m for m, _ in known.values())
        )
        narrow = min(spread, statistics.median(width for _, width in others))
        factor = abs(mean / usual) if usual else 1
        if max(factor, 1 / factor) >= _UNIT_FACTOR and abs(mean - usual) > _UNIT_SPREADS * narrow:
            text = (
                f"The mean of column {name!r} is about {number(mean, 2)} at site {site!r}, and "
                f"about {number(usual, 2)} elsewhere. If that is another unit, convert it in the "
                "site's file."
            )
            yield catalogue.HINT.of(name, text, [site])


def _hardly_recorded(name: str, federation: Federation, sizes: Sizes) -> Iterator[Caveat]:
    filled = sizes.filled[:, federation.index_of(name)]
    hardly = (filled < _HARDLY) & (filled.max() >= _HARDLY)
    if sites := np.array(federation.roster)[hardly].tolist():
        text = (
            f"{sites_named(sites)} hardly recorded column {name!r}, or not at all, so its edges "
            f"rest on the others. FedBOSS can use it all the same. {how_to_exclude(name)} for any "
            "other method."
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
            ours, theirs = ([_plain(key) for key in sorted(each)] for each in (held, widest))
            text = (
                f"Column {name!r} is {listed(ours)} at site {site!r} but {listed(theirs)} "
                "elsewhere. If the site uses a shorter scale, map the other levels onto it."
            )
            nearest = {str(k): min(ours, key=lambda v: abs(v - k)) for k in theirs if k not in ours}
            yield catalogue.HINT.of(name, text, [site], aliases=nearest)


def _plain(code: float) -> float:
    return int(code) if code.is_integer() else code
