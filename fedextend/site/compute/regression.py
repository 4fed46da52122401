"""A site's part of a regression: its design, its own intercept, and the sums over its rows."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from fedextend.arrays import Reals
from fedextend.errors import SchemaError
from fedextend.protocol import queries
from fedextend.site.table.sample import Table, columns_of, complete
from fedextend.stats import glm

# Of a Poisson mean over the study's. It keeps the sums of a step that overshoots in range.
_HIGHEST_LOG_MEAN = 12.0
# Of a site's residual variance over the study's.
_LEAST_VARIANCE = 0.01


class Design(NamedTuple):
    """The complete rows, standardised. `x` is [row, term]."""

    family: str
    site_intercepts: bool
    x: Reals
    y: Reals


class Fitted(NamedTuple):
    """The rows at some coefficients. `x` is about `centre`, which takes the site's intercept out.

    Where the outcomes are all alike the intercept is infinite, and so no row has any weight.
    """

    x: Reals
    centre: Reals
    predictor: Reals
    residuals: Reals
    weights: Reals
    deviance: float


def complete_values(table: Table, query: queries.Query) -> Reals:
    """As [column, row]: numbers, or the codes of levels."""

    def read() -> Reals:
        return complete(
            [
                table.values(column)
                if table.is_categorical(column)
                else table.finite_numbers(column)
                for column in columns_of(query.columns[0])
            ]
        )

    return table.remember_last("regression", query.columns.tobytes(), read)


def design_of(table: Table, query: queries.Regression) -> Design:
    values, own = complete_values(table, query), query.site_intercepts
    outcome, y = table.schema.columns[query.columns[0, 0]], values[0]
    if query.family != "logistic" and (numbers := queries.level_numbers(outcome.levels)):
        y = np.array(numbers)[y.astype(int)]
    if query.family == "poisson" and y.min() < 0:
        raise SchemaError(
            f"column {outcome.name!r} has negative values, so it is no count. Mend them, or use "
            'family="linear".'
        )

    def standardised(numbers: Reals, centre: float, scale: float) -> Reals:
        # In halves, so that the difference of two huge numbers cannot overflow.
        return (numbers / 2 - (numbers[0] if own else centre) / 2) / scale * 2

    if query.family != "logistic":
        y = (
            standardised(y, *query.scaling[0])
            if query.family == "linear"
            else y / query.scaling[0, 1]
        )
    x = [
        standardised(values[place], centre, scale)
        if level == queries.PAD
        else (values[place] == level) / scale
        for (place, level), (centre, scale) in zip(query.terms, query.scaling[1:], strict=True)
    ]
    return Design(query.family, own, np.array(x if own else [*x, np.ones(len(y))]).T, y)


def fitted_at(design: Design, coefficients: Reals) -> Fitted:
    family, own, x, y = design
    predictor, centre = x @ coefficients, np.zeros(x.shape[1])
    if own:
        predictor = predictor + _intercept(family, predictor, y)
    if family == "linear":
        means, weights = predictor, np.ones(len(y))
        deviance = ((y - means) ** 2).sum()
    elif family == "logistic":
        means = special.expit(predictor)
        weights = means * special.expit(-predictor)
        deviance = -2 * special.log_expit(np.where(y, predictor, -predictor)).sum()
    else:
        means = weights = np.exp(predictor if own else np.minimum(predictor, _HIGHEST_LOG_MEAN))
        deviance = 2 * special.kl_div(y, np.maximum(means, 1e-300)).sum()
    if own and weights.any():
        centre = weights @ x / weights.sum()
    return Fitted(x - centre, centre, predictor, y - means, weights, float(deviance))


def _intercept(family: str, predictor: Reals, y: Reals) -> float:
    if family == "linear":
        return float((y - predictor).mean())
    if not y.any():
        return -np.inf
    if family == "poisson":
        return float(np.log(y.sum()) - special.logsumexp(predictor))
    if y.all():
        return np.inf
    level, events = special.logit(y.mean()), y.sum()
    bounds = level - predictor.max() - 1, level - predictor.min() + 1
    return optimize.brentq(
        lambda shift: special.expit(predictor + shift).sum() - events, *bounds, xtol=1e-13
    )


def bordered_information(fit: Fitted) -> Reals:
    gradient = (fit.residuals @ fit.x)[:, None]
    return np.block([[fit.x.T * fit.weights @ fit.x, gradient], [gradient.T, fit.deviance]])


def sandwich(fit: Fitted, coefficients: Reals, jumps: Reals, n_risks: int) -> tuple[Reals, Reals]:
    """The `meat` and the `risks` of :func:`glm.contrasts`.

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
    scores = np.hstack([fit.x, through_intercept]) * fit.residuals[:, None]
    return scores.T @ scores, risks


def interaction(design: Design, fit: Fitted, exposed: int) -> tuple[int, Reals, Reals]:
    """The exposure's rank here, and the matrices of :func:`glm.interaction_statistic`."""
    whole = bordered_information(fit)
    if design.family == "linear":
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
    information = bordered_information(fitted_at(design, start))[:-1, :-1]

    def independent(terms: list[int]) -> bool:
        return not glm.collinear_terms(information[np.ix_(terms, terms)]).any()

    shown, others = [term for term in range(exposed) if independent([term])], list[int]()
    for term in range(exposed, len(start)):
        others += [term] * independent([*others, term])
    kept = shown + others
    if not shown or not independent(kept) or rows <= len(kept) + 1:
        return 0, found
    design, start, jumps = design._replace(x=design.x[:, kept]), start[kept], jumps[kept]

    def evaluate(coefficients: Reals) -> glm.Step:
        return glm.Step.of(bordered_information(fitted_at(design, coefficients)))

    best = glm.maximise(evaluate, start, evaluate(start), rows, jumps * (design.family != "linear"))
    if best.unsettled[: len(shown)].any() or (best.unsettled & (jumps == 0)).any():
        return 0, found
    fit = fitted_at(design, best.coefficients)
    n_risks = (design.family == "logistic") * (len(shown) + bool(jumps[0]))
    meat, risks = sandwich(fit, best.coefficients, jumps[: len(shown)], n_risks)
    step = glm.Step.of(bordered_information(fit))
    found[shown] = glm.contrasts(best.coefficients, step, meat, risks, len(shown), rows)
    return rows - len(kept) - 1, found
