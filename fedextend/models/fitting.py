"""Finds a regression's coefficients, a Newton step to a round."""

import dataclasses
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Flags, Reals
from fedextend.caveats import of_kind
from fedextend.errors import SchemaError, listed
from fedextend.federation.rounds import Ask, Task
from fedextend.models.design import Design
from fedextend.models.scores import read_scores
from fedextend.protocol import queries
from fedextend.stats import newton

_NEARLY_COLLINEAR = 1e-4
# Of the residuals' spread over the outcome's.
_EXACT_FIT = 1e-11
# In the deviance. What is left after such a step is a small part of a standard error.
_SMALL_WEIGHTED_GAIN = 0.5


class Fit(NamedTuple):
    """Coefficients on the standardised terms. Those that are `infinite` have no estimate."""

    design: Design
    coefficients: Reals
    infinite: Flags
    # At the last step, which was near them.
    information: Reals


class CollinearError(SchemaError):
    """The terms of these `variables` repeat each other."""

    def __init__(self, message: str, variables: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.variables = variables


class RedundantTermsError(Exception):
    """Some covariates repeat others. The `design` without them adjusts for just as much."""

    def __init__(self, design: Design) -> None:
        self.design = design


def fit_of(design: Design, near: Fit | None = None) -> Task[Fit]:
    """Starting from the slopes that it shares with a `near` fit saves a step or two."""
    _note_constant_numbers(design)
    start = design.start()
    if near and not (design.family.is_least_squares or near.infinite.any()):
        start[: len(design.terms)] = carried_over(near.design, near.coefficients, design)
    first = yield from _step_at(design, start)
    _check_redundancy(design, first.information)
    _check_collinearity(design, first)
    if design.family.is_least_squares:
        return (yield from _least_squares(design, first.move()))
    return (yield from _climbed(design, start, first, 0.0))


def carried_over(old: Design, coefficients: Reals, new: Design) -> list[float]:
    """The slopes of one design as a start for another. A term that is new starts at zero."""
    slopes = {t.name: b / t.scale for t, b in zip(old.terms, coefficients, strict=False)}
    return [slopes.get(term.name, 0) * term.scale for term in new.terms]


def reweighted(fit: Fit, propensity: queries.Propensity) -> Task[Fit]:
    """The same model under propensity weights."""
    design = dataclasses.replace(fit.design, propensity=propensity)
    if design.family.is_least_squares:
        return (yield from _least_squares(design, fit.coefficients))
    start = design.start() if fit.infinite.any() else fit.coefficients
    first = yield from _step_at(design, start)
    return (yield from _climbed(design, start, first, _SMALL_WEIGHTED_GAIN))


def _climbed(design: Design, start: Reals, first: newton.Step, small_gain: float) -> Task[Fit]:
    jumps = design.query(queries.Scores, start).jumps
    best = yield from newton.climb(
        partial(_step_at, design), start, first, design.rows, jumps, small_gain
    )
    if best.outcome == "stopped":
        raise SchemaError(
            f"The model of {design.outcome!r} did not converge in {newton.MOST_STEPS} steps. "
            "Look for extreme values, or use fewer predictors."
        )
    if best.outcome == "separated":
        _check_separation(design, best.unsettled[: len(design.terms)], jumps[: len(design.terms)])
    return Fit(design, best.coefficients, best.unsettled, best.information)


def _check_separation(design: Design, infinite: Flags, jumps: Reals) -> None:
    """Where only some levels determine the outcome, the other slopes still have their limits."""
    text = (
        f"Separation: {listed(term.name for term in compress(design.terms, infinite))} can predict "
        f"{design.outcome!r} perfectly for some rows, and so has no finite estimate. Merge its "
        "levels, or leave it out."
    )
    if infinite.all() or infinite[: design.exposed].any() or infinite[jumps == 0].any():
        raise SchemaError(text)
    text += " The other estimates stand."
    design.federation.notes.add(catalogue.SEPARATION(text, design.variables(infinite)))


def _step_at(design: Design, coefficients: Reals) -> Task[newton.Step]:
    # Without its exposure, so that an effect and a regression can share a site's stored answers.
    query = design.query(queries.Scores, coefficients, exposed=0)
    (answer,) = yield Ask(design.federation, [query])
    return read_scores(query, answer).step


def _least_squares(design: Design, coefficients: Reals) -> Task[Fit]:
    """Rescales the outcome until its residuals are about 1, where fixed point is exact enough."""
    scale = design.scale
    while design.scale > _EXACT_FIT * scale:
        step = yield from _step_at(design, coefficients)
        move = step.move()
        left = np.sqrt(max(step.deviance - float(step.gradient @ move), 0.0) / design.rows)
        shrink = max(float(left), 2.0**-10)
        design = dataclasses.replace(design, scale=design.scale * shrink)
        coefficients = (coefficients + move) / shrink
        if left > 2.0**-5:
            return Fit(design, coefficients, np.zeros(design.width, bool), step.information)
    causes = "The predictors and the site" if design.model.site_intercepts else "The predictors"
    raise SchemaError(
        f"{causes} give {design.outcome!r} exactly, so there is no error to estimate. Leave out "
        "the columns that it comes from."
    )


def _check_redundancy(design: Design, information: Reals) -> None:
    """As when one column is a grouping of another. Only an effect can do without their slopes."""
    if not (design.exposed and newton.collinear_terms(information).any()):
        return
    covariates = newton.independent_terms(information, range(design.exposed, len(design.terms)))
    terms = (*design.terms[: design.exposed], *(design.terms[place] for place in covariates))
    if len(terms) < len(design.terms):
        raise RedundantTermsError(dataclasses.replace(design, terms=terms))


def _check_collinearity(design: Design, first: newton.Step) -> None:
    where = " within sites" if design.model.site_intercepts else ""
    if design.family.is_matched:
        where = " within matched sets"
    elif not design.family.is_least_squares and design.model.site_intercepts:
        if not first.information.any() and not first.deviance:
            raise SchemaError(
                f"The outcome {design.outcome!r} does not vary within any site. Choose another."
            )
        where += " whose outcomes vary"
    if names := design.variables(newton.collinear_terms(first.information)):
        raise CollinearError(
            f"The terms of {listed(names)} are constant or collinear{where}, so their effects "
            "cannot be told apart. Leave one out, or merge levels.",
            names,
        )
    if names := design.variables(newton.collinear_terms(first.information, _NEARLY_COLLINEAR)):
        text = (
            f"The terms of {listed(names)} are nearly collinear{where}, so their own estimates "
            "are unstable. Leave one out, or centre a column before taking its powers."
        )
        design.federation.notes.add(catalogue.COLLINEAR(text, names))


def _note_constant_numbers(design: Design) -> None:
    """A measurement that never varies at one site is most likely that site's missing value."""
    federation = design.federation
    if design.compares_sites:
        return
    used = {term.variable for term in design.terms}
    if design.family.is_least_squares:
        used.add(design.outcome)
    numbers = {(name,) for name in used - federation.levels.keys()}
    for caution in of_kind(federation.agreement.cautions, catalogue.CONSTANT_COLUMN):
        if caution.variables in numbers:
            text = (
                f"Column {caution.variables[0]!r} is constant at site {listed(caution.sites)}. If "
                "that value stands for a missing one, the estimates are wrong: list it under "
                "'missing' in a codebook."
            )
            federation.notes.add(catalogue.CONSTANT_COLUMN(text, caution.variables, caution.sites))
