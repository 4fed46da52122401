"""Regression at a site."""

from fractions import Fraction

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.protocol.schema import Schema
from fedextend.site.answers.moments import wide
from fedextend.site.answers.registry import answers
from fedextend.site.answers.validation import any_columns
from fedextend.site.compute import regression
from fedextend.site.gate.model_rules import ON_MODELS, ON_STEPS, offers_regression
from fedextend.site.gate.rounding import model_sums, model_triangle, rough_sums
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample
from fedextend.stats.families import FAMILIES

_MOST_TERMS = 1_000


def _usable(query: queries.Query, schema: Schema, n_sites: int) -> bool:
    item = query.columns[0]
    return all(c != queries.PAD and schema.columns[c].kind != "unusable" for c in item.tolist())


def _is_model(query: queries.Regression, schema: Schema, n_sites: int) -> bool:
    item, width = query.columns[0], len(query.terms)
    shapes = (query.terms.shape, query.scaling.shape, query.coefficients.shape)
    if shapes != ((width, 2), (width + 1, 2), (width + (not query.site_intercepts), 1)):
        return False
    places, chosen = query.terms.T
    if not (0 < width <= _MOST_TERMS and ((places > 0) & (places < len(item))).all()):
        return False
    levels, outcome = schema.levels[item[places]], schema.columns[item[0]].levels
    readable = not outcome or bool(queries.level_numbers(outcome))
    return bool(
        (len(outcome) == 2 if FAMILIES[query.family].gives_risks else readable)
        and np.where(levels, (chosen >= 0) & (chosen < levels), chosen == queries.PAD).all()
        and len(np.unique(query.terms, axis=0)) == width
        and np.isfinite(query.scaling).all()
        and (query.scaling[:, 1] > 0).all()
        and (np.abs(query.coefficients) < 1e30).all()
        and query.exposed in (0, np.count_nonzero(places == places[0]) * query.site_intercepts)
        and (places[: query.exposed] == places[0]).all()
    )


def _has_exposure(query: queries.Regression, schema: Schema, n_sites: int) -> bool:
    return query.exposed > 0


_MODEL = (any_columns, _usable, _is_model)


@answers(queries.CompleteMargins, "regression", (any_columns, _usable), ON_MODELS)
def complete_margins(sample: Sample, query: queries.CompleteMargins, seat: Seat) -> Integers:
    columns = regression.complete_values(sample, query)
    found = [sample.rows, columns.shape[1]]
    for levels, values in zip(sample.schema.levels[query.columns[0]], columns, strict=True):
        if levels:
            found += np.bincount(values.astype(int), minlength=levels).tolist()
        else:
            total, squares = rough_sums(values)
            of_mean = total**2 / Fraction(len(values))
            found += wide([total, of_mean, squares - of_mean])
    return np.array(found, np.int64)


@answers(queries.NewtonStep, "regression", _MODEL, ON_STEPS)
def newton_step(sample: Sample, query: queries.NewtonStep, seat: Seat) -> Integers:
    _, fit = regression.fitted(sample, query)
    return model_triangle(fit.step().bordered(), len(fit.x))


@answers(queries.Sandwich, "regression", _MODEL, ON_STEPS)
def sandwich(sample: Sample, query: queries.Sandwich, seat: Seat) -> Integers:
    _, fit = regression.fitted(sample, query)
    jumps = query.jumps[: query.exposed]
    meat, risks = regression.sandwich(fit, query.coefficients[:, 0], jumps, query.n_risks)
    units = np.append(fit.x.std(axis=0), 1)
    return np.concatenate([model_triangle(meat, len(fit.x)), model_sums(risks, units).ravel()])


@answers(queries.SiteInteraction, "regression", (*_MODEL, _has_exposure), ON_STEPS)
def site_interaction(sample: Sample, query: queries.SiteInteraction, seat: Seat) -> Integers:
    design, fit = regression.fitted(sample, query)
    rank, *matrices = regression.interaction(design, fit, query.exposed)
    return np.concatenate([[rank], *(model_triangle(matrix, len(fit.x)) for matrix in matrices)])


@answers(queries.OwnEffects, "per_site", (*_MODEL, _has_exposure), (offers_regression, *ON_MODELS))
def own_effects(sample: Sample, query: queries.OwnEffects, seat: Seat) -> Integers:
    design = regression.design_of(sample, query)
    dof, contrasts = regression.own_contrasts(design, query.jumps, query.exposed)
    slots = np.zeros((seat.n_sites, query.item_size(1)), np.int64)
    slots[seat.position] = [len(design.y), dof, *to_fixed(contrasts.ravel())]
    return slots
