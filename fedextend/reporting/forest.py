"""An effect as a forest plot: a row for the reference, and one for each comparison with it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from fedextend.effects.parts import Arm, Contrast, Interval
from fedextend.effects.result import Effect
from fedextend.effects.wording import OF_AN_ARM, level_of, title_of
from fedextend.reporting.wording import number, pvalue, round_steps

# In percent of the plot's width. It leaves room for the labels of the outer ticks.
_MARGIN = 9
_MOST_DECIMALS = 8


class Row(NamedTuple):
    label: str
    # "reference", "estimated", "open" (one of several), "subgroup", "aside", "site" or "none".
    look: str
    interval: Interval | None = None
    contrast: Contrast | None = None
    n: int | None = None
    arm: Arm | None = None
    # In the place of figures.
    remark: str = ""


class Mark(NamedTuple):
    """An end that is cut lies off the plot, and so does an estimate with no `dot`."""

    low: float
    high: float
    dot: float | None
    cut_low: bool
    cut_high: bool


class Forest:
    """Places are in percent of the plot's width."""

    def __init__(self, effect: Effect, by_site: bool = False) -> None:
        self.effect, self.by_site = effect, by_site
        self.rows = list(_of_sites(effect) if by_site else _rows(effect))
        self.is_binary = effect.measure == "risk difference"
        self._unit = 100 if self.is_binary else 1
        shown = [row.interval for row in self.rows if row.interval]
        # A small site's wide interval runs off the axis, and does not squeeze the rest.
        spans = [own.estimate for own in shown]
        spans += effect.ci if by_site else [end for own in shown for end in (own.low, own.high)]
        ends = [0.0, *filter(math.isfinite, map(self._scaled, spans))]
        self._low, self._high = (min(ends), max(ends)) if any(ends) else (-1.0, 1.0)
        self.no_effect = self._place(float(effect.is_ratio))
        self._decimals = _decimals(shown, self._unit, 2 if effect.is_ratio else 0)

    @property
    def exposure(self) -> str:
        return "Site" if self.by_site else title_of(self.effect, self.effect.exposure)

    @property
    def ratios(self) -> list[str]:
        """The further measures that some row has."""
        contrasts = [row.contrast for row in self.rows if row.contrast]
        return [n for n in ("risk_ratio", "odds_ratio") if any(getattr(c, n) for c in contrasts)]

    @property
    def heading(self) -> str:
        caption = self.effect.captions.get(self.effect.outcome)
        unit = caption.unit if caption and not self.effect.is_ratio else ""
        unit = "percentage points" if self.is_binary else unit
        return self.effect.measure.capitalize() + f", {unit}" * bool(unit)

    @property
    def of_an_arm(self) -> str:
        """What describes the arms, if there are any."""
        return OF_AN_ARM[self.effect.measure].capitalize() * any(row.arm for row in self.rows)

    @property
    def sides(self) -> tuple[str, str]:
        measure = self.effect.measure
        what = "mean" if measure == "mean difference" else measure.split()[0]
        return f"← lower {what}", f"higher {what} →"

    def figures(self, row: Row) -> str:
        return row.remark or _written(row.interval, self._unit, self._decimals)

    def ratio(self, row: Row, name: str) -> str:
        ratios = [getattr(own.contrast, name) for own in self.rows if own.contrast]
        own = getattr(row.contrast, name) if row.contrast else None
        return _written(own, 1, _decimals([own for own in ratios if own], 1, 2))

    def observed(self, row: Row) -> str:
        if row.arm is None:
            return ""
        if self.of_an_arm in ("Risk", "Share"):
            return f"{row.arm.observed:.1%}"
        is_mean = self.of_an_arm == "Mean"
        return _fixed(row.arm.observed, self._decimals) if is_mean else number(row.arm.observed)

    def p(self, row: Row) -> str:
        known = row.interval and row.look != "aside" and math.isfinite(row.interval.pvalue)
        return pvalue(row.interval.pvalue) if row.interval and known else ""

    def mark(self, row: Row) -> Mark | None:
        if (own := row.interval) is None:
            return None
        low, dot, high = (self._place(end) for end in (own.low, own.estimate, own.high))
        if math.isnan(low + high):
            low = high = dot
        if math.isnan(low):
            return None
        shown = dot if 0 <= dot <= 100 else None
        return Mark(min(max(low, 1), 99), max(min(high, 99), 1), shown, low < 1, high > 99)

    def ticks(self) -> list[tuple[float, str]]:
        values = round_steps(self._low, self._high)
        if self.effect.is_ratio:
            low, high = math.exp(self._low), math.exp(self._high)
            decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            steps = (1, 2, 5) if high < 50 * low else (1,)
            by_logs = [step * 10.0**power for power in decades for step in steps]
            values = round_steps(low, high) if high < 4 * low else by_logs[:: len(decades) // 6 + 1]
        ticks = ((self._place(v), f"{v * self._unit:.6g}".replace("-", "−")) for v in values)
        return [tick for tick in ticks if _MARGIN / 2 < tick[0] < 100 - _MARGIN / 2]

    def _scaled(self, value: float) -> float:
        if not self.effect.is_ratio or math.isnan(value):
            return value
        return math.log(value) if value > 0 else -math.inf

    def _place(self, value: float) -> float:
        share = (self._scaled(value) - self._low) / (self._high - self._low)
        return round(_MARGIN + (100 - 2 * _MARGIN) * share, 2)


def _decimals(intervals: list[Interval], unit: float, least: int) -> int:
    """The same for a whole column: two digits of its narrowest interval."""
    widths = (unit * (own.high - own.low) for own in intervals)
    narrowest = min((width for width in widths if 0 < width < math.inf), default=1)
    return max(1 - math.floor(math.log10(narrowest)), least)


def _fixed(value: float, decimals: int) -> str:
    if decimals > _MOST_DECIMALS or not abs(value) < 1e9:
        return number(value)
    return f"{round(value, decimals) + 0:,.{decimals}f}".replace("-", "−")


def _written(own: Interval | None, unit: float, decimals: int) -> str:
    if own is None:
        return ""
    estimate, low, high = (_fixed(unit * x, decimals) for x in (own.estimate, own.low, own.high))
    if math.isnan(own.low):
        return f"about {estimate}"
    ends = "\N{NO-BREAK SPACE}".join([low, "to", high])
    return ends if math.isnan(own.estimate) else f"{estimate} ({ends})"


def _arm(effect: Effect, level: object) -> str:
    """A code means nothing without its column."""
    label = level_of(effect, effect.exposure, level)
    return label if len(label) > 3 else f"{title_of(effect, effect.exposure)} = {label}"


def _label(effect: Effect, contrast: Contrast) -> str:
    if contrast.level is not None:
        return _arm(effect, contrast.level)
    caption = effect.captions.get(effect.exposure)
    per_unit = f"per {caption.unit}" if caption and caption.unit else "per unit"
    return contrast.comparison.replace("per unit", per_unit)


def _rows(effect: Effect) -> Iterator[Row]:
    if effect.status == "not identified" or not effect.estimates:
        yield Row(title_of(effect, effect.exposure), "none", remark=effect.status)
        return
    arms = {arm.level: arm for arm in effect.estimates[0].arms if effect.status == "estimated"}
    if effect.reference is not None:
        arm, label = arms.get(effect.reference), _arm(effect, effect.reference)
        yield Row(label, "reference", None, None, arm.n if arm else None, arm, "reference")
    for estimate in effect.estimates:
        condition = f"if {estimate.assuming.replace(' --> ', ' → ')}" * bool(estimate.assuming)
        if estimate.by_graph:
            yield Row(condition or "any change", "none", remark="no effect, by the graph")
            continue
        for own in estimate.contrasts:
            label, arm = (
                ", ".join(filter(None, [_label(effect, own), condition])),
                arms.get(own.level),
            )
            yield Row(label, effect.status, own.main, own, arm.n if arm else None, arm)
            if effect.status == "estimated":
                yield from _of_other_graphs(effect) if own is estimate.contrasts[0] else ()
                yield from _of_subgroups(effect, own.comparison)
    if effect.status != "estimated":
        yield from _of_other_graphs(effect)


def _of_other_graphs(effect: Effect) -> Iterator[Row]:
    if effect.over_graphs:
        yield Row(
            "over all graphs that fit", "aside", Interval(math.nan, *effect.over_graphs, math.nan)
        )
    for own in effect.leanings:
        arrows = " and ".join(" → ".join(title_of(effect, n) for n in arc) for arc in own.arrows)
        rough = Interval(own.estimate, math.nan, math.nan, math.nan)
        yield Row(
            f"with {arrows} {own.change}",
            "aside",
            own.contrast.main if own.contrast else rough,
            own.contrast,
            remark="no effect" * (own.adjusted_for is None),
        )


def _of_subgroups(effect: Effect, comparison: str) -> Iterator[Row]:
    for own in effect.by_level:
        for contrast in (c for c in own.estimate.contrasts if c.comparison == comparison):
            by = effect.by or ""
            label = f"where {title_of(effect, by)} is {level_of(effect, by, own.level)}"
            yield Row(label, "subgroup", contrast.main, contrast, own.estimate.n)


def _of_sites(effect: Effect) -> Iterator[Row]:
    estimate = effect.estimates[0]
    for own in estimate.by_site:
        which = f": {_label(effect, own.contrast)}" * (len(estimate.contrasts) > 1)
        yield Row(own.site + which, "site", own.contrast.main, own.contrast, own.n)
