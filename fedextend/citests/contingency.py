"""G² and chi-square.

As in causal-learn: each stratum with rows adds (non-empty rows − 1) × (non-empty columns − 1)
degrees of freedom, none at all gives p = 1, and there is no continuity correction. `"pooled"` sums
the sites' tables. `"stratified"` sums their statistics and degrees of freedom, which is the test
given the site.

With `yates=True`, as in pgmpy and `scipy.stats.chi2_contingency`, each stratum of the summed table
that has one degree of freedom has |O − E| replaced by max(|O − E| − ½, 0). The sites send the same
counts. `"stratified"` refuses it, and `"auto"` applies it to the tests that it pools.

A table of more than 2¹⁸ cells is fetched by its occupied strata, a few columns a round, so its cost
follows the rows and not the cells.
"""

import contextlib
from typing import ClassVar, Self

import numpy as np

from fedextend import options
from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.citests.base import outcomes_of
from fedextend.citests.sparse import TableTest
from fedextend.errors import LimitError, OptionError, PolicyError
from fedextend.federation.federation import Federation
from fedextend.federation.tables import PooledTables
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats.blocks import FORMS
from fedextend.stats.contingency import batch_statistics, chi2_pvalues
from fedextend.stats.strata import moment_pvalues, too_sparse
from fedextend.stats.yates import corrected_statistic


class _ContingencyTest(TableTest):
    pearson: ClassVar[bool]
    _remedy = (
        'Merge rare levels, condition on fewer columns, or use sites="stratified" (--sites '
        "stratified) or FedCMH, which allow for sparse strata."
    )

    def __init__(self, federation: Federation, sites: str = "auto", *, yates: bool = False) -> None:
        self.sites = options.one_of("sites", sites, FORMS)
        self.yates = bool(options.one_of("yates", yates, (True, False)))
        if yates and sites == "stratified":
            raise OptionError(
                'yates=True corrects the summed tables, so it needs sites="auto" or "pooled". '
                "The stratified test allows for small strata by itself: drop yates."
            )
        super().__init__(federation)

    @classmethod
    def describe(cls, recorded: str) -> str:
        words = super().describe(recorded)
        return f"{words} (with Yates's correction)" if "yates=True" in recorded else words

    def _reset(self) -> None:
        super()._reset()
        remedy = 'Use sites="auto" (--sites auto).' if self.sites == "pooled" else None
        self._tables = PooledTables(self.federation, remedy)

    def without_site_comparison(self) -> Self:
        """Pools all tests, for a caller that has already warned of sites that differ."""
        self._tables.skip_comparison()
        return self

    def _test_tables(self, items: Indices) -> tuple[Reals, Flags]:
        if self.sites == "auto" and not self._tables.has_compared:
            # The comparison rides on these tables, so sites that are alike need no further round.
            with contextlib.suppress(PolicyError, LimitError):
                found = self._tested(items, np.zeros(len(items), bool))
                if not self._by_site(items).any():
                    return found
        return self._tested(items, self._by_site(items))

    def _by_site(self, items: Indices) -> Flags:
        if self.sites == "auto":
            return np.asarray(np.isin(items, self._tables.differing()).any(axis=1))
        return np.full(len(items), self.sites == "stratified")

    def _tested(self, items: Indices, by_site: Flags) -> tuple[Reals, Flags]:
        outcomes, sparse = np.empty((len(items), 4)), np.zeros(len(items), bool)
        if not by_site.all():
            statistics, dofs, rows, sparse[~by_site] = self._pooled(items[~by_site]).T
            outcomes[~by_site] = outcomes_of(statistics, chi2_pvalues(statistics, dofs), dofs, rows)
        if by_site.any():
            outcomes[by_site] = self._stratified(items[by_site])
            self._chose_site = self.sites == "auto"
        return outcomes, sparse

    def _stratified(self, items: Indices) -> Reals:
        query = queries.SiteTests(items, "chisq" if self.pearson else "gsq")
        totals = self.federation.sender.sum_rows(query)
        statistics, dofs, rows = from_fixed(totals[:, 0]), totals[:, 1], totals[:, 2]
        pvalues = moment_pvalues(totals[:, 3:].astype(np.float64) * query.step, dofs)
        return outcomes_of(statistics, pvalues, dofs, rows)

    def _pooled(self, items: Indices) -> Reals:
        """One row of (statistic, dof, rows, whether too sparse) for each item."""
        dense = self._tables.is_dense(items)
        found = np.empty((len(items), 4))
        if dense.any():
            places = np.flatnonzero(dense)
            for part, counts, sizes in self._tables.dense_in_any_order(items[dense]):
                found[places[part]] = self._from_counts(items[places[part]], counts, sizes)
        for place in np.flatnonzero(~dense):
            found[place] = self._from_occupied_strata(items[place])
        return found

    def _from_occupied_strata(self, item: Indices) -> tuple[float, float, int, bool]:
        columns = item[item != queries.PAD].tolist()
        # A stratum of one row adds nothing to the statistic or to its degrees of freedom.
        counts, rows = self._tables.occupied(columns, inner=2, fewest=2)
        found = self._from_counts(item[None], counts.ravel(), np.array([counts.size]))
        statistic, dof, in_shared_strata, sparse = found[0]
        return statistic, dof, rows, sparse or 2 * in_shared_strata < rows

    def _from_counts(self, tables: Indices, counts: Integers, sizes: Integers) -> Reals:
        levels = self.federation.schema.levels
        laid_out = counts, sizes, tables, levels
        found = np.column_stack([batch_statistics(*laid_out, self.pearson), too_sparse(*laid_out)])
        if self.yates:
            for item, table in enumerate(np.split(counts, np.cumsum(sizes)[:-1])):
                x_levels, y_levels = levels[tables[item, :2]]
                found[item, 0] = corrected_statistic(table, x_levels, y_levels, self.pearson)
        return found


class FedGSq(_ContingencyTest):
    """The G² test for categorical variables: 2 Σ O log(O / E).

    Parameters
    ----------
    federation : Federation
    sites : "auto", "pooled" or "stratified"
        "auto" is "stratified" if a column of the test clearly differs by site, and else "pooled".
        "pooled" sums the count tables, and is exactly the test on the pooled rows. "stratified"
        sums each site's own statistic and degrees of freedom, and is the test given the site too.
        Its p-value comes from exact moments, so that it holds its level in sparse strata.
    yates : bool
        Apply Yates's continuity correction to the 2×2 strata of the summed table. False gives
        causal-learn's p-values, and True gives pgmpy's. A test given the site needs none.

    Examples
    --------
    >>> import fedextend as fx
    >>> fed = fx.federate(fx.datasets.example_study().sites)
    >>> FedGSq(fed).test("smoking", "lung_disease").pvalue < 0.001
    True
    """

    name = "fed_gsq"
    title = "the G² test"
    pearson = False


class FedChiSq(_ContingencyTest):
    """Pearson's test for categorical variables: Σ (O − E)² / E. Parameters as for `FedGSq`."""

    name = "fed_chisq"
    title = "the chi-square test"
    pearson = True
