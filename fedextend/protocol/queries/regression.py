"""The rounds of a regression."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fedextend.arrays import Indices, Reals
from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.queries.base import PAD, Count, Disclosure, Query
from fedextend.protocol.schema import Schema

_MOST_TERMS = 1_000


def _usable(item: Indices, schema: Schema) -> bool:
    return all(c != PAD and schema.columns[c].kind != "unusable" for c in item.tolist())


def level_numbers(levels: Sequence[object]) -> list[float]:
    """What the levels of an outcome count as: themselves if all are numbers, or else 0 and 1."""
    numbers = [float(level) for level in levels if isinstance(level, int | float)]
    return numbers if len(numbers) == len(levels) else [0.0, 1.0] * (len(levels) == 2)


class CompleteMargins(Query, frozen=True):
    """One item: the columns of a regression. The site's rows, and those that are complete.

    Then for each column, over the complete rows, the count of each level or, as wide numbers,
    the rows times the site's mean, times its square, and times the variance.
    """

    max_items = 1
    discloses = Disclosure(
        "counts, means and spreads over a regression's complete rows",
        "The complete rows, and among them the count of each level, however rare.",
        "Models whose complete rows differ by one patient show that patient's values.",
    )

    def size(self, schema: Schema, n_sites: int) -> float:
        levels = schema.levels[self.columns[0]]
        return 2.0 + np.where(levels, levels, 3 * WIDE_LIMBS).sum()

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return _usable(self.columns[0], schema)


class Regression(Query, frozen=True):
    """A model of the item's first column, at `coefficients` on standardised terms.

    A row of `terms` is a position in the item, and a level or `PAD` for a number. A row of
    `scaling` is a centre and a scale: the outcome's, then each term's. The first `exposed` terms
    are an exposure's. Without site intercepts, a last coefficient is the constant's.
    """

    family: Literal["linear", "logistic", "poisson"]
    site_intercepts: bool
    terms: Indices
    scaling: Reals
    coefficients: Reals
    exposed: Count
    max_items = 1

    @property
    def jumps(self) -> Reals:
        """For each coefficient, the height of its indicator, or zero."""
        heights = np.divide(
            1, self.scaling[1:, 1], where=self.terms[:, 1] != PAD, out=np.zeros(len(self.terms))
        )
        return np.pad(heights, (0, int(not self.site_intercepts)))

    @property
    def n_risks(self) -> int:
        """A risk for each level of the exposure, or one slope of the risk if it is a number."""
        if self.family != "logistic" or not self.exposed:
            return 0
        return self.exposed + int(self.terms[0, 1] != PAD)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        item, width = self.columns[0], len(self.terms)
        shapes = (self.terms.shape, self.scaling.shape, self.coefficients.shape)
        expected = ((width, 2), (width + 1, 2), (width + (not self.site_intercepts), 1))
        if shapes != expected or not _usable(item, schema):
            return False
        places, chosen = self.terms.T
        if not (0 < width <= _MOST_TERMS and ((places > 0) & (places < len(item))).all()):
            return False
        levels, outcome = schema.levels[item[places]], schema.columns[item[0]].levels
        return bool(
            (not outcome or level_numbers(outcome))
            and np.where(levels, (chosen >= 0) & (chosen < levels), chosen == PAD).all()
            and len(np.unique(self.terms, axis=0)) == width
            and np.isfinite(self.scaling).all()
            and (self.scaling[:, 1] > 0).all()
            and (np.abs(self.coefficients) < 1e30).all()
            and self.exposed in (0, np.count_nonzero(places == places[0]) * self.site_intercepts)
            and (places[: self.exposed] == places[0]).all()
        )


class NewtonStep(Regression, frozen=True):
    """The upper triangle of the information, bordered by the gradient and the deviance."""

    discloses = Disclosure(
        "the steps of a regression: weighted cross-products",
        "Every two-way table and group mean of the model's columns. A level that one patient "
        "holds shows that patient's values in them.",
        "The analyst's coefficients weight the rows, so many steps can be solved for wider "
        "tables, and about as many as there are rows for patients' values.",
    )

    def item_size(self, n_sites: int) -> int:
        return (len(self.coefficients) + 1) * (len(self.coefficients) + 2) // 2


class Sandwich(Regression, frozen=True):
    """The triangle of the products of the rows' scores; then each risk's gradient and total."""

    discloses = Disclosure(
        "cross-products of a regression's scores, and total risks",
        "Two-way tables weighted by the residuals, which tell of three-way tables with the "
        "outcome. A patient whom the model fits badly stands out.",
        NewtonStep.discloses.together,
    )

    def item_size(self, n_sites: int) -> int:
        side = len(self.coefficients) + self.n_risks
        return side * (side + 1) // 2 + self.n_risks * (len(self.coefficients) + 1)


class SiteInteraction(Regression, frozen=True):
    """For the test of exposure × site: its degrees of freedom, then two triangles.

    They are the bordered information, and the part of it that the site's own exposure explains.
    """

    discloses = NewtonStep.discloses._replace(
        sends="sums for the test of whether an effect differs by site"
    )

    def item_size(self, n_sites: int) -> int:
        return 1 + (len(self.coefficients) + 1) * (len(self.coefficients) + 2)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.exposed > 0 and super().is_sound(schema, n_sites)


class OwnEffects(Regression, frozen=True):
    """In a slot of the site's own: its rows and its fit's degrees of freedom, then its contrasts.

    Each is a slope, a difference and a log risk ratio, with their errors; zeros if there is none.
    """

    discloses = Disclosure(
        "each site's own effect",
        "Each site's complete rows, estimates and errors. A secure sum cannot hide them.",
        "Effects under many models narrow down each site's own tables and correlations.",
    )

    def item_size(self, n_sites: int) -> int:
        return n_sites * (2 + 6 * self.exposed)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.exposed > 0 and super().is_sound(schema, n_sites)
