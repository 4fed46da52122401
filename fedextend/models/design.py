"""Settles a regression before it is fitted: its sites, its terms, their scales and its errors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Reals
from fedextend.errors import PolicyError, SchemaError, counted, listed
from fedextend.federation.federation import Federation
from fedextend.federation.rounds import Task
from fedextend.models.margins import ModelMargins, margins_of
from fedextend.models.model import Model, event_of
from fedextend.models.terms import FEW_ROWS, Term, does_not_vary, terms_of
from fedextend.protocol import queries
from fedextend.stats.families import Family, Ordinal, Poisson

Asked = TypeVar("Asked", bound=queries.ModelQuery)

FEWEST_COMPARED_SITES = 8
_NOTABLE_LOSS = 0.05
_EVENTS_PER_TERM = 5


@dataclass(frozen=True)
class Design:
    """The outcome has a `centre` and a `scale`. An ordinal one has `grades`, their first levels."""

    model: Model
    margins: ModelMargins
    centre: float
    scale: float
    terms: tuple[Term, ...]
    grades: tuple[int, ...]
    # Whether each site is one cluster.
    compares_sites: bool
    propensity: queries.Propensity | None = None

    @property
    def federation(self) -> Federation:
        """The sites that take part."""
        return self.margins.federation

    @property
    def family(self) -> type[Family]:
        return self.model.family

    @property
    def outcome(self) -> str:
        return self.margins.of[0].column.name

    @property
    def event(self) -> str | None:
        """The values of the outcome whose risk, odds or hazard is meant."""
        levels, schema = self.margins.of[0].column.levels, self.federation.schema
        if self.family.has_thresholds:
            return f"{levels[self.grades[Ordinal.middle(len(self.grades))]]!r} or above"
        return event_of(schema, self.model)

    @property
    def rows(self) -> int:
        return self.margins.rows

    @property
    def exposed(self) -> int:
        """How many of the terms are the exposure's."""
        return sum(term.place == 1 for term in self.terms) if self.model.has_exposure else 0

    @property
    def n_slopes(self) -> int:
        return len(self.terms) + (not self.model.site_intercepts)

    @property
    def width(self) -> int:
        return self.n_slopes + max(len(self.grades) - 2, 0)

    @property
    def dof(self) -> int:
        return self.rows - self.width - self.model.site_intercepts * len(self.federation.roster)

    @property
    def is_clustered(self) -> bool:
        return self.compares_sites or self.margins.people < self.rows

    @property
    def clusters(self) -> int:
        return len(self.federation.roster) if self.compares_sites else self.margins.people

    @property
    def rows_are_alike(self) -> bool:
        """Whether they are independent and equally weighted, as a likelihood takes them."""
        return not (self.is_clustered or self.federation.schema.is_weighted)

    @property
    def follows_likelihood(self) -> bool:
        """Whether the rows are alike, and neither imputed nor weighted by a propensity."""
        return self.rows_are_alike and not (self.margins.imputed or self.propensity)

    @property
    def has_model_errors(self) -> bool:
        """Whether an effect takes its errors from the likelihood, and not from a sandwich."""
        return (self.family.has_baseline or self.family.is_matched) and self.follows_likelihood

    @property
    def outcome_unit(self) -> float:
        """One unit of the linear predictor, in the outcome's units or on the log scale."""
        return self.scale if self.family.is_least_squares else 1.0

    @property
    def units(self) -> Reals:
        """What turns each standardised term's coefficient into a slope in the columns' units."""
        return self.outcome_unit / np.array([term.scale for term in self.terms])

    def variables(self, chosen: Iterable[object]) -> tuple[str, ...]:
        """The columns of the terms that are flagged, each once."""
        return tuple(dict.fromkeys(term.variable for term in compress(self.terms, chosen)))

    @property
    def time_place(self) -> int | None:
        """Where among the columns a rate's person-time is."""
        model = self.model
        if model.person_time is not None:
            return model.columns.index(model.person_time)
        is_rate = self.family.is_count and self.federation.schema.is_survival(model.outcome)
        return 0 if is_rate else None

    @property
    def time_unit(self) -> float:
        # A site refuses person-time that is not positive, and says where it is.
        place = self.time_place
        return 1.0 if place is None else abs(self.margins.of[place].moments()[0]) or 1.0

    def start(self) -> Reals:
        """The best coefficients whose slopes are zero, or near them."""
        constant = [] if self.model.site_intercepts else [self.family.first_intercept(self.centre)]
        counts = np.add.reduceat(self.margins.of[0].sums, self.grades or [0])
        return np.r_[np.zeros(len(self.terms)), constant, self.family.first_spacing(counts * 1.0)]

    def query(self, kind: type[Asked], coefficients: Reals, **more: Any) -> Asked:
        model = self.model
        terms = tuple(
            queries.Term(model.columns[term.place], term.code, float(term.centre), term.scale)
            for term in self.terms
        )
        fields: dict[str, Any] = {
            "family": self.family.name,
            "site_intercepts": model.site_intercepts,
            "outcome_centre": self.centre,
            "outcome_scale": self.scale,
            "coefficients": coefficients[:, None],
            "exposed": self.exposed,
            "thresholds": self.grades[1:],
            "person_time": None if self.time_place is None else model.columns[self.time_place],
            "time_unit": self.time_unit,
            "cluster_size": self.rows / self.clusters,
            "one_cluster": self.compares_sites,
        }
        rows = queries.Rows(
            terms,
            subgroup=model.subgroup,
            weight_unit=self.margins.mean_weight,
            imputation=model.imputation,
            propensity=self.propensity,
            merged=tuple(
                (column, code, margin.commonest)
                for column, margin in zip(model.columns, self.margins.of, strict=True)
                for code in margin.merged
            ),
        )
        extra_terms = sum(term.is_curved for term in self.terms) + self.width - self.n_slopes
        return kind(queries.padded([model.columns]), rows, extra_terms, **fields | more)


def design_of(federation: Federation, model: Model) -> Task[Design]:
    margins = yield from margins_of(federation, model)
    by_site = () if model.family.is_matched else _set_by_site(model, margins)
    compares_sites = bool(by_site) and len(margins.federation.roster) >= FEWEST_COMPARED_SITES
    if compares_sites:
        model = _comparing_sites(model, margins, by_site)
    elif by_site:
        _too_few_sites(model, margins, by_site)
    centre, scale, grades = _outcome_scale(model, margins)
    places = range(1, len(model.predictors) + 1)
    terms = tuple(term for place in places for term in terms_of(model, margins, place))
    design = Design(model, margins, centre, scale, terms, grades, compares_sites)
    if model.has_exposure and not design.exposed:
        raise SchemaError(
            f"The exposure {margins.of[1].column.name!r} varies in too few complete rows, so its "
            "effect cannot be estimated."
        )
    if not terms:
        raise SchemaError("No predictor varies among the complete rows. Choose others.")
    if design.dof < 1:
        raise SchemaError(
            f"The model has {design.rows - design.dof} parameters and only {design.rows} complete "
            "rows. Use fewer variables, or ones with fewer levels and missing values."
        )
    _note_lost_rows(design)
    _note_few_events(design)
    return design


def _set_by_site(model: Model, margins: ModelMargins) -> tuple[str, ...]:
    """The predictors whose effect is wanted, and that are constant within sites."""
    wanted = margins.of[1 : 2 if model.has_exposure else len(model.predictors) + 1]
    return tuple(margin.column.name for margin in wanted if margin.is_set_by_site)


def _comparing_sites(model: Model, margins: ModelMargins, names: tuple[str, ...]) -> Model:
    text = (
        f"{listed(names)} is constant within each site, so the {len(margins.federation.roster)} "
        "sites are compared with each other, and errors are clustered on the site. Whatever else "
        "differs between them can confound it."
    )
    if model.family.has_baseline:
        model = replace(model, family=Poisson)
        text += (
            " A baseline hazard for each site would absorb it, so the result is a rate ratio, "
            "which takes the hazard as constant in time."
        )
    margins.federation.notes.add(catalogue.SITES_COMPARED(text, names))
    return replace(model, site_intercepts=False)


def _too_few_sites(model: Model, margins: ModelMargins, names: tuple[str, ...]) -> None:
    text = (
        f"{listed(names)} varies only between sites, and "
        f"{counted(len(margins.federation.roster), 'site')} are too few to tell its effect from "
        f"their other differences: that takes at least {FEWEST_COMPARED_SITES}."
    )
    if model.has_exposure:
        raise SchemaError(f"The exposure {text}")
    if not model.site_intercepts:
        text += " Its errors take the sites to be otherwise alike, and may be far too small."
        margins.federation.notes.add(catalogue.FEW_SITES(text, names))
    elif worded := [name for name in names if name in margins.federation.levels]:
        raise SchemaError(
            f"The terms of {listed(worded)} are constant or collinear within sites. {text} Leave "
            "it out."
        )


def _outcome_scale(model: Model, margins: ModelMargins) -> tuple[float, float, tuple[int, ...]]:
    """Its centre, its scale and its grades."""
    margin, family, fewest = margins.of[0], model.family, margins.federation.policies.fewest_shown
    column, grades = margin.column, tuple[int, ...]()
    survives = margins.federation.schema.is_survival(model.outcome)
    others = margin.people.sum() - margin.people.max() if column.levels else 0
    if 0 < (margins.events if survives else others) < fewest:
        rare = "has events" if survives else "differs from its commonest level"
        raise PolicyError(
            f"The outcome {column.name!r} {rare} in fewer than {fewest} complete rows, whose "
            "records a fit would show. Choose another outcome.",
            "min_rows",
        )
    if survives:
        mean = spread = margins.events / margins.rows
    elif family.has_thresholds or family.gives_risks:
        grades = _grades(margins) if family.has_thresholds else (0, 1)
        mean = float(margin.sums[grades[1] :].sum() / margins.rows) if grades[1:] else 0.0
        spread = mean * (1 - mean)
    else:
        mean, spread = margin.moments(model.site_intercepts)
    if not spread:
        within = model.site_intercepts and not (column.levels or survives)
        raise SchemaError(f"The outcome {does_not_vary(column.name, within)} Choose another.")
    return mean, family.outcome_scale(mean, spread), grades if family.has_thresholds else ()


def _grades(margins: ModelMargins) -> tuple[int, ...]:
    """A level that is too rare to be shown joins its neighbour."""
    column, people = margins.of[0].column, margins.of[0].people
    fewest = margins.federation.policies.fewest_shown
    grades = [0]
    for code in np.flatnonzero(people >= fewest).tolist():
        if people[grades[-1] : code].sum() >= fewest:
            grades.append(code)
    if len(grades) < np.count_nonzero(people):
        rare = listed(column.levels[c] for c in np.flatnonzero((people > 0) & (people < fewest)))
        text = (
            f"Level {rare} of the outcome {column.name!r} is too rare for the sites' policies, and "
            "is merged with its neighbour."
        )
        margins.federation.notes.add(catalogue.RARE_LEVELS.of(column.name, text))
    return tuple(grades)


def _note_lost_rows(design: Design) -> None:
    margins, sites = design.margins, len(design.federation.roster)
    everyone = margins.rows + margins.dropped
    if margins.dropped > _NOTABLE_LOSS * everyone:
        survival = design.federation.schema.outcomes.get(design.model.outcome)
        outcome, *others = (margin.column for margin in margins.of)
        read = [*(survival.columns if survival else [outcome]), *others]
        drawn = design.model.imputation.shares if design.model.imputation else {}
        names = {design.federation.schema.names[column] for column in drawn}
        gappy = tuple(c.name for c in read if c.has_gaps and c.name not in names)
        text = f"{margins.dropped:,} of {everyone:,} rows have a missing value in {listed(gappy)}"
        if design.family.is_matched:
            text = (
                f"{margins.dropped:,} of {everyone:,} rows have a missing value, or are in a set "
                "that lacks a complete case or control at their site,"
            )
        if design.model.wants_all_rows:
            raise SchemaError(
                f"{text}. Imputing them needs the sites' summary, which these do not give. Use "
                'aggregation="masked", or have the stewards allow the summary. If being missing '
                "does not depend on the outcome, complete_rows=True (--complete-rows) does without."
            )
        text += " and are not used. That biases the fit if being missing depends on the outcome."
        design.federation.notes.add(catalogue.INCOMPLETE_ROWS(text, gappy))
    name, varies_at = margins.of[1].column.name, margins.of[1].varies_at
    if design.model.has_exposure and varies_at and 2 * varies_at < sites:
        text = (
            f"The exposure {name!r} varies within only {varies_at} of the {sites} sites, and the "
            "estimate rests on those. If it is set by site, mend the rows that differ."
        )
        design.federation.notes.add(catalogue.FEW_SITES.of(name, text))


def _note_few_events(design: Design) -> None:
    margins, least = design.margins, _EVENTS_PER_TERM * len(design.terms)
    parameters = design.rows - design.dof
    if design.family.gives_risks:
        rarer = margins.of[0].sums.min()
        few = rarer < least or design.rows < FEW_ROWS * parameters
        text = (
            f"The rarer level of {design.outcome!r} has {rarer:,} rows, which is few for "
            f"{parameters} parameters. Odds ratios lean away from 1 and intervals are rough. Use "
            "fewer variables, or merge small sites."
        )
    else:
        events = margins.follow_up.events if margins.follow_up else 0
        if design.family.is_matched:
            events = int(margins.of[0].sums.min())
        few = 0 < events < least
        text = (
            f"{design.outcome!r} has {counted(events, 'event')}, which is few for "
            f"{counted(len(design.terms), 'term')}. Ratios lean away from 1 and intervals are "
            "rough. Use fewer variables."
        )
    if few:
        design.federation.notes.add(catalogue.FEW_EVENTS.of(design.outcome, text))
