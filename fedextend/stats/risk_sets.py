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
        self._tied_rows = sparse.csc_array(
            (np.ones(len(rows)), (self._time, self.rows)), (len(times), len(stop))
        )
        self._tied_left = self._tied * self._left
        self._exit = np.searchsorted(times, stop, "right")
        self._line = self._exit + len(times) * event
        self._entry = None if start is None else np.searchsorted(times, start, "right")

    @property
    def ranks(self) -> Reals:
        """Each event's place among the site's events, from -1/2 to 1/2."""
        return (self._first + self._ties / 2)[self._time] / max(len(self.rows), 1) - 0.5

    def shared_by_ties(self, values: Reals) -> Reals:
        """For each event, the mean of `values` over the events at its time."""
        return (self._tied @ values / self._ties[:, None]).take(self._time, axis=0)

    def at_risk(self, values: Reals) -> Reals:
        """For each event, the total over its risk set of `values`, which is [row, column]."""
        slots = len(self._ties) + 1
        changes = totals_by(self._exit, slots) @ values
        if self._entry is not None:
            changes -= totals_by(self._entry, slots) @ values
        whole = np.cumsum(changes[:0:-1], axis=0)[::-1]
        totals = (self._tied_rows @ values).take(self._time, axis=0)
        totals *= -self._left[:, None]
        totals += whole.take(self._time, axis=0)
        return totals

    def while_at_risk(self, values: Reals) -> Reals:
        """For each row, the total of `values` over the events at which it is at risk."""
        running = np.cumsum(np.pad(self._tied @ values, [(1, 0), (0, 0)]), axis=0)
        # An event's row leaves during its own time, and so has a line of its own.
        lines = np.vstack([running, running[1:] - self._tied_left @ values])
        totals = lines.take(self._line, axis=0)
        if self._entry is not None:
            totals -= running.take(self._entry, axis=0)
        return totals
