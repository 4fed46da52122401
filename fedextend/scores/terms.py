"""The parts of BDeu, fetched in batches and kept."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedextend.arrays import Indices
from fedextend.federation.federation import Federation
from fedextend.federation.tables import PooledTables
from fedextend.protocol.queries import PAD, padded
from fedextend.stats.contingency import dirichlet_term, dirichlet_terms

ColumnSet = tuple[int, ...]

POOLING_REMEDY = 'FedPC with FedGSq(sites="stratified") allows for that.'


class BDeuTerms:
    """One number for each set of columns. A family scores its own term less its parents'.

    A missing value counts as one more level, so that every family is scored on the same rows.
    """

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
        dense = self._tables.is_dense(items, with_gaps=True)
        if dense.any():
            for tables, counts, sizes in self._tables.dense(items[dense], with_gaps=True):
                self._note_rows(int(counts[: sizes[0]].sum()))
                terms = dirichlet_terms(counts, sizes, self._ess).tolist()
                self.known.update(zip(map(_as_set, tables.tolist()), terms, strict=True))
        for item in items[~dense]:
            columns = _as_set(item.tolist())
            counts, rows = self._tables.occupied(columns, inner=1, fewest=1, with_gaps=True)
            self._note_rows(rows)
            cells = self._federation.schema.cells(item[None], with_gaps=True)[0]
            self.known[columns] = dirichlet_term(counts.ravel(), self._ess / cells)

    def _note_rows(self, rows: int) -> None:
        self.rows = rows
        self.known[()] = dirichlet_term(np.array([rows]), self._ess)


def _as_set(item: list[int]) -> ColumnSet:
    return tuple(item[: item.index(PAD)] if item[-1] == PAD else item)
