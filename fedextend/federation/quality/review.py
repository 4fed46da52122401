"""What `check` asks a person to look at. Each doubt may be no fault, so none stops a search."""

import contextlib
import math
import statistics
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fedextend.errors import PolicyError, SchemaError, listed, sites_named
from fedextend.federation.federation import Federation
from fedextend.federation.planning import Sizes, sizes_of
from fedextend.federation.quality.findings import how_to_exclude
from fedextend.protocol import codec
from fedextend.protocol.messages import Hints, Inspect, Inspection, Levels, ListLevels
from fedextend.protocol.spelling import Label, label_key

_HARDLY = 1 / 8
# A site with so many values of a column should have met most of its levels.
_ENOUGH_ROWS = 100
# Another unit moves a mean by at least this factor, and by so many spreads.
_UNIT_FACTOR, _UNIT_SPREADS = 1.5, 2


class Doubt(NamedTuple):
    column: str
    text: str
    # The codebook's entry that mends it, if one can.
    mend: Mapping[str, Any] = {}


def review(federation: Federation) -> list[Doubt]:
    sizes, doubts = sizes_of(federation), []
    hints, labels = _hints(federation), _labels(federation)
    for name in federation.variables:
        own = {site: columns[name] for site, columns in hints.items() if name in columns}
        doubts += [*_codes(name, own), *_units(name, own)]
        if sizes is not None and federation.types[name] != "unusable":
            doubts += _hardly_recorded(name, federation, sizes)
            gaps = {code for hint in own.values() for code in hint.gap_codes}
            used = {s: set(map(_number, ls)) - gaps for s, ls in labels.get(name, {}).items()}
            doubts += _shorter_scales(name, used, federation, sizes)
    return doubts


def gaps_by_site(federation: Federation, name: str) -> dict[str, float]:
    """Upper bounds, for the sites that say and that lack over a sixteenth of the values."""
    shares = {}
    for site, described in federation.descriptions.items():
        profile = federation.profiles[name].get(site)
        if profile is None or profile.reading == "empty":
            shares[site] = 1.0
        elif (
            described.capacity and (filled := described.capacity.filled.get(profile.name, 16)) < 15
        ):
            shares[site] = 1 - filled / 16
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _hints(federation: Federation) -> dict[str, dict[str, Hints]]:
    """From the sites that know the request and whose policies allow it."""
    able = [s for s, own in federation.descriptions.items() if own.capacity and not own.codebook]
    request, found = Inspect(codec.encode_schema(federation.schema)), {}
    # A cell that cannot be read is reported with the gaps.
    with contextlib.suppress(PolicyError, SchemaError):
        for site, reply in federation.channel.ask(request, Inspection, sites=able) if able else ():
            found[site] = reply.columns
    return dict(sorted(found.items()))


def _labels(federation: Federation) -> dict[str, dict[str, tuple[Label, ...]]]:
    """Each site's labels of the columns whose levels came from the sites, and are numbers."""
    names = tuple(name for name in federation.agreement.listed if _is_numeric(federation, name))
    partial = any(column.partial for column in federation.schema.columns)
    replies = dict(federation.channel.ask(ListLevels(names, partial), Levels)) if names else {}
    return {
        name: {site: replies[site].labels[position] for site in federation.roster}
        for position, name in enumerate(names)
    }


def _is_numeric(federation: Federation, name: str) -> bool:
    return all(profile.numeric for profile in federation.profiles[name].values())


def _codes(name: str, hints: Mapping[str, Hints]) -> Iterator[Doubt]:
    if sites := [site for site, own in hints.items() if own.gap_codes]:
        codes = sorted({_plain(code) for site in sites for code in hints[site].gap_codes})
        text = (
            f"{sites_named(sites, 'has', 'have')} {listed(codes)} in column {name!r}, well apart "
            "from the usual values. If that stands for a gap, list it under 'missing'."
        )
        yield Doubt(name, text, {"missing": codes})
    if 2 * sum(own.looks_like_codes for own in hints.values()) > len(hints):
        text = (
            f"Column {name!r} is read as a quantity, but looks like codes, such as postcodes or "
            "diagnoses. Are they categories? If so, declare that, and merge the rare ones."
        )
        yield Doubt(name, text, {"type": "categorical"})


def _units(name: str, hints: Mapping[str, Hints]) -> Iterator[Doubt]:
    known = {s: (own.mean, own.spread) for s, own in hints.items() if own.mean and own.spread}
    for site, (mean, spread) in list(known.items())[: 1 if len(known) == 2 else None]:
        if not (others := [figures for other, figures in known.items() if other != site]):
            return
        # With its own mean counted, one odd site among three does not make the others look odd.
        usual = (
            others[0][0] if len(others) == 1 else statistics.median(m for m, _ in known.values())
        )
        narrow = min(spread, statistics.median(own for _, own in others))
        factor = abs(mean / usual) if usual else 1
        if max(factor, 1 / factor) >= _UNIT_FACTOR and abs(mean - usual) > _UNIT_SPREADS * narrow:
            text = (
                f"The mean of column {name!r} is about {mean:g} at site {site!r}, and about "
                f"{usual:g} elsewhere. If that is another unit, convert it in the site's file."
            )
            yield Doubt(name, text)


def _hardly_recorded(name: str, federation: Federation, sizes: Sizes) -> Iterator[Doubt]:
    filled = sizes.filled[:, federation.index_of(name)]
    hardly = (filled < _HARDLY) & (filled.max() >= _HARDLY)
    if sites := np.array(federation.roster)[hardly].tolist():
        text = (
            f"{sites_named(sites)} hardly recorded column {name!r}, or not at all, so its edges "
            f"rest on the others. FedBOSS can use it all the same. {how_to_exclude(name)} for any "
            "other method."
        )
        yield Doubt(name, text)


def _shorter_scales(
    name: str, used: Mapping[str, set[float]], federation: Federation, sizes: Sizes
) -> Iterator[Doubt]:
    """A site with many rows and at most half the levels that most others have."""
    rows = sizes.rows * sizes.filled[:, federation.index_of(name)]
    keys = {
        site: used[site]
        for site, count in zip(federation.roster, rows, strict=True)
        if count >= _ENOUGH_ROWS and site in used
    }
    usual = math.ceil(statistics.median(map(len, keys.values()))) if keys else 0
    widest = max(keys.values(), key=len, default=set())
    for site, own in keys.items():
        if len(own) > 1 and 2 * len(own) <= (len(widest) if len(keys) == 2 else usual):
            ours, theirs = ([_plain(key) for key in sorted(each)] for each in (own, widest))
            text = (
                f"Column {name!r} is {listed(ours)} at site {site!r} but {listed(theirs)} "
                "elsewhere. If the site uses a shorter scale, map the other levels onto it."
            )
            nearest = {str(k): min(ours, key=lambda v: abs(v - k)) for k in theirs if k not in ours}
            yield Doubt(name, text, {"aliases": nearest})


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number


def _number(label: Label) -> float:
    return float(label_key(label))
