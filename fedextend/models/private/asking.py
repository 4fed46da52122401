"""The bounds of each round of a private model, and its noisy totals in the model's own units."""

import math
from typing import Any, NamedTuple

import numpy as np

from fedextend.arrays import Reals, symmetric
from fedextend.federation.federation import Federation
from fedextend.models.model import Model
from fedextend.models.private.start import Start
from fedextend.protocol import queries
from fedextend.protocol.sensitivity import DIAGONAL_WEIGHT, OTHER_WEIGHT, RESOLUTION, UNIT
from fedextend.summary.private.allotment import Allotment
from fedextend.summary.private.margins import deviation_of

# A row's variance may be so many times the mean before it weighs less.
_VARIANCE_REACH = 3.0
_LARGEST_CUMULATIVE_HAZARD = 1.6
# The mean of a person's rows is seldom as far out as one row can be.
_OF_SEVERAL_ROWS = 0.7


class Noisy(NamedTuple):
    """A total, and the standard deviation of its noise: in a matrix, off the diagonal."""

    value: Reals
    deviation: float

    def times(self, factor: float) -> "Noisy":
        return Noisy(self.value * factor, self.deviation * factor)


class Asker(NamedTuple):
    """A model's parameters are its intercepts, and then its slopes on the whitened terms.

    `slack`, from 1 up, is how much more than the least of a row's influence the budget can afford.
    """

    federation: Federation
    model: Model
    start: Start
    allotment: Allotment
    slack: float

    @property
    def slots(self) -> int:
        return len(self.federation.roster) if self.model.site_intercepts else 1

    @property
    def site_term(self) -> float:
        return math.sqrt(max(len(self.start.slopes) / 4, 1))

    @property
    def radius(self) -> float:
        """Few whitened rows are longer."""
        width = len(self.start.slopes)
        return math.sqrt(self.site_term**2 + width + self.slack * math.sqrt(2 * width))

    @property
    def largest_variance(self) -> float:
        largest = _VARIANCE_REACH * self.slack * self.start.variance
        if self.start.baseline:
            return min(largest, _LARGEST_CUMULATIVE_HAZARD * self.slack)
        return largest if self.model.family.is_count else min(largest, self._most_variance)

    @property
    def _most_variance(self) -> float:
        return 0.25 if self.model.family.gives_risks else 1.0

    def longest_residual(self, is_near: bool) -> float:
        """Only a number's residual is ever clipped. `is_near` if the intercepts are about right."""
        start, family = self.start, self.model.family
        if start.baseline or family.gives_risks:
            return max(self.largest_variance, 1)
        if family.is_count:
            return 3.5 * self.slack * start.spread + 1 / start.scale
        return 3 * self.slack * (start.residual if is_near else start.spread)

    def step(
        self, share: float, at: Reals, is_near: bool, directions: Reals | None = None
    ) -> dict[str, Noisy]:
        """The gradient, the information, and along `directions` the products of the scores.

        The last two are upper triangles. The directions are already divided by their bound.
        """
        residual, variance = self.longest_residual(is_near), self.largest_variance
        averages = self.federation.schema.is_clustered and not self.start.baseline
        score = residual * (_OF_SEVERAL_ROWS if averages else 1)
        if directions is not None:
            directions = directions.copy()
            directions[self.slots :] *= self.radius
        found = self.ask(
            share, at, longest_residual=residual, longest_score=score, directions=directions
        )
        radius = self.radius if directions is None else 1
        units = {
            "gradient": score * radius,
            "information": variance * radius**2,
            "products": score**2,
        }
        return {name: total.times(units[name]) for name, total in found.items()}

    def ask(self, share: float, at: Reals, arms: bool = False, **given: Any) -> dict[str, Noisy]:
        """Each section, in units of the most that one person adds."""
        start, model, schema = self.start, self.model, self.federation.schema
        coefficients, offsets = np.split(start.whitening @ at[self.slots :], [len(start.terms)])
        edges = start.baseline.edges if start.baseline else ()
        offsets = offsets + (np.log(start.baseline.hazards) if start.baseline else 0)
        fields: dict[str, Any] = {
            "edges": edges,
            "offsets": offsets[:, None],
            "intercepts": at[: self.slots, None],
            "whitening": start.whitening / self.radius,
            "site_term": self.site_term / self.radius,
            "largest_variance": self.largest_variance,
        }
        bounds = queries.Bounds(self.allotment.cost(share), **fields | given)
        is_rate = start.baseline and model.family.is_count
        terms = (
            queries.Term(model.columns[t.place], t.code, t.centre, t.scale) for t in start.terms
        )
        query = queries.Scores(
            queries.padded([model.columns]),
            queries.Rows(tuple(terms)),
            sum(term.is_curved for term in start.terms),
            family=model.family.name,  # type: ignore[arg-type]
            site_intercepts=True,
            outcome_centre=start.centre,
            outcome_scale=start.scale,
            coefficients=coefficients[:, None],
            exposed=sum(term.place == 1 for term in start.terms) * model.has_exposure,
            person_time=model.outcome if is_rate else model.person_time,
            time_unit=start.time_unit,
            arms=arms,
            bounds=bounds,
        )
        answer, found = self.allotment.total(query), {}
        for name, section in query.bounded_sections(schema).items():
            total, answer = np.split(answer, [section.length])
            rho, n_sites = section.share * bounds.noise.rho, len(self.federation.roster)
            unit = (
                OTHER_WEIGHT * (RESOLUTION * UNIT) ** 2 if section.is_matrix else RESOLUTION * UNIT
            )
            found[name] = Noisy(total / unit, deviation_of(section.moved, rho, n_sites) / unit)
        return found


# An entry on the diagonal is sent with less weight, and so has more noise.
ON_DIAGONAL = OTHER_WEIGHT / DIAGONAL_WEIGHT


def matrix_of(upper: Reals) -> Reals:
    """From the upper triangle that a site sends."""
    matrix = symmetric(upper, math.isqrt(2 * len(upper)))
    return matrix * np.where(np.eye(len(matrix)), ON_DIAGONAL, 1)
