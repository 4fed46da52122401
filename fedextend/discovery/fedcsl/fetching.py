"""Fetches summed tables for the search, within what the sites' policies allow."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fedextend.arrays import Flags, Indices, Integers
from fedextend.discovery.fedcsl.known_terms import MOST_COLUMNS, KnownTerms
from fedextend.discovery.fedcsl.wide_tables import Limits, Wish, tables_for
from fedextend.errors import PolicyError
from fedextend.federation.federation import Federation
from fedextend.federation.tables import PooledTables
from fedextend.protocol import queries
from fedextend.protocol.packing import unpack
from fedextend.scores.terms import POOLING_REMEDY

MOST_CELLS = 2**13
# A site states its rows rounded down, by less than this factor.
_ROUNDING = 1.25

OnTables = Callable[[Indices, Integers], object]


class Fetcher:
    """Counts all rows, with a gap as a level. What holds a refused table is not asked for."""

    def __init__(self, federation: Federation, rows: int, equivalent_sample_size: float) -> None:
        self._federation = federation
        self.rows = rows
        self.known = KnownTerms(federation.schema, equivalent_sample_size)
        limit = federation.max_conditioning
        self.most_columns = MOST_COLUMNS if limit is None else min(limit + 2, MOST_COLUMNS)
        # For each site that bounds a table's cells, the most that it might allow.
        self._bounds: dict[str, float] = {}
        # The sets that were refused for another cause, such as their gaps, and by whom.
        self._refused: list[list[int]] = []
        self.other_refusers: set[str] = set()
        # Joining tables must not cost a refusal.
        self._joined_cells = 0.0 if federation.policies.bar_small_cells else math.inf
        for site, description in federation.descriptions.items():
            capacity = description.capacity
            if capacity.max_cells_per_row:
                sure = capacity.max_cells_per_row * capacity.rows
                self._bounds[site] = sure * _ROUNDING
                self._joined_cells = min(self._joined_cells, sure)

    @property
    def most_cells(self) -> int:
        return math.floor(min([self._federation.sender.capacity, *self._bounds.values()]))

    def refusers(self, cells: float) -> list[str]:
        return sorted(site for site, bound in self._bounds.items() if bound < cells)

    def holds_refused(self, tables: Indices) -> Flags:
        holds = np.zeros(len(tables), bool)
        for columns in self._refused:
            holds |= np.isin(tables, columns).sum(axis=1) == len(columns)
        return holds

    def compare_sites(self) -> None:
        """Warns if they differ."""
        PooledTables(self._federation, POOLING_REMEDY).differing()

    def fetch(self, tables: Indices, on_tables: OnTables | None = None) -> None:
        """Learn those of the tables that the sites allow."""
        cells = self._federation.schema.cells(tables, with_gaps=True)
        self._within_policy(lambda: tables[cells <= self.most_cells], on_tables)

    def grant(self, wishes: list[Wish]) -> list[int]:
        """One round for what is wished and not yet known. Gives the cells that each wish cost."""
        schema, parts = self._federation.schema, list[Indices]()

        def tables() -> Indices:
            most = min(self.most_cells, MOST_CELLS)
            limits = Limits(self.most_columns, most, int(min(self._joined_cells, most)))
            parts[:] = tables_for(self.known, schema.levels_with_gaps, wishes, limits)
            chosen = np.concatenate(parts)
            return np.ascontiguousarray(chosen[:, (chosen != queries.PAD).any(axis=0)])

        self._within_policy(tables, None)
        return [int(schema.cells(part, with_gaps=True).sum()) for part in parts]

    def _within_policy(self, wanted: Callable[[], Indices], on_tables: OnTables | None) -> None:
        while True:
            tables = wanted()
            tables = tables[~self.holds_refused(tables)]
            if not len(tables):
                return
            try:
                for part, counts in self._summed(tables):
                    self.known.learn(part, counts)
                    if on_tables:
                        on_tables(part, counts)
                return
            except PolicyError as refusal:
                self._heed(refusal)

    def _heed(self, refusal: PolicyError) -> None:
        before = self.most_cells, len(self._refused)
        for site, reason in refusal.by_site.items():
            if not reason.refused:
                raise refusal
            refused = sorted(map(sorted, reason.refused), key=len)
            if reason.rule == "max_cells_per_row":
                cells = self._federation.schema.cells(queries.padded(refused), with_gaps=True)
                self._bounds[site] = cells.min() - 1
                continue
            self.other_refusers.add(site)
            self._joined_cells = 0
            for columns in refused:
                if not any(set(known) <= set(columns) for known in self._refused):
                    self._refused.append(columns)
        if self.most_cells >= before[0] and len(self._refused) == before[1]:
            raise refusal

    def _summed(self, tables: Indices) -> Iterator[tuple[Indices, Integers]]:
        federation = self._federation
        query = queries.Counts(tables, True, self.rows.bit_length())
        slots = query.slots(len(federation.roster))
        for part in federation.sender.split(query):
            cells = int(part.item_sizes(federation.schema, 1).sum())
            yield part.columns, unpack(federation.sender.sum(part)[0], query.bits, slots, cells)
