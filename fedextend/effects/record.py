"""What is stored of an effect, and the single figures that follow from it."""

import math
from typing import Literal

import msgspec

from fedextend.caveats import Caveat
from fedextend.effects import sensitivity
from fedextend.effects.parts import (
    UNKNOWN,
    Contrast,
    Estimate,
    Interval,
    Leaning,
    Names,
    PatientLine,
    RandomEffects,
    Status,
    Subgroup,
)
from fedextend.federation.channel import Asked
from fedextend.protocol.codebook import Caption
from fedextend.protocol.spelling import Label
from fedextend.stats.families import Measure
from fedextend.version import VERSION

EFFECT_VERSION = 3

_NO_ESTIMATE = Estimate((), 0, (), (Contrast("", UNKNOWN),))


class EffectRecord(msgspec.Struct, frozen=True, kw_only=True):
    """`Effect` explains these, and adds the tables and the words."""

    format: Literal["fedextend effect"] = "fedextend effect"
    version: int = EFFECT_VERSION
    package_version: str = VERSION
    exposure: str
    outcome: str
    measure: Measure
    # The values of the outcome whose risk, odds or hazard is meant.
    event: str | None = None
    status: Status = "estimated"
    reason: str = ""
    estimates: tuple[Estimate, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    reference: Label | None = None
    person_time: str | None = None
    by: str | None = None
    by_level: tuple[Subgroup, ...] = ()
    by_pvalue: float | None = None
    randomised: bool = False
    over_graphs: tuple[float, float] | None = None
    leanings: tuple[Leaning, ...] = ()
    # What a codebook or a file calls the study's columns, and a survival outcome's time.
    captions: dict[str, Caption] = {}
    time: str = ""
    # The levels that compete with a survival outcome's event.
    competing: tuple[Label, ...] = ()
    # The column of the matched sets.
    matched: str | None = None
    # What the sites were asked for it.
    queries: Names = ()
    # From version 3 on. `asked` has only what was not in hand already.
    asked: tuple[Asked, ...] = ()
    from_graph: bool = False
    time_unit: str = ""
    # Of all the rows at `sites`, whether a model could use them or not.
    patients: tuple[PatientLine, ...] = ()
    sites: Names = ()

    @property
    def is_ratio(self) -> bool:
        return self.measure.endswith("ratio")

    @property
    def ci_over_graphs(self) -> tuple[float, float]:
        return self.over_graphs or (math.nan, math.nan)

    @property
    def e_values(self) -> tuple[float, float]:
        """For the estimate, and for the end of its interval that is nearer to no effect."""
        estimate = _NO_ESTIMATE if self.randomised else self._only
        # Cases are matched with controls where the outcome is rare.
        share = 0.0 if self.matched else estimate.event_share
        return sensitivity.e_values(estimate.contrasts[0], self.measure, share)

    @property
    def e_value(self) -> float:
        return self.e_values[0]

    @property
    def robustness_value(self) -> float:
        return _or_nan(None if self.randomised else self._only.robustness_value)

    @property
    def _only(self) -> Estimate:
        return self.estimates[0] if self.status == "estimated" and self.estimates else _NO_ESTIMATE

    @property
    def _first(self) -> Contrast:
        return self._only.contrasts[0]

    @property
    def comparison(self) -> str:
        return self.estimates[0].contrasts[0].comparison if self.estimates else ""

    @property
    def estimate(self) -> float:
        return float(self.is_ratio) if self.status == "no path" else self._first.main.estimate

    @property
    def ci(self) -> tuple[float, float]:
        return _ends(self._first.main)

    @property
    def pvalue(self) -> float:
        return self._first.main.pvalue

    @property
    def odds_ratio(self) -> float:
        return (self._first.odds_ratio or UNKNOWN).estimate

    @property
    def odds_ratio_ci(self) -> tuple[float, float]:
        return _ends(self._first.odds_ratio)

    @property
    def risk_ratio(self) -> float:
        return (self._first.risk_ratio or UNKNOWN).estimate

    @property
    def risk_ratio_ci(self) -> tuple[float, float]:
        return _ends(self._first.risk_ratio)

    @property
    def n(self) -> int:
        return max((estimate.n for estimate in self.estimates), default=0)

    @property
    def adjusted_for(self) -> list[str]:
        return list(self._only.adjusted_for)

    @property
    def heterogeneity_pvalue(self) -> float:
        return _or_nan(self._only.heterogeneity_pvalue)

    @property
    def i_squared(self) -> float:
        return _or_nan(self._only.i_squared)

    @property
    def target(self) -> str:
        return self.estimates[0].target if self.estimates else "all"

    @property
    def random_effects(self) -> RandomEffects | None:
        return self._only.random_effects

    def against_first_subgroup(self, subgroup: Subgroup, contrast: Contrast) -> Interval | None:
        """The difference of the two effects, or the ratio of two ratios."""
        first = self.by_level[0]
        for other in first.estimate.contrasts if subgroup is not first else ():
            if other.comparison == contrast.comparison:
                return contrast.main.against(other.main, self.is_ratio)
        return None

    @property
    def subgroup_pvalue(self) -> float:
        return _or_nan(self.by_pvalue)


def _ends(interval: Interval | None) -> tuple[float, float]:
    return (interval or UNKNOWN).low, (interval or UNKNOWN).high


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
