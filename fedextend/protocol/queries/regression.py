"""The rounds of a regression."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from fedextend.arrays import Indices, Reals
from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.queries.base import PAD, Count, Disclosure, Query
from fedextend.protocol.schema import ROLES, Schema

Positive = Annotated[float, Meta(gt=0)]

_MOST_TERMS = 1_000
_HIGHEST_DEGREE = 3
MOST_INTERVALS = 20


def _usable(item: Indices, schema: Schema) -> bool:
    return all(c != PAD and schema.columns[c].kind != "unusable" for c in item.tolist())


def level_numbers(levels: Sequence[object]) -> list[float]:
    """What the levels of an outcome count as: themselves if all are numbers, or else 0 and 1."""
    numbers = [float(level) for level in levels if isinstance(level, int | float)]
    return numbers if len(numbers) == len(levels) else [0.0, 1.0] * (len(levels) == 2)


class OnCompleteRows(Query, frozen=True, kw_only=True, omit_defaults=True):
    """One item: the columns of a regression, the outcome first.

    With a `subgroup`, only the rows with that level of the last column count. Defaults are left
    off the wire, so a site that lacks a field refuses just the requests that use it.
    """

    subgroup: Count | None = None
    # The coefficients beyond one for each number and each level but the first, for the rules.
    extra_terms: Count = 0
    max_items = 1
    honours = ROLES

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        item = self.columns[0]
        return (
            _usable(item, schema)
            and not any(schema.is_survival(column) for column in item[1:].tolist())
            and (
                self.subgroup is None or (len(item) > 1 and self.subgroup < schema.levels[item[-1]])
            )
        )

    def steps_per_row(self) -> float:
        return 9 * self.columns.shape[1]


class CompleteMargins(OnCompleteRows, frozen=True):
    """The site's rows, and those that are complete.

    Then for each column, over the complete rows, the count of each level or, as wide numbers,
    the rows times the site's mean, times its square, and times the variance. Of a survival
    outcome they are those of its time.
    """

    discloses = Disclosure(
        "counts, means and spreads over a regression's complete rows",
        "The complete rows, and among them the count of each level, however rare.",
        "Models whose complete rows differ by one patient show that patient's values. So do "
        "subgroups that together leave out one patient.",
    )

    def size(self, schema: Schema, n_sites: int) -> float:
        levels = schema.levels[self.columns[0]]
        return 2.0 + np.where(levels, levels, 3 * WIDE_LIMBS).sum()


class CompleteSizes(OnCompleteRows, frozen=True):
    """Among the complete rows: the people, and those with an event of a survival outcome.

    Then for each column whether it varies at the site, and the people at each level. With
    weights, last comes their sum, as a wide number.
    """

    discloses = Disclosure(
        "the people, events and total weight among a regression's complete rows",
        "The people at each level and with an event, however few, and whether a column varies.",
        "Models whose complete rows differ by one patient show that patient's weight and event.",
    )

    def size(self, schema: Schema, n_sites: int) -> float:
        return 2.0 + (1 + schema.levels[self.columns[0]]).sum() + WIDE_LIMBS * schema.is_weighted


class Regression(OnCompleteRows, frozen=True):
    """A model of the item's first column, at `coefficients` on standardised terms.

    A row of `terms` is a position in the item, and a level, or minus the degree for a number. A
    row of `scaling` is a centre and a scale: the outcome's, then each term's. The first `exposed`
    terms are an exposure's. After the terms' coefficients come the constant's, if there are no
    site intercepts, and the spacing of the `thresholds`.
    """

    family: Literal["linear", "logistic", "poisson", "ordinal", "cox"]
    site_intercepts: bool
    terms: Indices
    scaling: Reals
    coefficients: Reals
    exposed: Count
    # The levels of an ordinal outcome that start a new grade.
    thresholds: tuple[Count, ...] = ()
    # The position of a count's person-time. At the outcome's, it is a survival outcome's own.
    person_time: Count | None = None
    # What person-time, weights and the products of clusters' scores are divided by.
    time_unit: Positive = 1.0
    weight_unit: Positive = 1.0
    cluster_size: Annotated[float, Meta(ge=1)] = 1.0
    # Whether all the site's rows are one cluster.
    one_cluster: bool = False
    reweights = True

    @property
    def n_slopes(self) -> int:
        return len(self.terms) + (not self.site_intercepts)

    @property
    def jumps(self) -> Reals:
        """For each coefficient, the height of its indicator, or zero."""
        heights = np.divide(
            1, self.scaling[1:, 1], where=self.terms[:, 1] >= 0, out=np.zeros(len(self.terms))
        )
        return np.pad(heights, (0, len(self.coefficients) - len(heights)))

    @property
    def n_arms(self) -> int:
        """The levels of the exposure, or zero if it is a number."""
        return (self.exposed + 1) * bool(self.exposed and self.terms[0, 1] >= 0)

    @property
    def n_risks(self) -> int:
        """A risk for each level of the exposure, or one slope of the risk if it is a number."""
        return (self.n_arms or 1) * (self.family == "logistic" and self.exposed > 0)

    @property
    def exposure_is_curved(self) -> bool:
        return self.exposed > 1 and not self.n_arms

    @property
    def straight(self) -> list[int]:
        """The terms of the numbers that have no curve."""
        places, chosen = self.terms.T
        return np.flatnonzero((chosen == PAD) & (np.bincount(places)[places] == 1)).tolist()

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        item, width = self.columns[0], len(self.terms)
        spacings = max(len(self.thresholds) - 1, 0)
        shapes = (self.terms.shape, self.scaling.shape, self.coefficients.shape)
        expected = ((width, 2), (width + 1, 2), (self.n_slopes + spacings, 1))
        if shapes != expected or not super().is_sound(schema, n_sites):
            return False
        places, chosen = self.terms.T
        if not (0 < width <= _MOST_TERMS and ((places > 0) & (places < len(item))).all()):
            return False
        levels = schema.levels[item[places]]
        return bool(
            self._suits_outcome(schema)
            and (np.where(levels, 0, -_HIGHEST_DEGREE) <= chosen).all()
            and (chosen < levels).all()
            and len(np.unique(self.terms, axis=0)) == width
            and self.extra_terms == np.count_nonzero(chosen < PAD) + spacings
            and np.isfinite([*self.scaling.flat, self.time_unit, self.weight_unit]).all()
            and (self.scaling[:, 1] > 0).all()
            and (np.abs(self.coefficients) < 1e30).all()
            and self.exposed in (0, np.count_nonzero(places == places[0]))
            and (places[: self.exposed] == places[0]).all()
        )

    def _suits_outcome(self, schema: Schema) -> bool:
        item, place = self.columns[0], self.person_time
        levels = schema.columns[item[0]].levels
        if (self.family == "ordinal") != bool(self.thresholds):
            return False
        if place is not None and (self.family != "poisson" or place >= len(item)):
            return False
        if schema.is_survival(item[0]):
            return place == 0 or (self.family == "cox" and self.site_intercepts)
        if self.thresholds:
            return bool((np.diff([0, *self.thresholds, len(levels)]) > 0).all())
        if self.family == "logistic":
            return len(levels) == 2
        read = [levels, schema.columns[item[place or 0]].levels]
        numeric = all(level_numbers(own) for own in read if own)
        return numeric and self.family != "cox" and place != 0

    def steps_per_row(self) -> float:
        return 90 + 8 * self.n_slopes + self.n_slopes**2 / 20


class NewtonStep(Regression, frozen=True):
    """The upper triangle of the information, bordered by the gradient and the deviance."""

    discloses = Disclosure(
        "the steps of a regression: weighted cross-products",
        "Every two-way table and group mean of the model's columns. A level that one patient "
        "holds shows that patient's values in them. A Cox step tells how those with an event "
        "differ from those then at risk, and no time.",
        "The analyst's coefficients weight the rows, so many steps can be solved for wider "
        "tables, and about as many as there are rows for patients' values.",
    )

    def item_size(self, n_sites: int) -> int:
        return (len(self.coefficients) + 1) * (len(self.coefficients) + 2) // 2


class Sandwich(Regression, frozen=True):
    """The triangle of the products of the rows' scores; then each risk's gradient and total.

    For a curved exposure, last comes the total slope of each of its terms.
    """

    discloses = Disclosure(
        "cross-products of a regression's scores, and total risks",
        "Two-way tables weighted by the residuals, which tell of three-way tables with the "
        "outcome. A patient whom the model fits badly stands out, and where sites are compared, "
        "so does such a site.",
        NewtonStep.discloses.together,
    )

    def item_size(self, n_sites: int) -> int:
        side = len(self.coefficients) + self.n_risks
        risks = self.n_risks * (len(self.coefficients) + 1)
        return side * (side + 1) // 2 + risks + self.exposed * self.exposure_is_curved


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
        return self.exposed > 0 and self.site_intercepts and super().is_sound(schema, n_sites)


class OwnEffects(Regression, frozen=True):
    """In a slot of the site's own: its rows and its fit's degrees of freedom, then its contrasts.

    Each is a slope, a difference and a log risk ratio, with their errors; zeros if there is none.
    """

    reweights = False
    discloses = Disclosure(
        "each site's own effect",
        "Each site's complete rows, degrees of freedom, estimates and errors. A secure sum cannot "
        "hide them.",
        "Effects under many models narrow down each site's own tables and correlations.",
    )

    def item_size(self, n_sites: int) -> int:
        return n_sites * (2 + 6 * self.exposed)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.exposed > 0 and self.site_intercepts and super().is_sound(schema, n_sites)

    def steps_per_row(self) -> float:
        return 4 * super().steps_per_row()


class Leverages(Regression, frozen=True, kw_only=True):
    """For each slope, three sums over the clusters that tell how few they effectively are."""

    # About the inverse of the study's information on the slopes.
    bread: Reals

    discloses = Disclosure(
        "how unevenly clusters weigh in a regression",
        "Whether a few clusters, or a few heavily weighted rows, carry a term.",
        "The analyst chooses the directions, so many answers tell of the most unusual cluster's "
        "size and values.",
    )

    def item_size(self, n_sites: int) -> int:
        return 3 * self.n_slopes

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return bool(
            self.bread.shape == (self.n_slopes, self.n_slopes)
            and (np.abs(self.bread) < 1e30).all()
            and (np.diag(self.bread) > 1e-30).all()
            and super().is_sound(schema, n_sites)
        )


class Arms(Regression, frozen=True):
    """For each level of the exposure, three wide numbers.

    They are its rows' weight or person-time; their total outcome; and the total that the model
    expects of all rows, had they that level.
    """

    discloses = Disclosure(
        "each arm's total outcome and person-time",
        "Each arm's mean or rate, as a regression's first step does.",
        NewtonStep.discloses.together,
    )

    def item_size(self, n_sites: int) -> int:
        return 3 * WIDE_LIMBS * self.n_arms

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return super().is_sound(schema, n_sites) and self.n_arms > 0


class ScoreTests(Regression, frozen=True):
    """The triangles of a step and of the scores' products, for a model with more terms.

    Those come first, and their coefficients are zero.
    """

    @property
    def added(self) -> int:
        raise NotImplementedError

    def item_size(self, n_sites: int) -> int:
        return (self.added + len(self.coefficients) + 1) ** 2


class Misfit(ScoreTests, frozen=True):
    """Adds the curved terms of each `straight` number. A site that would refuse one sends zeros."""

    discloses = Sandwich.discloses._replace(
        sends="sums for the test of whether a straight line fits",
        alone="What a regression's step and scores do, with the numbers' curved terms too.",
    )

    @property
    def added(self) -> int:
        return (_HIGHEST_DEGREE - 1) * len(self.straight)

    def steps_per_row(self) -> float:
        return 4 * super().steps_per_row()


class HazardDrift(ScoreTests, frozen=True):
    """Adds each of the exposure's terms, or else each term, times the rank of the time."""

    discloses = Sandwich.discloses._replace(
        sends="sums for the test of proportional hazards",
        alone="Whether a level's events come early or late in a site's order of events. No time.",
    )

    @property
    def added(self) -> int:
        return self.exposed or len(self.terms)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.family == "cox" and super().is_sound(schema, n_sites)


class LifeTable(Regression, frozen=True, kw_only=True):
    """The site's people; then for each arm and each interval of time from zero, four numbers.

    They are the people with an event, and those followed to its end; then in fixed point the
    weight of the events, and that at risk. A row counts as at risk for the share of the interval
    in which it was followed, and from an event to the interval's end. A site that is too small for
    so many cells sends zeros.
    """

    # The intervals' width is 1, 2 or 5 times a power of ten, so no edge can be moved by a hair.
    digit: Literal[1, 2, 5]
    power: Annotated[int, Meta(ge=-30, le=30)]
    intervals: Annotated[int, Meta(ge=1, le=MOST_INTERVALS)]

    discloses = Disclosure(
        "events and people at risk in each arm, over coarse intervals of time",
        "Each arm's events and losses in each interval, however few. No interval is under a "
        "twentieth of the time since zero.",
        "Models whose complete rows differ by one patient show in which interval that one left.",
    )

    @property
    def edges(self) -> Reals:
        steps = range(self.intervals + 1)
        return np.array([float(f"{step * self.digit}e{self.power}") for step in steps])

    def item_size(self, n_sites: int) -> int:
        return 1 + 4 * self.n_arms * self.intervals

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        survives = schema.is_survival(self.columns[0, 0])
        return super().is_sound(schema, n_sites) and survives and self.n_arms > 0
