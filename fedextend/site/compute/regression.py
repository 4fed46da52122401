"""A site's part of a regression: the sums over its rows, at its own intercept."""

from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Flags, Reals, row_blocks
from fedextend.protocol import queries
from fedextend.site.compute.model_rows import ModelRows
from fedextend.site.compute.terms import Terms
from fedextend.stats import covariance, curves, newton
from fedextend.stats.families import Canonical, Family

# Of a site's residual variance over the study's.
_LEAST_VARIANCE = 0.01
# Of a standardised slope. Less is an exact fit.
_LEAST_ERROR = 1e-4


def exposure_slopes(model: ModelRows, query: queries.ModelQuery) -> Reals:
    """As [row, term]: how the terms of an exposure that is a number rise with it."""
    slopes = [
        curves.slope_of(model.complete.z_of(term), -term.code)
        for term in query.rows.terms[: query.exposed]
        if not term.is_level
    ]
    return np.array(slopes).reshape(-1, len(model.rows.y)).T


def _under_each_arm(fit: Family, jumps: Reals) -> Iterator[tuple[Reals, Reals]]:
    """The exposure's centred terms and the predictor, had every row that level."""
    exposed = slice(len(jumps))
    for terms in np.vstack([np.zeros(len(jumps)), np.diag(jumps)]):
        shift = (terms - fit.rows.x[:, exposed]) @ fit.slopes[exposed]
        yield terms - fit.centre[exposed], fit.predictor + shift


def sandwich(model: ModelRows, fit: Family, jumps: Reals, slopes: Reals) -> tuple[Reals, Reals]:
    """The `meat` and the `risks` of :func:`covariance.contrasts`.

    `jumps` has a height for each of the exposure's terms, and `slopes` is `exposure_slopes`.
    """
    if not (isinstance(fit, Canonical) and fit.gives_risks and len(jumps)):
        meat = model.products_of(fit)
        return meat, np.zeros((0, len(meat) + 1))
    weights, risks, pulls = model.population, [], []
    if jumps.any():
        for terms, predictor in _under_each_arm(fit, jumps):
            risk = fit.expected(predictor)
            rises = weights * risk * (1 - risk)
            risks.append([*(rises.sum() * terms), *(rises @ fit.x)[len(jumps) :], weights @ risk])
            pulls.append(rises.sum())
    else:
        rises = slopes @ fit.slopes[: len(jumps)] * fit.weights
        bends = rises * (1 - 2 * fit.expected(fit.predictor))
        gradient = bends @ fit.x
        gradient[: len(jumps)] += fit.weights @ slopes
        risks, pulls = [[*gradient, rises.sum()]], [bends.sum()]
    through_intercept = np.array(pulls) * model.rows.own_intercept / (fit.weights.sum() or 1)
    scores = np.hstack([fit.row_scores, np.outer(fit.residuals, through_intercept)])
    return model.products(scores), np.array(risks)


def arms(model: ModelRows, fit: Family, query: queries.Scores) -> Iterator[Reals]:
    """Each row's part of each total of the section "arms" of :class:`queries.Scores`."""
    weights, of_row = model.sampling, model.complete.arms(query)
    unit = query.outcome_scale if fit.is_least_squares or fit.is_count else 1.0
    for arm, (_, predictor) in enumerate(_under_each_arm(fit, query.jumps[: query.exposed])):
        in_arm = of_row == arm
        yield (weights * model.person_time)[in_arm]
        yield (weights * (model.origin + unit * fit.observed()))[in_arm]
        yield model.population * (model.origin + unit * fit.expected(predictor))
        yield from map(np.ones, model.complete.people_and_clusters(in_arm))


def balance(model: ModelRows, query: queries.Scores) -> tuple[Reals, Reals]:
    """The section "balance" of :class:`queries.Scores`, and the mean size of a row's part of it."""
    terms, of_rows = Terms(query.rows.terms, model.complete.values), model.complete.arms(query)
    totals, sizes = np.zeros((2, query.n_arms, 3, 1 + len(query.rows.terms)))
    for rows in row_blocks(*model.rows.x.shape):
        x = np.insert(terms.at(rows), 0, 1, axis=1)
        in_arms = of_rows[rows] == np.arange(query.n_arms)[:, None]
        parts = (x, model.sampling), (x**2, model.sampling), (x, model.rows.weights)
        for line, (values, weights) in enumerate(parts):
            totals[:, line] += in_arms * weights[rows] @ values
            sizes[:, line] += in_arms * weights[rows] @ np.abs(values)
    return totals, sizes / terms.rows


def between_sites(model: ModelRows, query: queries.Scores) -> Reals:
    """As [τ², (w, w θ, w θ²)], or zeros if the site has no estimate of its own."""
    dof, contrasts = own_contrasts(model, query)
    slope, error = contrasts[0, 0]
    if not (dof and error > _LEAST_ERROR):
        return np.zeros((len(queries.BETWEEN_VARIANCES), 3))
    variance = error**2 * model.complete.rows / dof
    return np.outer(1 / (variance + queries.BETWEEN_VARIANCES), [1, slope, slope**2])


def with_curves(model: ModelRows, query: queries.Scores, tested: Flags) -> Family:
    """The fit, led by the curved terms of its straight numbers: zeros unless `tested`."""
    degrees = len(curves.CURVED_DEGREES)
    x = np.pad(model.rows.x, [(0, 0), (degrees * len(tested), 0)])
    for place in np.flatnonzero(tested):
        z = model.complete.z_of(query.rows.terms[query.straight[place]])
        x.T[degrees * place :][:degrees] = curves.curved_terms(z)
    return model.with_terms(x).at(np.pad(query.coefficients[:, 0], (degrees * len(tested), 0)))


def interaction(model: ModelRows, fit: Family, exposed: int) -> tuple[int, Reals, Reals]:
    """The exposure's rank here, and the matrices of :func:`newton.interaction_statistic`."""
    weights = model.rows.weights
    # By its own weights and variance, so that a noisier site is not taken for another effect.
    whole = fit.step().bordered() * weights.sum() / (weights @ weights)
    if fit.is_least_squares:
        whole /= max(fit.deviance / weights.mean() / max(len(weights) - 1, 1), _LEAST_VARIANCE)
    values, vectors = np.linalg.eigh(whole[:exposed, :exposed])
    varies = values > max(1e-9 * values[-1], 1e-9)
    root = (vectors[:, varies] / np.sqrt(values[varies])).T @ whole[:exposed]
    return int(varies.sum()), whole, root.T @ root


def own_contrasts(model: ModelRows, query: queries.ModelQuery) -> tuple[int, Reals]:
    """The degrees of freedom and the contrasts of the site's own fit; zeros where it has none."""
    exposed, family, spacing = query.exposed, model.family, np.zeros(0)
    found, rows = np.zeros((exposed, 3, 2)), model.complete.rows
    people = rows if model.clusters is None or family.is_matched else int(model.clusters.max()) + 1
    if family.has_thresholds:
        _, grades, counts = np.unique(model.rows.y, return_inverse=True, return_counts=True)
        model = model._replace(rows=model.rows._replace(y=grades.astype(float)))
        spacing = family.first_spacing(counts.astype(float))
    shown, others = _estimable(model, np.pad(spacing, (query.n_slopes, 0)), exposed)
    kept = shown + others
    whole_curve = len(shown) == exposed or not query.exposure_is_curved
    if (
        not (shown and whole_curve and model.population.any())
        or people <= len(kept) + len(spacing) + 1
    ):
        return 0, found
    model, jumps = model.with_terms(model.rows.x[:, kept]), query.jumps[kept]
    start, jumps = np.pad(spacing, (len(kept), 0)), np.pad(jumps, (0, len(spacing)))
    bounded = jumps * (not family.is_least_squares)
    best = newton.maximise(lambda at: model.at(at).step(), start, rows, bounded)
    if best.unsettled[: len(shown)].any() or (best.unsettled & (jumps == 0)).any():
        return 0, found
    fit, weights = model.at(best.coefficients), model.rows.weights
    step, slopes = fit.step(), exposure_slopes(model, query)
    meat, risks = sandwich(model, fit, jumps[: len(shown)], slopes)
    rows_are_alike = people == rows and not np.ptp(weights)
    if (family.has_baseline or family.is_matched) and rows_are_alike:
        meat = step.information * weights[0]
    compared = np.eye(len(shown)) if query.n_arms else np.average(slopes, 0, weights)[None]
    figures = covariance.contrasts(
        best.coefficients, step, meat, risks, compared, model.population.sum()
    )
    dof = people - len(start) - 1
    if not rows_are_alike:
        bread = np.linalg.inv(step.information)[: len(kept), : len(kept)].astype(float)
        sums = covariance.leverages(fit, model.clusters, bread)[: len(compared)]
        widening, dofs = allowance = covariance.allowance_for_clusters(sums)
        enough = ~allowance.is_a_guess
        if not enough.any():
            return 0, found
        dof = min(round(dofs[enough].min()), dof)
        # The coordinator widens errors by the rows over the degrees of freedom.
        figures[..., 1] *= widening[:, None] * np.sqrt(dof / rows)
        figures[~enough] = 0
    found[shown[: len(compared)]] = figures
    return dof, found


def _estimable(model: ModelRows, start: Reals, exposed: int) -> tuple[list[int], list[int]]:
    """The exposure's terms that have a slope at this site, and the others that do."""
    information = model.at(start).information

    def independent(terms: list[int]) -> bool:
        return not newton.collinear_terms(information[np.ix_(terms, terms)]).any()

    shown = [term for term in range(exposed) if independent([term])]
    others = newton.independent_terms(information, range(exposed, model.rows.x.shape[1]))
    return shown if shown and independent(shown + others) else [], others
