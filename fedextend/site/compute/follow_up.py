"""What a site counts of a time to an event: its people, and the life table of an arm."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.protocol.queries import ROUND_TIMES
from fedextend.stats import martingale
from fedextend.stats.covariance import by_cluster

# Where in each interval the people at risk are counted.
_PLACES = (np.arange(16) + 0.5) / 16
# The share of the rows that is still followed at a late time.
_LATE_SHARE = 0.15


class FollowUp(NamedTuple):
    start: Reals | None
    stop: Reals
    event: Flags
    # An event that rules out the outcome's own.
    competing: Flags

    def among(self, rows: Flags | slice) -> "FollowUp":
        start = None if self.start is None else self.start[rows]
        return FollowUp(start, self.stop[rows], self.event[rows], self.competing[rows])

    def at_risk(self, times: Reals, weights: Reals) -> Reals:
        """The weight of the rows that entered before each time, and had not left before it."""
        entered = weights.sum() if self.start is None else _before(self.start, times, weights)
        return entered - _before(self.stop, times, weights)

    def people(self, clusters: Integers | None, chosen: Flags | slice) -> int:
        """Among the chosen rows. A person may have a row for each stretch, and share a cluster.

        A cluster is one person if no cluster has two rows at once. Otherwise a row that starts when
        another of its cluster stops continues it. Without clusters such a meeting may be chance,
        unless it explains every late start.
        """
        if self.start is None:
            return len(self.stop[chosen])
        groups = np.zeros(len(self.stop)) if clusters is None else clusters
        order = np.lexsort([self.start, groups])
        overlaps = (np.diff(groups[order]) == 0) & (self.start[order][1:] < self.stop[order][:-1])
        if not overlaps.any() and clusters is not None:
            return len(np.unique(clusters[chosen]))
        late_starts = np.count_nonzero(self.start > self.start.min())
        if clusters is None and _continued(self.start, self.stop, groups) < late_starts:
            return len(self.stop[chosen])
        continued = _continued(self.start[chosen], self.stop[chosen], groups[chosen])
        return len(self.stop[chosen]) - continued

    def landmarks(self, fewest: int) -> list[int]:
        """The places among `ROUND_TIMES` of the median event, and of a time late in the follow-up.

        Neither is a time of the last `fewest` rows, so no stray time moves them.
        """
        times = np.sort(self.stop[self.stop > 0]) if self.stop.any() else np.ones(1)
        late = times[-min(max(fewest, int(_LATE_SHARE * len(times))), len(times))]
        of_events = self.stop[self.event & (self.stop > 0)]
        middle = np.median(of_events if len(of_events) >= fewest else times)
        return np.searchsorted(ROUND_TIMES[1:], [min(middle, late), late], "right").tolist()

    def events_by(self, ends: Reals, weights: Reals) -> Reals:
        """The events and the competing ones, in the intervals from zero with these `ends`."""
        interval, kinds = np.searchsorted(ends, self.stop), (self.event, self.competing)
        return np.array([np.bincount(interval, weights * k, len(ends) + 1)[:-1] for k in kinds])

    def effective_at_risk(self, ends: Reals, weights: Reals) -> Reals:
        """In each of those intervals: what its events are divided by, to give the chance of one.

        Let n(t) be the people at risk, had the interval's events removed nobody. Kaplan and Meier's
        chance is Σ 1 / n(t) over the events, so this is the harmonic mean of n at them. A site may
        have few events, so the mean of n while anyone is at risk counts as one more.
        """
        has_ended, unit = self.event | self.competing, weights.mean()
        times, of_events = self.stop[has_ended], weights[has_ended]
        interval, staying = np.searchsorted(ends, times), self._staying(weights)
        # Whoever had an event would have been lost at the same rate as the others.
        inflated = of_events / staying(times)
        by_interval = np.bincount(interval, inflated, len(ends) + 1)
        earlier = np.cumsum(by_interval) - by_interval

        def n_at(when: Reals) -> Reals:
            ended = _before(times, when, inflated) - earlier[np.searchsorted(ends, when)]
            return self.at_risk(when, weights) + staying(when) * ended

        across = n_at(ends[:, None] - np.diff(ends, prepend=0)[:, None] * _PLACES)
        is_watched = across > 1e-6 * unit
        usual = np.maximum(across.sum(axis=1) / np.maximum(is_watched.sum(axis=1), 1), 1e-9 * unit)
        events, chances = (
            np.bincount(interval, parts, len(ends) + 1)[:-1]
            for parts in (of_events, of_events / n_at(times))
        )
        return (events + unit) / (chances + unit / np.where(events, usual.clip(unit), usual))

    def _staying(self, weights: Reals) -> Callable[[Reals], Reals]:
        """The chance of not being lost before a time. A row that another continues is not lost."""
        times, place = np.unique(self.stop, return_inverse=True)
        ended = np.bincount(place, weights * (self.event | self.competing))
        left = self.at_risk(times, weights) - ended
        lost = (left - self.at_risk(np.nextafter(times, np.inf), weights)).clip(0)
        # One more row at risk keeps the chance above zero.
        chances = np.append(1, np.cumprod(1 - lost / (left + weights.mean()))).clip(1e-200)
        return lambda when: chances[np.searchsorted(times, when)]

    def scatter(self, weights: Reals, clusters: Integers | None) -> Reals:
        """The squared martingale residuals of the clusters, and the events that they would add up
        to if rows were independent and equally weighted. Their ratio is a design effect.
        """
        groups = len(weights) if clusters is None else len(np.unique(clusters))
        if groups < 2:
            return np.zeros(2)
        residuals = martingale.residuals(self.start, self.stop, self.event.astype(float), weights)
        totals = by_cluster(weights * residuals, clusters)
        return np.array([totals @ totals * groups / (groups - 1), weights @ self.event])


def _before(values: Reals, times: Reals, weights: Reals) -> Reals:
    order = np.argsort(values)
    return np.append(0, np.cumsum(weights[order]))[np.searchsorted(values[order], times)]


def _continued(start: Reals, stop: Reals, groups: Reals | Integers) -> int:
    """How many rows start when another of their group stops."""
    meetings, places = np.unique([groups + 1j * start, groups + 1j * stop], return_inverse=True)
    starts, stops = (np.bincount(each, minlength=len(meetings)) for each in places.reshape(2, -1))
    return int(np.minimum(starts, stops).sum())
