"""Which arcs the search may choose among, and which tables would tell."""

import numpy as np

from fedextend.arrays import Indices, Integers, Reals
from fedextend.discovery.fedcsl.fetching import Fetcher
from fedextend.discovery.fedcsl.links import Links
from fedextend.discovery.fedcsl.pairs import MOST_VARIABLES_FOR_PAIRS
from fedextend.discovery.fedcsl.wide_tables import Wish

# Tried as an added parent: so many of a variable's most dependent others, and so many near it.
_TRIALS = 20
# How many of those become candidates in a pass.
_ADMITTED = 6
# A sweep tries all other variables. The sweeps of a search fetch about so many cells in all.
_SWEPT_CELLS = 2**21
# In each pass, for the families at which the search was stuck.
_STUCK_CELLS_PER_NODE = 800
_MOST_STUCK_CELLS = 2**20
# Wider tables show how candidates act together, which is seldom worth knowing of mere trials.
_JOINED_FOR_CANDIDATES = 128
_JOINED_FOR_TRIALS = 32


class Candidates:
    """`families` always has a row for each variable: itself, then its parents."""

    def __init__(self, fetcher: Fetcher, links: Links, families: Indices) -> None:
        self._fetcher = fetcher
        self._known = fetcher.known
        self._links = links
        self._size = len(families)
        self._dependent = links.both_ways(links.best(links.screened(), _TRIALS))
        self.chosen = np.zeros(0, np.int64)
        self._everyone = links.screened() if self._size <= MOST_VARIABLES_FOR_PAIRS else self.chosen
        self._everyone_by_child = links.by_child(self._everyone)
        self._cells_to_sweep = _SWEPT_CELLS
        self._admit(families, self._dependent)

    def widen(self, families: Indices, stuck: Indices, sweep: bool) -> None:
        """One round, for the stuck families with each candidate and the present ones with more."""
        links = self._links
        trials = np.union1d(self._dependent, links.best(links.within_two_steps(families), _TRIALS))
        chosen = links.by_child(self.chosen)
        for_stuck = min(_STUCK_CELLS_PER_NODE * self._size, _MOST_STUCK_CELLS)
        wishes = [
            Wish(families, *chosen, _JOINED_FOR_CANDIDATES),
            Wish(stuck, *chosen, _JOINED_FOR_CANDIDATES, for_stuck),
            Wish(families, *links.by_child(trials), _JOINED_FOR_TRIALS),
        ]
        if sweep and len(self._everyone):
            # The less is left to explain, the likelier a parent that no pair's table shows.
            # A constant column has 0 / 0, which sorts last.
            with np.errstate(invalid="ignore"):
                left = (self._known.scores(families) / self._known.scores(families[:, :1])).round(9)
            rows, budget = families[np.argsort(left, kind="stable")], self._cells_to_sweep // 2
            wishes.append(Wish(rows, *self._everyone_by_child, _JOINED_FOR_TRIALS, max(budget, 0)))
            self._cells_to_sweep -= self._fetcher.grant(wishes)[-1]
            self._admit(families, self._everyone)
        else:
            self._fetcher.grant(wishes)
            self._admit(families, trials)

    def _gains(self, families: Indices, trials: Integers) -> Reals:
        """Of each as an added parent. NaN if it is unknown, or is a parent already."""
        known = self._known
        children, others = np.divmod(trials, self._size)
        given = known.keys_of(families[:, 1:])[children] ^ known.codes[others]
        gains = known.at(given ^ known.codes[children]) - known.at(given)
        gains[(families[children] == others[:, None]).any(axis=1)] = np.nan
        return (gains - known.scores(families)[children]).round(6)

    def _admit(self, families: Indices, trials: Integers) -> None:
        links, gains = self._links, self._gains(families, trials)
        known = ~np.isnan(gains)
        admitted = [
            links.best(trials[known], _ADMITTED, gains[known]),
            # Turning an arc round joins its ends to each other's parents.
            links.in_one_family(families),
        ]
        self.chosen = np.union1d(self.chosen, links.both_ways(np.concatenate(admitted)))
