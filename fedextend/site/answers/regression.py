"""Regression at a site."""

from fractions import Fraction

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.site.answers.moments import wide
from fedextend.site.answers.registry import answers
from fedextend.site.compute import regression
from fedextend.site.gate.model_rules import ON_MODELS, ON_STEPS, offers_regression
from fedextend.site.gate.rounding import model_sums, model_triangle, rough_sums
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample


@answers(queries.CompleteMargins, "regression", *ON_MODELS)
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


@answers(queries.NewtonStep, "regression", *ON_STEPS)
def newton_step(sample: Sample, query: queries.NewtonStep, seat: Seat) -> Integers:
    _, fit = regression.fitted(sample, query)
    return model_triangle(fit.step().bordered(), len(fit.x))


@answers(queries.Sandwich, "regression", *ON_STEPS)
def sandwich(sample: Sample, query: queries.Sandwich, seat: Seat) -> Integers:
    _, fit = regression.fitted(sample, query)
    jumps = query.jumps[: query.exposed]
    meat, risks = regression.sandwich(fit, query.coefficients[:, 0], jumps, query.n_risks)
    units = np.append(fit.x.std(axis=0), 1)
    return np.concatenate([model_triangle(meat, len(fit.x)), model_sums(risks, units).ravel()])


@answers(queries.SiteInteraction, "regression", *ON_STEPS)
def site_interaction(sample: Sample, query: queries.SiteInteraction, seat: Seat) -> Integers:
    design, fit = regression.fitted(sample, query)
    rank, *matrices = regression.interaction(design, fit, query.exposed)
    return np.concatenate([[rank], *(model_triangle(matrix, len(fit.x)) for matrix in matrices)])


@answers(queries.OwnEffects, "per_site", offers_regression, *ON_MODELS)
def own_effects(sample: Sample, query: queries.OwnEffects, seat: Seat) -> Integers:
    design = regression.design_of(sample, query)
    dof, contrasts = regression.own_contrasts(design, query.jumps, query.exposed)
    slots = np.zeros((seat.n_sites, query.item_size(1)), np.int64)
    slots[seat.position] = [len(design.y), dof, *to_fixed(contrasts.ravel())]
    return slots
