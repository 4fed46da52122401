"""The Cochran–Mantel–Haenszel test.

Each level of Z at each site is a stratum. Sites sum observed less expected counts and their
hypergeometric covariance, and the statistic is the quadratic form of the totals, as in R's
`mantelhaen.test(correct=FALSE)`. The degrees of freedom are the covariance's rank, so a level that
never varies within a stratum costs none. An ordinal column is scored by the positions of its
levels; `trend=` chooses otherwise. Two scored columns give Mantel's test, with one degree of
freedom.

It needs large totals, not large strata, and warns if a cell's variance over all strata is under 1.
Effects that differ in sign between strata cancel: stratified G² finds those.
"""

import math
from collections.abc import Collection, Iterator
from typing import cast

import numpy as np

from fedextend.arrays import Flags, Indices, Reals
from fedextend.citests.base import outcomes_of
from fedextend.citests.sparse import TableTest
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.protocol.queries import Deviations
from fedextend.runtime import one_blas_thread
from fedextend.stats.cmh import cmh_statistics
from fedextend.stats.contingency import chi2_pvalues


class FedCMH(TableTest):
    """The generalised Cochran–Mantel–Haenszel test, whose strata are Z's levels at each site.

    It equals R's `mantelhaen.test(correct=FALSE)`. Small strata do it no harm, and it has far more
    power than stratified G² against an effect that they share. Opposite effects cancel.

    Parameters
    ----------
    federation : Federation
    trend : "auto", bool or list of variables
        The columns that are scored by the positions of their levels in `federation.levels`, with
        one degree of freedom: by default the ordinal ones, and otherwise all, none or those listed.

    Examples
    --------
    >>> import fedextend as fx
    >>> fed = fx.federate(fx.datasets.example_study().sites)
    >>> FedCMH(fed).test("smoking", "lung_disease", ["age"]).pvalue < 0.001
    True
    """

    name = "fed_cmh"
    title = "a Cochran–Mantel–Haenszel test"
    _remedy = (
        'Merge rare levels, score ordered ones with trend=, or use FedGSq(sites="stratified").'
    )

    def __init__(
        self, federation: Federation, trend: bool | str | Collection[object] = "auto"
    ) -> None:
        named = isinstance(trend, Collection) and not isinstance(trend, str)
        if not (named or isinstance(trend, bool) or trend == "auto"):
            raise OptionError(
                f'trend must be "auto", True, False or a list of variables; got {trend!r}.'
            )
        self.trend = trend
        super().__init__(federation)

    def _reset(self) -> None:
        super()._reset()
        columns = self.federation.schema.columns
        if isinstance(self.trend, str):
            self._scored = np.array([c.ordered and not c.gap_level for c in columns])
        elif isinstance(self.trend, bool):
            self._scored = np.full(len(columns), self.trend)
        else:
            self._scored = np.isin(np.arange(len(columns)), self._indices(self.trend))

    def _degrees(self, column: int) -> int:
        return 1 if self._scored[column] else super()._degrees(column)

    def _test_tables(self, items: Indices) -> tuple[Reals, Flags]:
        trend = self._scored[items[:, :2]]
        for index in np.unique(items[:, :2][trend]).tolist():
            column = self.federation.schema.columns[index]
            if column.gap_level:
                raise OptionError(
                    f"Column {column.name!r} has a level for missing values, which has no place in "
                    'a trend. Leave it out of trend=, or federate without missing="category".'
                )
        query = Deviations(items, trend.astype(np.int32))
        parts = cast(Iterator[Deviations], self.federation.sender.split(query))
        statistics, dofs, sparse, rows = np.concatenate([self._ask(part) for part in parts]).T
        return outcomes_of(statistics, chi2_pvalues(statistics, dofs), dofs, rows), sparse > 0

    def _ask(self, query: Deviations) -> Reals:
        """One row of (statistic, dof, sparse, rows) for each item."""
        schema, (totals,) = self.federation.schema, self.federation.sender.sum(query)
        widths, lengths = query.widths(schema), query.item_sizes(schema, 1).astype(np.int64)
        ends = np.cumsum(lengths)
        rounding = query.step * math.sqrt(len(self.federation.roster))
        found = np.empty((len(ends), 4))
        found[:, 3] = totals[ends - 1]
        with one_blas_thread():
            for x_width, y_width in np.unique(widths, axis=0).tolist():
                alike = (widths == (x_width, y_width)).all(axis=1)
                places = ends[alike, None] + np.arange(-lengths[alike][0], -1)
                sums = totals[places].astype(np.float64) * query.step
                found[alike, :3] = np.column_stack(cmh_statistics(sums, x_width, y_width, rounding))
        return found
