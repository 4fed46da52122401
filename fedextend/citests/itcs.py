"""FedIT-CS."""

import dataclasses
from typing import Any

import numpy as np
from msgspec.structs import replace

from fedextend import figures, limits, options
from fedextend.arrays import Indices, Integers, Reals
from fedextend.citests.base import ROWS, CITestResult, outcomes_of
from fedextend.citests.copula import RankTest
from fedextend.errors import LimitError, OptionError, SchemaError, listed, warn
from fedextend.federation.correlations import (
    can_hide_moments,
    subset_correlations,
    total_correlations,
)
from fedextend.federation.federation import Federation
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.protocol.queries import MOMENTS, PAD
from fedextend.stats import stacking

VARIANTS = ("S", "M", "ML", "MB")
_MOST_SITES = {"M": 20, "MB": 12}
# The step size times the number of steps, for each site in the study.
_ASCENT_LENGTH = 2.0


class FedITCS(RankTest):
    """Federated independence testing with copula alignment and stacking aggregation.

    Each site finds the most correlated pair of functions of X and of Y among random features of
    their ranks. The ranks of that pair are stacked over the sites, and their correlation is
    compared with the same after permuting X. X and Y may each be several columns. The conditional
    form is this package's extension of the paper, and is approximate. It favours smooth functions,
    and its `statistic` is a damped correlation, which is smaller than the plain one.

    Parameters
    ----------
    federation : Federation
    variant : "S", "M", "ML" or "MB"
        "S" stacks all sites, in one round. The others use training rows to choose: "M" the subset
        of sites with the largest correlation, "MB" the one with the smallest p-value, and "ML" a
        weight for each site, by `n_iterations` rounds of gradient ascent. "M" and "MB" show the
        coordinator each site's own moments; "M" under Paillier, with at most 10 sites, shows it
        each subset's correlation instead.
    n_permutations : int
        The smallest possible p-value is 1 / (n_permutations + 1).
    rng : int, numpy Generator or None
        Seeds the features, the split and the permutations.
    n_features : int
    frequency_scale : float
        The standard deviation of the features' frequencies, on ranks from 0 to 1.
    train_fraction : float
        The share of each site's rows used for training.
    n_iterations : int
    training : Federation, optional
        Separate training rows from the same sites: the paper's "-F" variants. Nothing is split,
        and the coordinator sees each site's moments of those rows.
    """

    name = "fedit_cs"
    title = "the FedIT-CS test"
    multivariate = True

    def __init__(
        self,
        federation: Federation,
        variant: str = "ML",
        n_permutations: int = 999,
        rng: options.Seed = 0,
        *,
        n_features: int = 10,
        frequency_scale: float = 1.0,
        train_fraction: float = 0.2,
        n_iterations: int = 100,
        training: Federation | None = None,
    ) -> None:
        super().__init__(federation)
        self.variant = options.one_of("variant", variant, VARIANTS)
        self.n_permutations = options.whole_number(
            "n_permutations", n_permutations, 1, limits.MAX_PERMUTATIONS
        )
        self.rng = options.seed_of(rng)
        self.n_features = options.whole_number("n_features", n_features, 1, limits.MAX_FEATURES)
        self.frequency_scale = options.positive("frequency_scale", frequency_scale)
        self.train_fraction = options.fraction("train_fraction", train_fraction)
        self.n_iterations = options.whole_number(
            "n_iterations", n_iterations, 1, limits.MAX_ITERATIONS
        )
        self.training = training
        n_sites = len(federation.roster)
        if n_sites > _MOST_SITES.get(variant, n_sites):
            raise LimitError(
                f"Variant {variant!r} tries all 2^{n_sites} subsets of the sites, and takes "
                f'at most {_MOST_SITES[variant]} sites. Use variant="ML".'
            )
        if training is not None and variant == "S":
            raise OptionError('Variant "S" learns nothing, so it takes no training data.')
        if training is not None and getattr(training, "roster", None) != federation.roster:
            raise SchemaError(
                f"training must be a federation of the sites {listed(federation.sites)}."
            )
        if self.n_permutations < 19:
            warn(f"With {n_permutations} permutations, no p-value can be as small as 0.05.")

    def check_alpha(self, alpha: float) -> None:
        smallest = 1 / (self.n_permutations + 1)
        if alpha < smallest:
            raise OptionError(
                f"With {self.n_permutations} permutations the smallest possible p-value is "
                f"{figures.number(smallest)}, so no test can reject at alpha={alpha}. "
                f"Use n_permutations={int(np.ceil(2 / alpha)) - 1} or more, or FedCopula."
            )

    def effect_size(self, result: CITestResult, x: Any, y: Any) -> float:
        return abs(result.statistic)

    def _compute(self, items: Indices, side: int) -> Reals:
        query = queries.RankMoments(items, **self._settings(side, "test", self.n_permutations))
        if self.variant == "S":
            weights = np.ones((len(items), len(self.federation.roster)))
        elif self.variant == "ML" and self.training is None:
            weights = np.empty((len(items), 0))
            history = self._gradient_rounds(items, side)
            query = replace(query, history=history, step_size=self._step_size)
        else:
            weights = self._disclosed_weights(items, side)
            query = replace(query, weights=weights)
        correlations, rows = self._correlations(query)
        pvalues = stacking.permutation_pvalue(correlations)
        return np.hstack([outcomes_of(correlations[:, 0], pvalues, np.nan, rows), weights])

    def _correlations(self, query: queries.RankMoments) -> tuple[Reals, Integers]:
        """For each item, the observed and permuted correlations, and the rows."""
        if self.variant == "M" and can_hide_moments(self.federation):
            return total_correlations(self.federation, query)
        totals = self.federation.sender.sum_rows(query)
        moments = from_fixed(totals[:, :-1]).reshape(len(totals), -1, MOMENTS)
        return stacking.correlation(moments), totals[:, -1]

    @property
    def _step_size(self) -> float:
        # One site's pull on the correlation shrinks as sites are added.
        return _ASCENT_LENGTH * len(self.federation.roster) / self.n_iterations

    def _settings(self, side: int, part: str, n_permutations: int) -> dict[str, Any]:
        splits = self.variant != "S" and self.training is None
        return {
            "side": side,
            "n_features": self.n_features,
            "seed": self.rng,
            "frequency_scale": self.frequency_scale,
            "train_fraction": self.train_fraction if splits else 0.0,
            "part": part if splits else "test",
            "n_permutations": n_permutations,
        }

    def _gradient_rounds(self, items: Indices, side: int) -> Reals:
        """The total of the weighted training moments after each step. No weight leaves its site."""
        history = np.empty((len(items), 0))
        settings = self._settings(side, "train", 0)
        numbers = len(items) * MOMENTS * (self.n_iterations + self.n_permutations)
        self.federation.sender.expect(numbers, self.n_iterations)
        for _ in range(self.n_iterations):
            query = queries.RankMoments(
                items, **settings, history=history, step_size=self._step_size
            )
            totals = self.federation.sender.sum_rows(query)
            history = np.hstack([history, from_fixed(totals[:, :-1])])
        return history

    def _disclosed_weights(self, items: Indices, side: int) -> Reals:
        source = (self.training or self.federation).among(self.federation.sites)
        if self.training is not None:
            names = self.federation.schema.names
            moved = [
                [PAD if c == PAD else source.index_of(names[c]) for c in row]
                for row in items.tolist()
            ]
            items = queries.padded(moved)
        draws = self.n_permutations if self.variant == "MB" else 0
        query = queries.RankMoments(items, **self._settings(side, "train", draws), by="site")
        n_sites = len(source.roster)
        if self.variant == "M" and can_hide_moments(source):
            subsets = stacking.subsets_of(n_sites)
            found = subset_correlations(source, replace(query, by="subset"), subsets)
            best = [stacking.leader(subsets, correlations) for correlations in found]
            return subsets[best].astype(np.float64)
        totals = source.sender.sum_rows(query).reshape(len(items), n_sites, -1)
        moments = from_fixed(totals[:, :, :-1]).reshape(len(items), n_sites, -1, MOMENTS)
        if self.variant != "ML":
            return np.array(list(map(stacking.best_subset, moments)))
        steps = self._step_size, self.n_iterations
        return np.array([stacking.ascend_weights(by_site, *steps) for by_site in moments[:, :, 0]])

    def _result(self, row: list[float]) -> CITestResult:
        result, weights = super()._result(row), row[ROWS + 1 :]
        if not weights:
            return result
        by_site = dict(zip(self.federation.roster, weights, strict=True))
        return dataclasses.replace(
            result, site_weights={s: by_site[s] for s in self.federation.sites}
        )
