"""Fisher's z from sums of moments.

`"pooled"` first learns each column's mean and spread from exact wide sums. Sites then standardise
before they sum cross-products, so columns of any scale fit fixed point. `"stratified"` sums the
sites' z², with one degree of freedom a site. `"auto"` stratifies each test with a column whose mean
differs by site, by analysis of variance at a false-alarm rate of 10⁻⁶ for a study.
"""

import math
from typing import Any

import numpy as np
from scipy.special import fdtrc, ndtr

from fedextend import options
from fedextend.arrays import Indices, Reals, symmetric
from fedextend.citests.base import CITestResult, FederatedTest, outcomes_of
from fedextend.federation.federation import Federation
from fedextend.federation.quality.shapes import about_extremes, fetch_shapes, shapes_of
from fedextend.federation.rounds import together
from fedextend.federation.spreads import Spread, fetch_spreads
from fedextend.federation.tables import CLEAR_DIFFERENCE, note_pooling
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats.blocks import FORMS
from fedextend.stats.contingency import chi2_pvalues
from fedextend.stats.correlation import fisher_z


class FedFisherZ(FederatedTest):
    """Fisher's z test of a partial correlation r: z = √(n − |Z| − 3) · atanh(r).

    Parameters
    ----------
    federation : Federation
    sites : "auto", "pooled" or "stratified"
        "auto" is "stratified" if the mean of a column of the test clearly differs by site.
        Else it is "pooled", the test on the pooled rows, which takes a round to learn the scale of
        each column that is new to it. "stratified" sums each site's own z², with one degree of
        freedom a site, so effects of opposite sign do not cancel.
    """

    name = "fed_fisherz"
    title = "Fisher's z test"
    suits = "numeric"

    def __init__(self, federation: Federation, sites: str = "auto") -> None:
        self.sites = options.one_of("sites", sites, FORMS)
        super().__init__(federation)

    def _reset(self) -> None:
        super()._reset()
        self._spreads: dict[int, Spread] = {}
        self._looked_at: set[int] = set()
        self._differing: list[int] = []

    def effect_size(self, result: CITestResult, x: Any, y: Any) -> float:
        """About the size of the partial correlation."""
        z = abs(result.statistic) if result.dof is None else math.sqrt(result.statistic)
        return math.tanh(z / math.sqrt(max(result.n - 3, 1)))

    def _prepare(self, columns: list[int]) -> None:
        fresh = sorted(set(columns) - self._looked_at)
        if not fresh:
            return
        federation = self.federation
        if self.sites != "stratified":
            tasks = fetch_spreads(federation, fresh), fetch_shapes(federation, fresh)
            spreads, _ = together(tasks)
            self._spreads.update(zip(fresh, spreads, strict=True))
            self._compare_sites(fresh)
        self._looked_at.update(fresh)
        federation.notes.add(*about_extremes(federation.schema.names, shapes_of(federation, fresh)))

    def _compute(self, items: Indices, side: int) -> Reals:
        by_site = np.isin(items, self._differing).any(axis=1) | (self.sites == "stratified")
        outcomes = np.empty((len(items), 4))
        if not by_site.all():
            outcomes[~by_site] = self._pooled(items[~by_site])
        if by_site.any():
            query = queries.SiteTests(items[by_site], "fisher_z")
            totals, dofs, rows = self.federation.sender.sum_rows(query).T
            squares = from_fixed(totals)
            outcomes[by_site] = outcomes_of(squares, chi2_pvalues(squares, dofs), dofs, rows)
            self._chose_site = self.sites == "auto"
        return outcomes

    def _pooled(self, items: Indices) -> Reals:
        # Standardised at the sites, the moments fit fixed point whatever the columns' units.
        used = np.unique(items[items != queries.PAD]).tolist()
        spreads = map(self._spreads.__getitem__, used)
        terms = tuple(
            queries.Term(column, queries.NUMBER, spread.mean, spread.deviation or 1.0)
            for column, spread in zip(used, spreads, strict=True)
        )
        totals = self.federation.sender.sum_rows(queries.Moments(items, queries.Rows(terms)))
        products = symmetric(from_fixed(totals), items.shape[1] + 1)
        scores = np.array([_z_score(product) for product in products])
        return outcomes_of(scores, 2 * ndtr(-np.abs(scores)), np.nan, products[:, 0, 0])

    def _compare_sites(self, fresh: list[int]) -> None:
        """Find the columns whose mean differs by site, by one-way analysis of variance."""
        between = len(self.federation.roster) - 1
        differing = []
        for column in fresh if between else ():
            spread = self._spreads[column]
            within = max(spread.rows - between - 1, 1)
            ratio = spread.between_sites / max(1 - spread.between_sites, 1e-300) * within / between
            if fdtrc(between, within, ratio) < CLEAR_DIFFERENCE / len(self.federation.profiles):
                differing.append(column)
        if self.sites == "auto" and self.federation.policies.offer("statistics"):
            self._differing += differing
        else:
            note_pooling(self.federation, differing, 'Use sites="stratified" (--sites stratified).')


def _z_score(products: Reals) -> float:
    """From the summed cross-products of (1, x, y, *given). Zero where there is no test."""
    rows, sums = products[0, 0], products[0, 1:]
    scatter = products[1:, 1:] - np.outer(sums, sums) / max(rows, 1)
    # What is left of a constant column is the rounding of the sums.
    varies = np.diag(scatter) > 1e-7
    return fisher_z(scatter * np.outer(varies, varies), rows) or 0.0
