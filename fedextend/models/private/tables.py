"""The noisy totals of each arm of a private model."""

import math
from typing import Any, NamedTuple

import numpy as np

from fedextend.arrays import Reals
from fedextend.models.private.asking import Asker, Noisy
from fedextend.summary.fetching import summary_of

# A risk may be so many times the mean before it is clipped.
_RISK_REACH = 8


class Arms(NamedTuple):
    """Without an exposure that has levels, all the people are one arm.

    `outcomes` and `times` are [arm, interval between the `edges`], in the model's units. Without
    person-time, `times` is the weight of the people.
    """

    people: Reals
    outcomes: Noisy
    times: Noisy
    edges: tuple[float, ...]
    # In a logistic model: the mean risk under the reference, and the mean rise of each other
    # level's risk with its log odds.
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
    times = by_arm(found.get("times", found["people"]))
    times = times.times(stretch * math.sqrt(outcomes.value.shape[1]))
    risks = None
    if "risks" in found:
        value, deviation = found["risks"].times(math.sqrt(len(found["risks"].value)))
        units = np.append(highest_risk, np.full(len(value) - 1, steepest))
        # The deviation is relative, as is that of the weight by which they are divided.
        value = np.maximum(value, deviation)
        relative = math.hypot(deviation / value.min(), times.deviation / times.value.sum())
        risks = Noisy(value * units / max(times.value.sum(), 1), relative)
    return Arms(people, outcomes, times, edges, risks)
