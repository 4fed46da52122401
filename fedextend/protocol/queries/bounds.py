"""How a model's sums are bounded for each person, in their private release."""

from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from fedextend.arrays import Reals
from fedextend.limits import MAX_PRIVATE_MODEL_TERMS
from fedextend.protocol import sensitivity
from fedextend.protocol.queries.base import Finite, Noise, Positive, triangle

Edges = Annotated[tuple[Finite, ...], Meta(max_length=sensitivity.BINS + 1)]


class Section(NamedTuple):
    """A part of the answer: its length, and its share of the cost."""

    length: int
    share: float
    # Whether it is the upper triangle of a sum of products, and not a sum of vectors.
    is_matrix: bool = False

    @property
    def moved(self) -> float:
        return sensitivity.of_section(self.is_matrix)


class Bounds(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Whatever these are, a site clips each person's part of each section to the length 1.

    They are chosen so that it seldom has to, since clipping biases a fit, and weights that depend
    on the covariates alone do not.

    A row has the terms x, and with a time to an event one line for each interval between `edges`.
    Its predictor is x · coefficients + the interval's offset + the site's intercept. It enters by
    z = (`site_term`, [x, the interval's indicator] × `whitening`), weighted by min(1, 1 / ‖z‖²).
    With `directions` it enters instead by its projection on them, and is weighted for that too.
    """

    noise: Noise
    edges: Edges
    offsets: Reals
    # One for each site, or one for all.
    intercepts: Reals
    whitening: Reals
    site_term: Positive
    # A row of larger variance weighs less, and follow-up ends at this cumulative hazard.
    largest_variance: Positive
    longest_residual: Positive
    # What a person's score is divided by.
    longest_score: Positive
    # A row for each intercept, then for each column of the whitening.
    directions: Reals | None = None

    @property
    def intervals(self) -> int:
        return max(len(self.edges) - 1, 1)

    def fit(self, n_terms: int, n_sites: int, is_survival: bool) -> bool:
        slots, width = len(self.intercepts), self.whitening.shape[1]
        directions = np.zeros((slots + width, 1)) if self.directions is None else self.directions
        return (
            len(self.edges) != 1
            and bool(self.edges) == is_survival
            and bool((np.diff(self.edges) > 0).all())
            and self.offsets.shape == (self.intervals, 1)
            and self.intercepts.shape in ((1, 1), (n_sites, 1))
            and len(self.whitening) == n_terms + self.intervals
            and len(directions) == slots + width
            and 0 < directions.shape[1] <= width + 1
            and 0 < width <= len(self.whitening) <= MAX_PRIVATE_MODEL_TERMS
        )

    def of_step(self) -> dict[str, Section]:
        """Without directions, each begins with the site term's entries, in the site's own slot."""
        if self.directions is not None:
            width = self.directions.shape[1]
            return {
                "gradient": Section(width, 0.72),
                "information": Section(triangle(width), 0.1, is_matrix=True),
                "products": Section(triangle(width), 0.18, is_matrix=True),
            }
        slots, width = len(self.intercepts), self.whitening.shape[1]
        return {
            "gradient": Section(slots + width, 0.5),
            "information": Section(slots * (1 + width) + triangle(width), 0.5, is_matrix=True),
        }

    def of_arms(
        self, n_arms: int, has_time: bool, competes: bool, n_risks: int
    ) -> dict[str, Section]:
        """For each arm its people, and in each interval its outcome and its weight or person-time.

        The risks are that of the reference, and the rise of each other with the log odds.
        """
        cells = n_arms * self.intervals
        lengths = {"people": n_arms, "outcomes": cells, "times": cells * has_time, "risks": n_risks}
        lengths["competing"] = cells * competes
        asked = {name: length for name, length in lengths.items() if length}
        return {name: Section(length, 1 / len(asked)) for name, length in asked.items()}
