"""The likelihood-ratio test on the summary.

FedLRT is Wilks's test of one block against another given the rest, with Rao's F. With missing
values it counts only the rows of its emptiest pair of columns.
"""

import dataclasses

import numpy as np

from fedextend.arrays import Flags, Indices, Reals
from fedextend.citests.base import PVALUE, FederatedTest, outcomes_of
from fedextend.federation.federation import Federation
from fedextend.protocol.queries import PAD
from fedextend.runtime import one_blas_thread
from fedextend.stats.blocks import Scatter, likelihood_ratio
from fedextend.summary.caveats import differ_by_site
from fedextend.summary.fetching import check_settings, scatter_for, summary_of
from fedextend.summary.slopes import LEVEL, explaining, note_slopes, tested_within_sites
from fedextend.summary.summary import Summary

# Allowing for the site costs little, so mild evidence of a difference is enough.
_MAY_DIFFER = 0.001
# Above this, a p-value separates a pair at any usual level.
_MAY_REJECT = 0.05


class FedLRT(FederatedTest):
    """Wilks's likelihood-ratio test for columns of any type, computed from the summary.

    It sees additive effects on means: not interactions or changes of spread. No test costs a round
    of its own, unless covariances differ by site: a dependence that unequal slopes could explain
    is then tested within the sites.

    Parameters
    ----------
    federation : Federation
    sites : "auto", "pooled" or "stratified"
        Whether each site has its own intercepts. "auto" gives them if any variable of the test
        differs by site.
    basis : 1 or 3
        With 3, each continuous column also has two curved terms.

    Examples
    --------
    >>> import fedextend as fx
    >>> fed = fx.federate(fx.datasets.example_study().sites)
    >>> FedLRT(fed).test("smoking", "cough", "lung_disease").pvalue > 0.01
    True
    """

    name = "fed_lrt"
    title = "a likelihood-ratio test"
    fills_missing = True

    def __init__(self, federation: Federation, sites: str = "auto", basis: int = 1) -> None:
        check_settings(sites, basis)
        self.sites = sites
        self.basis = basis
        super().__init__(federation)

    def taking_part(self) -> Federation:
        """No test needs a site, so no rule on single tests applies."""
        return self.federation.at_any_depth()

    def _reset(self) -> None:
        super()._reset()
        self._fetched: tuple[Scatter, Flags] | None = None
        self._noted: set[tuple[int, int]] = set()

    def _compute(self, items: Indices, side: int) -> Reals:
        if self._fetched is None:
            scatter = scatter_for(self.federation, self.sites, self.basis)
            differs = differ_by_site(scatter, _MAY_DIFFER) & (self.sites == "auto")
            self._fetched = scatter, differs | (self.sites == "stratified")
        scatter, by_site = self._fetched
        found = []
        with one_blas_thread():
            for item in items.tolist():
                columns = [column for column in item if column != PAD]
                part = scatter.of(columns)
                if part.pair_rows is not None:
                    # Filled values are not data, in the conditioning set either.
                    fewest = np.full_like(part.pair_rows, part.pair_rows.min())
                    part = dataclasses.replace(part, pair_rows=fewest)
                given = range(2, len(columns))
                found.append(
                    likelihood_ratio(part, 0, 1, given, by_site=bool(by_site[columns].any()))
                )
        statistics, dofs, pvalues, rows = np.array(found).T
        outcomes = outcomes_of(statistics, np.nan_to_num(pvalues, nan=1), dofs, rows)
        summary = summary_of(self.federation)
        if summary.uneven and self.sites != "pooled":
            self._mend_within_sites(summary, scatter, items, outcomes)
        return outcomes

    def _mend_within_sites(
        self, summary: Summary, scatter: Scatter, items: Indices, outcomes: Reals
    ) -> None:
        """Slopes that differ by site can feign a dependence, or cancel a true one."""
        uneven, rejects = set(summary.uneven), outcomes[:, PVALUE] < _MAY_REJECT
        may_cancel = ~rejects & [(a, b) in uneven for a, b in np.sort(items[:, :2]).tolist()]
        may_feign = rejects & np.isin(items[:, :2], summary.uneven).any(axis=1)
        asked = np.flatnonzero(may_cancel | (may_feign & (items[:, 2:] != PAD).any(axis=1)))
        within = tested_within_sites(self.federation, summary, scatter, items[asked])
        differs = (within.outcomes[:, PVALUE] < LEVEL) & (within.same_slope < LEVEL)
        mended = np.where(rejects[asked], within.vanishes, differs)
        outcomes[asked[mended]] = within.outcomes[mended]
        pairs = set(explaining(summary, items[asked[within.vanishes]])) - self._noted
        note_slopes(self.federation, sorted(pairs))
        self._noted |= pairs
