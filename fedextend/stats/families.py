"""The regression families. Each is one class: the likelihood of a site's rows at some slopes."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import optimize, special

from fedextend.arrays import Reals
from fedextend.stats.newton import Step

# Of a Poisson mean over the study's. It keeps the sums of a step that overshoots in range.
_HIGHEST_LOG_MEAN = 12.0


class Family(ABC):
    """`x` is [row, term]. With `own_intercept`, the site's best intercept is taken out of it.

    Where the outcomes are all alike that intercept is infinite, and so no row has any weight.
    """

    name: ClassVar[str]
    # Slopes are in the outcome's units, its variance is estimated, and one step solves the model.
    is_least_squares: ClassVar[bool] = False
    # The outcome has two levels, and the model gives the risk of the second.
    gives_risks: ClassVar[bool] = False
    # The outcome is never negative, and the model sets its variance.
    is_count: ClassVar[bool] = False
    # The standard deviation of the linear predictor, beyond which real fits seldom go.
    steep: ClassVar[float] = np.inf

    def __init__(self, x: Reals, y: Reals, coefficients: Reals, own_intercept: bool) -> None:
        self.predictor = x @ coefficients
        if own_intercept:
            self.predictor += self._best_intercept(y)
        means, self.weights, self.deviance = self._fitted(y, own_intercept)
        self.residuals = y - means
        self.centre = np.zeros(x.shape[1])
        if own_intercept and self.weights.any():
            self.centre = self.weights @ x / self.weights.sum()
        self.x = x - self.centre

    @property
    def gradient(self) -> Reals:
        return self.residuals @ self.x

    @property
    def information(self) -> Reals:
        return self.x.T * self.weights @ self.x

    @property
    def row_scores(self) -> Reals:
        """As [row, term]. They add up to the gradient."""
        return self.x * self.residuals[:, None]

    def step(self) -> Step:
        return Step(self.information, self.gradient, float(self.deviance))

    @staticmethod
    def outcome_scale(mean: float, spread: float) -> float:
        """What the outcome is divided by, to keep the sums in the range of fixed point."""
        return 1.0

    @staticmethod
    def first_intercept(mean: float) -> float:
        """Of the scaled outcome, where all slopes are zero."""
        return 0.0

    @abstractmethod
    def _best_intercept(self, y: Reals) -> float: ...

    @abstractmethod
    def _fitted(self, y: Reals, own_intercept: bool) -> tuple[Reals, Reals, float]:
        """Each row's mean, its weight in the information, and the deviance."""


class Linear(Family):
    name = "linear"
    is_least_squares = True

    @staticmethod
    def outcome_scale(mean: float, spread: float) -> float:
        return spread

    def _best_intercept(self, y: Reals) -> float:
        return float((y - self.predictor).mean())

    def _fitted(self, y: Reals, own_intercept: bool) -> tuple[Reals, Reals, float]:
        return self.predictor, np.ones(len(y)), ((y - self.predictor) ** 2).sum()


class Logistic(Family):
    name = "logistic"
    gives_risks = True
    steep = 4.0

    @staticmethod
    def first_intercept(mean: float) -> float:
        return float(special.logit(mean))

    def _best_intercept(self, y: Reals) -> float:
        level, events = special.logit(y.mean()), y.sum()
        if np.isinf(level):
            return float(level)
        bounds = level - self.predictor.max() - 1, level - self.predictor.min() + 1
        return optimize.brentq(
            lambda shift: special.expit(self.predictor + shift).sum() - events, *bounds, xtol=1e-13
        )

    def _fitted(self, y: Reals, own_intercept: bool) -> tuple[Reals, Reals, float]:
        risks = special.expit(self.predictor)
        deviance = -2 * special.log_expit(np.where(y, self.predictor, -self.predictor)).sum()
        return risks, risks * special.expit(-self.predictor), deviance


class Poisson(Family):
    name = "poisson"
    is_count = True
    steep = 2.0

    @staticmethod
    def outcome_scale(mean: float, spread: float) -> float:
        return abs(mean) or spread

    def _best_intercept(self, y: Reals) -> float:
        return float(np.log(y.sum()) - special.logsumexp(self.predictor)) if y.any() else -np.inf

    def _fitted(self, y: Reals, own_intercept: bool) -> tuple[Reals, Reals, float]:
        means = np.exp(np.minimum(self.predictor, np.inf if own_intercept else _HIGHEST_LOG_MEAN))
        return means, means, 2 * special.kl_div(y, np.maximum(means, 1e-300)).sum()


FAMILIES: dict[str, type[Family]] = {family.name: family for family in (Linear, Logistic, Poisson)}
