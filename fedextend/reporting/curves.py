"""Survival curves, as the parts of an SVG and as a table."""

import itertools
from typing import NamedTuple

from fedextend.effects.parts import Arm, CurvePoint
from fedextend.effects.result import Effect
from fedextend.effects.wording import figures_of_point, level_of, limit_of_curves, percent, title_of
from fedextend.figures import round_number
from fedextend.reporting.advice import without_code
from fedextend.reporting.tables import count_of
from fedextend.reporting.wording import Table, plain_table, round_steps

# The plot's edges in the SVG's units.
LEFT, RIGHT, TOP, BOTTOM = 46, 440, 10, 200
_MOST_LANDMARKS = 8
# A year in days, months and years. The longest that fits is taken to be the study's.
_YEAR = 365, 12, 1


class Curve(NamedTuple):
    label: str
    points: list[tuple[float, float]]


class Curves(NamedTuple):
    curves: list[Curve]
    times: list[tuple[float, str]]
    shares: list[tuple[float, str]]
    limit: str
    what: str
    # The title of the time's axis, and the table at a few round times and at all.
    axis: str
    at_landmarks: Table
    at_all_times: Table | None


def curves_of(effect: Effect) -> Curves | None:
    arms = [arm for estimate in effect.estimates[:1] for arm in estimate.arms if arm.curve]
    last = max((point.time for arm in arms for point in arm.curve), default=0)
    if not last > 0 or effect.status != "estimated":
        return None

    def across(time: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * time / last, 1)

    def down(share: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * share / highest, 1)

    def share_of(point: CurvePoint) -> float:
        return (point.risk or 0.0) if effect.competing else point.survival

    start = 0 if effect.competing else 1
    most = max(start, *(share_of(point) for arm in arms for point in arm.curve))
    highest = next((top for top in (0.04, 0.08, 0.2, 0.4, 0.6) if most <= top), 1.0)
    curves = [
        Curve(
            f"{title_of(effect, effect.exposure)}: {level_of(effect, effect.exposure, arm.level)}",
            [(LEFT, down(start)), *((across(p.time), down(share_of(p))) for p in arm.curve)],
        )
        for arm in arms
    ]
    times = [(across(time), round_number(time)) for time in round_steps(0, last)]
    shares = [(down(highest * k / 4), f"{highest * k / 4:.0%}") for k in range(5)]
    what = "cumulative incidence" if effect.competing else "share free of the event"
    axis = (effect.time or "Time") + ("" if effect.time_unit else ", in a unit that was not stated")
    every = sorted({point.time for arm in arms for point in arm.curve})
    year = next((length for length in _YEAR if length <= last), 0)
    wanted = {*round_steps(0, last), year, 2 * year, 5 * year}
    few = [time for time in every if time in wanted or time == last]
    few = few if len(every) > _MOST_LANDMARKS and len(few) > 2 else every
    whole = _table(effect, arms, every) if len(few) < len(every) else None
    limit = without_code(limit_of_curves(effect))
    return Curves(curves, times, shares, limit, what, axis, _table(effect, arms, few), whole)


def _table(effect: Effect, arms: list[Arm], times: list[float]) -> Table:
    is_recurrent = effect.estimates[0].recurrent
    what = "Cumulative incidence" if effect.competing else "Risk of the event"
    what = "Events a person" if is_recurrent else what
    rows = []
    for time, arm in itertools.product(times, arms):
        for point in (point for point in arm.curve if point.time == time):
            figures = percent(1 - point.survival)
            if point.risk is not None:
                figures = "{} ({} to {})".format(*figures_of_point(point, is_recurrent))
            free = [] if is_recurrent else [percent(point.survival)]
            level = level_of(effect, effect.exposure, arm.level)
            rows.append(
                [round_number(time), level, count_of(effect, point.at_risk), figures, *free]
            )
    time_title = f"Time ({effect.time_unit or 'unit not stated'})"
    titles = [time_title, title_of(effect, effect.exposure), "At risk", f"{what} (95% interval)"]
    return plain_table(titles if is_recurrent else [*titles, "Free of any event"], rows)
