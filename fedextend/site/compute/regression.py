"""A site's part of a regression: its design, its own intercept, and the sums over its rows."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fedextend.arrays import Reals
from fedextend.errors import SchemaError, SiteError
from fedextend.protocol import queries
from fedextend.site.table.sample import Sample, columns_of, complete
from fedextend.stats import covariance, newton
from fedextend.stats.families import FAMILIES, Family

# Of a site's residual variance over the study's.
_LEAST_VARIANCE = 0.01


class Design(NamedTuple):
    """The complete rows, standardised. `x` is [row, term]."""

    family: type[Family]
    site_intercepts: bool
    x: Reals
    y: Reals

    def at(self, coefficients: Reals) -> Family:
        return self.family(self.x, self.y, coefficients, self.site_intercepts)


def complete_values(sample: Sample, query: queries.Query) -> Reals:
    """As [column, row]: numbers, or the codes of levels."""

    def read() -> Reals:
        return complete([sample.finite_values(column) for column in columns_of(query.columns[0])])

    return sample.remember_last("regression", query.columns.tobytes(), read)


def design_of(sample: Sample, query: queries.Regression) -> Design:
    values, own = complete_values(sample, query), query.site_intercepts
    outcome, y = sample.schema.columns[query.columns[0, 0]], values[0]
    family = FAMILIES[query.family]
    if family.gives_risks and len(outcome.levels) != 2:
        raise SiteError("the query is malformed.")
    if not family.gives_risks and (numbers := queries.level_numbers(outcome.levels)):
        y = np.array(numbers)[y.astype(int)]
    if family.is_count and y.min() < 0:
        raise SchemaError(
            f"column {outcome.name!r} has negative values, so it is no count. Mend them, or use "
            'family="linear".'
        )

    def standardised(numbers: Reals, centre: float, scale: float) -> Reals:
        # In halves, so that the difference of two huge numbers cannot overflow.
        return (numbers / 2 - (numbers[0] if own else centre) / 2) / scale * 2

    if family.is_least_squares:
        y = standardised(y, *query.scaling[0])
    elif family.is_count:
        y = y / query.scaling[0, 1]
    x = [
        standardised(values[place], centre, scale)
        if level == queries.PAD
        else (values[place] == level) / scale
        for (place, level), (centre, scale) in zip(query.terms, query.scaling[1:], strict=True)
    ]
    return Design(family, own, np.array(x if own else [*x, np.ones(len(y))]).T, y)


def fitted(sample: Sample, query: queries.Regression) -> tuple[Design, Family]:
    def fit() -> tuple[Design, Family]:
        design = design_of(sample, query)
        return design, design.at(query.coefficients[:, 0])

    arrays = (query.columns, query.terms, query.scaling, query.coefficients)
    key = (query.family, query.site_intercepts, *(array.tobytes() for array in arrays))
    return sample.remember_last("regression step", key, fit)


def sandwich(fit: Family, coefficients: Reals, jumps: Reals, n_risks: int) -> tuple[Reals, Reals]:
    """The `meat` and the `risks` of :func:`covariance.contrasts`.

    `jumps` has the heights of the exposure's indicators, or one zero if it is a number.
    """
    risks, pulls = np.zeros((n_risks, len(coefficients) + 1)), np.zeros(n_risks)
    if n_risks == 1:
        bends = coefficients[0] * fit.weights * (1 - 2 * special.expit(fit.predictor))
        risks[0], pulls[0] = [*(bends @ fit.x), coefficients[0] * fit.weights.sum()], bends.sum()
        risks[0, 0] += fit.weights.sum()
    elif n_risks:
        x, exposed = fit.x.copy(), slice(len(jumps))
        for level, terms in enumerate(np.vstack([np.zeros(len(jumps)), np.diag(jumps)])):
            x[:, exposed] = terms - fit.centre[exposed]
            risk = special.expit(fit.predictor + (x - fit.x) @ coefficients)
            slopes = risk * (1 - risk)
            risks[level], pulls[level] = [*(slopes @ x), risk.sum()], slopes.sum()
    through_intercept = np.tile(pulls / (fit.weights.sum() or 1), (len(fit.x), 1))
    scores = np.hstack([fit.row_scores, through_intercept * fit.residuals[:, None]])
    return covariance.score_products(scores), risks


def interaction(design: Design, fit: Family, exposed: int) -> tuple[int, Reals, Reals]:
    """The exposure's rank here, and the matrices of :func:`newton.interaction_statistic`."""
    whole = fit.step().bordered()
    if fit.is_least_squares:
        # By the site's own variance, so that a noisier site is not taken for another effect.
        whole /= max(fit.deviance / max(len(fit.x) - 1, 1), _LEAST_VARIANCE)
    values, vectors = np.linalg.eigh(whole[:exposed, :exposed])
    varies = values > max(1e-9 * values[-1], 1e-9)
    root = (vectors[:, varies] / np.sqrt(values[varies])).T @ whole[:exposed]
    return int(varies.sum()), whole, root.T @ root


def own_contrasts(design: Design, jumps: Reals, exposed: int) -> tuple[int, Reals]:
    """The degrees of freedom and the contrasts of the site's own fit; zeros where it has none."""
    found, rows = np.zeros((exposed, 3, 2)), len(design.y)
    start = np.zeros(design.x.shape[1])
    information = design.at(start).information

    def independent(terms: list[int]) -> bool:
        return not newton.collinear_terms(information[np.ix_(terms, terms)]).any()

    shown, others = [term for term in range(exposed) if independent([term])], list[int]()
    for term in range(exposed, len(start)):
        others += [term] * independent([*others, term])
    kept = shown + others
    if not shown or not independent(kept) or rows <= len(kept) + 1:
        return 0, found
    design, start, jumps = design._replace(x=design.x[:, kept]), start[kept], jumps[kept]

    def evaluate(coefficients: Reals) -> newton.Step:
        return design.at(coefficients).step()

    bounded = jumps * (not design.family.is_least_squares)
    best = newton.maximise(evaluate, start, evaluate(start), rows, bounded)
    if best.unsettled[: len(shown)].any() or (best.unsettled & (jumps == 0)).any():
        return 0, found
    fit = design.at(best.coefficients)
    n_risks = fit.gives_risks * (len(shown) + bool(jumps[0]))
    meat, risks = sandwich(fit, best.coefficients, jumps[: len(shown)], n_risks)
    found[shown] = covariance.contrasts(
        best.coefficients, fit.step(), meat, risks, len(shown), rows
    )
    return rows - len(kept) - 1, found
