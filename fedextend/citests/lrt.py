"""The likelihood-ratio test on the summary."""

import dataclasses

import numpy as np

from fedextend.arrays import Flags, Indices, Reals
from fedextend.citests.base import FederatedTest, outcomes_of
from fedextend.federation.federation import Federation
from fedextend.protocol.queries import PAD
from fedextend.runtime import one_blas_thread
from fedextend.stats.blocks import Scatter, likelihood_ratio
from fedextend.summary.caveats import differ_by_site, far_apart, note_common_slopes
from fedextend.summary.fetching import check_settings, scatter_for

# Allowing for the site costs little, so mild evidence of a difference is enough.
_MAY_DIFFER = 0.001


class FedLRT(FederatedTest):
    """Wilks's likelihood-ratio test for columns of any type, computed from the summary.

    No test costs a round of its own, so a search can go to any depth. It sees additive effects on
    means: not interactions, changes of spread, or effects that differ by site.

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
        """No test reaches a site, so no rule on single tests applies."""
        return self.federation.at_any_depth()

    def _reset(self) -> None:
        super()._reset()
        self._fetched: tuple[Scatter, Flags] | None = None
        # Until it has been said once, the columns whose slopes may well differ by site.
        self._far_apart: list[int] = []

    def _compute(self, items: Indices, side: int) -> Reals:
        if self._fetched is None:
            scatter = scatter_for(self.federation, self.sites, self.basis)
            differs = differ_by_site(scatter, _MAY_DIFFER) & (self.sites == "auto")
            self._fetched = scatter, differs | (self.sites == "stratified")
            self._far_apart = [] if self.sites == "pooled" else far_apart(scatter)
        scatter, by_site = self._fetched
        if np.isin(items[:, 2:], self._far_apart).any():
            note_common_slopes(self.federation, self._far_apart)
            self._far_apart = []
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
        return outcomes_of(statistics, np.nan_to_num(pvalues, nan=1), dofs, rows)
