"""A site's complete rows, as a regression's query has them read."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Integers, Reals, row_blocks
from fedextend.errors import SchemaError
from fedextend.protocol import codec, queries
from fedextend.site.compute import propensity
from fedextend.site.compute.follow_up import FollowUp
from fedextend.site.compute.imputation import COPIES, draws_of
from fedextend.site.compute.terms import Terms, standardised
from fedextend.site.table.hiding import rows_for_model
from fedextend.site.table.people import count_people
from fedextend.site.table.sample import Sample, columns_of
from fedextend.stats.covariance import score_products
from fedextend.stats.families import FAMILIES, Canonical, Family, Logistic, Observations
from fedextend.stats.risk_sets import RiskSets

# The exact likelihood of a set takes work that grows with the square of its rows.
_LARGEST_SET = 1_000
_MOST_ROWS_FOR_VARIANTS = 10**6


class Complete(NamedTuple):
    """`kept` flags them among the site's rows, of which `eligible` are in the subgroup.

    Each imputed row comes `COPIES` times and shares its weight among them. The kept rows come
    first, and then the further copies.
    """

    kept: Flags
    eligible: int
    # By column: numbers, the codes of levels, or a survival outcome's times.
    values: dict[int, Reals]
    weights: Reals
    clusters: Integers | None
    follow_up: FollowUp | None
    # As [copy, imputed row]: where its copies are.
    copies: Integers
    # For each imputed row, the largest doubt about the model of a column that it lacks.
    doubts: Reals
    # Whether the study has clusters. Otherwise they only hold each imputed row's copies.
    is_clustered: bool

    @property
    def rows(self) -> int:
        return int(self.kept.sum())

    def flagging(self, chosen: Flags) -> Flags:
        """Some of the rows, by their first copies, as flags over all the site's."""
        flags = self.kept.copy()
        flags[flags] = chosen[: self.rows]
        return flags

    def people_and_clusters(self, chosen: Flags) -> tuple[int, int]:
        """Among some of the rows, by their first copies."""
        first, chosen = slice(self.rows), chosen[: self.rows]
        clusters = self.clusters[first] if self.clusters is not None and self.is_clustered else None
        people = self.follow_up.among(first).people(clusters, chosen) if self.follow_up else None
        return people or int(chosen.sum()), count_people(clusters, chosen)

    def z_of(self, term: queries.Term) -> Reals:
        """The number behind a term, about the study's mean."""
        return standardised(self.values[term.column], term.centre, term.scale)

    def arms(self, query: queries.ModelQuery) -> Integers:
        """For each row, 0 or one more than the exposure's term that it has."""
        terms = query.rows.terms[: query.exposed]
        has_level = self.values[terms[0].column][:, None] == [term.code for term in terms]
        return has_level @ np.arange(1, query.n_arms)


class ModelRows(NamedTuple):
    """The complete rows, standardised. A linear model's outcome is counted from `origin`."""

    family: type[Family]
    rows: Observations
    complete: Complete
    clusters: Integers | None
    origin: float
    person_time: Reals
    # The rows' weights before any propensity, and their weights in the target.
    sampling: Reals
    population: Reals

    def products(self, scores: Reals) -> Reals:
        """The meat of a sandwich, which allows for clusters and for imputation.

        It is C + (2 + doubt) B, after Rubin's rules. C has the products of the scores' means over
        the imputations, and B is their variance between imputations. So C + B is the variance
        within them. The doubt about the imputation model is that of a regression's prediction: the
        odds of a gap times 1 + d², for the distance d of the rows with a gap from those without.
        """
        meat, copies = score_products(scores, self.clusters), self.complete.copies
        if copies.size:
            assert self.clusters is not None
            deviations = scores[copies] - scores[copies].mean(axis=0)
            deviations *= np.sqrt(COPIES * (2 + self.complete.doubts))[:, None]
            meat += sum(score_products(copy, self.clusters[copies[0]]) for copy in deviations)
        return meat

    def products_of(self, fit: Family) -> Reals:
        """Of its rows' scores."""
        if isinstance(fit, Canonical) and self.clusters is None:
            return fit.products(fit.residuals**2)
        return self.products(fit.row_scores)

    def at(self, coefficients: Reals) -> Family:
        return self.family(self.rows, coefficients)

    def with_terms(self, x: Reals) -> "ModelRows":
        return self._replace(rows=self.rows._replace(x=x))


def complete_rows(sample: Sample, query: queries.OnCompleteRows, fewest: int) -> Complete:
    """`fewest` is the smallest group of people that a query's imputation may move."""
    subgroup, imputation = query.rows.subgroup, query.rows.imputation
    key = codec.encode((query.columns, imputation, query.rows.merged, subgroup))
    purpose = _purpose(sample, "rows", subgroup)
    return sample.remember_last(purpose, key, lambda: _completed(sample, query, fewest))


def _purpose(sample: Sample, name: str, *variant: object) -> str:
    """Models take turns, so each variant is kept, unless the site is too large for that."""
    return name if sample.rows > _MOST_ROWS_FOR_VARIANTS else f"{name} {variant}"


def _completed(sample: Sample, query: queries.OnCompleteRows, fewest: int) -> Complete:
    subgroup, imputation = query.rows.subgroup, query.rows.imputation
    values = {column: sample.finite_values(column) for column in columns_of(query.columns[0])}
    eligible = values[subgroup[0]] == subgroup[1] if subgroup else np.full(sample.rows, True)
    kept, draws = (
        eligible.copy(),
        draws_of(sample, imputation, max(fewest, 1)) if imputation else {},
    )
    doubts = np.full(sample.rows, -np.inf)
    for column, of_column in values.items():
        lacking = np.isnan(of_column)
        is_absent = (
            imputation and column in imputation.needed and sample.size(~lacking) < max(fewest, 1)
        )
        if column in draws and not is_absent:
            rows = draws[column].rows
            doubts[rows] = np.maximum(doubts[rows], draws[column].doubts)
        else:
            kept &= ~lacking
    kept = rows_for_model(sample, query, eligible, kept)
    if sample.matched_sets is not None:
        kept = _in_telling_sets(sample, kept, values[query.outcome])
    first = np.flatnonzero(kept)
    imputed = np.flatnonzero(np.isfinite(doubts[first]))
    sources = np.append(first, np.tile(first[imputed], COPIES - 1))
    copies = np.vstack(
        [imputed, np.arange(len(first), len(sources)).reshape(COPIES - 1, len(imputed))]
    )
    follow_up = None
    if sample.schema.is_survival(query.outcome):
        start, stop, event = sample.follow_up(query.outcome)
        values[query.outcome] = stop
        entry = None if start is None else start[sources]
        outcome = sample.schema.outcomes[query.outcome]
        competing = np.isin(sample.levels_in(outcome.event), outcome.competing)
        follow_up = FollowUp(entry, stop[sources], event[sources] > 0, competing[sources])
    if len(imputed) or len(first) < sample.rows:
        values = {column: values[column][sources] for column in values}
    for column in values.keys() & draws.keys() if len(imputed) else ():
        drawn = draws[column]
        lacks = np.isin(first[imputed], drawn.rows)
        at = drawn.rows.searchsorted(first[imputed][lacks])
        values[column][copies[:, lacks]] = drawn.values[:, at]
    for column, rare, commonest in query.rows.merged:
        values[column] = np.where(values[column] == rare, commonest, values[column])
    weights = np.ones(len(sources)) if sample.weights is None else sample.weights[sources]
    weights[copies] /= COPIES
    clusters = None
    if sample.clusters is not None or len(imputed):
        people = sources if sample.clusters is None else sample.clusters[sources]
        clusters = np.unique(people, return_inverse=True)[1]
    return Complete(
        kept,
        int(eligible.sum()),
        values,
        weights,
        clusters,
        follow_up,
        copies,
        doubts[first[imputed]],
        sample.clusters is not None,
    )


def _in_telling_sets(sample: Sample, kept: Flags, is_case: Reals) -> Flags:
    """Only a set with both a case and a control enters the model, and so counts for the rules."""
    sets = sample.matched_sets
    assert sets is not None
    cases, controls = (np.bincount(sets, kept & (is_case == code)) for code in (1, 0))
    if (cases + controls).max() > _LARGEST_SET:
        raise SchemaError(
            f"column {sample.schema.roles.by_name()['matched']!r} has a set of over "
            f"{_LARGEST_SET:,} rows. Sets so large need no matching: adjust for the column instead."
        )
    return kept & (cases * controls > 0)[sets]


def model_rows(sample: Sample, query: queries.ModelQuery, fewest: int) -> ModelRows:
    model = query.family, query.site_intercepts, query.thresholds, query.one_cluster
    units = query.outcome_centre, query.outcome_scale, query.person_time, query.time_unit
    key = codec.encode((query.columns, query.rows, query.pair, model, units))

    def read() -> ModelRows:
        # The last step holds on to its model's rows.
        sample.forget(_purpose(sample, "step", query.rows.subgroup))
        return _read(sample, query, fewest)

    purpose = _purpose(sample, "model", query.rows.subgroup, query.pair is None)
    return sample.remember_last(purpose, key, read)


def fitted(sample: Sample, query: queries.ModelQuery, fewest: int) -> tuple[ModelRows, Family]:
    model = model_rows(sample, query, fewest)
    # What is kept holds the rows, so no others can take their id.
    key = id(model), query.coefficients.tobytes()
    purpose = _purpose(sample, "step", query.rows.subgroup)
    return sample.remember_last(purpose, key, lambda: (model, model.at(query.coefficients[:, 0])))


def _read(sample: Sample, query: queries.ModelQuery, fewest: int) -> ModelRows:
    complete, family = complete_rows(sample, query, fewest), FAMILIES[query.family]
    y, origin = _outcome(sample, query, complete), 0.0
    if family.is_least_squares:
        origin = y[0] if query.site_intercepts else query.outcome_centre
        y = standardised(y, origin, query.outcome_scale)
    elif family.is_count:
        y = y / query.outcome_scale
    # The site's intercept absorbs a shift, and about one of its own values no digits are lost.
    terms = [
        term._replace(centre=complete.values[term.column][0])
        if query.site_intercepts and term.code == queries.NUMBER
        else term
        for term in query.rows.terms
    ]
    x, of_rows = np.ones((len(y), query.n_slopes)), Terms(terms, complete.values)
    for block in row_blocks(*x.shape):
        x[block, : len(terms)] = of_rows.at(block)
    time = _person_time(sample, query, complete)
    offset = 0.0 if query.person_time is None else np.log(time / query.time_unit)
    risk_sets = (
        RiskSets(*complete.follow_up[:3]) if complete.follow_up and family.has_baseline else None
    )
    weights = complete.weights / query.rows.weight_unit
    rows = Observations(x, y, weights, query.site_intercepts, offset, risk_sets)
    clusters = np.zeros(len(y), np.int64) if query.one_cluster else complete.clusters
    if sample.matched_sets is not None:
        clusters = np.unique(sample.matched_sets[complete.kept], return_inverse=True)[1]
        rows = rows._replace(matched_sets=clusters)
    codes, population = complete.values[terms[0].column], weights
    if query.pair:
        family, rows = Logistic, propensity.of_pair(rows, query, codes, *query.pair[:2])
    elif query.rows.propensity:
        factors, belonging = propensity.weights_of(rows, query, codes)
        rows, population = rows._replace(weights=weights * factors), weights * belonging
    return ModelRows(family, rows, complete, clusters, origin, time, weights, population)


def _numbers(sample: Sample, complete: Complete, column: int) -> Reals:
    numbers = queries.level_numbers(sample.schema.columns[column].levels)
    values = complete.values[column]
    return np.array(numbers)[values.astype(int)] if numbers else values


def _outcome(sample: Sample, query: queries.ModelQuery, complete: Complete) -> Reals:
    family, codes = FAMILIES[query.family], complete.values[query.outcome]
    if complete.follow_up:
        return complete.follow_up.event.astype(float)
    if family.has_thresholds:
        return np.searchsorted(query.thresholds, codes, "right").astype(float)
    y = (
        codes
        if family.gives_risks or family.is_matched
        else _numbers(sample, complete, query.outcome)
    )
    if family.is_count and y.min() < 0:
        raise SchemaError(
            f"column {sample.schema.names[query.outcome]!r} has negative values, so it is no "
            'count. Mend them, or use family="linear".'
        )
    return y


def _person_time(sample: Sample, query: queries.ModelQuery, complete: Complete) -> Reals:
    column, time = query.person_time, np.ones(len(complete.weights))
    if complete.follow_up:
        start, stop, *_ = complete.follow_up
        time = stop if start is None else stop - start
    elif column is not None:
        time = _numbers(sample, complete, column)
    if column is not None and time.min() <= 0:
        raise SchemaError(
            f"column {sample.schema.names[column]!r} has person-time of zero or less. Mend those "
            "cells, or make them missing."
        )
    return time
