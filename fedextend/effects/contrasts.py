"""An exposure's slopes as comparisons, in the columns' units."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from fedextend.arrays import Reals
from fedextend.effects.parts import Contrast, Interval
from fedextend.figures import round_number
from fedextend.models.terms import Term
from fedextend.stats import curves
from fedextend.stats.covariance import Allowance
from fedextend.stats.families import Family

# The points of a curved exposure that are compared with its mean, in standard deviations.
_CURVE_POINTS = (-1.0, 1.0)
# The field of a `Contrast` that holds a slope.
_FIELDS = {
    "mean difference": "difference",
    "odds ratio": "odds_ratio",
    "rate ratio": "ratio",
    "hazard ratio": "ratio",
}


class Compared(Protocol):
    """What an exact model's `Design` and a `PrivateFit` both have."""

    @property
    def family(self) -> type[Family]: ...
    @property
    def terms(self) -> tuple[Term, ...]: ...
    @property
    def exposed(self) -> int: ...
    @property
    def units(self) -> Reals: ...
    @property
    def outcome_unit(self) -> float: ...


def _of_slope(
    design: Compared, slope: float, error: float, null: Any, unit: float
) -> dict[str, Interval]:
    """Its interval, under the name that it has in a `Contrast`."""
    interval = Interval.around(slope, error, null, unit, not design.family.is_least_squares)
    return {_FIELDS[design.family.slope_measure]: interval}


def contrasts_of(design: Compared, figures: Reals, allowance: Allowance) -> Iterator[Contrast]:
    """In the columns' units. Those without a standard error could not be estimated."""
    for place, (slope, difference, log_ratio) in enumerate(figures):
        if not (slope[1] and difference[1]):
            continue
        term, unit, null = design.terms[place], design.units[place], allowance.null(place)
        intervals = _of_slope(design, slope[0], slope[1], null, unit)
        if term.level is None:
            name = "per unit on average" if design.exposed > 1 else "per unit"
        else:
            name, unit = f"{term.level!r} against {term.reference!r}", 1
        if design.family.gives_risks:
            intervals["difference"] = Interval.around(difference[0], difference[1], null, unit)
            if term.level is not None:
                intervals["risk_ratio"] = Interval.around(log_ratio[0], log_ratio[1], null, 1, True)
        yield Contrast(name, level=term.level, **intervals)


def along_curve(
    design: Compared, slopes: Reals, spread: Reals, allowance: Allowance
) -> Iterator[Contrast]:
    """A mean slope can be nil where the curve is steep on both sides."""
    terms = design.terms[: design.exposed]
    mean, scale = terms[0].centre, terms[0].scale
    digits = 1 - int(np.floor(np.log10(scale)))
    for z in _CURVE_POINTS if terms[-1].is_curved else ():
        # Round values, so that the figure is for the very ones that it names.
        ends = np.round([mean + z * scale, mean], digits)
        rise = np.array([curves.term_of((ends - mean) / scale, -t.code) @ [1, -1] for t in terms])
        change, error = float(rise @ slopes), np.sqrt(rise @ spread @ rise)
        intervals = _of_slope(design, change, error, allowance.null(0), design.outcome_unit)
        yield Contrast(" against ".join(map(round_number, ends)), level=None, **intervals)
