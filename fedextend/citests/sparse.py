"""Tests on tables, and when to say that a table was too sparse for its p-value.

A pooled test has no correction for small cells. It warns if a fifth of the cells expect under one
row, if those that expect under five are half of all or more than 2 √(2 dof), or if most rows are
alone in their strata.
"""

import math
from typing import Any, ClassVar

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Flags, Indices, Reals
from fedextend.caveats import Caveat
from fedextend.citests.base import PVALUE, ROWS, CITestResult, FederatedTest
from fedextend.errors import listed
from fedextend.limits import MAX_COLUMNS
from fedextend.protocol.queries import PAD

# After the usual outcomes come a flag for a sparse table, and then the test's columns.
SPARSE = ROWS + 1
# A test does not know its search's level. Above this, a p-value separates a pair at any usual one.
_SEPARATES = 0.05


class TableTest(FederatedTest):
    """A caller hears of its first sparse table, and a search only if they settle most pairs."""

    suits = "categorical"
    reads = "tables"
    # What to do about a sparse table.
    _remedy: ClassVar[str]

    def _reset(self) -> None:
        super()._reset()
        self._has_noted_sparse = False
        self._n_dependent = 0
        self._sparse_pairs: set[int] = set()
        self._sparsely_separated: set[int] = set()

    def effect_size(self, result: CITestResult, x: Any, y: Any) -> float:
        """Cramér's V: √(statistic / (n · the smaller of the two sides' degrees of freedom))."""
        fewest = min(self._degrees(self.federation.index_of(v)) for v in (x, y))
        return super().effect_size(result, x, y) / math.sqrt(max(fewest, 1))

    def _degrees(self, column: int) -> int:
        return self.federation.schema.levels[column] - 1

    def _test_tables(self, items: Indices) -> tuple[Reals, Flags]:
        """The outcomes, and whether each table was too sparse for its p-value."""
        raise NotImplementedError

    def _compute(self, items: Indices, side: int) -> Reals:
        outcomes, sparse = self._test_tables(items)
        if not self._has_noted_sparse:
            self._tally(items, outcomes[:, PVALUE] > _SEPARATES, sparse)
        return np.column_stack([outcomes, sparse, items])

    def _result(self, row: list[float]) -> CITestResult:
        """Searches read the outcomes directly, so only a caller's own tests come through here."""
        if row[SPARSE]:
            self._note_table([int(column) for column in row[SPARSE + 1 :]])
        return super()._result(row)

    def _tally(self, items: Indices, separated: Flags, sparse: Flags) -> None:
        marginal = (items[:, 2:] == PAD).all(axis=1)
        self._n_dependent += int((marginal & ~separated).sum())
        if not (sparse.any() or self._sparsely_separated):
            return
        self._sparse_pairs |= _pairs(items[sparse & marginal])
        self._sparsely_separated |= _pairs(items[sparse & separated & ~marginal])
        if self._sparsely_separated:
            self._sparsely_separated -= _pairs(items[separated & ~sparse])
        n_columns = int(np.count_nonzero(self.federation.schema.levels))
        for pairs, among in (
            (self._sparse_pairs, math.comb(n_columns, 2)),
            (self._sparsely_separated, max(self._n_dependent, n_columns)),
        ):
            if 2 * len(pairs) > among:
                doubt = (
                    f"For most pairs, {type(self).__name__} rests on a table that is too sparse "
                    f"for its p-value to be trusted. {self._remedy}"
                )
                shown = [divmod(pair, MAX_COLUMNS) for pair in pairs]
                self._note(
                    *catalogue.SPARSE_TABLE.of_pairs(shown, self.federation.schema.names, doubt)
                )

    def _note_table(self, item: list[int]) -> None:
        names = tuple(self.federation.schema.names[column] for column in item if column != PAD)
        text = (
            f"The table over {listed(names)} is too sparse for the p-value of "
            f"{type(self).__name__} to be trusted, and later ones may be too. {self._remedy}"
        )
        self._note(catalogue.SPARSE_TABLE(text, names))

    def _note(self, caveat: Caveat) -> None:
        if not self._has_noted_sparse:
            self._has_noted_sparse = True
            self.federation.notes.add(caveat)


def _pairs(items: Indices) -> set[int]:
    """Each pair as one number, which keeps large batches cheap."""
    return set((items[:, 0] * MAX_COLUMNS + items[:, 1]).tolist())
