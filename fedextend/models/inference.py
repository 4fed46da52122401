"""The last round of a regression: its errors, and the tests of what the model assumes.

Heterogeneity is the score test of exposure × site, for the mean difference or the model's ratio. In
a linear model each site is weighted by its own residual variance. With clusters, weights or counts,
the statistic is divided by the estimate's design effect. I² is the share of it beyond its degrees
of freedom.

In models of up to 50 numbers, a robust score test of their curved terms checks each straight line
in the outcome's model and the propensity's, at 0.001 divided by their number. A line that fails is
refitted as a curve in both.

Proportional hazards are tested by a score test on Schoenfeld residuals, against the rank of the
time at each site, at 0.05.
"""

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
from fedextend.stats.covariance import Allowance

# It is shared among a model's variables.
_CLEAR_DRIFT = 0.05
# Degrees of freedom under which an error is rough.
_FEW_DOF = 10


class Errors(NamedTuple):
    scores: ScoreTotals
    # None if it was not asked for.
    allowance: Allowance | None
    # The answers to the caller's further queries.
    more: list[Integers]


def errors_of(
    fit: Fit,
    more: Sequence[queries.Query] = (),
    checked: bool = True,
    corrected: bool = True,
    **sections: bool,
) -> Task[Errors]:
    """`sections` are those of `queries.Scores`.

    If `checked`, hazards that are not proportional get a caveat. If `corrected`, there is an
    allowance for leverage.
    """
    design, bread = fit.design, None
    if corrected:
        bread = np.linalg.inv(fit.information)[: design.n_slopes, : design.n_slopes]
    query = design.query(queries.Scores, fit.coefficients, leverages=bread, **sections)
    checked = checked and design.family.has_baseline and not fit.infinite.any()
    checks = [design.query(queries.Scores, fit.coefficients, added="drift")] if checked else []
    total, *answers = yield Ask(design.federation, [query, *checks, *more])
    scores = read_scores(query, total)
    for check in checks:
        _note_drift(design, check, answers.pop(0))
    return Errors(scores, _allowance(fit, scores.leverages) if corrected else None, answers)


def _allowance(fit: Fit, leverages: Reals) -> Allowance:
    design = fit.design
    allowance = covariance.allowance_for_clusters(leverages)
    if design.rows_are_alike:
        return allowance
    wanted = slice(design.exposed or len(design.terms))
    dofs = np.where(fit.infinite[wanted], np.inf, allowance.dof[wanted])
    units = "sites" if design.compares_sites else "clusters" if design.is_clustered else "rows"
    guessed, rough = (
        design.variables(allowance.is_a_guess[wanted]),
        design.variables(dofs < _FEW_DOF),
    )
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


def _note_drift(design: Design, query: queries.Scores, answer: Integers) -> None:
    widths = Counter(term.variable for term in design.terms[: query.n_added])
    step, meat, *_ = read_scores(query, answer)
    pvalues = covariance.score_pvalues(step, meat, [*widths.values()])
    for name, pvalue in zip(widths, pvalues, strict=True):
        if pvalue >= _CLEAR_DRIFT / len(widths):
            continue
        text = (
            f"The hazards of {design.outcome!r} are not proportional in {name!r} (p = "
            f"{number(pvalue, 2)}): its hazard ratio changes with time, and the estimate is an "
            "average over this follow-up. Compare the survival curves."
        )
        design.federation.notes.add(catalogue.NOT_PROPORTIONAL(text, (name, design.outcome)))
