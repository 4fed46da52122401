"""An estimated effect, and the forms in which it can be had."""

import html
import math
from collections.abc import Iterable
from typing import Literal

import msgspec
import pandas as pd

from fedextend.caveats import Caveat, caveat_table
from fedextend.errors import counted, listed
from fedextend.version import VERSION

EFFECT_VERSION = 1

Measure = Literal["mean difference", "risk difference"]
Status = Literal["estimated", "open", "not identified"]


class Interval(msgspec.Struct, frozen=True):
    """An estimate, its 95% interval, and the p-value of no effect."""

    estimate: float
    low: float
    high: float
    pvalue: float

    def __str__(self) -> str:
        # Enough digits to tell the ends apart, as of an odds ratio for one small unit.
        narrowness = abs(self.estimate) / (self.high - self.low or math.inf)
        digits = 2 + math.ceil(math.log10(max(narrowness, 10)))
        estimate, low, high = (
            f"{x:#.{digits}g}".rstrip(".") for x in (self.estimate, self.low, self.high)
        )
        return f"{estimate} (95% CI {low} to {high})"


class Contrast(msgspec.Struct, frozen=True):
    """One comparison, such as "'yes' against 'no'" or "per unit". Ratios need a binary outcome."""

    comparison: str
    difference: Interval
    odds_ratio: Interval | None = None
    risk_ratio: Interval | None = None


class SiteContrast(msgspec.Struct, frozen=True):
    """A comparison within one site."""

    site: str
    n: int
    contrast: Contrast


class Estimate(msgspec.Struct, frozen=True):
    """What one adjustment set gives. A figure that could not be had is None."""

    adjusted_for: tuple[str, ...]
    n: int
    sites: tuple[str, ...]
    contrasts: tuple[Contrast, ...]
    heterogeneity_pvalue: float | None = None
    i_squared: float | None = None
    by_site: tuple[SiteContrast, ...] = ()
    # The arrows under which this is the effect, where the graph leaves them open.
    assuming: str = ""
    # Whether it is zero because the graph has no path from exposure to outcome, and is no fit.
    by_graph: bool = False


_UNKNOWN = Interval(math.nan, math.nan, math.nan, math.nan)
_NO_ESTIMATE = Estimate((), 0, (), (Contrast("", _UNKNOWN),))


class Effect(msgspec.Struct, frozen=True, kw_only=True):
    """The effect of an exposure on an outcome, as :func:`estimate_effect` gives it.

    Attributes
    ----------
    status : {"estimated", "open", "not identified"}
        Unless it is "estimated", the single figures below are NaN and `reason` says why.
    measure : {"mean difference", "risk difference"}
    comparison : str
        What is compared. Of an exposure with several levels, the single figures compare the
        second with the first, and `contrasts` has them all.
    estimate, ci, pvalue
        The difference, its 95% interval as (low, high), and the p-value of no effect.
    odds_ratio, odds_ratio_ci, risk_ratio, risk_ratio_ci
        For a binary outcome. The odds ratio is conditional on the adjustment set and the site.
    n : int
        The complete rows that were used.
    adjusted_for : list of str
        Besides the site.
    heterogeneity_pvalue, i_squared : float
        Whether the mean difference or the odds ratio differs by site, and the share of its spread
        that is beyond chance.
    contrasts, possible, per_site, caveats_ : DataFrame
        A row for each comparison; for each estimate that the graph allows; for each site whose
        own estimate may be shown; for each doubt.
    """

    format: Literal["fedextend effect"] = "fedextend effect"
    version: int = EFFECT_VERSION
    package_version: str = VERSION
    exposure: str
    outcome: str
    measure: Measure
    # The level of a binary outcome whose risk is meant.
    event: str | None = None
    status: Status = "estimated"
    reason: str = ""
    estimates: tuple[Estimate, ...] = ()
    caveats: tuple[Caveat, ...] = ()

    @property
    def _only(self) -> Estimate:
        return self.estimates[0] if self.status == "estimated" else _NO_ESTIMATE

    @property
    def _first(self) -> Contrast:
        return self._only.contrasts[0]

    @property
    def comparison(self) -> str:
        return self.estimates[0].contrasts[0].comparison if self.estimates else ""

    @property
    def estimate(self) -> float:
        return self._first.difference.estimate

    @property
    def ci(self) -> tuple[float, float]:
        return _ends(self._first.difference)

    @property
    def pvalue(self) -> float:
        return self._first.difference.pvalue

    @property
    def odds_ratio(self) -> float:
        return (self._first.odds_ratio or _UNKNOWN).estimate

    @property
    def odds_ratio_ci(self) -> tuple[float, float]:
        return _ends(self._first.odds_ratio)

    @property
    def risk_ratio(self) -> float:
        return (self._first.risk_ratio or _UNKNOWN).estimate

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
        return _table(
            ["assuming", "adjusted_for", "n"],
            [
                ({"assuming": e.assuming, "adjusted_for": e.adjusted_for, "n": e.n}, contrast)
                for e in self.estimates
                for contrast in e.contrasts
            ],
        )

    @property
    def per_site(self) -> pd.DataFrame:
        rows = [({"site": own.site, "n": own.n}, own.contrast) for own in self._only.by_site]
        return _table(["site", "n"], rows)

    @property
    def caveats_(self) -> pd.DataFrame:
        return caveat_table(self.caveats)

    def sentences(self) -> list[str]:
        """The result in words, without its caveats. The first is a heading."""
        outcome = f"{self.outcome!r}" + (f" being {self.event}" if self.event else "")
        lines = [f"Effect of {self.exposure!r} on {outcome}", self.reason]
        for estimate in self.estimates:
            lines += self._words(estimate)
        return [line for line in lines if line]

    def _words(self, estimate: Estimate) -> Iterable[str]:
        if estimate.by_graph:
            yield f"If {estimate.assuming}: no effect." if estimate.assuming else ""
            return
        adjusted = listed(estimate.adjusted_for, 50) + " and " * bool(estimate.adjusted_for)
        start = f"If {estimate.assuming}: adjusted" if estimate.assuming else "Adjusted"
        sites = counted(len(estimate.sites), "site")
        yield f"{start} for {adjusted}the site, from {estimate.n:,} complete rows at {sites}."
        for contrast in estimate.contrasts:
            named = (("Odds ratio", contrast.odds_ratio), ("Risk ratio", contrast.risk_ratio))
            ratios = "".join(f" {name} {ratio}." for name, ratio in named if ratio)
            yield (
                f"The {self.measure}, {contrast.comparison}, is {contrast.difference}, "
                f"{_p(contrast.difference.pvalue)}.{ratios}"
            )
        if (pvalue := estimate.heterogeneity_pvalue) is not None:
            verdict = "differs" if pvalue < 0.05 else "shows no clear sign of differing"
            share = f"I² = {estimate.i_squared:.0%}"
            compared = "odds ratio" if self.event else "effect"
            yield f"The {compared} {verdict} between sites ({_p(pvalue)}, {share})."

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
    return (interval or _UNKNOWN).low, (interval or _UNKNOWN).high


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _p(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.2g}"


def _table(leading: list[str], rows: list[tuple[dict[str, object], Contrast]]) -> pd.DataFrame:
    """The ratios have columns only if some row has them."""
    records = []
    for head, contrast in rows:
        record = head | {"comparison": contrast.comparison}
        record |= msgspec.structs.asdict(contrast.difference)
        for name in ("odds_ratio", "risk_ratio"):
            if ratio := getattr(contrast, name):
                record |= {name: ratio.estimate, f"{name}_low": ratio.low}
                record[f"{name}_high"] = ratio.high
        records.append(record)
    empty = [*leading, "comparison", *Interval.__struct_fields__]
    return pd.DataFrame(records, columns=None if records else empty)
