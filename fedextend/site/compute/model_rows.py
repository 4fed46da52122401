"""A site's complete rows, as a regression's query has them read."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.errors import SchemaError
from fedextend.protocol import queries
from fedextend.site.table.sample import Sample, columns_of
from fedextend.stats import curves
from fedextend.stats.families import FAMILIES, Family, Rows
from fedextend.stats.risk_sets import RiskSets


class FollowUp(NamedTuple):
    start: Reals | None
    stop: Reals
    event: Flags


class Complete(NamedTuple):
    """`kept` flags them among the site's rows, of which `eligible` are in the subgroup."""

    kept: Flags
    eligible: int
    # As [column, row]: numbers, the codes of levels, or a survival outcome's times.
    values: Reals
    weights: Reals
    clusters: Integers | None
    follow_up: FollowUp | None

    def flagging(self, chosen: Flags) -> Flags:
        """Some of the complete rows, as flags over all the site's."""
        flags = self.kept.copy()
        flags[flags] = chosen
        return flags


class Design(NamedTuple):
    """The complete rows, standardised. A linear model's outcome is counted from `origin`."""

    family: type[Family]
    rows: Rows
    complete: Complete
    clusters: Integers | None
    origin: float
    person_time: Reals

    def at(self, coefficients: Reals) -> Family:
        return self.family(self.rows, coefficients)

    def with_terms(self, x: Reals) -> "Design":
        return self._replace(rows=self.rows._replace(x=x))


def complete_rows(sample: Sample, query: queries.OnCompleteRows) -> Complete:
    def read() -> Complete:
        item = columns_of(query.columns[0])
        values = np.array([sample.finite_values(column) for column in item])
        eligible = np.full(sample.rows, True)
        if query.subgroup is not None:
            eligible = values[-1] == query.subgroup
        kept, follow_up = eligible & ~np.isnan(values).any(axis=0), None
        if sample.schema.is_survival(item[0]):
            start, values[0], event = sample.follow_up(item[0])
            entry = None if start is None else start[kept]
            follow_up = FollowUp(entry, values[0, kept], event[kept] > 0)
        weights = np.ones(sample.rows) if sample.weights is None else sample.weights
        clusters = None
        if sample.clusters is not None:
            clusters = np.unique(sample.clusters[kept], return_inverse=True)[1]
        return Complete(
            kept, int(eligible.sum()), values[:, kept], weights[kept], clusters, follow_up
        )

    return sample.remember_last(f"rows {query.subgroup}", query.columns.tobytes(), read)


def design_of(sample: Sample, query: queries.Regression) -> Design:
    arrays = (query.columns, query.terms, query.scaling)
    key = (query.family, query.site_intercepts, query.thresholds, query.one_cluster)
    units = (query.person_time, query.time_unit, query.weight_unit)
    return sample.remember_last(
        f"design {query.subgroup}",
        (*key, *units, *(array.tobytes() for array in arrays)),
        lambda: _design(sample, query),
    )


def fitted(sample: Sample, query: queries.Regression) -> tuple[Design, Family]:
    design = design_of(sample, query)
    # What is kept holds the design, so no other can take its id.
    key = id(design), query.coefficients.tobytes()
    return sample.remember_last(
        f"step {query.subgroup}", key, lambda: (design, design.at(query.coefficients[:, 0]))
    )


def standardised(complete: Complete, query: queries.Regression, term: int) -> Reals:
    """The number behind a term, about the study's mean."""
    return _scaled(complete.values[query.terms[term, 0]], *query.scaling[term + 1])


def arms_of(complete: Complete, query: queries.Regression) -> Integers:
    """For each row, 0 or one more than the exposure's term that it has."""
    place, levels = query.terms[0, 0], query.terms[: query.exposed, 1]
    return (complete.values[place, :, None] == levels) @ np.arange(1, query.n_arms)


def _design(sample: Sample, query: queries.Regression) -> Design:
    complete, family = complete_rows(sample, query), FAMILIES[query.family]
    own, follow_up = query.site_intercepts, complete.follow_up
    y, origin = _outcome(sample, query, complete), 0.0
    if family.is_least_squares:
        origin = y[0] if own else query.scaling[0, 0]
        y = _scaled(y, origin, query.scaling[0, 1])
    elif family.is_count:
        y = y / query.scaling[0, 1]
    x = np.ones((len(y), query.n_slopes))
    for term, (place, level) in enumerate(query.terms.tolist()):
        values, (centre, scale) = complete.values[place], query.scaling[term + 1]
        if level >= 0:
            x[:, term] = (values == level) / scale
        else:
            centre = values[0] if own and level == queries.PAD else centre
            x[:, term] = curves.term_of(_scaled(values, centre, scale), -level)
    time = _person_time(sample, query, complete)
    offset = np.log(time / query.time_unit) if query.person_time is not None else 0.0
    risk_sets = RiskSets(*follow_up) if follow_up and family.has_baseline else None
    rows = Rows(x, y, complete.weights / query.weight_unit, own, offset, risk_sets)
    clusters = np.zeros(len(y), np.int64) if query.one_cluster else complete.clusters
    return Design(family, rows, complete, clusters, origin, time)


def _scaled(numbers: Reals, centre: float, scale: float) -> Reals:
    # In halves, so that the difference of two huge numbers cannot overflow.
    return (numbers / 2 - centre / 2) / scale * 2


def _numbers(sample: Sample, query: queries.Regression, complete: Complete, place: int) -> Reals:
    numbers = queries.level_numbers(sample.schema.columns[query.columns[0, place]].levels)
    values = complete.values[place]
    return np.array(numbers)[values.astype(int)] if numbers else values


def _outcome(sample: Sample, query: queries.Regression, complete: Complete) -> Reals:
    family = FAMILIES[query.family]
    if complete.follow_up:
        return complete.follow_up.event.astype(float)
    if family.has_thresholds:
        return np.searchsorted(query.thresholds, complete.values[0], "right").astype(float)
    y = complete.values[0] if family.gives_risks else _numbers(sample, query, complete, 0)
    if family.is_count and y.min() < 0:
        raise SchemaError(
            f"column {sample.named(query.columns[0, :1])} has negative values, so it is no count. "
            'Mend them, or use family="linear".'
        )
    return y


def _person_time(sample: Sample, query: queries.Regression, complete: Complete) -> Reals:
    place = query.person_time
    if follow_up := complete.follow_up:
        time = follow_up.stop - (0 if follow_up.start is None else follow_up.start)
    else:
        time = _numbers(sample, query, complete, place) if place else np.ones(complete.kept.sum())
    if place is not None and time.min() <= 0:
        raise SchemaError(
            f"column {sample.named(query.columns[0, place : place + 1])} has person-time of zero "
            "or less. Mend those cells, or make them missing."
        )
    return time
