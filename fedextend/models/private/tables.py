"""The noisy totals of each arm of a private model."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from fedextend.arrays import Reals
from fedextend.models.private.asking import Asker, Noisy
from fedextend.summary.fetching import summary_of

# A risk may be so many times the mean before it is clipped.
_RISK_REACH = 8


class Arms(NamedTuple):
    """Without an exposure that has levels, all the people are one arm.

    `outcomes`, `competing` events and `times` are [arm, interval between the `edges`], in the
    model's units. Without person-time, `times` is the weight of the people.
    """

    people: Reals
    outcomes: Noisy
    competing: Noisy
    times: Noisy
    edges: tuple[float, ...]
    # In a logistic model, the mean risk had everyone each level. Of a number, its mean rise with
    # the log odds. The deviation is that of their differences, and is relative.
    risks: Noisy | None


def fetch_arms(asker: Asker, share: float, at: Reals) -> Arms:
    start, family = asker.start, asker.model.family
    longest = 1.0 if start.baseline or family.gives_risks else asker.longest_residual(False)
    highest_risk = min(_RISK_REACH * start.mean, 1) if family.gives_risks else 1.0
    steepest = min(_RISK_REACH * start.variance, 0.25)
    # Person-time is clipped at 1, so its unit is made long.
    stretch = 1 if asker.model.person_time is None else 5
    asker = asker._replace(start=start._replace(time_unit=stretch * start.time_unit))
    bounds: dict[str, Any] = {}
    edges: tuple[float, ...] = ()
    if start.baseline:
        privacy = summary_of(asker.federation).privacy
        assert privacy
        edges = tuple(np.linspace(*privacy.histograms[asker.model.outcome].window, 7).tolist())
        unused = np.zeros((len(edges) - 1, 1))
        whitening = np.zeros((len(start.terms) + len(unused), 1))
        bounds = {"edges": edges, "offsets": unused, "whitening": whitening}
    found = asker.ask(
        share,
        at,
        arms=True,
        longest_residual=longest,
        longest_score=highest_risk,
        largest_variance=steepest,
        **bounds,
    )
    people = np.maximum(found["people"].value, 1)

    def by_arm(total: Noisy) -> Noisy:
        return total._replace(value=total.value.reshape(len(people), -1))

    outcomes = by_arm(found["outcomes"].times(longest))
    competing = by_arm(found.get("competing", outcomes.times(0)))
    times = by_arm(found.get("times", found["people"]))
    times = times.times(stretch * math.sqrt(outcomes.value.shape[1]))
    risks = None
    if "risks" in found:
        value, deviation = found["risks"].times(math.sqrt(len(found["risks"].value)))
        value, mass = np.maximum(value, deviation), max(times.value.sum(), 1)
        first, rises = value[0] * highest_risk / mass, value[1:] * steepest / mass
        relative = math.hypot(deviation / value[1:].min(), times.deviation / mass)
        risks = Noisy(
            _calibrated(asker, at, first, rises, people, outcomes.value.sum() / mass), relative
        )
    return Arms(people, outcomes, competing, times, edges, risks)


def _calibrated(
    asker: Asker, at: Reals, first: float, rises: Reals, people: Reals, observed: float
) -> Reals:
    """The intercepts are rough, so the risks are moved together until they average to the study's.

    `first` is the mean risk under the reference, and `rises` are the others' over their log odds.
    """
    start, summary = asker.start, summary_of(asker.federation)
    # The summary's share has less noise, but is of all the rows.
    is_whole = start.people > 0.98 * summary.presence.rows
    overall = start.mean if is_whole else np.clip(observed, start.mean / 2, (1 + start.mean) / 2)
    first = np.clip(first, 1e-6, 1 - 1e-6)
    if len(people) == 1:
        return rises * overall * (1 - overall) / (first * (1 - first))
    slopes = (start.whitening @ at[asker.slots :])[: len(rises)]
    # An odds ratio of mean risks lies between 1 and the model's, whatever the noise.
    ends = special.expit(special.logit(first) + slopes)
    others = (first + rises * slopes).clip(np.minimum(first, ends), np.maximum(first, ends))
    log_odds = special.logit(np.append(first, others))
    shift = optimize.brentq(
        lambda shift: np.average(special.expit(log_odds + shift), weights=people) - overall, -60, 60
    )
    return special.expit(log_odds + shift)
