"""The cumulative incidence of an event, from a life table.

Survival curves are Aalen and Johansen's, from a life table that the sites add up; with no competing
event that is Kaplan and Meier's. For each interval a site gives its events and an effective number
at risk: the harmonic mean, over those events, of the people who would be at risk had the interval's
events removed nobody. That keeps a wide interval right where many enter, leave or change arms
within it. Open sites give some hundreds of intervals. Others give up to 20, placed by the sites'
rough median event and late follow-up time, which no stray time moves. Intervals are by the delta
method, as Greenwood's are, on the complementary log-log scale. With clusters or weights the
variance is multiplied by each arm's design effect: the clusters' squared martingale residuals over
the events.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from fedextend.arrays import Reals

_Z = special.ndtri(0.975)


class Incidence(NamedTuple):
    """At the end of each interval. `survival` is free of any event. The interval is the risk's."""

    survival: Reals
    risk: Reals
    low: Reals
    high: Reals


def aalen_johansen(
    events: Reals, competing: Reals, at_risk: Reals, design_effect: float = 1.0
) -> Incidence:
    """Aalen and Johansen's (1978) estimate, which is Kaplan and Meier's if no event competes.

    Of the n at risk in an interval, the share a has the event and q has any. Then the survival S is
    Π (1 - q), and the risk F is Σ S₋ a, for the survival S₋ at the interval's start. By the delta
    method, as in Greenwood's formula, F has the variance
    Σ (S₋² a (1 - a) + G² q (1 - q) - 2 S₋ G a (1 - q)) / n,
    where G is the risk that is added after the interval, over 1 - q. The 95% interval is on the
    scale of log(-log(1 - F)). Before the first event it is the exact one for a count of zero.
    """
    n = np.maximum(at_risk, np.maximum(events + competing, 1e-9))
    a, q = events / n, np.minimum((events + competing) / n, 1 - 1e-9)
    survival = np.cumprod(1 - q)
    before = survival / (1 - q)
    risk = np.cumsum(before * a)
    later = (risk[:, None] - risk) / (1 - q)
    parts = before**2 * a * (1 - a) + later**2 * q * (1 - q) - 2 * before * later * a * (1 - q)
    variance = np.maximum(np.tril(parts / n).sum(axis=1), 0) * design_effect
    inside = risk.clip(1e-12, 1 - 1e-12)
    hazard = -np.log1p(-inside)
    reach = np.minimum(_Z * np.sqrt(variance) / (1 - inside) / hazard, 50)
    low, high = (-np.expm1(-hazard * np.exp(side * reach)) for side in (-1, 1))
    of_none = 1 - 0.025 ** (design_effect / np.maximum.accumulate(n))
    return Incidence(survival, risk, low * (risk > 0), np.where(risk > 0, high, of_none))
