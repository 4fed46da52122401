"""The parts of BDeu, fetched in batches and kept."""

import itertools
from collections.abc import Sequence

import numpy as np

from fedextend.arrays import Indices
from fedextend.federation.federation import Federation
from fedextend.federation.tables import PooledTables
from fedextend.protocol.queries import PAD, padded
from fedextend.stats.bdeu import term_of_cells, term_of_table

ColumnSet = tuple[int, ...]

POOLING_REMEDY = 'FedPC with FedGSq(sites="stratified") allows for that.'


class BDeuTerms:
    """One number for each set of columns. A family scores its own term less its parents'."""

    def __init__(self, federation: Federation, equivalent_sample_size: float) -> None:
        self._federation = federation
        self._tables = PooledTables(federation, POOLING_REMEDY)
        self._ess = equivalent_sample_size
        self._known: dict[ColumnSet, float] = {}

    def family_score(self, child: int, parents: Sequence[int]) -> float:
        family, given = tuple(sorted([child, *parents])), tuple(sorted(parents))
        unknown = sorted(table for table in (family, given) if table and table not in self._known)
        if unknown:
            items = padded(unknown)
            dense = self._tables.is_dense(items, with_gaps=True)
            if dense.any():
                self._fetch_dense(items[dense])
            for columns in itertools.compress(unknown, ~dense):
                self._fetch_sparse(columns)
        return self._known[family] - self._known[given]

    def _fetch_dense(self, items: Indices) -> None:
        schema = self._federation.schema
        for tables, counts, sizes in self._tables.dense(items, with_gaps=True):
            self._note_rows(int(counts[: sizes[0]].sum()))
            for item, table in zip(tables, np.split(counts, np.cumsum(sizes[:-1])), strict=True):
                columns = item[item != PAD]
                self._known[tuple(columns.tolist())] = term_of_table(
                    table, columns, schema.levels_with_gaps, schema.levels, self._ess
                )

    def _fetch_sparse(self, columns: ColumnSet) -> None:
        schema = self._federation.schema
        counts, rows = self._tables.occupied(columns, inner=1, fewest=1, with_gaps=True)
        complete = counts
        if any(schema.columns[column].has_gaps for column in columns):
            complete, _ = self._tables.occupied(columns, inner=1, fewest=1)
        self._note_rows(rows)
        cells = schema.cells(padded([columns]))[0]
        self._known[columns] = term_of_cells(counts.ravel(), complete.ravel(), cells, self._ess)

    def _note_rows(self, rows: int) -> None:
        self._known[()] = term_of_cells(np.array([rows]), np.array([rows]), 1.0, self._ess)
