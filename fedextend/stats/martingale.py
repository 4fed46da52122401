"""A censored time to an event, as one number for each row.

A survival outcome enters the summary as its martingale residual: the event, less the site's
Nelson–Aalen hazard over the row's follow-up. Its covariance with a column is that column's log-rank
score.
"""

import numpy as np

from fedextend.arrays import Reals


def residuals(start: Reals | None, stop: Reals, event: Reals, weights: Reals) -> Reals:
    """The event, less the Nelson–Aalen hazard over the row's follow-up, from `start` to `stop`.

    Its weighted covariance with a column is that column's log-rank score.
    """
    times, place = np.unique(stop, return_inverse=True)
    # A row is at risk from the first of these times that lies after its entry.
    first = np.zeros_like(place) if start is None else np.searchsorted(times, start, "right")
    changes = np.bincount(place, weights) - np.bincount(first, weights, len(times) + 1)[1:]
    at_risk = np.cumsum(changes[::-1])[::-1]
    events = np.bincount(place, weights * event)
    hazard = np.append(0, np.cumsum(events / np.maximum(at_risk, events + (events == 0))))
    return event - (hazard[place + 1] - hazard[first])
