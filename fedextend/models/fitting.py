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
from fedextend.federation.federation import Federation
from fedextend.federation.rounds import Ask, Task
from fedextend.models.design import Design, design_of
from fedextend.models.model import Model
from fedextend.models.scores import read_scores
from fedextend.protocol import queries
from fedextend.stats import newton

_NEARLY_COLLINEAR = 1e-4
# Of the residuals' spread over the outcome's.
_EXACT_FIT = 1e-11


class Fit(NamedTuple):
    """Coefficients on the standardised terms. Those that are `infinite` have no estimate."""

    design: Design
    coefficients: Reals
    infinite: Flags
    # At the last step, which was near them.
    information: Reals


def fit_of(federation: Federation, model: Model, near: Fit | None = None) -> Task[Fit]:
    """Starting from the slopes that it shares with a `near` fit saves a step or two."""
    design = yield from design_of(federation, model)
    _note_constant_numbers(design)
    start = design.start()
    if near and not (design.family.is_least_squares or near.infinite.any()):
        slopes = {
            t.name: b / t.scale for t, b in zip(near.design.terms, near.coefficients, strict=False)
        }
        start[: len(design.terms)] = [slopes.get(t.name, 0) * t.scale for t in design.terms]
    first = yield from _step_at(design, start)
    _check_collinearity(design, first)
    if design.family.is_least_squares:
        return (yield from _least_squares(design, first.move()))
    jumps = design.query(queries.Scores, start).jumps
    best = yield from newton.climb(partial(_step_at, design), start, first, design.rows, jumps)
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


def _check_collinearity(design: Design, first: newton.Step) -> None:
    where = " within sites" if design.model.site_intercepts else ""
    if not design.family.is_least_squares and design.model.site_intercepts:
        if not first.information.any() and not first.deviance:
            raise SchemaError(
                f"The outcome {design.outcome!r} does not vary within any site. Choose another."
            )
        where += " whose outcomes vary"
    if names := design.variables(newton.collinear_terms(first.information)):
        raise SchemaError(
            f"The terms of {listed(names)} are constant or collinear{where}, so their effects "
            "cannot be told apart. Leave one out, or merge levels."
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
