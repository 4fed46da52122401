"""Finds a regression's coefficients, a Newton step to a round."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Flags, Reals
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
    climber = newton.climb(start, first, design.rows, jumps)
    try:
        trial = next(climber)
        while True:
            trial = climber.send((yield from _step_at(design, trial)))
    except StopIteration as end:
        return _checked(design, end.value, jumps)


def _checked(design: Design, best: newton.Optimum, jumps: Reals) -> Fit:
    if best.outcome == "stopped":
        raise SchemaError(
            f"The model of {design.outcome!r} did not converge in {newton.MOST_STEPS} steps. "
            "Look for extreme values, or use fewer predictors."
        )
    found = Fit(design, best.coefficients, best.unsettled, best.information)
    if best.outcome == "separated":
        width = len(design.terms)
        # Where only some levels determine the outcome, the other slopes still have their limits.
        fatal = best.unsettled & ((jumps == 0) | (np.arange(len(jumps)) < design.exposed))
        if best.unsettled[:width].all() or fatal[:width].any():
            raise SchemaError(_separation(found))
        text = f"{_separation(found)} The other estimates stand."
        variables = tuple(_variables(design, best.unsettled))
        design.federation.notes.add(catalogue.SEPARATION(text, variables))
    return found


def _separation(fit: Fit) -> str:
    names = [term.name for term, flag in zip(fit.design.terms, fit.infinite, strict=False) if flag]
    return (
        f"Separation: {listed(names)} can predict {fit.design.outcome!r} perfectly for some rows, "
        "and so has no finite estimate. Merge its levels, or leave it out."
    )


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
    raise SchemaError(
        f"The predictors{' and the site' * design.model.site_intercepts} give {design.outcome!r} "
        "exactly, so there is no error to estimate. Leave out the columns that it comes from."
    )


def _check_collinearity(design: Design, first: newton.Step) -> None:
    where = " within sites" * design.model.site_intercepts
    if not design.family.is_least_squares and design.model.site_intercepts:
        if not first.information.any() and not first.deviance:
            raise SchemaError(
                f"The outcome {design.outcome!r} does not vary within any site. Choose another."
            )
        where += " whose outcomes vary"
    if names := _variables(design, newton.collinear_terms(first.information)):
        raise SchemaError(
            f"The terms of {listed(names)} are constant or collinear{where}, so their effects "
            "cannot be told apart. Leave one out, or merge levels."
        )
    if names := _variables(design, newton.collinear_terms(first.information, _NEARLY_COLLINEAR)):
        text = (
            f"The terms of {listed(names)} are nearly collinear{where}, so their own estimates "
            "are unstable. Leave one out, or centre a column before taking its powers."
        )
        design.federation.notes.add(catalogue.COLLINEAR(text, names))


def _variables(design: Design, chosen: Flags) -> list[str]:
    named = (term.variable for term, flag in zip(design.terms, chosen, strict=False) if flag)
    return list(dict.fromkeys(named))


def _note_constant_numbers(design: Design) -> None:
    """A measurement that never varies at one site is most likely that site's missing value."""
    federation = design.federation
    if design.compares_sites:
        return
    measured = {design.model.columns[term.place] for term in design.terms}
    measured |= {design.model.outcome} if design.family.is_least_squares else set()
    names = {(federation.schema.names[c],) for c in measured if not federation.schema.levels[c]}
    for caution in federation.agreement.cautions:
        if caution.kind == catalogue.CONSTANT_COLUMN.name and caution.variables in names:
            text = (
                f"Column {caution.variables[0]!r} is constant at site {listed(caution.sites)}. If "
                "that value stands for a missing one, the estimates are wrong: list it under "
                "'missing' in a codebook."
            )
            federation.notes.add(catalogue.CONSTANT_COLUMN(text, caution.variables, caution.sites))
