"""The last round of a regression: its errors, and the tests of what the model assumes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Integers, Reals, symmetric
from fedextend.caveats import Caveat
from fedextend.errors import SchemaError, listed
from fedextend.models.design import Design
from fedextend.models.fitting import Fit, read_step
from fedextend.models.rounds import Ask, Task
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats import covariance
from fedextend.stats.covariance import LEAST_DOF, Allowance
from fedextend.stats.curves import CURVED_DEGREES
from fedextend.stats.newton import Step

# Each is shared among a model's tests of that kind.
_CLEAR_MISFIT = 0.001
_CLEAR_DRIFT = 0.05
_MOST_TESTED_NUMBERS = 50
# Degrees of freedom under which an error is rough.
_FEW_DOF = 10


class Errors(NamedTuple):
    """`meat` and `risks` are those of :func:`covariance.contrasts`, if a sandwich was asked for."""

    step: Step
    meat: Reals
    risks: Reals
    # Of a curved exposure: the mean slope of each of its terms.
    mean_slopes: Reals
    # With clusters or weights.
    allowance: Allowance | None
    # The answers to the caller's own queries.
    more: list[Integers]


def errors_of(
    fit: Fit, sandwich: bool, more: Sequence[queries.Query] = (), checked: bool = True
) -> Task[Errors]:
    """If `checked`, a model that misfits gets a caveat."""
    design, at = fit.design, fit.coefficients
    scores = design.query(queries.Sandwich, at)
    asked: list[queries.Query] = [design.query(queries.NewtonStep, at), *[scores] * sandwich]
    if not design.rows_are_alike:
        bread = np.linalg.inv(fit.information)[: design.n_slopes, : design.n_slopes]
        asked.append(design.query(queries.Leverages, at, bread=bread))
    checks = _checks(fit) if checked else []
    answers = yield Ask(design.federation, [*asked, *checks, *more])
    step = read_step(design, answers.pop(0))
    meat, risks, slopes = _read_sandwich(scores, answers.pop(0)) if sandwich else [np.zeros(0)] * 3
    allowance = None if design.rows_are_alike else _allowance(fit, answers.pop(0))
    for check in checks:
        note = _note_drift if isinstance(check, queries.HazardDrift) else _note_misfit
        note(design, check, answers.pop(0))
    return Errors(step, meat, risks, slopes / design.rows, allowance, answers)


def _read_sandwich(query: queries.Sandwich, answer: Integers) -> list[Reals]:
    width, side = len(query.coefficients), len(query.coefficients) + query.n_risks
    ends = np.cumsum([side * (side + 1) // 2, query.n_risks * (width + 1)])
    meat, risks, slopes = np.split(from_fixed(answer), ends)
    return [symmetric(meat, side) * query.cluster_size, risks.reshape(-1, width + 1), slopes]


def _allowance(fit: Fit, answer: Integers) -> Allowance:
    design = fit.design
    allowance = covariance.allowance_for_clusters(from_fixed(answer).reshape(-1, 3))
    wanted = list(enumerate(design.terms[: design.exposed or None]))
    units = "sites" if design.compares_sites else "clusters" if design.is_clustered else "rows"

    def under(dof: float) -> tuple[str, ...]:
        few = (t.variable for k, t in wanted if allowance.dof[k] < dof and not fit.infinite[k])
        return tuple(dict.fromkeys(few))

    if design.exposed and under(LEAST_DOF):
        raise SchemaError(
            f"The effect of {listed(under(LEAST_DOF))} rests on too few {units} for its error to "
            f"be estimated. Each of its levels needs several {units} of like weight."
        )
    if names := under(_FEW_DOF):
        text = (
            f"The estimate for {listed(names)} rests on few {units}. Its interval is widened for "
            "that, and is rough."
        )
        design.federation.note(Caveat("few_clusters", names, (), text))
    return allowance


def _checks(fit: Fit) -> list[queries.ScoreTests]:
    design = fit.design
    if fit.infinite.any() or not design.federation.offers(queries.Misfit):
        return []
    misfit = design.query(queries.Misfit, fit.coefficients)
    checks: list[queries.ScoreTests] = [misfit] * (0 < len(misfit.straight) <= _MOST_TESTED_NUMBERS)
    if design.family.has_baseline:
        checks.append(design.query(queries.HazardDrift, fit.coefficients))
    return checks


def _failing(
    query: queries.ScoreTests, answer: Integers, widths: dict[str, int], level: float
) -> dict[str, float]:
    """The variables whose added terms are needed, with their p-values."""
    side = query.added + len(query.coefficients)
    bordered, meat = np.split(from_fixed(answer), [(side + 1) * (side + 2) // 2])
    step, products = Step.of(symmetric(bordered, side + 1)), symmetric(meat, side)
    pvalues = covariance.score_pvalues(step, products * query.cluster_size, [*widths.values()])
    return {name: p for name, p in zip(widths, pvalues, strict=True) if p < level / len(widths)}


def _note_misfit(design: Design, query: queries.ScoreTests, answer: Integers) -> None:
    widths = {design.terms[term].variable: len(CURVED_DEGREES) for term in query.straight}
    for name in _failing(query, answer, widths, _CLEAR_MISFIT):
        text = (
            f"A straight line in {name!r} clearly misfits {design.outcome!r} (p < "
            f"{_CLEAR_MISFIT}), which can bias the estimates. Use curved=[{name!r}] (--curved)."
        )
        design.federation.note(Caveat("misfit", (name, design.outcome), (), text))


def _note_drift(design: Design, query: queries.ScoreTests, answer: Integers) -> None:
    widths = Counter(term.variable for term in design.terms[: query.added])
    for name, pvalue in _failing(query, answer, widths, _CLEAR_DRIFT).items():
        text = (
            f"The hazards of {design.outcome!r} are not proportional in {name!r} (p = "
            f"{pvalue:.2g}): its hazard ratio changes with time, and the estimate is an average "
            "over this follow-up. Compare the survival curves."
        )
        design.federation.note(Caveat("not_proportional", (name, design.outcome), (), text))
