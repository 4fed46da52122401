"""The parts of BDeu, fetched in batches and kept."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedextend.arrays import Indices
from fedextend.federation.federation import Federation
from fedextend.federation.tables import PooledTables
from fedextend.protocol.queries import PAD, padded
from fedextend.stats.bdeu import term_of_cells, terms_of_tables

ColumnSet = tuple[int, ...]

POOLING_REMEDY = 'FedPC with FedGSq(sites="stratified") allows for that.'


class BDeuTerms:
    """One number for each set of columns. A family scores its own term less its parents'."""

    def __init__(self, federation: Federation, equivalent_sample_size: float) -> None:
        self._federation = federation
        self._tables = PooledTables(federation, POOLING_REMEDY)
        self._ess = equivalent_sample_size
        self.known: dict[ColumnSet, float] = {}
        self.rows = 0

    def family_score(self, child: int, parents: Sequence[int]) -> float:
        family, parent_set = tuple(sorted([child, *parents])), tuple(sorted(parents))
        self.fetch([family, parent_set])
        return self.known[family] - self.known[parent_set]

    def fetch(self, sets: Iterable[ColumnSet]) -> None:
        """Learn the terms of these sorted sets, in as few rounds as fit."""
        if unknown := sorted(
            {columns for columns in sets if columns and columns not in self.known}
        ):
            self.fetch_items(padded(unknown))

    def fetch_items(self, items: Indices) -> None:
        schema = self._federation.schema
        dense = self._tables.is_dense(items, with_gaps=True)
        if dense.any():
            for tables, counts, sizes in self._tables.dense(items[dense], with_gaps=True):
                self._note_rows(int(counts[: sizes[0]].sum()))
                terms = terms_of_tables(
                    counts, tables, schema.levels_with_gaps, schema.levels, self._ess
                )
                self.known.update(zip(map(_as_set, tables.tolist()), terms.tolist(), strict=True))
        for item in items[~dense]:
            self._fetch_sparse(_as_set(item.tolist()))

    def _fetch_sparse(self, columns: ColumnSet) -> None:
        schema = self._federation.schema
        counts, rows = self._tables.occupied(columns, inner=1, fewest=1, with_gaps=True)
        complete = counts
        if any(schema.columns[column].has_gaps for column in columns):
            complete, _ = self._tables.occupied(columns, inner=1, fewest=1)
        self._note_rows(rows)
        cells = schema.cells(padded([columns]))[0]
        self.known[columns] = term_of_cells(counts.ravel(), complete.ravel(), cells, self._ess)

    def _note_rows(self, rows: int) -> None:
        self.rows = rows
        self.known[()] = term_of_cells(np.array([rows]), np.array([rows]), 1.0, self._ess)


def _as_set(item: list[int]) -> ColumnSet:
    return tuple(item[: item.index(PAD)] if item[-1] == PAD else item)
