"""The figures that an effect is made of."""

import math
from typing import Any, Literal

import msgspec
import numpy as np
from scipy import stats

from fedextend.figures import number
from fedextend.protocol.queries import Target
from fedextend.protocol.spelling import Label

Names = tuple[str, ...]
Status = Literal["estimated", "no path", "open", "not identified"]
# Overlap fails if more of the rows than this could hardly have had one of the levels.
MOST_SCARCE = 0.05


class Interval(msgspec.Struct, frozen=True):
    """An estimate, its 95% interval, and the p-value of no effect."""

    estimate: float
    low: float
    high: float
    pvalue: float

    @classmethod
    def around(
        cls, estimate: float, error: float, null: Any, unit: float, is_ratio: bool = False
    ) -> "Interval":
        """Wald's: (estimate ± q error) unit, where q is the 97.5% point of the `null` distribution.

        A ratio is the exponential of that.
        """
        points = estimate * unit + np.array([0, -1, 1]) * null.isf(0.025) * error * abs(unit)
        point, low, high = (np.exp(points.clip(-700, 700)) if is_ratio else points).tolist()
        return cls(point, low, high, float(2 * null.sf(abs(estimate) / error)))

    def against(self, other: "Interval", is_ratio: bool) -> "Interval":
        """This less an independent `other`, or their ratio.

        On that scale the interval's reach is √(r₁² + r₂²), for the two intervals' own reaches.
        """
        both = np.array([self.points, other.points])
        points, lows, highs = (np.log(both) if is_ratio else both).T
        error = math.hypot(*(highs - lows)) / 2 / stats.norm.isf(0.025)
        return Interval.around(points[0] - points[1], error, stats.norm, 1, is_ratio)

    @property
    def points(self) -> tuple[float, float, float]:
        return self.estimate, self.low, self.high

    @property
    def digits(self) -> int:
        """Enough to tell the ends apart, as of an odds ratio for one small unit."""
        narrowness = abs(self.estimate) / (self.high - self.low or math.inf)
        return 2 + math.ceil(math.log10(narrowness)) if 10 < narrowness < 1e15 else 3

    def __str__(self) -> str:
        return "{} (95% CI {} to {})".format(*(number(x, self.digits) for x in self.points))


UNKNOWN = Interval(math.nan, math.nan, math.nan, math.nan)


class Contrast(msgspec.Struct, frozen=True):
    """One comparison, such as "'yes' against 'no'" or "per unit", in the measures that it has."""

    comparison: str
    # Of means or of risks.
    difference: Interval | None = None
    odds_ratio: Interval | None = None
    risk_ratio: Interval | None = None
    # Of hazards or of rates.
    ratio: Interval | None = None
    # The level that is compared with the reference.
    level: Label | None = None

    @property
    def main(self) -> Interval:
        """In the effect's own measure."""
        return self.difference or self.ratio or self.odds_ratio or UNKNOWN


class SiteContrast(msgspec.Struct, frozen=True):
    """A comparison within one site."""

    site: str
    n: int
    contrast: Contrast


class CurvePoint(msgspec.Struct, frozen=True):
    """The share that is free of any event at a time. `events` are those since the last point.

    `risk` is the cumulative incidence of the outcome's own event, with its 95% interval.
    """

    time: float
    survival: float
    at_risk: int
    events: int
    risk: float | None = None
    low: float | None = None
    high: float | None = None


class Arm(msgspec.Struct, frozen=True):
    """A level of the exposure: its people, and their risk, mean or rate.

    A person's stretches of follow-up count once in `n`. Other rows count one by one.
    `adjusted` is what the model expects of the target's rows, had they that level.
    """

    level: Label | None
    n: int
    # None where privacy noise would swamp it.
    observed: float | None
    adjusted: float | None = None
    curve: tuple[CurvePoint, ...] = ()
    clusters: int | None = None


class Balance(msgspec.Struct, frozen=True):
    """A term's standardised difference between a level and the reference, before and after."""

    term: str
    level: Label | None
    before: float
    after: float
    # The term's variable and, for a category, its level.
    covariate: str = ""
    covariate_level: Label | None = None


class RandomEffects(msgspec.Struct, frozen=True):
    """The mean effect over a population of sites, and the 95% `prediction` for one more site.

    They are the model's mean difference or ratio. `tau` is the standard deviation between sites, of
    a ratio's logarithm. `sites` counts those that had an estimate of their own.
    """

    estimate: float
    ci: tuple[float, float]
    prediction: tuple[float, float]
    tau: float
    sites: int


class Estimate(msgspec.Struct, frozen=True):
    """What one adjustment set gives. A figure that could not be had is None."""

    adjusted_for: Names
    n: int
    sites: Names
    contrasts: tuple[Contrast, ...]
    heterogeneity_pvalue: float | None = None
    i_squared: float | None = None
    by_site: tuple[SiteContrast, ...] = ()
    # The arrows under which this is the effect, where the graph leaves them open.
    assuming: str = ""
    # Whether it is zero because the graph has no path from exposure to outcome, and is no fit.
    by_graph: bool = False
    clusters: int | None = None
    compares_sites: bool = False
    weighted: bool = False
    curved: Names = ()
    # Of a curved exposure: a value on each side of its mean, against the mean.
    along_curve: tuple[Contrast, ...] = ()
    # The reference comes first.
    arms: tuple[Arm, ...] = ()
    # The share of people with the event, and for a mean difference, Cinelli and Hazlett's value.
    event_share: float | None = None
    robustness_value: float | None = None
    target: Target = "all"
    # Whether propensity weights enter the figures.
    doubly_robust: bool = False
    # The share of rows that could hardly have had one of the levels.
    scarce_share: float | None = None
    balance: tuple[Balance, ...] = ()
    random_effects: RandomEffects | None = None
    # Of the `n` rows.
    imputed: int = 0
    # The whole epsilon and delta of a budget that paid for it. Its counts are then of people.
    budget: tuple[float, float] | None = None
    # Whether a person can have several events.
    recurrent: bool = False
    # Whether the errors are the likelihood's own, and no sandwich.
    model_errors: bool = False


class PatientLine(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row of `describe`. Its group is a level of the exposure, or None for all patients.

    It has no quartiles: at small sites those are too rough for a paper.
    """

    variable: str
    level: Label | None
    group: Label | None
    n: float | None = None
    missing: float | None = None
    mean: float | None = None
    sd: float | None = None
    share: float | None = None


class Subgroup(msgspec.Struct, frozen=True):
    level: Label
    estimate: Estimate


class Leaning(msgspec.Struct, frozen=True):
    """The effect if some arrows that only the data directed were reversed, or absent.

    With no adjustment set that graph has no effect. With a set and no `contrast`, the `estimate`
    is placed by the summary's straight-line slopes.
    """

    arrows: tuple[tuple[str, str], ...]
    probability: float
    change: Literal["reversed", "absent"]
    estimate: float
    adjusted_for: Names | None
    contrast: Contrast | None
