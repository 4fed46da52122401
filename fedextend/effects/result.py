"""An estimated effect, and the forms in which it can be had."""

import html
import math
from typing import Literal

import msgspec
import pandas as pd

from fedextend.caveats import Caveat, caveat_table
from fedextend.effects import sensitivity, wording
from fedextend.effects.parts import (
    UNKNOWN,
    Arm,
    Contrast,
    CurvePoint,
    Estimate,
    Interval,
    Leaning,
    Subgroup,
)
from fedextend.protocol.codebook import Caption
from fedextend.stats.families import Measure
from fedextend.version import VERSION

EFFECT_VERSION = 2

Status = Literal["estimated", "no path", "open", "not identified"]


_NO_ESTIMATE = Estimate((), 0, (), (Contrast("", UNKNOWN),))


class Effect(msgspec.Struct, frozen=True, kw_only=True):
    """The effect of an exposure on an outcome, as :func:`estimate_effect` gives it.

    Attributes
    ----------
    status : {"estimated", "no path", "open", "not identified"}
        Unless it is "estimated", the single figures below are NaN and `reason` says why. With "no
        path" the graph alone says that there is no effect, so `estimate` is 0, or a ratio of 1.
    measure : {"mean difference", "risk difference", "odds ratio", "rate ratio", "hazard ratio"}
    event, reference
        The values of the outcome that are the event, and the level of the exposure that the others
        are compared with. None where there is none.
    comparison : str
        What is compared. Of an exposure with several levels, the single figures compare the
        first other one with the reference, and `contrasts` has them all.
    estimate, ci, pvalue
        In that measure: the effect, its 95% interval as (low, high), and the p-value of none.
    ci_over_graphs : tuple
        With a graph from FedBOSS or from FedCSL on counts: a 95% interval that also counts the
        uncertainty of the graph. Else NaN.
    leans_on : DataFrame
        The arrows that only the data directed and that matter most: `source`, `target`, their
        `probability`, and the `estimate_otherwise`, were each reversed or absent.
    e_value, robustness_value : float
        How strong a hidden common cause must be to explain away a ratio, or a mean difference.
    odds_ratio, odds_ratio_ci, risk_ratio, risk_ratio_ci
        For a binary outcome. The odds ratio is conditional on the adjustment set and the site.
    n : int
        The complete rows that were used.
    adjusted_for : list of str
        Besides the site.
    heterogeneity_pvalue, i_squared : float
        Whether the effect, or else its odds ratio, differs by site, and the share of its spread
        that is beyond chance.
    contrasts, possible, per_site, caveats_ : DataFrame
        A row for each comparison; for each estimate that the graph allows; for each site whose
        own estimate may be shown; for each doubt.
    arms, curves : DataFrame
        For each level of the exposure, its risk, mean or rate; and its survival over time.
    subgroups, subgroup_pvalue
        With `by`: a table of the effect in each subgroup, and the p-value of their difference.
    """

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
    # From version 2 on.
    reference: bool | int | float | str | None = None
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
    # What the sites were asked for it.
    queries: tuple[str, ...] = ()

    @property
    def is_ratio(self) -> bool:
        return self.measure.endswith("ratio")

    @property
    def ci_over_graphs(self) -> tuple[float, float]:
        return self.over_graphs or (math.nan, math.nan)

    @property
    def leans_on(self) -> pd.DataFrame:
        single = [own for own in self.leanings if len(own.arrows) == 1]
        rows = [(*o.arrows[0], o.probability, o.estimate, o.change, o.adjusted_for) for o in single]
        named = ["source", "target", "probability", "estimate_otherwise", "otherwise"]
        table = pd.DataFrame(rows, columns=[*named, "adjusted_for"])
        if self.measure == "risk difference":
            ratios = (own.contrast and own.contrast.odds_ratio for own in single)
            table["odds_ratio_otherwise"] = [(own or UNKNOWN).estimate for own in ratios]
        return table

    @property
    def e_values(self) -> tuple[float, float]:
        """For the estimate, and for the end of its interval that is nearer to no effect."""
        return sensitivity.e_values(_NO_ESTIMATE if self.randomised else self._only, self.measure)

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
    def contrasts(self) -> pd.DataFrame:
        settled = self._only.contrasts if self.status == "estimated" else ()
        return _table([], [({}, contrast) for contrast in settled])

    @property
    def possible(self) -> pd.DataFrame:
        rows: list[tuple[dict[str, object], Contrast]] = [
            ({"assuming": e.assuming, "adjusted_for": e.adjusted_for, "n": e.n}, contrast)
            for e in self.estimates
            for contrast in e.contrasts
        ]
        table = _table(["assuming", "adjusted_for", "n"], rows)
        by_graph = [e.by_graph for e in self.estimates for _ in e.contrasts]
        table.loc[by_graph, "estimate"] = float(self.is_ratio)
        return table

    @property
    def per_site(self) -> pd.DataFrame:
        rows = [({"site": own.site, "n": own.n}, own.contrast) for own in self._only.by_site]
        return _table(["site", "n"], rows)

    @property
    def caveats_(self) -> pd.DataFrame:
        return caveat_table(self.caveats)

    @property
    def arms(self) -> pd.DataFrame:
        rows = [msgspec.structs.astuple(arm)[:-1] for arm in self._only.arms]
        return pd.DataFrame(rows, columns=Arm.__struct_fields__[:-1]).astype({"adjusted": float})

    @property
    def curves(self) -> pd.DataFrame:
        arms = self._only.arms
        rows = [(arm.level, *msgspec.structs.astuple(own)) for arm in arms for own in arm.curve]
        return pd.DataFrame(rows, columns=["level", *CurvePoint.__struct_fields__])

    @property
    def subgroups(self) -> pd.DataFrame:
        rows: list[tuple[dict[str, object], Contrast]] = [
            ({"level": own.level, "n": own.estimate.n}, contrast)
            for own in self.by_level
            for contrast in own.estimate.contrasts
        ]
        return _table(["level", "n"], rows)

    @property
    def subgroup_pvalue(self) -> float:
        return _or_nan(self.by_pvalue)

    def sentences(self) -> list[str]:
        """The result in words, without its caveats. The first is a heading."""
        return wording.sentences(self)

    def __repr__(self) -> str:
        caveats = (f"Caveat: {caveat.message}" for caveat in self.caveats)
        return "\n".join([*self.sentences(), *caveats])

    def _repr_html_(self) -> str:
        heading, *rest = map(html.escape, repr(self).splitlines())
        table = self.per_site if self._only.by_site else None
        sites = "" if table is None else table.to_html(index=False, float_format="{:.3g}".format)
        body = "".join(f"<p>{line}</p>" for line in rest)
        return f"<div><p><b>{heading}</b></p>{body}{sites}</div>"


def _ends(interval: Interval | None) -> tuple[float, float]:
    return (interval or UNKNOWN).low, (interval or UNKNOWN).high


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _table(leading: list[str], rows: list[tuple[dict[str, object], Contrast]]) -> pd.DataFrame:
    """The ratios have columns only if some row has them."""
    records = []
    for head, contrast in rows:
        record = head | {"comparison": contrast.comparison}
        record |= msgspec.structs.asdict(contrast.main)
        for name in ("odds_ratio", "risk_ratio"):
            if ratio := getattr(contrast, name):
                record |= {name: ratio.estimate, f"{name}_low": ratio.low}
                record[f"{name}_high"] = ratio.high
        records.append(record)
    empty = [*leading, "comparison", *Interval.__struct_fields__]
    return pd.DataFrame(records, columns=None if records else empty)
