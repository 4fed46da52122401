"""Who is at risk at each event of one site, with Efron's treatment of ties."""

import numpy as np
from scipy import sparse

from fedextend.arrays import Flags, Integers, Reals


def totals_by(groups: Integers, n_groups: int) -> sparse.csc_array:
    """The matrix that adds up the rows of each group."""
    rows = len(groups)
    return sparse.csc_array((np.ones(rows), groups, np.arange(rows + 1)), (n_groups, rows))


class RiskSets:
    """A row is at risk after its `start`, and up to its `stop`.

    Tied events take turns. At each turn, those that came before have left the set on average: the
    `left` share of every tied row. Arrays over events are in the order of the turns.
    """

    def __init__(self, start: Reals | None, stop: Reals, event: Flags) -> None:
        rows = np.flatnonzero(event)
        self.rows = rows[np.argsort(stop[rows], kind="stable")]
        times, self._first, self._time, self._ties = np.unique(
            stop[self.rows], return_index=True, return_inverse=True, return_counts=True
        )
        self._left = (np.arange(len(rows)) - self._first[self._time]) / self._ties[self._time]
        self._tied = totals_by(self._time, len(times))
        self._exit = np.searchsorted(times, stop, "right")
        self._entry = None if start is None else np.searchsorted(times, start, "right")

    @property
    def ranks(self) -> Reals:
        """Each event's place among the site's events, from -1/2 to 1/2."""
        return (self._first + self._ties / 2)[self._time] / max(len(self.rows), 1) - 0.5

    def shared_by_ties(self, values: Reals) -> Reals:
        """For each event, the mean of `values` over the events at its time."""
        return (self._tied @ values / self._ties[:, None])[self._time]

    def at_risk(self, values: Reals) -> Reals:
        """For each event, the total over its risk set of `values`, which is [row, column]."""
        slots = len(self._ties) + 1
        changes = totals_by(self._exit, slots) @ values
        if self._entry is not None:
            changes -= totals_by(self._entry, slots) @ values
        whole = np.cumsum(changes[:0:-1], axis=0)[::-1]
        tied = self._tied @ values[self.rows]
        return whole[self._time] - self._left[:, None] * tied[self._time]

    def while_at_risk(self, values: Reals) -> Reals:
        """For each row, the total of `values` over the events at which it is at risk."""
        running = np.cumsum(np.pad(self._tied @ values, [(1, 0), (0, 0)]), axis=0)
        totals = running[self._exit]
        if self._entry is not None:
            totals -= running[self._entry]
        totals[self.rows] -= (self._tied @ (values * self._left[:, None]))[self._time]
        return totals
