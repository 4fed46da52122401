"""The rounds of a regression."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from fedextend.arrays import Reals
from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.parts import Part, part
from fedextend.protocol.queries.base import PAD, Count, Finite, Noise, Positive, Query, triangle
from fedextend.protocol.queries.bounds import Bounds, Section
from fedextend.protocol.queries.counts import NOISY_HISTOGRAMS
from fedextend.protocol.queries.rows import GAP, NUMBER, Rows
from fedextend.protocol.schema import ROLES, Schema

_MOST_TERMS = 1_000
# That a curve adds to a number.
_CURVED_TERMS = 2
# Of a life table at a site with a policy, and at any site.
MOST_INTERVALS = 20
_MOST_FINE_INTERVALS = 500
# From each of these to the next is at least a twentieth of the time since zero.
_ROUND_DIGITS = [*range(10, 20), *range(20, 40, 2), *range(40, 100, 5)]
_DECIMAL_TIMES = {float(f"{d}e{power}") for power in range(-30, 28) for d in _ROUND_DIGITS}
# Whole years in days take the place of their neighbours.
_YEARS, _BESIDE_YEARS = {365, 730, 1095, 1825}, {360, 380, 700, 750, 1100, 1800, 1900}
ROUND_TIMES = np.array(sorted(_DECIMAL_TIMES - _BESIDE_YEARS | _YEARS))
# The variances between sites, of a standardised slope, at which sites weight their own.
BETWEEN_VARIANCES = np.append(0, 2.0 ** np.arange(-18, 6))

_COMPLETE_MARGINS = part(
    "ModelMargins",
    "regression",
    "counts, means and spreads over a regression's complete rows",
    "The complete rows, their people, events and total weight; the count of each level, however "
    "rare; and whether a column varies. Of a time to an event, the median event and a late time, "
    "each to within a tenth.",
    "Models whose complete rows differ by one patient show that patient's values, weight and "
    "event. So do subgroups that together leave out one patient.",
)
_STEP = part(
    "Scores.step",
    "regression",
    "the steps of a regression: weighted cross-products",
    "Every two-way table and group mean of the model's columns. A level that one patient holds "
    "shows that patient's values in them. A Cox step tells how those with an event differ from "
    "those then at risk, and no time.",
    "The analyst's coefficients weight the rows, so many steps can be solved for wider tables, and "
    "about as many as there are rows for patients' values.",
)
# By the field that asks for each.
_SECTIONS = {
    "products": part(
        "Scores.products",
        "regression",
        "cross-products of a regression's scores, and total risks",
        "Two-way tables weighted by the residuals, which tell of three-way tables with the "
        "outcome. A patient whom the model fits badly stands out, and where sites are compared, so "
        "does such a site.",
        _STEP.together,
    ),
    "interaction": part(
        "Scores.interaction",
        "regression",
        "sums for the test of whether an effect differs by site",
        _STEP.alone,
        _STEP.together,
    ),
    "leverages": part(
        "Scores.leverages",
        "regression",
        "how unevenly rows or clusters weigh in a regression",
        "Whether a few clusters, or a few heavily weighted rows, carry a term.",
        "The analyst chooses the directions, so many answers tell of the most unusual cluster's "
        "size and values.",
    ),
    "arms": part(
        "Scores.arms",
        "regression",
        "each arm's total outcome and person-time",
        "Each arm's people, and its mean or rate, as a regression's first step does.",
        _STEP.together,
    ),
    "overlap": part(
        "Scores.overlap",
        "regression",
        "about how many people could hardly have had one level of the exposure",
        "A smooth count of the rows whose propensity is near 0 or 1.",
        _STEP.together,
    ),
    "balance": part(
        "Scores.balance",
        "regression",
        "each arm's means and spreads, and its means under propensity weights",
        "The means and spreads of the model's columns in each arm. The rest of the answer is "
        "weighted too: a patient with an unlikely exposure counts up to 25 times as much as is "
        "usual in that arm.",
        _STEP.together,
    ),
    "between_sites": part(
        "Scores.between_sites",
        "regression",
        "weighted sums of the sites' own estimates, for a random-effects mean",
        "The mean and spread of the sites' estimates. With few sites the sums can be solved for "
        "each estimate and its error, though they do not say whose it is.",
        "Effects under many models narrow down the sites' own tables and correlations.",
    ),
}
_IMPUTED = part(
    "Scores.imputed",
    "regression",
    "a regression's sums with missing values drawn at the site",
    "What the same sums over complete rows do, and a little of the other columns from which values "
    "are drawn. No draw and no single imputation leaves the site.",
    "Beside the same model on complete rows, the totals of the incomplete rows, however few unless "
    "the site is guarded. Other imputation models move the rows that share their gaps with enough "
    "others, and no other row.",
)
_ADDED = {
    "curves": part(
        "Scores.curves",
        "regression",
        "sums for the test of whether a straight line fits",
        "What a regression's step and scores do, with the numbers' curved terms too.",
        _STEP.together,
    ),
    "drift": part(
        "Scores.drift",
        "regression",
        "sums for the test of proportional hazards",
        "Whether a level's events come early or late in a site's order of events. No time.",
        _STEP.together,
    ),
}
_NOISY_SCORES = part(
    "Scores.noisy",
    "noisy",
    "the steps of a regression and the totals of its arms, with privacy noise",
    NOISY_HISTOGRAMS.alone,
    NOISY_HISTOGRAMS.together,
)
_OWN_EFFECTS = part(
    "OwnEffects",
    "per_site",
    "each site's own effect",
    "Each site's complete rows, degrees of freedom, estimates and errors. A secure sum cannot hide "
    "them.",
    "Effects under many models narrow down each site's own tables and correlations.",
)
_LIFE_TABLE = part(
    "LifeTable.by_cause",
    "regression",
    "events and people at risk in each arm, over coarse intervals of time",
    "Each arm's events, competing events and losses in each interval, however few. Under a policy "
    "there are at most 20 intervals, and none is under a twentieth of the time since zero.",
    "Models whose complete rows differ by one patient show in which interval that one left.",
)


class Pair(NamedTuple):
    """Two levels of an exposure, and the propensity under which either is `scarce`."""

    base: Count
    level: Count
    scarce: Annotated[float, Meta(ge=1e-9, le=0.5)]


def level_numbers(levels: Sequence[object]) -> list[float]:
    """What the levels of an outcome count as: themselves if all are numbers, or else 0 and 1."""
    numbers = [float(level) for level in levels if isinstance(level, int | float)]
    if len(numbers) == len(levels):
        return numbers
    return [0.0, 1.0] if len(levels) == 2 else []


class OnCompleteRows(Query, frozen=True):
    """One item: the columns of a regression, the outcome first.

    Its complete rows count, and those that an imputation completes.
    """

    rows: Rows
    # The coefficients beyond one for each number and each level but the first, for the rules.
    extra_terms: Count
    max_items = 1
    honours = ROLES
    fields_of_rows: ClassVar[tuple[str, ...]] = ("subgroup", "weight_unit", "imputation", "merged")

    @property
    def outcome(self) -> int:
        return int(self.columns[0, 0])

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        others = self.columns[0, 1:].tolist()
        return (
            PAD not in others
            and schema.columns[self.outcome].kind != "unusable"
            and not any(map(schema.is_survival, others))
            and not (schema.roles.matched and self.rows.imputation)
            and (schema.levels[self.outcome] == 2 or not schema.roles.matched)
            and self.rows.are_sound(schema, others, *self.fields_of_rows)
        )

    def _plain_products(self, site_intercepts: bool) -> tuple[object, ...]:
        """No coefficient, and no straight term's centre or scale, tells more than these set."""
        rows, curves = self.rows, [term for term in self.rows.terms if term.is_curved]
        weights = rows.propensity and (rows.propensity, rows.terms, rows.merged)
        return self.columns, rows.subgroup, rows.imputation, weights, curves, site_intercepts

    def steps_per_row(self) -> float:
        return 9 * self.columns.shape[1]


class ModelMargins(OnCompleteRows, frozen=True):
    """The site's rows; those that count; their people; those with a survival outcome's event; and
    the imputed rows, which enter by their first imputation. Of a survival outcome there follow the
    people followed, however they are clustered; the rows with an event; and the rows times the
    places among `ROUND_TIMES` of the median event and of a late time.

    Then for each column, over the complete rows: 1 if it varies, and within a matched set if there
    are any; and the rows and the people at each level. A number, or a survival outcome's time, has
    instead three wide numbers: the rows times the site's mean, times its square, and times the
    variance. With weights, last comes their sum, as a wide number.
    """

    parts = (_COMPLETE_MARGINS,)

    @property
    def shared_weighting(self) -> tuple[object, ...] | None:
        return self._plain_products(True) if self.rows.imputation else None

    def column_sizes(self, schema: Schema) -> list[int]:
        return [1 + (2 * k or 3 * WIDE_LIMBS) for k in schema.levels[self.columns[0]].tolist()]

    def head_size(self, schema: Schema) -> int:
        return 9 if schema.is_survival(self.outcome) else 5

    def size(self, schema: Schema, n_sites: int) -> float:
        of_columns = sum(self.column_sizes(schema))
        return self.head_size(schema) + of_columns + WIDE_LIMBS * schema.is_weighted


class ModelQuery(OnCompleteRows, frozen=True, kw_only=True):
    """A model of the item's first column, at `coefficients` on the terms of its rows.

    The first `exposed` terms are an exposure's. After the terms' coefficients come the constant's,
    if there are no site intercepts, and the spacing of the `thresholds`.
    """

    family: Literal["linear", "logistic", "poisson", "ordinal", "cox", "conditional"]
    site_intercepts: bool
    outcome_centre: Finite
    outcome_scale: Positive
    coefficients: Reals
    exposed: Count
    # The levels of an ordinal outcome that start a new grade.
    thresholds: tuple[Count, ...] = ()
    # The column of a count's person-time. If it is the outcome, that has its own follow-up.
    person_time: Count | None = None
    # What person-time and the products of clusters' scores are divided by.
    time_unit: Positive = 1.0
    cluster_size: Annotated[float, Meta(ge=1)] = 1.0
    # Whether all the site's rows are one cluster.
    one_cluster: bool = False
    # If given, the model is instead the logistic one of that level against the base, among the
    # rows that have either. The exposure's own terms are zero in it.
    pair: Pair | None = None
    fields_of_rows = (*OnCompleteRows.fields_of_rows, "propensity")

    @property
    def n_slopes(self) -> int:
        return len(self.rows.terms) + (not self.site_intercepts)

    @property
    def jumps(self) -> Reals:
        """For each coefficient, the height of its indicator, or zero."""
        heights = [term.is_level / term.scale for term in self.rows.terms]
        return np.pad(heights, (0, len(self.coefficients) - len(heights)))

    @property
    def n_arms(self) -> int:
        """The levels of the exposure, or zero if it is a number."""
        return self.exposed + 1 if self.exposed and self.rows.terms[0].is_level else 0

    @property
    def exposure_is_curved(self) -> bool:
        return self.exposed > 1 and not self.n_arms

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        terms, spacings = self.rows.terms, max(len(self.thresholds) - 1, 0)
        if not (0 < len(terms) <= _MOST_TERMS and super().is_sound(schema, n_sites)):
            return False
        of_exposure = [term.column == terms[0].column for term in terms]
        propensity = self.rows.propensity
        return bool(
            self.coefficients.shape == (self.n_slopes + (0 if self.pair else spacings), 1)
            and (terms[0].is_level or not (self.pair or propensity))
            and (not propensity or (propensity.fits(self.n_slopes) and not self.pair))
            and not (self.pair and self.exposed)
            and (np.abs(self.coefficients) < 1e30).all()
            and self._suits_outcome(schema)
            and all(t.code != GAP and t.is_level == bool(schema.levels[t.column]) for t in terms)
            and len({term[:2] for term in terms}) == len(terms)
            and self.extra_terms == sum(term.is_curved for term in terms) + spacings
            and self.exposed in (0, sum(of_exposure))
            and all(of_exposure[: self.exposed])
        )

    def _suits_outcome(self, schema: Schema) -> bool:
        levels, time = schema.columns[self.outcome].levels, self.person_time
        if (self.family == "ordinal") != bool(self.thresholds):
            return False
        if self.family == "conditional" or schema.roles.matched:
            is_plain = time is None and not (self.pair or self.rows.propensity)
            is_matched = self.family == "conditional" and bool(schema.roles.matched)
            return is_matched and is_plain and self.site_intercepts
        if time is not None and (self.family != "poisson" or time not in self.columns):
            return False
        if schema.is_survival(self.outcome):
            return time == self.outcome or (self.family == "cox" and self.site_intercepts)
        if self.thresholds:
            return bool((np.diff([0, *self.thresholds, len(levels)]) > 0).all())
        if self.family == "logistic":
            return len(levels) == 2
        read = [levels, () if time is None else schema.columns[time].levels]
        are_numbers = all(level_numbers(each) for each in read if each)
        return are_numbers and self.family != "cox" and time != self.outcome

    def steps_per_row(self) -> float:
        return 90 + 8 * self.n_slopes + self.n_slopes**2 / 20


class Scores(ModelQuery, frozen=True, kw_only=True):
    """Sums over the rows' scores and information. The answer has these `sections`:

    - step: the upper triangle of the information, bordered by the gradient and the deviance.
    - products: the triangle of the products of the scores, and of each row's pull on each risk.
    - risks: with the products, the gradient and the total of each risk.
    - slopes: with the products, the total slope of each term of a curved exposure.
    - interaction: the degrees of freedom of exposure × site, then the step and the part of it
      that the site's own exposure explains.
    - leverages: for each slope, three sums over the clusters that tell how few they are.
    - arms: for each level of the exposure, five wide numbers: its rows' weight or person-time;
      their total outcome; the total that the model expects of all rows, or under propensity weights
      of the target's, had they that level; its people; and its clusters.
    - overlap: of a pair, about how many rows are scarce in either level.
    - balance: the weight of the target's rows. Then for each level of the exposure, the totals of 1
      and of each term; the totals of their squares; and their totals under the propensity weights.
    - between_sites: 1 if the site has its own estimate θ of the first slope, with the variance v.
      Then for each τ² of `BETWEEN_VARIANCES`, w, w θ and w θ², where w = 1 / (v + τ²).
    """

    products: bool = False
    interaction: bool = False
    # For the leverages: about the inverse of the study's information on the slopes.
    leverages: Reals | None = None
    arms: bool = False
    balance: bool = False
    between_sites: bool = False
    # For a score test: the step and the products of a model with more terms, which come first and
    # have coefficients of zero. "curves" are those of each straight number, or zeros where the
    # site would refuse one. "drift" is each of the exposure's terms, or else each term, times the
    # rank of the time.
    added: Literal["curves", "drift"] | None = None
    # Asks for the private release, of a step or else of the `arms`.
    bounds: Bounds | None = None

    @property
    def noise(self) -> Noise | None:
        return self.bounds.noise if self.bounds else None

    def bounded_sections(self, schema: Schema) -> dict[str, Section]:
        assert self.bounds
        if not self.arms:
            return self.bounds.of_step()
        has_time = self.family in ("poisson", "cox") or schema.is_weighted
        n_risks = max(self.n_arms, 2) if self.family == "logistic" and self.exposed else 0
        competes = schema.is_survival(self.outcome) and schema.outcomes[self.outcome].competing
        return self.bounds.of_arms(self.n_arms or 1, has_time, bool(competes), n_risks)

    def size(self, schema: Schema, n_sites: int) -> float:
        if self.bounds:
            return sum(section.length for section in self.bounded_sections(schema).values())
        return super().size(schema, n_sites)

    @property
    def parts(self) -> tuple[Part, ...]:
        if self.bounds:
            return (_NOISY_SCORES,)
        return (*self._sums, _IMPUTED) if self.rows.imputation else self._sums

    @property
    def _sums(self) -> tuple[Part, ...]:
        if self.added:
            return (_ADDED[self.added],)
        sizes = self.sections()
        return (_STEP, *(part for field, part in _SECTIONS.items() if sizes[field]))

    @property
    def shared_weighting(self) -> tuple[object, ...] | None:
        """A step of least squares weights the rows alike at any coefficients."""
        is_plain = self.family == "linear" and not (self.pair or self.added or self.bounds)
        return self._plain_products(self.site_intercepts) if is_plain else None

    @property
    def weightings(self) -> int:
        if self.bounds:
            return 0
        # A matrix is one. The sections with a few numbers for each term are one together.
        has_vectors = self.arms or self.balance or self.between_sites or self.leverages is not None
        return (not self.shared_weighting) + self.products + self.interaction + has_vectors

    @property
    def straight(self) -> list[int]:
        """The terms of the numbers that have no curve."""
        terms = self.rows.terms
        curved = {term.column for term in terms if term.is_curved}
        return [k for k, t in enumerate(terms) if t.code == NUMBER and t.column not in curved]

    @property
    def n_added(self) -> int:
        if self.added == "drift":
            return self.exposed or len(self.rows.terms)
        return _CURVED_TERMS * len(self.straight) if self.added else 0

    @property
    def n_risks(self) -> int:
        """A risk for each level of the exposure, or one slope of the risk if it is a number."""
        has_risks = self.products and self.family == "logistic" and self.exposed
        return (self.n_arms or 1) if has_risks else 0

    def sections(self) -> dict[str, int]:
        """The length of each, in the order of the answer."""
        width = self.n_added + len(self.coefficients)
        return {
            "step": triangle(width + 1),
            "products": triangle(width + self.n_risks) if self.products or self.added else 0,
            "risks": self.n_risks * (width + 1),
            "slopes": self.exposed if self.products and self.exposure_is_curved else 0,
            "interaction": 1 + 2 * triangle(width + 1) if self.interaction else 0,
            "leverages": 0 if self.leverages is None else 3 * self.n_slopes,
            "arms": 5 * WIDE_LIMBS * self.n_arms if self.arms else 0,
            "overlap": 1 if self.pair and not self.added else 0,
            "balance": 1 + 3 * self.n_arms * (1 + len(self.rows.terms)) if self.balance else 0,
            "between_sites": 1 + 3 * len(BETWEEN_VARIANCES) if self.between_sites else 0,
        }

    def item_size(self, n_sites: int) -> int:
        return sum(self.sections().values())

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if not super().is_sound(schema, n_sites):
            return False
        if self.bounds:
            is_plain = self.rows == Rows(self.rows.terms) and not (self.pair or self.thresholds)
            shape = len(self.rows.terms), n_sites, schema.is_survival(self.outcome)
            return is_plain and self.site_intercepts and self.bounds.fit(*shape)
        bread = self.leverages
        of_sites, of_arms = self.interaction or self.between_sites, self.arms or self.balance
        if self.added:
            stands_alone = not (self.products or of_sites or of_arms) and bread is None
            return stands_alone and (
                self.added == "curves" or (self.family == "cox" and not self.pair)
            )
        if bread is not None and not (
            bread.shape == (self.n_slopes, self.n_slopes)
            and (np.abs(bread) < 1e30).all()
            and (np.diag(bread) > 1e-30).all()
        ):
            return False
        can_interact = self.exposed > 0 and self.site_intercepts
        return (can_interact or not of_sites) and (self.n_arms > 0 or not of_arms)

    def steps_per_row(self) -> float:
        return super().steps_per_row() * (4 if self.added == "curves" else len(self._sums))


class OwnEffects(ModelQuery, frozen=True):
    """In a slot of the site's own: its rows and its fit's degrees of freedom, then its contrasts.

    Each is a slope, a difference and a log risk ratio, with their errors; zeros if there is none.
    """

    parts = (_OWN_EFFECTS,)

    def item_size(self, n_sites: int) -> int:
        return n_sites * (2 + 6 * self.exposed)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.exposed > 0 and self.site_intercepts and super().is_sound(schema, n_sites)

    def steps_per_row(self) -> float:
        return 4 * super().steps_per_row()


class LifeTable(ModelQuery, frozen=True, kw_only=True):
    """The site's rows, and for each arm two sums whose ratio is its design effect. Then two tables,
    each as [arm, 3, interval of time from zero].

    The first counts the rows with an event, those with a competing one, and those followed to the
    interval's end. The second has the weight of the first two and of those at risk, in fixed point.
    A site that is too small for so many intervals sends zeros.
    """

    ends: Annotated[tuple[Positive, ...], Meta(min_length=1, max_length=_MOST_FINE_INTERVALS)]
    weightings = 1
    parts = (_LIFE_TABLE,)
    fields_of_rows = OnCompleteRows.fields_of_rows

    def item_size(self, n_sites: int) -> int:
        return 1 + self.n_arms * (2 + 6 * len(self.ends))

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        is_timed = schema.is_survival(self.outcome) and all(np.diff(self.ends) > 0)
        return super().is_sound(schema, n_sites) and is_timed and self.n_arms > 0
