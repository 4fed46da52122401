"""FedCopula, and what the tests on ranks share."""

import numpy as np

from fedextend.arrays import Indices, Reals
from fedextend.citests.base import ROWS, FederatedTest, outcomes_of
from fedextend.errors import SchemaError, listed
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats.contingency import chi2_pvalues


class RankTest(FederatedTest):
    reads = "ranks"

    def _note_blank(self, items: Indices, outcomes: Reals, side: int) -> None:
        """A site with too few rows sits a test out. If all do, there is no test."""
        if not outcomes[:, ROWS].all():
            item = items[outcomes[:, ROWS].argmin()]
            names = [self.federation.schema.names[c] for c in item if c != queries.PAD]
            raise SchemaError(
                f"No site ({listed(self.federation.sites)}) has enough complete rows of "
                f"{listed(names)} for {type(self).__name__}: it needs 8, and more with a "
                "conditioning set or a split. Add rows, or exclude the emptiest columns."
            )
        super()._note_blank(items, outcomes, side)


class FedCopula(RankTest):
    """A test for continuous, categorical and mixed variables, at sites that may differ.

    Each site expands the ranks of X and Y in orthonormal functions, and sums the squared
    cross-correlations of the first k of them. The sums over sites are about chi-square, whatever
    the sign or shape of the dependence at each site, and the p-values for several k are joined by
    the Cauchy combination. With a conditioning set the test is approximate. The result's
    `statistic` and `dof` are those of the k with the smallest p-value.

    Examples
    --------
    >>> import fedextend as fx
    >>> fed = fx.federate(fx.datasets.scenario("covariance", n=100))
    >>> FedCopula(fed).test("x", "y").pvalue < 0.01
    True
    """

    name = "fed_copula"
    title = "a rank-based test combined over sites"

    def _compute(self, items: Indices, side: int) -> Reals:
        # Sites share work among the tests of one request that have the same conditioning set.
        by_set = np.lexsort(items.T)
        query = queries.SiteTests(items[by_set], "copula")
        totals = self.federation.sender.sum_rows(query)[np.argsort(by_set)]
        orders = len(queries.COPULA_ORDERS)
        statistics, dofs = from_fixed(totals[:, :orders]), totals[:, orders:-1]
        pvalues = chi2_pvalues(statistics, dofs)
        # Where ties shorten the basis, a larger k only repeats the test before it.
        weights = (np.diff(dofs, prepend=0) > 0).astype(float)
        # Given Z, the first order is the best calibrated, and counts as much as the other two.
        weights[(items[:, 2:] != queries.PAD).any(axis=1), 0] *= 2
        best = (np.arange(len(items)), pvalues.argmin(axis=1))
        return outcomes_of(statistics[best], _cauchy(pvalues, weights), dofs[best], totals[:, -1])


def _cauchy(pvalues: Reals, weights: Reals) -> Reals:
    """The Cauchy combination of each row (Liu and Xie 2020), accurate for tiny p-values.

    T = Σ w cot(π p) / Σ w is about standard Cauchy, so the joint p-value is arccot(T) / π.
    """
    # A single p-value next to 1 would otherwise outweigh any evidence in the others.
    terms = 1 / np.tan(np.pi * np.clip(pvalues, 1e-300, 0.999))
    mean = (weights * terms).sum(axis=1) / np.maximum(weights.sum(axis=1), 1)
    return np.where(weights[:, 1:].any(axis=1), np.arctan2(1, mean) / np.pi, pvalues[:, 0])
