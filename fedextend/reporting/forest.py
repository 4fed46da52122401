"""An effect as a forest plot: a row for the reference, and one for each comparison with it."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from matplotlib.ticker import LogLocator

from fedextend.effects.parts import UNKNOWN, Contrast, Interval
from fedextend.effects.result import Effect
from fedextend.effects.wording import level_of, title_of
from fedextend.figures import round_number
from fedextend.reporting.wording import number, pvalue, round_steps

# In percent of the plot's width. It leaves room for the labels of the outer ticks.
_MARGIN = 9
# At the plot's least width.
_ROOM_FOR_A_WORD, _ROOM_FOR_A_DIGIT = 34, 4.2


class Row(NamedTuple):
    label: str
    # "reference", "estimated", "open" (one of several), "subgroup", "aside", "site" or "none".
    look: str
    interval: Interval | None = None
    contrast: Contrast | None = None
    n: int | None = None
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
        self.effect = effect
        self.rows = list(_of_sites(effect) if by_site else _rows(effect))
        self.exposure = "Site" if by_site else title_of(effect, effect.exposure)
        self._unit = _scale_of(effect)
        shown = [row.interval for row in self.rows if row.interval]
        spans = [point for interval in shown for point in interval.points]
        if by_site:
            # A small site's wide interval runs off the axis, and does not squeeze the rest.
            spans = [*effect.ci, *(interval.estimate for interval in shown)]
        ends = [0.0, *filter(math.isfinite, map(self._scaled, spans))]
        self._low, self._high = (min(ends), max(ends)) if any(ends) else (-1.0, 1.0)
        self.no_effect = self._place(float(effect.is_ratio))
        # Each word stands beside the line of no effect, on its own side, if that has room.
        self.shows_lower = self.no_effect >= _ROOM_FOR_A_WORD
        self.shows_higher = 100 - self.no_effect >= _ROOM_FOR_A_WORD

    @property
    def ratios(self) -> list[str]:
        """The further measures that some row has."""
        names = ("risk_ratio", "odds_ratio") if self.effect.measure == "risk difference" else ()
        return [name for name in names if any(self.ratio(row, name) for row in self.rows)]

    @property
    def heading(self) -> str:
        unit = unit_of(self.effect)
        return self.effect.measure.capitalize() + (f", {unit}" if unit else "")

    def figures(self, row: Row) -> str:
        return row.remark or in_measure(self.effect, row.interval)

    def ratio(self, row: Row, name: str) -> str:
        return _written(getattr(row.contrast, name, None))

    def p(self, row: Row) -> str:
        if row.interval and row.look != "aside" and math.isfinite(row.interval.pvalue):
            return pvalue(row.interval.pvalue)
        return ""

    def mark(self, row: Row) -> Mark | None:
        dot, low, high = map(self._place, (row.interval or UNKNOWN).points)
        if math.isnan(low + high):
            low = high = dot
        if math.isnan(low):
            return None
        shown = dot if 0 <= dot <= 100 else None
        return Mark(min(max(low, 1), 99), max(min(high, 99), 1), shown, low < 1, high > 99)

    def ticks(self) -> list[tuple[float, str]]:
        low, high = self._low, self._high
        if self.effect.is_ratio:
            low, high = math.exp(low), math.exp(high)
        values: Any = round_steps(low, high)
        if self.effect.is_ratio and high >= 4 * low:
            steps = (1, 2, 5) if high < 50 * low else (1,)
            values = LogLocator(subs=steps, numticks=6).tick_values(low, high)
        placed = ((self._place(v), round_number(v * self._unit).replace("-", "−")) for v in values)
        ticks = [tick for tick in placed if _MARGIN / 2 < tick[0] < 100 - _MARGIN / 2]
        # All, or every second or third from no effect, so that their labels have room.
        before = sum(place < self.no_effect for place, _ in ticks)
        choices = (ticks[before % stride :: stride] for stride in itertools.count(1))
        return next(filter(_have_room, choices))

    def _scaled(self, value: float) -> float:
        if not self.effect.is_ratio or math.isnan(value):
            return value
        return math.log(value) if value > 0 else -math.inf

    def _place(self, value: float) -> float:
        share = (self._scaled(value) - self._low) / (self._high - self._low)
        return round(_MARGIN + (100 - 2 * _MARGIN) * share, 2)


def _have_room(ticks: list[tuple[float, str]]) -> bool:
    return all(
        right - left >= (len(one + other) / 2 + 1) * _ROOM_FOR_A_DIGIT
        for (left, one), (right, other) in itertools.pairwise(ticks)
    )


def _scale_of(effect: Effect) -> int:
    return 100 if effect.measure == "risk difference" else 1


def unit_of(effect: Effect) -> str:
    caption = effect.captions.get(effect.outcome)
    unit = caption.unit if caption and not effect.is_ratio else ""
    return "percentage points" if effect.measure == "risk difference" else unit


def in_measure(effect: Effect, interval: Interval | None) -> str:
    """The one way in which the report writes an effect. A risk is in percentage points."""
    return _written(interval, _scale_of(effect))


def _written(interval: Interval | None, unit: float = 1) -> str:
    if interval is None:
        return ""
    estimate, low, high = (number(unit * point, interval.digits) for point in interval.points)
    if math.isnan(interval.low):
        return f"about {estimate}"
    ends = f"{low}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{high}"
    return ends if math.isnan(interval.estimate) else f"{estimate} ({ends})"


def arm_label(effect: Effect, level: object) -> str:
    """A code means nothing without its column."""
    label = level_of(effect, effect.exposure, level)
    levels = [contrast.level for each in effect.estimates for contrast in each.contrasts]
    named = [each for each in (effect.reference, *levels) if each is not None]
    has_codes = any(len(level_of(effect, effect.exposure, each)) <= 3 for each in named)
    return f"{title_of(effect, effect.exposure)} = {label}" if has_codes else label


def contrast_label(effect: Effect, contrast: Contrast) -> str:
    if contrast.level is not None:
        return arm_label(effect, contrast.level)
    caption = effect.captions.get(effect.exposure)
    per_unit = f"per unit ({caption.unit})" if caption and caption.unit else "per unit"
    return contrast.comparison.replace("per unit", per_unit)


def _rows(effect: Effect) -> Iterator[Row]:
    if effect.reference is not None:
        yield Row(arm_label(effect, effect.reference), "reference", remark="reference")
    for estimate in effect.estimates:
        arrows = estimate.assuming.replace(" --> ", " → ")
        if estimate.by_graph:
            label = f"if {arrows}" if arrows else "any change"
            yield Row(label, "none", remark="no effect, by the graph")
            continue
        for contrast in estimate.contrasts:
            label = contrast_label(effect, contrast) + (f", if {arrows}" if arrows else "")
            yield Row(label, effect.status, contrast.main, contrast)
            if effect.status == "estimated" and contrast is estimate.contrasts[0]:
                yield from _of_other_graphs(effect)
            yield from _of_subgroups(effect, contrast.comparison)
    if effect.status != "estimated":
        yield from _of_other_graphs(effect)


def _of_other_graphs(effect: Effect) -> Iterator[Row]:
    if effect.randomised:
        return
    if effect.over_graphs:
        ends = Interval(math.nan, *effect.over_graphs, math.nan)
        yield Row("over all graphs that fit", "aside", ends)
    for leaning in effect.leanings:
        arrows = (" → ".join(title_of(effect, name) for name in arc) for arc in leaning.arrows)
        rough = Interval(leaning.estimate, math.nan, math.nan, math.nan)
        yield Row(
            f"with {' and '.join(arrows)} {leaning.change}",
            "aside",
            leaning.contrast.main if leaning.contrast else rough,
            leaning.contrast,
            remark="no effect" if leaning.adjusted_for is None else "",
        )


def _of_subgroups(effect: Effect, comparison: str) -> Iterator[Row]:
    by = effect.by or ""
    for group in effect.by_level:
        label = f"where {title_of(effect, by)} is {level_of(effect, by, group.level)}"
        for contrast in group.estimate.contrasts:
            if contrast.comparison == comparison:
                yield Row(label, "subgroup", contrast.main, contrast, group.estimate.n)


def _of_sites(effect: Effect) -> Iterator[Row]:
    estimate = effect.estimates[0]
    for at in estimate.by_site:
        which = f": {contrast_label(effect, at.contrast)}" if len(estimate.contrasts) > 1 else ""
        yield Row(at.site + which, "site", at.contrast.main, at.contrast, at.n)
