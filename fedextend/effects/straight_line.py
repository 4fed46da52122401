"""A linear effect from the private summary, with an interval that counts its noise."""

from dataclasses import replace

import numpy as np
from scipy import stats

from fedextend import catalogue
from fedextend.arrays import Integers
from fedextend.caveats import Caveat
from fedextend.effects.parts import Contrast, Estimate, Interval
from fedextend.effects.question import Question
from fedextend.effects.sensitivity import robustness_value
from fedextend.errors import OptionError, SchemaError, listed
from fedextend.federation.federation import Federation
from fedextend.figures import round_number
from fedextend.models.model import Model
from fedextend.protocol.schema import Column
from fedextend.protocol.sensitivity import DIAGONAL_WEIGHT, OTHER_WEIGHT
from fedextend.stats.families import Linear, Logistic
from fedextend.summary.fetching import summary_of
from fedextend.summary.layout import Layout

# The estimate is biased where noise makes up more than this share of what tells the terms apart.
_NOISY_SHARE = 0.1


def as_straight_line(federation: Federation, question: Question, reason: str) -> Model:
    """The question's model as the summary can fit it. `reason` is why no better one can be had."""
    model, schema = question.model, federation.schema
    beyond = {
        "reference": model.references,
        "curved": question.curved,
        "person_time": model.person_time is not None,
        "a time to an event": schema.is_survival(model.outcome),
        "this family": model.family.is_count,
    }
    for name in filter(beyond.get, beyond):
        raise OptionError(
            f"{reason} What remains is a straight-line fit to the summary, which cannot take "
            f"{name}."
        )
    is_risk = schema.levels[model.outcome] == 2 and not model.family.is_least_squares
    return replace(model, family=Logistic if is_risk else Linear)


def from_summary(federation: Federation, columns: tuple[int, ...], reason: str) -> Estimate:
    """`columns` are the outcome, the exposure, and then the adjustment set.

    The slopes are S⁻¹ s, for the noisy covariances S of the terms and s with the outcome. Their
    variance is that of sampling, plus that of the noise by the delta method.
    """
    schema, names = federation.schema, [federation.schema.names[column] for column in columns]
    outcome, exposure = schema.columns[columns[0]], schema.columns[columns[1]]
    if len(outcome.levels) > 2 and not outcome.ordered:
        raise SchemaError(
            f"At private sites the outcome {outcome.name!r} must be continuous, ordinal or of two "
            "levels. Change its entry in the plan's codebook."
        )
    summary = summary_of(federation)
    assert summary.privacy is not None
    scatter, layout = summary.scatter, summary.layout
    terms, exposed = scatter.columns(columns), scatter.columns(columns[1:2])
    owners = scatter.owners()[terms]
    rows = summary.privacy.pair_rows[np.ix_(owners, owners)]
    if not rows.all():
        raise SchemaError(f"Columns {listed(names)} are not all recorded together. Use fewer.")
    covariance = scatter.within[np.ix_(terms, terms)] / scatter.rows
    inverse = np.pad(np.linalg.inv(covariance[1:, 1:]), (1, 0))
    slopes = inverse @ covariance[0]
    residual = np.eye(len(terms))[0] - slopes
    noise = summary.privacy.deviation / rows
    np.fill_diagonal(noise, np.diag(noise) * OTHER_WEIGHT / DIAGONAL_WEIGHT)
    # To first order, noise E in the covariances moves a slope by its row of the inverse × E × the
    # residual. E is symmetric, so each pair of terms counts once.
    pulls = inverse[:, :, None] * residual
    pulls = np.triu(pulls + np.triu(pulls.transpose(0, 2, 1), 1))
    sampling = residual @ covariance @ residual * np.diag(inverse) / rows.min()
    errors = np.sqrt(((pulls * noise) ** 2).sum(axis=(1, 2)) + sampling)

    signs = layout.signs(schema.columns)
    contrasts = []
    for place, term in enumerate(exposed.tolist(), 1):
        unit = signs[columns[0]] * (signs[columns[1]] or 1) * layout.scales[terms[0], 0]
        unit /= layout.scales[term, 0]
        interval = Interval.around(slopes[place], errors[place], stats.norm, unit)
        if len(exposure.levels) == 2:
            reference, level = exposure.levels
            contrasts.append(Contrast(f"{level!r} against {reference!r}", interval, level=level))
        else:
            contrasts.append(Contrast(_comparison(exposure, layout, exposed, term), interval))
    blurred = noise.max() * np.linalg.eigvalsh(inverse).max() > _NOISY_SHARE
    federation.notes.add(
        _about_noise(summary.privacy.epsilon, names, bool(outcome.levels), blurred, reason)
    )
    return Estimate(
        tuple(names[2:]),
        round(rows.min()),
        tuple(federation.sites),
        tuple(contrasts),
        robustness_value=robustness_value(slopes[1] / np.sqrt(sampling[1]), rows.min()),
    )


def _comparison(exposure: Column, layout: Layout, terms: Integers, term: int) -> str:
    levels = exposure.levels
    if exposure.ordered or not levels:
        return "per level" if levels else "per unit"
    others = [level for code, level in enumerate(levels) if code not in layout.terms[terms, 0]]
    return f"{levels[layout.terms[term, 0]]!r} against {' or '.join(map(repr, others))}"


def _about_noise(
    epsilon: float, names: list[str], has_levels: bool, blurred: bool, reason: str
) -> Caveat:
    text = (
        f"{reason} The effect is a straight-line fit to the private summary, at epsilon "
        f"{round_number(epsilon)}, and its interval counts that noise but not the clipping of "
        "extreme rows. Its rows are a noisy count, and missing values are "
        "taken to be completely at random."
    )
    if has_levels:
        text += " There are no ratios, and the outcome counts by the position of its level."
    if blurred:
        text += (
            " The noise is large beside what tells the columns apart, so the estimate is likely to "
            "be too near zero. Adjust for fewer columns, or use a larger budget."
        )
    return catalogue.PRIVACY_NOISE(text, names[:2])
