"""Newton's method on summed likelihoods, and the score test of a slope at each site."""

from collections.abc import Callable, Generator, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import linalg

from fedextend.arrays import Flags, Reals

MOST_STEPS = 40
# Of a correlation matrix. Below this, rounding at the sites hides whether it is zero.
COLLINEAR = 1e-7
_NO_INFORMATION = 1e-6
# A step's size is the change in the linear predictor. The error after it is about its square.
_SMALL_STEP = 1e-4
_LONGEST_STEP = 2.0
_LONGEST_STEP_OF_A_LEVEL = 4.0
# A finite estimate keeps about one row's worth of information in every direction.
_SEPARATED_ROWS = 0.01


class Step(NamedTuple):
    """A log-likelihood at some coefficients: minus its Hessian, its gradient, and -2 times it."""

    information: Reals
    gradient: Reals
    deviance: float

    @classmethod
    def of(cls, bordered: Reals) -> "Step":
        return cls(bordered[:-1, :-1], bordered[:-1, -1], float(bordered[-1, -1]))

    def bordered(self) -> Reals:
        edge = self.gradient[:, None]
        return np.block([[self.information, edge], [edge.T, self.deviance]])

    def move(self) -> Reals:
        """Newton's: information⁻¹ gradient."""
        return np.asarray(np.linalg.solve(self.information, self.gradient), float)

    @property
    def bread(self) -> Any:
        """The inverse information, which is the covariance if the model is right."""
        return np.linalg.inv(self.information)

    def sandwich(self, meat: Reals) -> Reals:
        """The robust covariance, where `meat` sums the products of the rows' scores."""
        return self.bread @ meat @ self.bread


class Optimum(NamedTuple):
    """Unless it converged, `unsettled` marks the coefficients that were still running away."""

    coefficients: Reals
    unsettled: Flags
    outcome: Literal["converged", "separated", "stopped"]
    # The last that was evaluated.
    information: Reals


def collinear_terms(information: Reals, below: float = COLLINEAR) -> Flags:
    """The terms that do not vary, or else those that take part in a linear relation."""
    flat = np.diag(information) < _NO_INFORMATION
    if flat.any():
        return flat
    spreads = np.sqrt(np.diag(information))
    values, vectors = np.linalg.eigh(information / np.outer(spreads, spreads))
    return np.asarray((vectors[:, values < below] ** 2).sum(axis=1) > 1e-4)


def independent_terms(information: Reals, terms: Iterable[int]) -> list[int]:
    """Those that vary, and are no combination of the ones before them."""
    kept: list[int] = []
    for term in terms:
        if not collinear_terms(information[np.ix_([*kept, term], [*kept, term])]).any():
            kept.append(term)
    return kept


def climb(
    evaluate: Callable[[Reals], Generator[Any, Any, Step]],
    start: Reals,
    first: Step,
    rows: int,
    jumps: Reals,
    small_gain: float = 0.0,
) -> Generator[Any, Any, Optimum]:
    """Newton's method from `start`, where `first` was evaluated. It yields what `evaluate` does.

    `jumps` has the height of each term that is an indicator, and zero for the others. A rough
    fit ends with the step that should lower the deviance by less than `small_gain`.
    """
    metric = first.information / np.diag(first.information).mean()

    def size(move: Reals) -> float:
        return float(np.sqrt(max(move @ metric @ move, 0)))

    at, here, share = start, first, 1.0
    for _ in range(MOST_STEPS):
        kept = linalg.eigh(here.information, first.information, eigvals_only=True)[0]
        if kept <= 0:
            return Optimum(at, np.ones(len(at), bool), "separated", here.information)
        move = here.move()
        if kept * rows < _SEPARATED_ROWS:
            before, after = (np.diag(first.bread), np.diag(here.bread))
            running = (after > rows * before) | (abs(move) > 1e-3)
            return Optimum(at + move, running, "separated", here.information)
        if size(move) < _SMALL_STEP or here.gradient @ move < small_gain:
            return Optimum(at + move, np.zeros(len(at), bool), "converged", here.information)
        excess = size(move) / max(_LONGEST_STEP, size(at - start))
        excess = max(1, excess, np.abs(move * jumps).max() / _LONGEST_STEP_OF_A_LEVEL)
        trial = at + share * move / excess
        there = yield from evaluate(trial)
        if there.deviance <= here.deviance + 1e-6 * (abs(here.deviance) + 1):
            at, here, share = trial, there, 1.0
        else:
            share /= 4
    return Optimum(at, np.ones(len(at), bool), "stopped", here.information)


def maximise(evaluate: Callable[[Reals], Step], start: Reals, rows: int, jumps: Reals) -> Optimum:
    """:func:`climb`, where the likelihood is at hand."""

    def at_once(coefficients: Reals) -> Generator[Any, Any, Step]:
        yield from ()
        return evaluate(coefficients)

    try:
        return next(climb(at_once, start, evaluate(start), rows, jumps))
    except StopIteration as end:
        return end.value


def interaction_statistic(whole: Reals, explained: Reals, exposed: int) -> float:
    """The score statistic of exposure × site: what a slope at each site gains over a shared one.

    A gain is gradientᵀ information⁻¹ gradient. `explained` is the part of the bordered matrix
    `whole` that the sites' separate slopes account for.
    """
    rest = Step.of((whole - explained)[exposed:, exposed:])
    shared = Step.of(whole)
    # A covariate can be collinear with the exposure within every site.
    floor = COLLINEAR * np.diag(np.diag(shared.information)[exposed:])
    others = rest.gradient @ np.linalg.solve(rest.information + floor, rest.gradient)
    return max(float(explained[-1, -1] + others - shared.gradient @ shared.move()), 0.0)
