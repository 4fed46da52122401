"""FUIT, the baseline of the FedIT-CS paper.

Covariances of random features, summed over sites, against a gamma distribution. Its bandwidth is
the geometric mean of the sites' median distances.
"""

import numpy as np
from scipy.special import gammaincc

from fedextend import options
from fedextend.arrays import Indices, Reals
from fedextend.citests.base import FederatedTest, outcomes_of
from fedextend.federation.federation import Federation
from fedextend.limits import MAX_FEATURES
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed


class FUIT(FederatedTest):
    """The kernel test on random features, with covariances summed over the sites.

    The statistic is n‖C_xy‖², against a gamma distribution. Effects of opposite sign cancel, so
    prefer `FedCopula`. There is no conditional form. X and Y may each be several columns. A column
    that is new to the test takes a round, in which the sites agree on its bandwidth.

    Parameters
    ----------
    federation : Federation
    rng : int, numpy Generator or None
        Seeds the random features.
    n_features : int
    """

    name = "fuit"
    title = "the FUIT kernel test"
    suits = "numeric"
    conditional = False
    multivariate = True

    def __init__(self, federation: Federation, rng: options.Seed = 0, n_features: int = 10) -> None:
        self.rng = options.seed_of(rng)
        self.n_features = options.whole_number("n_features", n_features, 1, MAX_FEATURES)
        super().__init__(federation)

    def _reset(self) -> None:
        super()._reset()
        self._bandwidths = np.full(len(self.federation.schema.columns) + 1, np.nan)

    def _prepare(self, columns: list[int]) -> None:
        """Each bandwidth is the geometric mean, by rows, of the sites' median distances."""
        unknown = [column for column in columns if np.isnan(self._bandwidths[column])]
        if unknown:
            query = queries.Bandwidths(queries.one_each(unknown))
            logs, rows = self.federation.sender.sum_rows(query).T
            self._bandwidths[unknown] = np.exp(from_fixed(logs) / np.maximum(rows, 1))

    def _compute(self, items: Indices, side: int) -> Reals:
        h = self.n_features
        query = queries.FeatureCovariances(items, side, h, self.rng, self._bandwidths[items])
        totals = self.federation.sender.sum_rows(query)
        rows = totals[:, -1]
        covariance = from_fixed(totals[:, :-1]).reshape(-1, 2 * h, 2 * h)
        covariance /= np.maximum(rows, 1)[:, None, None]
        xx, yy = covariance[:, :h, :h], covariance[:, h:, h:]
        statistics = rows * (covariance[:, :h, h:] ** 2).sum(axis=(1, 2))
        mean = np.trace(xx, axis1=1, axis2=2) * np.trace(yy, axis1=1, axis2=2)
        variance = 2 * (xx**2).sum(axis=(1, 2)) * (yy**2).sum(axis=(1, 2))
        rate = mean / np.where(variance > 0, variance, 1)
        pvalues = np.where(variance > 0, gammaincc(mean * rate, statistics * rate), 1.0)
        return outcomes_of(statistics, pvalues, np.nan, rows)
