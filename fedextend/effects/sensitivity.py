"""How strong a hidden common cause would have to be, to explain an effect away.

E-values take an odds or hazard ratio for a risk ratio if under 15% have the event, and otherwise
convert it as VanderWeele and Ding do. For a hazard, the share is events over people. A cluster is
one person if no cluster has two rows at once; otherwise a row that starts when another of its
cluster stops continues it. Without clusters, rows are joined in that way only if it explains every
late start.
"""

import math

from fedextend.effects.parts import Contrast

# Below this share of events, odds and hazard ratios pass for risk ratios.
_RARE = 0.15


def e_values(contrast: Contrast, measure: str, event_share: float | None) -> tuple[float, float]:
    """VanderWeele and Ding's (2017) RR + √(RR (RR - 1)), with the risk ratio RR taken above 1.

    For the estimate, and for the end of its interval that is nearer to 1.
    """
    found = _as_risk_ratio(contrast, measure, event_share)
    if found is None:
        return math.nan, math.nan
    point, low, high = found
    return _e_value(point), 1.0 if low <= 1 <= high else _e_value(low if low > 1 else high)


def robustness_value(slope_over_error: float, dof: float) -> float:
    """Cinelli and Hazlett's (2020) (√(f⁴ + 4 f²) - f²) / 2, where f = |t| / √dof."""
    f = abs(slope_over_error) / math.sqrt(dof)
    return float(2 * f / (math.sqrt(f * f + 4) + f))


def _as_risk_ratio(contrast: Contrast, measure: str, share: float | None) -> list[float] | None:
    """For a common event, √OR, or (1 - 0.5^√HR) / (1 - 0.5^√(1 / HR))."""
    ratio = contrast.risk_ratio or contrast.odds_ratio or contrast.ratio
    if ratio is None:
        return None
    points = list(ratio.points)
    if contrast.risk_ratio or measure == "rate ratio" or (share is not None and share < _RARE):
        return points
    if contrast.odds_ratio:
        return [math.sqrt(x) for x in points]
    return [-math.expm1(-math.log(2) * x**0.5) / -math.expm1(-math.log(2) / x**0.5) for x in points]


def _e_value(ratio: float) -> float:
    ratio = max(ratio, 1 / ratio)
    return ratio + math.sqrt(ratio) * math.sqrt(ratio - 1)
