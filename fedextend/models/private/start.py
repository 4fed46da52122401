"""A model's terms, their covariances and its first coefficients, free from the private summary."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from fedextend import catalogue
from fedextend.arrays import Flags, Reals
from fedextend.errors import LimitError, SchemaError, listed
from fedextend.federation.federation import Federation
from fedextend.limits import MAX_PRIVATE_MODEL_TERMS
from fedextend.models.model import Model
from fedextend.models.terms import Term
from fedextend.protocol import queries
from fedextend.stats import curves
from fedextend.summary.private.denoising import CLEAR
from fedextend.summary.private.margins import Histogram, baseline_of
from fedextend.summary.summary import Summary

# A number is taken to be normal, at these points.
_NORMAL_POINTS = special.ndtri((np.arange(200) + 0.5) / 200)
# A rarer level is scaled as if it had this share, or its rows would be very long.
_LEAST_SHARE = 0.01
# Of an exposure's variance. With less within sites, it is set by site.
_LEAST_WITHIN = 0.05


class Start(NamedTuple):
    """The model's terms x, with a time's intervals, give u = [x, the interval] × `whitening`.

    Over all rows u has mean 0 and the identity for its covariance. `between` is the variance of
    each u between sites. The outcome is (y − `centre`) / `scale`, and the rest is in that unit.
    """

    terms: tuple[Term, ...]
    # The terms of levels that can be seen through the noise, and of numbers.
    is_clear: Flags
    whitening: Reals
    between: Reals
    baseline: queries.Baseline | None
    centre: float
    scale: float
    time_unit: float
    # The people with all the columns, times their weight over the largest that is allowed.
    people: float
    # The outcome's mean, its standard deviation, and that of what straight lines leave of it.
    mean: float
    spread: float
    residual: float
    # The mean variance that the family gives a row.
    variance: float
    # On u, and the variance of their error.
    slopes: Reals
    doubt: Reals


class _Block(NamedTuple):
    """A column's features: their means, their slopes on the summary's terms, and the rest."""

    means: Reals
    loadings: Reals
    remainder: Reals


def start_of(federation: Federation, model: Model, summary: Summary) -> Start:
    assert summary.privacy
    columns = _Columns(federation, summary, summary.privacy.histograms)
    by_column = [columns.terms_of(model, column) for column in model.predictors]
    terms = tuple(term for of_column in by_column for term in of_column)
    if len(terms) > MAX_PRIVATE_MODEL_TERMS - 10:
        raise LimitError("The model has too many terms for a privacy budget. Leave columns out.")
    blocks = list(map(columns.block_of, model.predictors, by_column))
    timed = [] if model.person_time is None else [model.person_time]
    blocks += [columns.as_number(model, column) for column in (model.outcome, *timed)]
    means, loadings, remainder = _joined(blocks)
    total, within = (
        loadings @ matrix @ loadings.T / summary.scatter.rows + remainder
        for matrix in (summary.scatter.total, summary.scatter.within)
    )
    if model.has_exposure and within[0, 0] < _LEAST_WITHIN * total[0, 0]:
        raise SchemaError(
            f"The exposure {terms[0].variable!r} hardly varies within sites. A privacy budget does "
            "not pay for comparing sites, so the stewards would have to choose exact answers."
        )
    pair_rows = summary.privacy.pair_rows[np.ix_(model.columns, model.columns)]
    if not pair_rows.all():
        names = listed(federation.schema.names[column] for column in model.columns)
        raise SchemaError(f"Columns {names} are not all recorded together. Use fewer.")
    people, p = float(pair_rows.min()), len(terms)
    blur = summary.privacy.deviation / people

    baseline, events = columns.baseline_of(model, people)
    spread = float(np.sqrt(total[p, p]))
    centre, scale, mean, variance = _outcome_scale(model, means[p], spread)
    if baseline:
        scale, mean, variance = 1.0, float(events.sum()), float(events.sum())
    time_unit = max(float(means[-1]), 1e-9) if timed else 1.0
    # The outcome, less what its person-time alone would give.
    outcome = np.r_[np.zeros(p), 1 / scale, [-1 / time_unit] * len(timed)]
    left = outcome @ within @ outcome
    straight = np.linalg.solve(within[:p, :p], within[:p] @ outcome)
    residual = np.sqrt(max(left - straight @ within[:p] @ outcome, 0) + (2 * blur + 0.01) * left)

    between, turned = linalg.eigh(total[:p, :p] - within[:p, :p], total[:p, :p])
    slopes = np.linalg.solve(turned, straight) / variance
    unknown = np.diag(turned.T @ remainder[:p, :p] @ turned)
    doubt = (4 * blur**2 + 1 / people + 0.05 * unknown) * left / variance**2
    doubt += (0.02 if model.family.is_least_squares else 0.1) * np.mean(slopes**2)
    of_intervals = _whitened_intervals(events / events.sum())
    whitening = linalg.block_diag(turned, of_intervals)
    whitening[p:, :p] = -means[:p] @ turned
    more = (0, of_intervals.shape[1])
    return Start(
        terms,
        np.array([columns.is_clear(model.columns[term.place], term.code) for term in terms]),
        whitening,
        np.pad(between.clip(0, 0.99), more),
        baseline,
        *(centre, scale, time_unit, people, mean, spread / scale, float(residual), variance),
        np.pad(slopes, more),
        np.pad(doubt, more, constant_values=0.1),
    )


def _outcome_scale(model: Model, mean: float, spread: float) -> tuple[float, float, float, float]:
    """Its centre and scale; and in those units its mean, and the variance of a row."""
    if model.family.is_least_squares:
        return float(mean), spread, 0.0, 1.0
    if model.family.gives_risks:
        return 0.0, 1.0, float(mean), float(mean * (1 - mean))
    return 0.0, max(float(mean), spread / 20), 1.0, 1.0


def _joined(blocks: list[_Block]) -> _Block:
    means, loadings, remainders = zip(*blocks, strict=True)
    return _Block(np.concatenate(means), np.vstack(loadings), linalg.block_diag(*remainders))


def _whitened_intervals(shares: Reals) -> Reals:
    """Each interval's value of terms that have mean 0 and variance 1 over the events."""
    return linalg.null_space(np.sqrt(shares)[None]) / np.sqrt(shares)[:, None]


class _Columns(NamedTuple):
    federation: Federation
    summary: Summary
    histograms: tuple[Histogram, ...]

    def is_clear(self, column: int, code: int) -> bool:
        histogram = self.histograms[column]
        return code < 0 or histogram.counts[code] > max(CLEAR * histogram.deviation, 10)

    def terms_of(self, model: Model, column: int) -> list[Term]:
        place, name = model.columns.index(column), self.federation.schema.names[column]
        levels = self.federation.schema.columns[column].levels
        if not levels:
            degrees = (1, *curves.CURVED_DEGREES) if column in model.curved else (1,)
            return [Term(name, place, *self._moments(column), -degree) for degree in degrees]
        clear = [code for code in range(len(levels)) if self.is_clear(column, code)]
        commonest = int(self.histograms[column].shares.argmax())
        first = model.references.get(column, clear[0] if clear else commonest)
        is_compared = place == 1 or not model.has_exposure
        if is_compared and first not in clear and first != commonest:
            raise SchemaError(
                f"The reference {levels[first]!r} is too rare to be seen through the privacy "
                f"noise. Choose another for {name!r}."
            )
        others = [code for code in range(len(levels)) if code != first]
        if is_compared and (rare := [levels[code] for code in others if code not in clear]):
            text = (
                f"In column {name!r}, level {listed(rare)} is too rare to be seen through the "
                "privacy noise, and has no estimate. Merge it with a like level in the codebook."
            )
            self.federation.notes.add(catalogue.RARE_LEVELS.of(name, text))
        return [Term(name, place, 0.0, 1.0, code, levels[code], levels[first]) for code in others]

    def block_of(self, column: int, terms: list[Term]) -> _Block:
        points, weights = self._points(column, _LEAST_SHARE)
        features = [
            curves.term_of((points - term.centre) / term.scale, -term.code)
            if term.code < 0
            else points == term.code
            for term in terms
        ]
        return self._regressed(column, np.transpose(features) * 1.0, points, weights)

    def as_number(self, model: Model, column: int) -> _Block:
        points, weights = self._points(column, _LEAST_SHARE / 5)
        numbers = queries.level_numbers(self.federation.schema.columns[column].levels)
        values = np.array(numbers) if numbers and not model.family.gives_risks else points
        return self._regressed(column, values[:, None] * 1.0, points, weights)

    def baseline_of(self, model: Model, people: float) -> tuple[queries.Baseline | None, Reals]:
        """With the events per person in each interval. Without a time there is one interval."""
        schema, histogram = self.federation.schema, self.histograms[model.outcome]
        if not schema.is_survival(model.outcome):
            return None, np.ones(1)
        baseline, events = baseline_of(schema, model.outcome, histogram)
        if not model.family.has_baseline:
            rate = events.sum() / (events / baseline.hazards * np.diff(baseline.edges)).sum()
            low, *_, high = baseline.edges
            baseline = queries.Baseline(model.outcome, (low, high), (float(rate * (high - low)),))
            events = events.sum(keepdims=True)
        return baseline, events / max(self.summary.presence.present[model.outcome], people)

    def _moments(self, column: int) -> tuple[float, float]:
        """A number's mean and standard deviation."""
        layout, scatter = self.summary.layout, self.summary.scatter
        (term,) = scatter.columns([column])
        centre, scale = layout.centres[term, 0], layout.scales[term, 0]
        spread = scale * np.sqrt(scatter.total[term, term] / scatter.rows)
        return float(centre + scale * self.summary.means[term]), float(spread)

    def _points(self, column: int, least_share: float) -> tuple[Reals, Reals]:
        """Values of the column, with their probabilities."""
        if not self.federation.schema.levels[column]:
            mean, spread = self._moments(column)
            return mean + spread * _NORMAL_POINTS, np.full(len(_NORMAL_POINTS), 1 / 200)
        shares = np.maximum(self.histograms[column].shares, least_share)
        return np.arange(len(shares), dtype=float), shares / shares.sum()

    def _regressed(self, column: int, features: Reals, points: Reals, weights: Reals) -> _Block:
        terms, layout = self.summary.scatter.columns([column]), self.summary.layout
        described = self.federation.schema.columns[column]
        has_indicators = described.levels and not described.ordered
        known = points[:, None] == layout.terms[terms, 0] if has_indicators else points[:, None]
        known = known / layout.scales[terms, 0]
        x, y = (np.sqrt(weights)[:, None] * (each - weights @ each) for each in (known, features))
        slopes = np.linalg.lstsq(x, y)[0]
        loadings = np.zeros((features.shape[1], len(layout.columns)))
        loadings[:, terms] = slopes.T
        return _Block(weights @ features, loadings, (y - x @ slopes).T @ (y - x @ slopes))
