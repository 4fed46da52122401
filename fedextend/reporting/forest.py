"""Effects laid out as forest plots. Only figures on one scale share an axis."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from fedextend.effects.parts import Contrast, Estimate, Interval
from fedextend.effects.result import Effect
from fedextend.reporting.wording import number, pvalue

_RATIOS = {"odds ratio": "odds_ratio", "risk ratio": "risk_ratio"}
_DIFFERENCES = ("mean difference", "risk difference")
# In percent of the plot's width. It leaves room for the labels of the outer ticks.
_MARGIN = 8


class ForestRow(NamedTuple):
    label: str
    detail: str
    # "estimated", "open" (one of several that are possible), "site" or "none".
    look: str
    interval: Interval | None = None

    @property
    def figures(self) -> str:
        if (own := self.interval) is None:
            return ""
        # A ratio for one small unit is near 1, and needs more digits to tell its ends apart.
        digits = 3
        while digits < 9 and 0 < own.high - own.low < abs(own.estimate) * 10 ** (2 - digits):
            digits += 1
        estimate, low, high = (number(end, digits) for end in (own.estimate, own.low, own.high))
        return f"{estimate} ({low} to {high})"

    @property
    def p(self) -> str:
        known = self.interval is not None and math.isfinite(self.interval.pvalue)
        return pvalue(self.interval.pvalue) if self.interval and known else ""


class Forest:
    """Places are in percent of the plot's width."""

    def __init__(self, title: str, rows: list[ForestRow], is_ratio: bool) -> None:
        self.title, self.rows, self.is_ratio = title, rows, is_ratio
        # A small site's wide interval runs off the axis, and does not squeeze the rest.
        spans = [
            end
            for row in rows
            if (own := row.interval)
            for end in ((own.estimate,) if row.look == "site" else (own.low, own.high))
        ]
        ends = [0.0, *filter(math.isfinite, map(self._scaled, spans))]
        self._low, self._high = (min(ends), max(ends)) if any(ends) else (-1.0, 1.0)
        self.no_effect = self.place(float(is_ratio))

    def _scaled(self, value: float) -> float:
        if not self.is_ratio or math.isnan(value):
            return value
        return math.log(value) if value > 0 else -math.inf

    def place(self, value: float) -> float:
        share = (self._scaled(value) - self._low) / (self._high - self._low)
        return round(float(np.clip(_MARGIN + (100 - 2 * _MARGIN) * share, 0, 100)), 2)

    def mark(self, row: ForestRow) -> tuple[float, float, float] | None:
        if (own := row.interval) is None or math.isnan(own.estimate + own.low + own.high):
            return None
        return self.place(own.low), self.place(own.estimate), self.place(own.high)

    def ticks(self) -> list[tuple[float, str]]:
        ends, span = np.array([self._low, self._high]), self._high - self._low
        locator: Locator = MaxNLocator(4, steps=[1, 2, 5, 10])
        if self.is_ratio:
            ends = np.exp(ends)
            if span > math.log(5):
                locator = LogLocator(subs=(1, 2, 5) if span < math.log(100) else (1,), numticks=6)
        values = map(float, locator.tick_values(*ends))
        places = {self.place(value): f"{value:.4g}".replace("-", "−") for value in values}
        return [tick for tick in places.items() if _MARGIN / 2 < tick[0] < 100 - _MARGIN / 2]


def forests(effects: Sequence[Effect]) -> list[Forest]:
    """One for each outcome and measure: mean differences of two outcomes differ in their units."""
    groups: dict[tuple[str, str], list[ForestRow]] = {}
    for effect in effects:
        binary = effect.measure == "risk difference"
        outcome = effect.outcome + f" being {effect.event}" * binary
        for measure in (effect.measure, *(_RATIOS if binary else ())):
            rows = list(_rows(effect, measure))
            if measure == effect.measure or any(row.interval for row in rows):
                groups.setdefault((outcome, measure), []).extend(rows)
    return [
        Forest(f"{measure.capitalize()} for {outcome}", rows, measure not in _DIFFERENCES)
        for (outcome, measure), rows in groups.items()
    ]


def _rows(effect: Effect, measure: str) -> Iterator[ForestRow]:
    if effect.status == "not identified" or not effect.estimates:
        yield ForestRow(effect.exposure, "not identified", "none")
        return
    for estimate in effect.estimates:
        condition = [f"if {estimate.assuming.replace(' --> ', ' → ')}"] * bool(estimate.assuming)
        if effect.status == "open":
            condition = [" ".join(["possible", *condition])]
        if estimate.by_graph:
            yield ForestRow(
                effect.exposure, "; ".join([*condition, "no effect, by the graph"]), "none"
            )
            continue
        for contrast in estimate.contrasts:
            detail = "; ".join([contrast.comparison, *condition])
            yield ForestRow(
                effect.exposure, detail, effect.status, _interval(effect, contrast, measure)
            )
            yield from _of_subgroups(effect, contrast.comparison, measure)
            if measure == effect.measure and effect.status == "estimated":
                yield from _of_sites(estimate, contrast.comparison)


def _of_sites(estimate: Estimate, comparison: str) -> Iterator[ForestRow]:
    for own in estimate.by_site:
        if own.contrast.comparison == comparison:
            yield ForestRow(own.site, f"{own.n:,} rows", "site", own.contrast.main)


def _of_subgroups(effect: Effect, comparison: str, measure: str) -> Iterator[ForestRow]:
    for own in effect.by_level:
        for contrast in own.estimate.contrasts:
            if contrast.comparison == comparison:
                detail = f"{comparison}; where {effect.by} is {own.level}"
                interval = _interval(effect, contrast, measure)
                yield ForestRow(effect.exposure, detail, "estimated", interval)


def _interval(effect: Effect, contrast: Contrast, measure: str) -> Interval | None:
    return contrast.main if measure == effect.measure else getattr(contrast, _RATIOS[measure])
