"""The last round of a regression: its errors, and the tests of what the model assumes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Integers, Reals
from fedextend.errors import SchemaError, listed
from fedextend.federation.rounds import Ask, Task
from fedextend.figures import number
from fedextend.models.design import Design
from fedextend.models.fitting import Fit
from fedextend.models.scores import ScoreTotals, read_scores
from fedextend.protocol import queries
from fedextend.stats import covariance
from fedextend.stats.covariance import LEAST_DOF, Allowance
from fedextend.stats.curves import CURVED_DEGREES

# Each is shared among a model's tests of that kind.
_CLEAR_MISFIT = 0.001
_CLEAR_DRIFT = 0.05
_MOST_TESTED_NUMBERS = 50
# Degrees of freedom under which an error is rough.
_FEW_DOF = 10


class Errors(NamedTuple):
    scores: ScoreTotals
    # With clusters or weights.
    allowance: Allowance | None
    # The answers to the caller's further queries.
    more: list[Integers]


def errors_of(
    fit: Fit, more: Sequence[queries.Query] = (), checked: bool = True, **sections: bool
) -> Task[Errors]:
    """`sections` are those of `queries.Scores`. If `checked`, a misfit gets a caveat."""
    design, bread = fit.design, None
    if not design.rows_are_alike:
        bread = np.linalg.inv(fit.information)[: design.n_slopes, : design.n_slopes]
    query = design.query(queries.Scores, fit.coefficients, leverages=bread, **sections)
    checks = _checks(fit) if checked else []
    total, *answers = yield Ask(design.federation, [query, *checks, *more])
    scores = read_scores(query, total)
    allowance = None if design.rows_are_alike else _allowance(fit, scores.leverages)
    for check in checks:
        note = _note_drift if check.added == "drift" else _note_misfit
        note(design, check, answers.pop(0))
    return Errors(scores, allowance, answers)


def _allowance(fit: Fit, leverages: Reals) -> Allowance:
    design = fit.design
    allowance = covariance.allowance_for_clusters(leverages)
    wanted = slice(design.exposed or len(design.terms))
    dofs = np.where(fit.infinite[wanted], np.inf, allowance.dof[wanted])
    units = "sites" if design.compares_sites else "clusters" if design.is_clustered else "rows"
    guessed, rough = design.variables(dofs < LEAST_DOF), design.variables(dofs < _FEW_DOF)
    if design.exposed and guessed:
        raise SchemaError(
            f"The effect of {listed(guessed)} rests on too few {units} for its error to "
            f"be estimated. Each of its levels needs several {units} of like weight."
        )
    if rough:
        text = (
            f"The estimate for {listed(rough)} rests on few {units}. Its interval is widened for "
            "that, and is rough."
        )
        design.federation.notes.add(catalogue.FEW_CLUSTERS(text, rough))
    return allowance


def _checks(fit: Fit) -> list[queries.Scores]:
    design = fit.design
    if fit.infinite.any():
        return []
    curves = design.query(queries.Scores, fit.coefficients, added="curves")
    checks = [curves] if 0 < len(curves.straight) <= _MOST_TESTED_NUMBERS else []
    if design.family.has_baseline:
        checks.append(design.query(queries.Scores, fit.coefficients, added="drift"))
    return checks


def _failing(
    query: queries.Scores, answer: Integers, widths: dict[str, int], level: float
) -> dict[str, float]:
    """The variables whose added terms are needed, with their p-values."""
    scores = read_scores(query, answer)
    pvalues = covariance.score_pvalues(scores.step, scores.meat, [*widths.values()])
    return {name: p for name, p in zip(widths, pvalues, strict=True) if p < level / len(widths)}


def _note_misfit(design: Design, query: queries.Scores, answer: Integers) -> None:
    widths = {design.terms[term].variable: len(CURVED_DEGREES) for term in query.straight}
    for name in _failing(query, answer, widths, _CLEAR_MISFIT):
        text = (
            f"A straight line in {name!r} clearly misfits {design.outcome!r} (p < "
            f"{_CLEAR_MISFIT}), which can bias the estimates. Use curved=[{name!r}] (--curved)."
        )
        design.federation.notes.add(catalogue.MISFIT(text, (name, design.outcome)))


def _note_drift(design: Design, query: queries.Scores, answer: Integers) -> None:
    widths = Counter(term.variable for term in design.terms[: query.n_added])
    for name, pvalue in _failing(query, answer, widths, _CLEAR_DRIFT).items():
        text = (
            f"The hazards of {design.outcome!r} are not proportional in {name!r} (p = "
            f"{number(pvalue, 2)}): its hazard ratio changes with time, and the estimate is an "
            "average over this follow-up. Compare the survival curves."
        )
        design.federation.notes.add(catalogue.NOT_PROPORTIONAL(text, (name, design.outcome)))
