"""How far to believe the directions that only the data gave.

A posterior believes its model. On real tables, which seldom follow it, such a direction is right
about two times in three whatever its probability. So the posterior is mixed with a coin.

`trust_` comes from the pairs that the graph calls independent: for FedBOSS all that share no
family, given all else; on counts up to 300, given the later one's parents, in the round that tests
the edges. Each p-value, taken as at least 10⁻⁴, or 0.05 on counts, is read as a χ²(1) statistic,
which is 1.5 to 6 times too large if the model fails. The prior odds are even, so a graph with no
such pair has a trust of a half. With tiers, a search without them adds its compelled arrows between
tiers, each right with a chance of 0.9 if the model holds and 0.65 if not. The same arrows move that
0.65, which is worth ten of them, to some r. On counts only backward arrows count, since the tables
in hand were chosen under the tiers. With w = trust + (1 − trust)(2r − 1), an arrow that knowledge
leaves free to turn gets w p + (1 − w) (its link's probability) / 2. The kept draws are those of the
plain posterior.

An arrow into age or sex, going by the column's name, cannot be. Each that the plain posterior is
sure of counts against the model too.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, ndtri

from fedextend import options
from fedextend.arrays import Reals
from fedextend.graphs.equivalence import compelled_arcs
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.protocol.spelling import words_of

# If the model fails, the statistics of pairs that it calls independent are so many times too large.
_INFLATIONS = np.geomspace(1.5, 6, 5)
# One edge that the search missed is no failure of the model.
_LEAST_PVALUE = 1e-4
# The chance that an arrow which the data compel is right, if the model holds and if it fails.
_RIGHT_IF_HOLDS = 0.9
_RIGHT_IF_FAILS = 0.65
# If it holds, as in simulations, so many of the arrows that the posterior is sure of are wrong.
_SURE_AND_WRONG_IF_HOLDS = 0.005
# The names of what no other column can cause.
_FIXED_AT_BIRTH = re.compile(r"age( (in )?(years?|yrs?))?|sex|gender|(is )?(fe)?male")
# Against a study's own tiers, the second is worth so many arrows.
_PRIOR_ARROWS = 10


class Trust(NamedTuple):
    """The probability that the model holds, and how often an arrow is right if it fails."""

    holds: float
    right_if_fails: float = _RIGHT_IF_FAILS

    @property
    def weight(self) -> float:
        """The posterior's share in its mixture with a coin."""
        return self.holds + (1 - self.holds) * max(2 * self.right_if_fails - 1, 0)


def check_trust(trust: float | None) -> None:
    if trust not in (None, 0, 1):
        options.fraction("trust", trust)


def judged(pvalues: Reals, forwards: int = 0, backwards: int = 0, impossible: int = 0) -> Trust:
    """From tests of what the graph calls independent, and the unaided arrows between tiers.

    Each p-value is read as a χ²(1) statistic s. Inflated c times, its log-likelihood ratio is
    (s (1 − 1/c) − log c) / 2. The prior odds are even, and each arrow is a Bernoulli trial.
    `impossible` counts the arrows that the posterior is sure of, and that cannot be.
    """
    squares = ndtri(pvalues[~np.isnan(pvalues)].clip(_LEAST_PVALUE) / 2) ** 2
    ratios = (squares.sum() * (1 - 1 / _INFLATIONS) - len(squares) * np.log(_INFLATIONS)) / 2
    log_odds = -logsumexp(ratios, b=1 / len(ratios))
    log_odds += forwards * np.log(_RIGHT_IF_HOLDS / _RIGHT_IF_FAILS)
    log_odds += backwards * np.log((1 - _RIGHT_IF_HOLDS) / (1 - _RIGHT_IF_FAILS))
    log_odds += impossible * np.log(_SURE_AND_WRONG_IF_HOLDS / (1 - _RIGHT_IF_FAILS))
    right = (forwards + _PRIOR_ARROWS * _RIGHT_IF_FAILS) / (forwards + backwards + _PRIOR_ARROWS)
    return Trust(round(float(expit(log_odds)), 4), right)


def is_impossible(source: str, target: str) -> bool:
    """Whether an arrow leads into age or sex from anything else, going by the columns' names."""
    from_fixed, into_fixed = (
        bool(_FIXED_AT_BIRTH.fullmatch(" ".join(words_of(name)))) for name in (source, target)
    )
    return into_fixed and not from_fixed


def against_tiers(
    knowledge: Knowledge, dag: Iterable[Arc], from_site: Collection[Arc] = ()
) -> tuple[int, int]:
    """How many of a DAG's compelled arrows point forwards in time, and how many backwards."""
    assert knowledge.tiers is not None
    arrows = compelled_arcs([*dag, *from_site], from_site).difference(from_site)
    lags = np.array([knowledge.tiers[b] - knowledge.tiers[a] for a, b in arrows])
    return int((lags > 0).sum()), int((lags < 0).sum())
