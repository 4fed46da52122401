"""Fits a regression under a privacy budget.

The summary gives a start, and four noisy Newton steps improve all the coefficients. Most of the
cost then goes on one step for the wanted slopes alone, along the directions in which the errors of
the others cancel to first order (Neyman's orthogonal score).

- The four steps take 34% of the cost, and sum the scores and the information.
- The step for the wanted slopes takes 54%, and also sums the products of the scores.
- The arms take 12%, and sum people, outcomes, time at risk and predicted risks.

A person's part of each of these sums is clipped to a length of 1, or for products to C = 1.
Clipping a score would bias the fit, so the analyst makes it rare by means that do not. The terms
are whitened, a far-out row gets a weight that depends on its covariates alone, and follow-up ends
where the model's cumulative hazard reaches a cap. Only the residual of a number or a count is cut,
at three standard deviations or more. The variance is a sandwich plus the noise, and intervals use
Student's t, since that variance is noisy too.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from fedextend import catalogue
from fedextend.arrays import Flags, Reals
from fedextend.errors import OptionError, SchemaError, listed
from fedextend.federation.federation import Federation
from fedextend.figures import round_number
from fedextend.models.model import Model
from fedextend.models.private.asking import ON_DIAGONAL, Asker, Noisy, matrix_of
from fedextend.models.private.information import Information, floored, information_of, shrunk
from fedextend.models.private.start import Start, start_of
from fedextend.models.private.tables import Arms, fetch_arms
from fedextend.models.terms import Term
from fedextend.runtime import one_blas_thread
from fedextend.stats.families import Family
from fedextend.summary.fetching import summary_of
from fedextend.summary.private.allotment import Allotment
from fedextend.summary.private.forecast import STEWARDS_CHOICES

# The shares of a model's cost.
_ROUGH_STEPS, _LAST_STEP, _ARMS = (0.03, 0.05, 0.09, 0.17), 0.54, 0.12
# A model is not worth its cost if the noise would widen its interval more.
_MOST_WIDENING = 4
_SLIGHT_NOISE = 0.45
_LONGEST_MOVE = 1.5


class PrivateFit(NamedTuple):
    """`coefficients` are on the terms, then on the constant if there are no site intercepts.

    Those that are not `estimated` have no error. `dof` is that of each one's variance.
    """

    model: Model
    start: Start
    coefficients: Reals
    covariance: Reals
    estimated: Flags
    dof: Reals
    arms: Arms

    @property
    def family(self) -> type[Family]:
        return self.model.family

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.start.terms

    @property
    def exposed(self) -> int:
        return sum(term.place == 1 for term in self.terms) * self.model.has_exposure

    @property
    def outcome_unit(self) -> float:
        return self.start.scale if self.family.is_least_squares else 1.0

    @property
    def units(self) -> Reals:
        return self.outcome_unit / np.array([term.scale for term in self.terms])


def fit_privately(federation: Federation, model: Model) -> PrivateFit:
    if model.has_exposure:
        # In one order, so that the sites know the question again.
        exposure, *others = model.predictors
        model = dataclasses.replace(model, predictors=(exposure, *sorted(others)))
    summary, allotment = summary_of(federation), Allotment(federation)
    with one_blas_thread():
        start = start_of(federation, model, summary)
        wanted = start.is_clear & [
            term.place == 1 or not model.has_exposure for term in start.terms
        ]
        if not wanted.any():
            raise SchemaError(
                f"{start.terms[0].variable!r} has no two levels that can be seen through the "
                "privacy noise. Merge its levels in the codebook."
            )
        asker = _asker(federation, model, start, allotment)
        allotment.announce("This model")
        at, doubt, information = _rough_fit(asker)
        # From the parameters to the coefficients.
        reading = np.pad(start.whitening[: len(wanted)], [(0, 0), (asker.slots, 0)])
        if not model.site_intercepts:
            reading = np.vstack([reading, np.append(1, start.whitening[len(wanted)])])
            wanted = np.append(wanted, True)
        at, covariance, dof = _last_step(asker, at, doubt, information, reading * wanted[:, None])
        arms = fetch_arms(asker, _ARMS, at)
    _note_limits(federation, model, start, allotment)
    return PrivateFit(model, start, reading @ at, covariance, wanted, dof, arms)


def _asker(federation: Federation, model: Model, start: Start, allotment: Allotment) -> Asker:
    """Stops before it spends if the noise would swamp the estimate."""
    asker = Asker(federation, model, start, allotment, 1.0)
    spread = start.residual if model.family.is_least_squares else math.sqrt(start.variance)
    spread = start.spread if model.family.is_count and not start.baseline else spread
    # The noise on the last gradient, over its sampling error.
    noise = 2.2 * asker.longest_residual(True) / math.sqrt(0.62 * allotment.rho * start.people)
    noise /= spread
    if noise > _MOST_WIDENING:
        raise OptionError(
            f"With about {float(f'{start.people:.2g}'):,.0f} people, privacy noise would make this "
            f"model's interval about {noise:.0f} times as wide, so it was not bought. "
            f"{STEWARDS_CHOICES}"
        )
    # The noise on the products of the scores grows as the fourth power of the slack.
    return asker._replace(slack=max((_SLIGHT_NOISE / noise) ** (1 / 6), 1))


def _rough_fit(asker: Asker) -> tuple[Reals, Reals, Information]:
    """The parameters, the covariance of their error, and the information.

    A step is Kalman's: it moves each parameter only as far as the noise lets the gradient tell.
    """
    start, slots, family = asker.start, asker.slots, asker.model.family
    level = special.logit(start.mean) if family.gives_risks else 0.0
    at = np.append(np.full(slots, level), start.slopes)
    unit = start.spread**2 if family.is_least_squares else 1
    doubt = linalg.block_diag(unit * (0.05 + 0.25 * np.eye(slots)), np.diag(start.doubt))
    pooled, weight = Noisy(np.zeros(1), 0), 0.0
    for step, share in enumerate(_ROUGH_STEPS):
        found = asker.step(share, at, is_near=step > 1)
        # Earlier rounds were at other parameters, and count for less.
        weight = weight * (1 if family.is_least_squares else 0.6) + share
        new, part = found["information"], share / weight
        deviation = math.hypot((1 - part) * pooled.deviation, part * new.deviation)
        pooled = Noisy((1 - part) * pooled.value + part * new.value, deviation)
        information = information_of(asker, pooled)
        matrix, (gradient, noise) = information.matrix, found["gradient"]
        scales = np.append(np.full(slots, 1 / asker.site_term), np.ones(len(start.slopes)))
        errors = np.diag((noise * scales) ** 2 + information.doubts @ np.diag(doubt))
        gain = np.linalg.solve(matrix @ doubt @ matrix + errors, matrix @ doubt).T
        move = gain @ (gradient * scales)
        doubt = doubt - gain @ matrix @ doubt
        if not family.is_least_squares:
            move /= max(np.abs(move).max() / _LONGEST_MOVE, 1)
            # The step took the likelihood for a parabola.
            doubt += np.diag((0.25 * move) ** 2)
        at = at + move
    return at, doubt, information


def _last_step(
    asker: Asker, at: Reals, doubt: Reals, information: Information, reading: Reals
) -> tuple[Reals, Reals, Reals]:
    """The parameters, and the covariance of the rows of `reading` with its degrees of freedom.

    It is the sandwich J⁻¹ (M + N) J⁻¹. M has the products of the people's scores. N has the noise
    of the gradient, and what the errors of the other coefficients and of J let through.
    """
    matrix, slots, start = information.matrix, asker.slots, asker.start
    mass = float(np.trace(matrix[:slots, :slots]))
    directions = np.linalg.solve(matrix, reading[reading.any(axis=1)].T)
    values, vectors = np.linalg.eigh(directions.T @ matrix @ directions / mass)
    directions = directions @ (vectors / np.sqrt(values)) @ vectors.T
    width = directions.shape[1]
    # A level's rows lie about one jump out, and a number's within about two standard deviations.
    jumps = np.linalg.norm(start.whitening[: len(start.terms)] @ directions[slots:], axis=1)
    is_level = np.array([term.code >= 0 for term in start.terms]) & reading[: len(jumps)].any(
        axis=1
    )
    usual = math.sqrt(width) + 1.2
    reach = min(0.9 * jumps[is_level].max(initial=0), 2 * usual)
    reach = asker.slack * (reach if is_level.sum() == width == 1 else max(reach, usual))
    found = asker.step(_LAST_STEP, at, True, directions / reach)
    gradient, slope, products = (
        found["gradient"].times(reach),
        found["information"].times(reach**2),
        found["products"].times(reach**2),
    )
    observed = matrix_of(slope.value)
    if np.trace(observed) / width < 0.2 * mass - 2 * slope.deviation:
        names = dict.fromkeys(
            t.variable for t, row in zip(start.terms, reading, strict=False) if row.any()
        )
        raise SchemaError(
            f"Within sites, and given the other columns, {listed(names)} varies too little to be "
            "seen through the privacy noise. Leave out a column that repeats another."
        )
    expected, slope_doubt = shrunk(observed, 0.95 * mass * np.eye(width), slope.deviation)
    bread = np.linalg.inv(floored(expected, mass / 10))
    move = bread @ gradient.value
    meat, meat_noise = matrix_of(products.value), ON_DIAGONAL * products.deviation
    meat = shrunk(meat, np.trace(meat) / width * np.eye(width), products.deviation)[0]
    let_through = (information.doubts @ np.diag(doubt)) @ directions**2
    noise = gradient.deviation**2 + let_through + ON_DIAGONAL**2 * slope_doubt * (move @ move)
    middle = floored(meat, meat_noise / math.sqrt(width)) + np.diag(noise)
    pulls = reading @ directions @ bread
    covariance = pulls @ middle @ pulls.T
    # Satterthwaite's: a variance V whose own error is e has 2 V² / e² degrees of freedom.
    errors = np.maximum((pulls**2).sum(axis=1) * meat_noise, 1e-300)
    return (
        at + directions @ move,
        covariance,
        (2 * (np.diag(covariance) / errors) ** 2).clip(3, 1e6),
    )


def _note_limits(federation: Federation, model: Model, start: Start, allotment: Allotment) -> None:
    summary, schema = summary_of(federation), federation.schema
    text = (
        "The model is differentially private. Its intervals count the noise, and its other figures "
        "are rough."
    )
    if start.baseline and model.family.has_baseline:
        cuts = ", ".join(map(round_number, start.baseline.edges[1:-1]))
        text += " The baseline hazard is taken as constant"
        text += f" within intervals, which are cut at time {cuts}." if cuts else "."
    text += (
        " It has one effect for all: the budget does not stretch to each site's own effect, "
        f"propensities, imputation or checks of the fit. {allotment.left()}"
    )
    federation.notes.add(catalogue.PRIVACY_NOISE(text, [schema.names[model.outcome]]))
    presence = summary.presence
    if start.people < 0.95 * presence.rows:
        gappy = [schema.names[c] for c in model.columns if presence.present[c] < presence.rows]
        text = (
            f"At least {1 - start.people / presence.rows:.0%} of the rows lack a value in "
            f"{listed(gappy)}, and are not used. That biases the fit if being missing depends on "
            "the outcome."
        )
        federation.notes.add(catalogue.INCOMPLETE_ROWS(text, gappy))
