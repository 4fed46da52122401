"""Propensities at a site, and the weights that follow from them."""

import numpy as np
from scipy import special

from fedextend.arrays import Reals
from fedextend.protocol import queries
from fedextend.stats.families import Family, Logistic, Observations

# The weight of a row that has neither level of a pair. It still gets a propensity.
_OUTSIDE = 1e-9
_LONGEST_LOG_ODDS = 15
# No propensity counts as less than the level's share at the site over this.
_HEAVIEST = 25
# Of a row far from the target. It keeps the intercept of a site without overlap finite.
_LIGHTEST = 1e-5


def of_pair(
    rows: Observations, query: queries.ModelQuery, codes: Reals, base: int, level: int
) -> Observations:
    """The rows as the logistic model of one level against another has them.

    The pairs together estimate the multinomial model (Begg and Gray, 1984).
    """
    terms, x = query.rows.terms, rows.x.copy()
    x[:, : sum(term.column == terms[0].column for term in terms)] = 0
    weights = rows.weights * np.where((codes == base) | (codes == level), 1, _OUTSIDE)
    return Observations(x, (codes == level) * 1.0, weights, rows.own_intercept)


def scarce_rows(fit: Family, weights: Reals, scarce: float) -> Reals:
    """Each row's part of a count of the propensities beyond `scarce`, with a soft edge."""
    return weights * special.expit(3 * (np.abs(fit.predictor) + special.logit(scarce)))


def weights_of(rows: Observations, query: queries.ModelQuery, codes: Reals) -> tuple[Reals, Reals]:
    """What each row's weight is multiplied by; and how far the row belongs to the target.

    The weight is h / e, for the propensity e of the row's own level. h is 1 for "all", the
    propensity of any level but the reference for "exposed", and 1 / Σ (1 / e) over the levels for
    "overlap" (Li, Morgan and Zaslavsky, 2018; Li and Li, 2019).
    """
    propensity = query.rows.propensity
    assert propensity
    base, *levels = propensity.levels
    log_odds = [
        Logistic(of_pair(rows, query, codes, base, level), slopes).predictor
        for level, slopes in zip(levels, propensity.slopes, strict=True)
    ]
    log_odds = np.clip([0 * codes, *log_odds], -_LONGEST_LOG_ODDS, _LONGEST_LOG_ODDS)
    chances = special.softmax(log_odds, axis=0)
    arms = (codes == np.array(propensity.levels)[:, None]).argmax(axis=0)
    of_row = chances[arms, np.arange(len(arms))]
    if propensity.target == "overlap":
        tilt = 1 / (1 / chances).sum(axis=0)
        return np.maximum(tilt / of_row, _LIGHTEST), tilt
    shares = np.bincount(arms, rows.weights) / rows.weights.sum()
    bounded = np.maximum(of_row, shares[arms] / _HEAVIEST)
    if propensity.target == "all":
        return 1 / bounded, np.ones(len(arms))
    # With one exposed level, its rows keep their weight however unlikely they were.
    tilt = (1 - chances[propensity.reference]) / np.where(
        arms == propensity.reference, bounded, of_row
    )
    return tilt.clip(_LIGHTEST, _HEAVIEST / shares[arms]), (arms != propensity.reference) * 1.0
