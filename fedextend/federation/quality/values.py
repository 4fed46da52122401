"""Numbers that are not what they seem: typos, codes and other units, as the sites' hints show.

Typos. A site looks among the outer tenth of its distinct values for a gap over 3 times the span
inside it, which among positive values must also be a third of that span on a log scale. The fit
stops if the study's sums also show that a few rows hold the spread, beyond what skew explains.
Guarded sites are judged by the sums alone. Times have no such sums, and need a tenfold gap.

Units. A site has another unit if its mean and spread scale together from the middle site's, by a
factor of 1.5 or more, and no site lies between. The means must also be two spreads apart. A column
whose spread is half its mean or more, as with skew, needs a factor of 8. Where four columns or more
differ so, and not all at one site, the patients are taken to differ. Weights are on another scale
if a site's mean is 8 times the middle site's, or an eighth of it.
"""

import contextlib
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from fedextend import catalogue
from fedextend.caveats import Caveat, Fit, of_kind
from fedextend.errors import PolicyError, SchemaError, listed, sites_named
from fedextend.federation.federation import Federation
from fedextend.federation.quality.designs import is_entry
from fedextend.federation.quality.shapes import Shape, shapes_of
from fedextend.federation.schema.agreement import about_clipping
from fedextend.figures import number
from fedextend.protocol.messages import Hints, Inspect, Inspection
from fedextend.protocol.schema import Column

# For one column, by site.
SiteHints = Mapping[str, Hints]

# Another unit moves a mean by at least this factor, and by so many spreads.
_UNIT_FACTOR, _UNIT_SPREADS = 1.5, 2
# Skewed columns and weights differ between sites by large factors of their own.
_LARGE_FACTOR = 8
# Where so many columns differ between the sites, the patients do, and not the units.
_MANY_COLUMNS = 4


def hints_of(federation: Federation) -> dict[str, dict[str, Hints]]:
    """By column and site, from the sites whose policies allow it. They are asked once."""

    def fetch() -> dict[str, dict[str, Hints]]:
        sites = federation.descriptions.items()
        able = [s for s, said in sites if not said.codebook and "statistics" not in said.withheld]
        request, found = Inspect(federation.sender.encoded_schema), dict[str, dict[str, Hints]]()
        # The fit's own request meets the same refusal, and reports it.
        with contextlib.suppress(PolicyError, SchemaError):
            replies = dict(federation.channel.ask(request, Inspection, sites=able)) if able else {}
            for site in sorted(replies):
                for name, hint in replies[site].columns.items():
                    found.setdefault(name, {})[site] = hint
        return found

    return federation.memory.remember("hints", fetch)


def about_values(federation: Federation, columns: Sequence[Column], fit: Fit) -> list[Caveat]:
    """Plain categories have no values to doubt, so a fit of those alone asks the sites nothing."""
    roles, checked = federation.schema.roles, federation.agreement.checked
    # The values of a column that is yet to get its role are no measurements.
    kinds = (
        catalogue.UNDECLARED_CLUSTER,
        catalogue.UNDECLARED_WEIGHTS,
        catalogue.UNDECLARED_COUNT,
        catalogue.UNDECLARED_MATCHING,
    )
    passed = set(checked).union(
        *(c.variables for c in of_kind(federation.agreement.caveats, *kinds))
    )
    measured = {
        column.name: column
        for column in columns
        if column.kind == "continuous" or column.cuts or column.ordered
        if column.name not in passed and column not in (roles.cluster, roles.count, roles.matched)
    }
    hints = hints_of(federation) if measured else {}
    timed = {column.name for outcome in roles.survival for column in outcome.columns}
    designs = of_kind(federation.agreement.caveats, catalogue.UNDECLARED_SURVIVAL)
    timed.update(*(caveat.variables for caveat in designs))
    differing = federation.memory.remember("units", lambda: _in_other_units(hints)) if hints else {}
    found: list[Caveat] = []
    for name, column in measured.items():
        said = hints.get(name, {})
        found += _flagged(name, said)
        if column == roles.weights:
            found += _weights(name, said)
        else:
            found += gap_codes(
                name,
                _without_chance_zeros(federation, name, said),
                may_be_zero=name in timed or is_entry(name),
            )
            found += differing.get(name, [])
    if fit == "values":
        # A code or a unit explains a column's extremes, and a range would be the wrong mend.
        explained = {caveat.variables[0] for caveat in found}
        left = [n for n, c in measured.items() if n not in explained and c.kind == "continuous"]
        found += _strays(federation, left, hints)
    return found


def _without_chance_zeros(federation: Federation, name: str, hints: SiteHints) -> SiteHints:
    """Where an event is rare, a site may have only zeros by chance."""
    constant = of_kind(federation.agreement.caveats, catalogue.CONSTANT_AT_SITE)
    odd = {site for caveat in constant if name in caveat.variables for site in caveat.sites}
    profiles = federation.profiles.get(name, {})
    by_chance = {site for site, profile in profiles.items() if profile.constant} - odd
    return {s: hint for s, hint in hints.items() if s not in by_chance or any(hint.gap_codes)}


def gap_codes(name: str, hints: SiteHints, may_be_zero: bool = False) -> Iterator[Caveat]:
    held = {s: [c for c in hint.gap_codes if c or not may_be_zero] for s, hint in hints.items()}
    if sites := [site for site in held if held[site]]:
        codes = sorted({plain(code) for site in sites for code in held[site]})
        text = (
            f"{sites_named(sites, 'has', 'have')} {listed(codes)} in column {name!r}, well apart "
            "from the usual values. If that stands for a missing value, list it under 'missing'."
        )
        yield catalogue.MISSING_CODE.of(name, text, sites, missing=codes)


def _flagged(name: str, hints: SiteHints) -> Iterator[Caveat]:
    if 2 * sum(hint.looks_like_codes for hint in hints.values()) > len(hints):
        text = (
            f"Column {name!r} is read as a quantity, but looks like codes, such as regions or "
            "diagnoses. Are they categories? If so, declare that, and merge the rare ones."
        )
        yield catalogue.CODES_AS_NUMBERS.of(name, text, type="categorical")
    if sites := [site for site, hint in hints.items() if hint.clipped]:
        yield about_clipping(name, sites)
    if sites := [site for site, hint in hints.items() if hint.lacks_times]:
        text = (
            f"At site {listed(sites)}, whether {name!r} is missing depends on the event, and rows "
            "without a time are dropped. Give everyone a time in the file: to the event, or else "
            "to the last contact."
        )
        yield catalogue.MISSING_TIMES.of(name, text, sites)


def far_sites(hints: SiteHints) -> Iterator[tuple[str, tuple[float, float], tuple[float, float]]]:
    """Each site whose mean is far from the others', its mean and spread, and the usual ones."""
    known = {s: (hint.mean, hint.spread or 0) for s, hint in hints.items() if hint.mean}
    if len(known) < 2:
        return
    # The middle site's figures, so that one odd site among three does not make the others odd.
    usual = statistics.median_low(known.values())
    for site, (mean, spread) in known.items():
        factor = abs(mean / usual[0])
        is_far = abs(mean - usual[0]) > _UNIT_SPREADS * min(spread, usual[1])
        if is_far and not 1 / _UNIT_FACTOR < factor < _UNIT_FACTOR:
            yield site, (mean, spread), usual


def about_unit(name: str, site: str, mean: float, usual: float) -> str:
    return (
        f"The mean of column {name!r} is about {number(mean, 2)} at site {site!r}, and about "
        f"{number(usual, 2)} elsewhere. If that is another unit, convert it in the site's file."
    )


def _in_other_units(hints: Mapping[str, SiteHints]) -> dict[str, list[Caveat]]:
    found: dict[str, list[Caveat]] = {}
    for name, said in hints.items():
        for site, here, usual in far_sites(said):
            low, high = sorted([here, usual])
            # Sites that differ by degrees have other patients.
            between = (1.25 * low[0] < (hint.mean or 0) < high[0] / 1.25 for hint in said.values())
            if _is_rescaled(low, high) and not any(between):
                text = about_unit(name, site, here[0], usual[0])
                found.setdefault(name, []).append(catalogue.OTHER_UNIT.of(name, text, [site]))
    sites = {caveat.sites for caveats in found.values() for caveat in caveats}
    return {} if len(found) >= _MANY_COLUMNS and len(sites) > 1 else found


def _is_rescaled(low: tuple[float, float], high: tuple[float, float]) -> bool:
    """Another unit multiplies the spread as it does the mean. Other patients seldom do."""
    if min(*low, *high) <= 0:
        return False
    of_means, of_spreads = high[0] / low[0], high[1] / low[1]
    variation = max(low[1] / low[0], high[1] / high[0])
    least = _UNIT_FACTOR if variation < 0.5 else _LARGE_FACTOR
    # Fahrenheit has a zero of its own, and multiplies the mean by 2.7 but the spread by 1.8.
    in_step = (
        of_spreads > 1.3 and abs(math.log(of_spreads / of_means)) < math.log(least * 1.2) / 1.1
    )
    return of_means >= least and in_step


def _weights(name: str, hints: SiteHints) -> Iterator[Caveat]:
    for site, (mean, _), (usual, _) in far_sites(hints):
        if not 1 / _LARGE_FACTOR < mean / usual < _LARGE_FACTOR:
            text = f"{about_unit(name, site, mean, usual)} All sites' weights need one scale."
            yield catalogue.OTHER_WEIGHTS.of(name, text, [site])


def _strays(
    federation: Federation, names: list[str], hints: Mapping[str, SiteHints]
) -> Iterator[Caveat]:
    """A site sees a gap among its values, and the study's sums show that it matters.

    A guarded site gives no hints, and a time no such sums, so there the other must do.
    """
    grades = {n: max((h.strays for h in hints.get(n, {}).values()), default=0) for n in names}
    suspects = [name for name in names if grades[name] or federation.policies.are_guarded]
    indices = {n: federation.index_of(n) for n in suspects if n in federation.profiles}
    shapes: dict[int, Shape] = {}
    with contextlib.suppress(PolicyError, SchemaError):
        shapes = shapes_of(federation, indices.values())
    for name in suspects:
        shape, said = shapes.get(indices.get(name, -1)), hints.get(name, {})
        if shape.outruns_its_tail if shape else grades[name] > 1:
            sites = [site for site, hint in said.items() if hint.strays == grades[name] > 0]
            where = f" at site {listed(sites)}" if sites else ""
            text = (
                f"A few rows hold most of the spread of column {name!r}, and they alone can make "
                f"or hide an edge or an effect. Look for typos{where}, and mend them in the file."
            )
            yield catalogue.STRAY_VALUES.of(name, text, sites, **_range_for(shape, said))


def _range_for(shape: Shape | None, hints: SiteHints) -> dict[str, list[float]]:
    """None that would clip the usual values of a site."""
    if not shape or not 1e-300 < shape.deviation < 1e300:
        return {}
    low, high = shape.usual_range()
    means = [hint.mean for hint in hints.values() if hint.mean is not None and not hint.strays]
    return {"range": [low, high]} if all(low < mean < high for mean in means) else {}


def plain(code: float) -> float:
    return int(code) if code.is_integer() else code
