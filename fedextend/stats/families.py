"""The regression families. Each is one class: the likelihood of a site's rows at some slopes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from scipy import optimize, special

from fedextend.arrays import Integers, Reals, row_blocks
from fedextend.stats import matched_sets
from fedextend.stats.newton import Step
from fedextend.stats.risk_sets import RiskSets, totals_by

Measure = Literal["mean difference", "risk difference", "odds ratio", "rate ratio", "hazard ratio"]

# Of a Poisson mean over the study's. It keeps the sums of a step that overshoots in range.
_HIGHEST_LOG_MEAN = 12.0
# Of a hazard over the site's highest, and of the gap between two thresholds.
_LOWEST_LOG_HAZARD = -300.0
_LOG_GAPS = (-30.0, 5.0)


class Observations(NamedTuple):
    """A site's complete rows. `x` is [row, term], and `weights` are sampling weights."""

    x: Reals
    y: Reals
    weights: Reals
    own_intercept: bool = True
    offset: Reals | float = 0.0
    risk_sets: RiskSets | None = None
    matched_sets: Integers | None = None


class Family(ABC):
    """With `own_intercept`, the site's best intercept is taken out of the likelihood and of `x`.

    Where the outcomes are all alike that intercept is infinite, and so no row has any weight.
    """

    name: ClassVar[str]
    # What an effect is given as, and what a slope is on the model's own scale.
    measure: ClassVar[Measure]
    slope_measure: ClassVar[Measure]
    # Slopes are in the outcome's units, its variance is estimated, and one step solves the model.
    is_least_squares: ClassVar[bool] = False
    # The outcome has two levels, and the model gives the risk of the second.
    gives_risks: ClassVar[bool] = False
    # The outcome is never negative, and the model sets its variance.
    is_count: ClassVar[bool] = False
    # The outcome is a place among ordered levels, and the last coefficients space them out.
    has_thresholds: ClassVar[bool] = False
    # The outcome is an event in time, and each site has a baseline hazard for an intercept.
    has_baseline: ClassVar[bool] = False
    # The outcome marks the cases, and each matched set has an intercept that is conditioned away.
    is_matched: ClassVar[bool] = False
    # The standard deviation of the linear predictor, beyond which real fits seldom go.
    steep: ClassVar[float] = np.inf

    predictor: Reals
    # Each row's weight in the information about the predictor.
    weights: Reals
    deviance: float

    def __init__(self, rows: Observations, coefficients: Reals) -> None:
        self.rows = rows
        self.slopes, self.spacing = np.split(coefficients, [rows.x.shape[1]])
        self.predictor = rows.x @ self.slopes + rows.offset
        self._fit()

    @cached_property
    def centre(self) -> Reals:
        total = self.weights.sum() if self.rows.own_intercept else 0
        return self.weights @ self.rows.x / total if total else np.zeros(len(self.slopes))

    @cached_property
    def x(self) -> Reals:
        return self.rows.x - self.centre

    @property
    def gradient(self) -> Reals:
        return self.row_scores.sum(axis=0)

    @property
    @abstractmethod
    def information(self) -> Reals: ...

    @property
    @abstractmethod
    def row_scores(self) -> Reals:
        """As [row, coefficient]. They add up to the gradient."""

    def step(self) -> Step:
        return Step(self.information, self.gradient, float(self.deviance))

    def observed(self) -> Reals:
        """What describes an arm, for each row."""
        return self.rows.y

    def expected(self, predictor: Reals) -> Reals:
        """The mean of `observed`, or zeros if the model has none."""
        return np.zeros(len(predictor))

    @staticmethod
    def outcome_scale(mean: float, spread: float) -> float:
        """What the outcome is divided by, to keep the sums in the range of fixed point."""
        return 1.0

    @staticmethod
    def first_intercept(mean: float) -> float:
        """Of the scaled outcome, where all slopes are zero."""
        return 0.0

    @staticmethod
    def first_spacing(counts: Reals) -> Reals:
        """The coefficients after the slopes, where those are zero, from each level's rows."""
        return np.zeros(0)

    @abstractmethod
    def _fit(self) -> None:
        """Adds the site's intercept to `predictor`, and sets `weights` and `deviance`."""

    def _root(self, score: Callable[[Reals], float], low: float, high: float) -> float:
        """The intercept with no score, which puts some predictor between `low` and `high`."""
        bounds = low - self.predictor.max() - 1, high - self.predictor.min() + 1
        # scipy keeps the function in a cycle, so the rows go as arguments, or they would linger.
        return optimize.brentq(
            lambda shift, of, at: of(at + shift), *bounds, (score, self.predictor), xtol=1e-13
        )


class Canonical(Family):
    """A generalised linear model with its canonical link.

    For weights w and means μ, the gradient is Σ w (y - μ) x and the information Σ w V(μ) x xᵀ.
    """

    def _fit(self) -> None:
        y, weights = self.rows.y, self.rows.weights
        if self.rows.own_intercept:
            self.predictor += self._best_intercept(y, weights)
        means = self.expected(self.predictor)
        variances, deviances = self._spread(y, means)
        self.weights, self.deviance = weights * variances, float(weights @ deviances)
        self.residuals = weights * (y - means)

    @property
    def gradient(self) -> Reals:
        return np.sum([self.residuals[rows] @ x for rows, x in self._blocks()], axis=0)

    @property
    def information(self) -> Reals:
        return self.products(self.weights)

    def products(self, weights: Reals) -> Reals:
        return sum((x.T * weights[rows] @ x for rows, x in self._blocks()), np.zeros(()))

    def _blocks(self) -> Iterator[tuple[slice, Reals]]:
        """`x` in parts, which spares a large site a copy of its rows."""
        return ((rows, self.rows.x[rows] - self.centre) for rows in row_blocks(*self.rows.x.shape))

    @property
    def row_scores(self) -> Reals:
        return self.x * self.residuals[:, None]

    @abstractmethod
    def _best_intercept(self, y: Reals, weights: Reals) -> float: ...

    @abstractmethod
    def _spread(self, y: Reals, means: Reals) -> tuple[Reals, Reals]:
        """Each row's variance and deviance."""


class Linear(Canonical):
    name = "linear"
    measure = slope_measure = "mean difference"
    is_least_squares = True

    @staticmethod
    def outcome_scale(mean: float, spread: float) -> float:
        return spread

    def expected(self, predictor: Reals) -> Reals:
        return predictor

    def _best_intercept(self, y: Reals, weights: Reals) -> float:
        return float(np.average(y - self.predictor, weights=weights))

    def _spread(self, y: Reals, means: Reals) -> tuple[Reals, Reals]:
        return np.ones(len(y)), (y - means) ** 2


class Logistic(Canonical):
    name = "logistic"
    measure, slope_measure = "risk difference", "odds ratio"
    gives_risks = True
    steep = 4.0

    @staticmethod
    def first_intercept(mean: float) -> float:
        return float(special.logit(mean))

    def expected(self, predictor: Reals) -> Reals:
        return special.expit(predictor)

    def _best_intercept(self, y: Reals, weights: Reals) -> float:
        if y.min() == y.max():
            return float(special.logit(y[0]))
        level = special.logit(np.average(y, weights=weights))
        return self._root(lambda at: weights @ (y - special.expit(at)), level, level)

    def _spread(self, y: Reals, means: Reals) -> tuple[Reals, Reals]:
        deviances = -2 * special.log_expit(np.where(y, self.predictor, -self.predictor))
        return means * special.expit(-self.predictor), deviances


class Poisson(Canonical):
    name = "poisson"
    measure = slope_measure = "rate ratio"
    is_count = True
    steep = 2.0

    @staticmethod
    def outcome_scale(mean: float, spread: float) -> float:
        return abs(mean) or spread

    def expected(self, predictor: Reals) -> Reals:
        highest = 600 if self.rows.own_intercept else _HIGHEST_LOG_MEAN
        return np.exp(np.minimum(predictor, highest))

    def _best_intercept(self, y: Reals, weights: Reals) -> float:
        if not y.any():
            return -np.inf
        return float(np.log(weights @ y) - special.logsumexp(self.predictor, b=weights))

    def _spread(self, y: Reals, means: Reals) -> tuple[Reals, Reals]:
        return means, 2 * special.kl_div(y, np.maximum(means, 1e-300))


class Ordinal(Family):
    """Proportional odds of being at a level or above it. All sites share the thresholds.

    logit P(y ≥ k) = predictor - threshold k.
    The first threshold is zero, and `spacing` has the logs of the gaps to the next ones. Its part
    of the information leaves out a term that is zero at the optimum.
    """

    name = "ordinal"
    measure = slope_measure = "odds ratio"
    has_thresholds = True
    steep = 4.0

    @staticmethod
    def first_spacing(counts: Reals) -> Reals:
        return np.log(np.diff(special.logit(np.cumsum(counts)[:-1] / counts.sum())))

    first_intercept = staticmethod(Logistic.first_intercept)

    @staticmethod
    def middle(levels: int) -> int:
        """An arm is described by its share at this level or above."""
        return levels // 2

    def observed(self) -> Reals:
        return (self.rows.y >= self.middle(len(self._gaps) + 2)).astype(float)

    def expected(self, predictor: Reals) -> Reals:
        return special.expit(predictor - self._thresholds[self.middle(len(self._gaps) + 2)])

    def _fit(self) -> None:
        y, weights = self.rows.y.astype(int), self.rows.weights
        self._gaps = np.exp(self.spacing.clip(*_LOG_GAPS))
        self._thresholds = np.concatenate([[-np.inf, 0], np.cumsum(self._gaps), [np.inf]])
        lower, upper = self._thresholds[y], self._thresholds[y + 1]

        def margins(predictor: Reals) -> tuple[Reals, Reals]:
            """By how much each row is above its lower threshold, and below its upper one."""
            with np.errstate(invalid="ignore"):
                above, below = predictor - lower, upper - predictor
            return np.where(y, above, np.inf), np.where(upper < np.inf, below, np.inf)

        def score(predictor: Reals) -> float:
            above, below = margins(predictor)
            return float(weights @ (special.expit(-above) - special.expit(-below)))

        if self.rows.own_intercept:
            if not y.any() or np.isinf(upper).all():
                self.predictor += np.inf if y.any() else -np.inf
            else:
                reach = np.log(weights.sum() / weights.min())
                self.predictor += self._root(score, -reach, self._thresholds[-2] + reach)
        self._margins, widths = margins(self.predictor), np.r_[np.inf, self._gaps, np.inf][y]
        self._narrowness = 1 / np.expm1(widths)
        self._bends = [weights * special.expit(m) * special.expit(-m) for m in self._margins]
        self.weights = self._bends[0] + self._bends[1]
        logs = sum(map(special.log_expit, self._margins)) + np.log(-np.expm1(-widths))
        self.deviance = -2 * weights @ logs

    @cached_property
    def _pulls(self) -> tuple[Reals, Reals]:
        """The gradients of the predictor less the lower threshold, and less the upper one."""
        passed = self.rows.y[:, None] - np.arange(len(self._gaps))
        lower, upper = (np.hstack([self.rows.x, -self._gaps * (passed > k)]) for k in (1, 0))
        total = self.weights.sum()
        if total and self.rows.own_intercept:
            centre = (self._bends[0] @ lower + self._bends[1] @ upper) / total
            return lower - centre, upper - centre
        return lower, upper

    @property
    def information(self) -> Reals:
        lower, upper = self._pulls
        of_width = self.rows.weights * self._narrowness * (1 + self._narrowness)
        parts = zip((lower, upper, lower - upper), (*self._bends, of_width), strict=True)
        return np.sum([pull.T * weights @ pull for pull, weights in parts], axis=0)

    @property
    def row_scores(self) -> Reals:
        up, down = (
            self.rows.weights * (special.expit(-m) + self._narrowness) for m in self._margins
        )
        return up[:, None] * self._pulls[0] - down[:, None] * self._pulls[1]


class Cox(Family):
    """Proportional hazards, by the partial likelihood. `y` flags the events.

    Each event adds its predictor η less log Σ exp(η) over its risk set, with Efron's ties.
    A row's `weights` are its expected events. Tied events share their mean sampling weight.
    """

    name = "cox"
    measure = slope_measure = "hazard ratio"
    has_baseline = True
    steep = 3.0

    def _fit(self) -> None:
        assert self.rows.risk_sets
        sets = self._sets = self.rows.risk_sets
        self.predictor = np.maximum(self.predictor - self.predictor.max(), _LOWEST_LOG_HAZARD)
        self._hazards = self.rows.weights * np.exp(self.predictor)
        of_events = self.rows.weights[sets.rows, None]
        self._mass = sets.shared_by_ties(of_events)
        # With late entries the totals are differences, which rounding can take below zero.
        least = sets.shared_by_ties(self._hazards[sets.rows, None])
        self._at_risk = np.maximum(sets.at_risk(self._hazards[:, None]), least)
        self._baseline = self._mass / self._at_risk
        self.weights = np.maximum(self._expected(1.0), 0)
        of_baseline = (self._mass * np.log(self._baseline)).sum()
        self.deviance = -2 * (of_events[:, 0] @ self.predictor[sets.rows] + of_baseline)
        if not len(sets.rows):
            self.predictor -= np.inf

    def _expected(self, timing: Reals | float) -> Reals:
        return self._hazards * self._sets.while_at_risk(self._baseline * timing)[:, 0]

    @cached_property
    def _means(self) -> Reals:
        """Of the terms in each event's risk set."""
        totals = self._sets.at_risk(self._hazards[:, None] * self.x)
        totals /= self._at_risk
        return totals

    @property
    def gradient(self) -> Reals:
        return (self.rows.weights * self.rows.y - self.weights) @ self.x

    @cached_property
    def information(self) -> Reals:
        return self._information(1.0)

    @cached_property
    def row_scores(self) -> Reals:
        return self._row_scores(1.0)

    def drifting(self, terms: int) -> tuple[Step, Reals]:
        """The step and the row scores, were the first `terms` slopes to drift with time's rank.

        The drifts come first, and are zero. Their scores are those of Schoenfeld's residuals.
        """
        ranks = self._sets.ranks[:, None]
        cross = self._information(ranks)[:terms]
        of_drifts = self._information(ranks**2)[:terms, :terms]
        scores = np.hstack([self._row_scores(ranks)[:, :terms], self.row_scores])
        information = np.block([[of_drifts, cross], [cross.T, self.information]])
        return Step(information, scores.sum(axis=0), float(self.deviance)), scores

    # `timing` weights each event.

    def _information(self, timing: Reals | float) -> Reals:
        of_means = self._means.T @ (self._means * (self._mass * timing))
        return self.x.T * self._expected(timing) @ self.x - of_means

    def _row_scores(self, timing: Reals | float) -> Reals:
        sets = self._sets
        scores = sets.while_at_risk(self._means * (self._baseline * timing))
        scores *= self._hazards[:, None]
        of_events = self.rows.weights[sets.rows, None] * timing
        pull = -self._expected(timing)[:, None]
        pull[sets.rows] += of_events
        scores += self.x * pull
        scores[sets.rows] -= sets.shared_by_ties(self._means) * of_events
        return scores


class Conditional(Family):
    """Conditional logistic regression (Breslow and Day, 1980). `y` flags the cases.

    Each matched set adds its cases' predictors η, less log Σ exp(Σ η) over all the ways to choose
    so many of its members. A row's `weights` are its chance of being a case.
    """

    name = "conditional"
    measure = slope_measure = "odds ratio"
    is_matched = True
    steep = 4.0

    def _fit(self) -> None:
        sets, y = self.rows.matched_sets, self.rows.y
        assert sets is not None
        found = matched_sets.conditional(sets, y, self.rows.x, self.predictor)
        self.weights, self._information = found.chances, found.information
        self.deviance = -2 * (float(y @ self.predictor) - found.log_total)

    @cached_property
    def x(self) -> Reals:
        """About the mean that is expected of the set's cases."""
        sets = self.rows.matched_sets
        assert sets is not None
        totals = totals_by(sets, int(sets.max()) + 1) * self.weights
        return self.rows.x - (totals @ self.rows.x / totals.sum(axis=1)[:, None])[sets]

    @property
    def information(self) -> Reals:
        return self._information

    @property
    def row_scores(self) -> Reals:
        return self.x * (self.rows.y - self.weights)[:, None]


FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Linear, Logistic, Poisson, Ordinal, Cox, Conditional)
}
