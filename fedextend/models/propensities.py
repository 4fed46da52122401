"""The chance of each level of an exposure, given the other terms and the site.

Propensities are logistic models of each level against the commonest, with the outcome model's terms
and an intercept at each site (Begg and Gray, 1984). Overlap fails if over 5% of them are under
0.02, or under a tenth of the level's share if that is less. A row's weight is h / e for the
propensity e of its own level. h is 1 for everyone, the chance of exposure for the exposed, and 1 /
Σ (1 / e) for the overlap (Li, Morgan and Zaslavsky, 2018). No e counts as less than a 25th of the
level's share at the site. Errors take the weights as known.
"""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Reals
from fedextend.federation.rounds import Ask, Task
from fedextend.models.design import Design
from fedextend.models.scores import read_scores
from fedextend.protocol import queries
from fedextend.stats import newton

# A level with fewer people has no propensity of its own.
_FEWEST_PEOPLE = 20
# A propensity is scarce under this, and under a tenth of the level's share.
_SCARCE = 0.02
# Weights need few digits. The last step gains less deviance than this times the root of the rows.
_SMALL_GAIN = 0.1
# A weak prior on the standardised slopes. It holds those that no row tells of at zero.
_RIDGE = 0.01


class PairFit(NamedTuple):
    """The logistic model of one level against the commonest."""

    pair: queries.Pair
    slopes: Reals
    # Of the rows, those that could hardly have had one of the two.
    scarce_share: float


def pairs_of(design: Design) -> list[queries.Pair]:
    """None if the exposure is a number, or has no two common levels."""
    people = design.margins.of[1].people
    least = max(_FEWEST_PEOPLE, design.federation.policies.fewest_shown)
    common = np.flatnonzero(people >= least).tolist()
    base, *levels = sorted(common, key=lambda code: -people[code]) or [0]
    shares = [people[level] / (people[base] + people[level]) for level in levels]
    return [
        queries.Pair(base, level, min(_SCARCE, float(share) / 10))
        for level, share in zip(levels, shares, strict=True)
    ]


def steadied(step: newton.Step, slopes: Reals) -> newton.Step:
    """With the prior."""
    information = step.information + _RIDGE * np.eye(len(slopes))
    return newton.Step(
        information,
        step.gradient - _RIDGE * slopes,
        step.deviance + _RIDGE * float(slopes @ slopes),
    )


def fit_pair(design: Design, pair: queries.Pair, start: Reals) -> Task[PairFit]:
    scarce_rows = []

    def step_at(slopes: Reals) -> Task[newton.Step]:
        query = design.query(queries.Scores, slopes, exposed=0, pair=pair)
        (answer,) = yield Ask(design.federation, [query])
        scores = read_scores(query, answer)
        scarce_rows.append(scores.scarce_rows)
        return steadied(scores.step, slopes)

    first = yield from step_at(start)
    best = yield from newton.climb(
        step_at, start, first, design.rows, 0 * start, _SMALL_GAIN * np.sqrt(design.rows)
    )
    return PairFit(pair, best.coefficients, scarce_rows[-1] / design.rows)


def weights_for(design: Design, fits: list[PairFit], target: queries.Target) -> queries.Propensity:
    levels = fits[0].pair.base, *(fit.pair.level for fit in fits)
    reference = design.margins.of[1].column.levels.index(design.terms[0].reference)
    place = levels.index(reference) if reference in levels else 0
    return queries.Propensity(levels, np.array([fit.slopes for fit in fits]), target, place)
