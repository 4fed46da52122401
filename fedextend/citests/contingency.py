"""G² and chi-square."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from fedextend import options
from fedextend.arrays import Indices, Reals
from fedextend.citests.base import CITestResult, FederatedTest, outcomes_of
from fedextend.federation.federation import Federation
from fedextend.federation.tables import PooledTables
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats.contingency import batch_statistics, chi2_pvalues, table_statistic


class _ContingencyTest(FederatedTest):
    suits = "categorical"
    pearson: ClassVar[bool]

    def __init__(self, federation: Federation, sites: str = "pooled") -> None:
        self.sites = options.one_of("sites", sites, ("pooled", "stratified"))
        super().__init__(federation)

    def _reset(self) -> None:
        super()._reset()
        self._tables = PooledTables(self.federation, 'Use sites="stratified" (--sites stratified).')

    def without_site_comparison(self) -> Self:
        """For a caller that has already warned of sites that differ."""
        self._tables = PooledTables(self.federation, None)
        return self

    def effect_size(self, result: CITestResult, x: Any, y: Any) -> float:
        """Cramér's V."""
        fewest = min(self.federation.schema.levels[self.federation.index_of(v)] for v in (x, y))
        return super().effect_size(result, x, y) / math.sqrt(max(fewest - 1, 1))

    def _compute(self, items: Indices, side: int) -> Reals:
        if self.sites == "stratified":
            totals = self.federation.sum_rows(queries.TableTests(items, self.pearson))
            statistics, dofs, rows = from_fixed(totals[:, 0]), totals[:, 1], totals[:, 2]
        else:
            statistics, dofs, rows = self._pooled(items).T
        return outcomes_of(statistics, chi2_pvalues(statistics, dofs), dofs, rows)

    def _pooled(self, items: Indices) -> Reals:
        dense = self._tables.is_dense(items)
        if dense.all():
            return self._from_dense_tables(items)
        found = np.empty((len(items), 3))
        if dense.any():
            found[dense] = self._from_dense_tables(items[dense])
        found[~dense] = [self._from_occupied_strata(item) for item in items[~dense]]
        return found

    def _from_dense_tables(self, items: Indices) -> Reals:
        levels = self.federation.schema.levels
        return np.concatenate(
            [
                batch_statistics(counts, sizes, tables, levels, self.pearson)
                for tables, counts, sizes in self._tables.dense(items)
            ]
        )

    def _from_occupied_strata(self, item: Indices) -> tuple[float, int, int]:
        columns = item[item != queries.PAD].tolist()
        # A stratum of one row adds nothing to the statistic or to its degrees of freedom.
        counts, rows = self._tables.occupied(columns, inner=2, fewest=2)
        x_levels, y_levels = self.federation.schema.levels[columns[:2]].tolist()
        margins = np.empty(x_levels + y_levels, np.int64)
        statistic, dof, _ = table_statistic(
            counts.ravel(), x_levels, y_levels, self.pearson, margins
        )
        return statistic, dof, rows


class FedGSq(_ContingencyTest):
    """The G² test for categorical variables: 2 Σ O log(O / E).

    Parameters
    ----------
    federation : Federation
    sites : "pooled" or "stratified"
        "pooled" sums the count tables, and is exactly the test on the pooled rows. "stratified"
        sums each site's own statistic and degrees of freedom, and is the test given the site too.

    Examples
    --------
    >>> import fedextend as fx
    >>> fed = fx.federate(fx.datasets.example_study().sites)
    >>> FedGSq(fed).test("smoking", "lung_disease").pvalue < 0.001
    True
    """

    name = "fed_gsq"
    pearson = False


class FedChiSq(_ContingencyTest):
    """Pearson's test for categorical variables: Σ (O − E)² / E. Parameters as for `FedGSq`."""

    name = "fed_chisq"
    pearson = True
