"""Regression at a site: what may be asked, and how finely it is answered."""

from fractions import Fraction

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.errors import PolicyError, listed
from fedextend.limits import MAX_INFERRED_LEVELS
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed, to_wide
from fedextend.protocol.schema import Schema
from fedextend.runtime import with_one_blas_thread
from fedextend.site.answers.registry import answers
from fedextend.site.answers.summary import rough_sums
from fedextend.site.compute import regression
from fedextend.site.gate import rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import any_columns
from fedextend.site.table.sample import Table
from fedextend.stats.families import FAMILIES, Family

# Sums are rounded to about this many bits of one row's worth, which keeps six digits of a fit.
_BITS = 22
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


def _enough_rows(table: Table, query: queries.Query, seat: Seat) -> None:
    item, policy = query.columns[0], seat.policy
    rows = int(table.complete_rows(query.columns)[0])
    names = listed(table.schema.names[column] for column in item)
    remedy = "Use fewer variables, or ones with fewer levels and gaps."
    if rows < max(policy.min_rows, 1):
        few = (
            f"fewer than {policy.min_rows} complete rows" if policy.min_rows else "no complete row"
        )
        raise PolicyError(f"columns {names} leave {few}. {remedy}", "min_rows")
    parameters = 1 + np.maximum(table.schema.levels[item[1:]] - 1, 1).sum()
    if policy.max_cells_per_row is not None and parameters > policy.max_cells_per_row * rows:
        raise PolicyError(
            f"a model of {names} has too many parameters for the site's rows. {remedy}",
            "max_cells_per_row",
        )


def _no_counts_in_clear(table: Table, query: queries.Query, seat: Seat) -> None:
    if seat.in_clear and seat.policy.min_cell > 1:
        for column in query.columns[0].tolist():
            if table.is_categorical(column) or table.distinct_values(column) <= MAX_INFERRED_LEVELS:
                raise PolicyError(
                    f"a regression with column {table.schema.names[column]!r} holds its counts, "
                    'and would go in the clear. Use aggregation="masked" or "paillier".',
                    "min_cell",
                )


def _spread_weights(table: Table, query: queries.Regression, seat: Seat) -> None:
    """Steep coefficients could put all the weight on a few chosen rows.

    Any fit leaves a small site fewer effective rows than it has, so gentle ones are let through.
    """
    if not seat.policy.min_rows:
        return
    design, fit = _fitted(table, query)
    if fit.weights.any():
        shares = fit.weights / fit.weights.sum()
        few = 1 / (shares @ shares) < seat.policy.min_rows
    else:
        few = bool(np.isfinite(fit.predictor).all())
    if few and (design.x @ query.coefficients).std() > fit.steep:
        raise PolicyError(
            f"the weights of this step rest on fewer than {seat.policy.min_rows} effective rows, "
            "as when the predictors all but determine the outcome. Drop the strongest predictor, "
            "or leave the site out with without=.",
            "min_rows",
        )


def _offers_regression(table: Table, query: queries.Query, seat: Seat) -> None:
    if not seat.policy.offers("regression"):
        raise PolicyError("it does not offer 'regression'. Ask its steward.", "statistics")


_ON_COLUMNS = (rules.few_levels, _no_counts_in_clear, _enough_rows)
_ON_STEPS = (*_ON_COLUMNS, _spread_weights)
_MODEL = (any_columns, _usable, _is_model)


@answers(queries.CompleteMargins, "regression", (any_columns, _usable), _ON_COLUMNS)
@with_one_blas_thread
def complete_margins(table: Table, query: queries.CompleteMargins, seat: Seat) -> Integers:
    columns = regression.complete_values(table, query)
    found = [table.rows, columns.shape[1]]
    for levels, values in zip(table.schema.levels[query.columns[0]], columns, strict=True):
        if levels:
            found += np.bincount(values.astype(int), minlength=levels).tolist()
        else:
            total, squares = rough_sums(values)
            of_mean = total**2 / Fraction(len(values))
            found += [
                limb for part in (total, of_mean, squares - of_mean) for limb in to_wide(part)
            ]
    return np.array(found, np.int64)


@answers(queries.NewtonStep, "regression", _MODEL, _ON_STEPS)
@with_one_blas_thread
def newton_step(table: Table, query: queries.NewtonStep, seat: Seat) -> Integers:
    _, fit = _fitted(table, query)
    return _triangle(fit.step().bordered(), len(fit.x))


@answers(queries.Sandwich, "regression", _MODEL, _ON_STEPS)
@with_one_blas_thread
def sandwich(table: Table, query: queries.Sandwich, seat: Seat) -> Integers:
    _, fit = _fitted(table, query)
    jumps = query.jumps[: query.exposed]
    meat, risks = regression.sandwich(fit, query.coefficients[:, 0], jumps, query.n_risks)
    units = np.append(fit.x.std(axis=0), 1)
    return np.concatenate([_triangle(meat, len(fit.x)), _rounded(risks, units).ravel()])


@answers(queries.SiteInteraction, "regression", (*_MODEL, _has_exposure), _ON_STEPS)
@with_one_blas_thread
def site_interaction(table: Table, query: queries.SiteInteraction, seat: Seat) -> Integers:
    design, fit = _fitted(table, query)
    rank, *matrices = regression.interaction(design, fit, query.exposed)
    return np.concatenate([[rank], *(_triangle(matrix, len(fit.x)) for matrix in matrices)])


@answers(
    queries.OwnEffects, "per_site", (*_MODEL, _has_exposure), (_offers_regression, *_ON_COLUMNS)
)
@with_one_blas_thread
def own_effects(table: Table, query: queries.OwnEffects, seat: Seat) -> Integers:
    design = regression.design_of(table, query)
    dof, contrasts = regression.own_contrasts(design, query.jumps, query.exposed)
    slots = np.zeros((seat.n_sites, query.item_size(1)), np.int64)
    slots[seat.position] = [len(design.y), dof, *to_fixed(contrasts.ravel())]
    return slots


def _fitted(table: Table, query: queries.Regression) -> tuple[regression.Design, Family]:
    def fit() -> tuple[regression.Design, Family]:
        design = regression.design_of(table, query)
        return design, design.at(query.coefficients[:, 0])

    arrays = (query.columns, query.terms, query.scaling, query.coefficients)
    key = (query.family, query.site_intercepts, *(array.tobytes() for array in arrays))
    return table.remember_last("regression step", key, fit)


def _triangle(matrix: Reals, rows: int) -> Integers:
    units = np.sqrt(np.maximum(np.diag(matrix), 0) / rows)
    return _rounded(matrix, np.outer(units, units))[np.triu_indices(len(matrix))]


def _rounded(sums: Reals, units: Reals) -> Integers:
    """The step follows the site's own `units`, so that no scale in a query can make it finer."""
    steps = np.ldexp(1.0, np.frexp(np.maximum(units, 2.0**-80))[1] - _BITS)
    return to_fixed(np.rint(sums / steps) * steps)
