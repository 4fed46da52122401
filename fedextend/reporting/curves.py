"""Survival curves, as the parts of an SVG."""

from typing import NamedTuple

from fedextend.effects.parts import CurvePoint
from fedextend.effects.result import Effect
from fedextend.effects.wording import level_of, limit_of_curves
from fedextend.figures import round_number
from fedextend.reporting.wording import round_steps

# The plot's edges in the SVG's units.
LEFT, RIGHT, TOP, BOTTOM = 46, 440, 10, 200


class Curve(NamedTuple):
    label: str
    points: list[tuple[float, float]]


class Curves(NamedTuple):
    curves: list[Curve]
    times: list[tuple[float, str]]
    shares: list[tuple[float, str]]
    limit: str
    what: str


def curves_of(effect: Effect) -> Curves | None:
    arms = [arm for estimate in effect.estimates[:1] for arm in estimate.arms if arm.curve]
    last = max((point.time for arm in arms for point in arm.curve), default=0)
    if not last > 0 or effect.status != "estimated":
        return None

    def across(time: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * time / last, 1)

    def down(share: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * share, 1)

    def share_of(point: CurvePoint) -> float:
        return (point.risk or 0.0) if effect.competing else point.survival

    start = 0 if effect.competing else 1
    curves = [
        Curve(
            level_of(effect, effect.exposure, arm.level),
            [(LEFT, down(start)), *((across(p.time), down(share_of(p))) for p in arm.curve)],
        )
        for arm in arms
    ]
    times = [(across(time), round_number(time)) for time in round_steps(0, last)]
    shares = [(down(k / 4), f"{25 * k}%") for k in range(5)]
    what = "cumulative incidence" if effect.competing else "share free of the event"
    return Curves(curves, times, shares, limit_of_curves(effect), what)
