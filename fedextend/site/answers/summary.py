"""The summary at a site: each column's margin, then the cross-products of all their terms."""

import math
from fractions import Fraction

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.errors import PolicyError, SiteError
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed, to_wide
from fedextend.protocol.schema import Schema
from fedextend.runtime import with_one_blas_thread
from fedextend.site.answers.moments import centred
from fedextend.site.answers.registry import answers
from fedextend.site.compute import filling
from fedextend.site.gate import guards, rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import any_columns
from fedextend.site.table.sample import Table

# A site's own mean and spread only set the scale, so they are kept to this many bits.
_SCALE_BITS = 8
# Products about its own means are rounded to between 1/64 and 1/16 of one row's worth.
_WITHIN_BITS = 4
_BLOCK_NUMBERS = 2**22


def _only_in_secure_sums(table: Table, query: queries.Query, seat: Seat) -> None:
    if seat.in_clear and seat.policy.min_cell > 1:
        raise PolicyError(
            "the summary holds every two-way table, small cells included, and would go in the "
            'clear. Use aggregation="masked" or "paillier".',
            "min_cell",
        )


def _has_terms(query: queries.BlockMoments, schema: Schema, n_sites: int) -> bool:
    width = len(query.columns)
    fields = (query.columns, query.terms, query.centres, query.scales)
    if any(field.shape != (width, 1) or not np.isfinite(field).all() for field in fields):
        return False
    matrices = (query.covariance, query.covariance_of_means)
    if {matrix.shape for matrix in matrices} not in ({(0, 0)}, {(width, width)}):
        return False
    if query.means.shape != (len(query.covariance), 1) or not np.isfinite(query.means).all():
        return False
    usable = all(schema.columns[column].kind != "unusable" for column in query.columns[:, 0])
    return usable and bool((query.scales > 0).all() and np.isfinite(matrices).all())


_RULES = (*rules.ON_COLUMNS, _only_in_secure_sums)


@answers(queries.Margins, "summary", (any_columns,), _RULES)
@with_one_blas_thread
def margins(table: Table, query: queries.Margins, seat: Seat) -> Integers:
    found: list[int] = []
    for column in query.columns[:, 0].tolist():
        values = _values(table, column, seat)
        values = values[~np.isnan(values)]
        found += [table.rows, len(values), len(values) > 0]
        if levels := table.schema.levels[column]:
            found += np.bincount(values.astype(int), minlength=levels).tolist()
        else:
            found += [limb for total in rough_sums(values) for limb in to_wide(total)]
    return np.array(found, np.int64)


def _values(table: Table, column: int, seat: Seat) -> Reals:
    """A column with fewer values than an answer may rest on is one that the site lacks."""
    values = table.values(column) if table.is_categorical(column) else table.finite_numbers(column)
    if np.count_nonzero(~np.isnan(values)) < min(seat.policy.fewest_rows, table.rows):
        return np.full(table.rows, np.nan)
    return values


def rough_sums(values: Reals) -> tuple[Fraction, Fraction]:
    if not len(values):
        return Fraction(0), Fraction(0)
    deviations, mean, unit = centred(values)
    variance = Fraction(0)
    if spread := float(deviations.std()):
        step = Fraction(2) ** (math.frexp(spread)[1] - _SCALE_BITS) * Fraction(unit)
        mean = round(mean / step) * step
        variance = (round(Fraction(spread) * Fraction(unit) / step) * step) ** 2
    return len(values) * mean, len(values) * (variance + mean**2)


@answers(queries.BlockMoments, "summary", (any_columns, _has_terms), (*_RULES, guards.sound_scales))
@with_one_blas_thread
def block_moments(table: Table, query: queries.BlockMoments, seat: Seat) -> Integers:
    if query.covariance.size:
        mean, within, overlaps = _expected(table, query, seat)
    else:
        (mean, within), overlaps = _observed(table, query, seat), np.empty(0, np.int64)
    upper = np.triu_indices(len(mean))
    about_zero = within + table.rows * np.outer(mean, mean)
    parts = (table.rows * mean, about_zero[upper], _rounded(within, table.rows)[upper])
    return np.concatenate([[table.rows], *map(to_fixed, parts), overlaps])


def _rounded(within: Reals, rows: int) -> Reals:
    """Totals about zero are those of the pooled rows. These are not, and their fractions would
    tell the sites' shares apart. The step follows the site's own spreads, not the query's scales.
    """
    exponents = np.frexp(np.sqrt(np.maximum(np.diag(within), 0) / rows))[1] - 1
    steps = np.ldexp(1.0, np.add.outer(exponents, exponents).clip(-80) - _WITHIN_BITS)
    return np.rint(within / steps) * steps


def _columns(table: Table, query: queries.BlockMoments, seat: Seat) -> dict[int, Reals]:
    return {c: _values(table, c, seat) for c in np.unique(query.columns).tolist()}


def _terms(
    table: Table, query: queries.BlockMoments, columns: dict[int, Reals], rows: slice
) -> Reals:
    """The terms of some rows as [row, term], NaN where their column has a gap."""
    items = zip(*(getattr(query, field)[:, 0].tolist() for field in query.per_item), strict=True)
    found = []
    for column, term, centre, scale in items:
        values, kind = columns[column][rows], table.schema.columns[column]
        if kind.levels and not kind.ordered:
            values, term = np.where(np.isnan(values), np.nan, values == term), 1
        # In halves, so that the difference of two huge numbers cannot overflow.
        z = (values / 2 - centre / 2) / scale * 2
        if term != 1:
            u = np.tanh(z / 2)
            z = 1.5 * u * u - 0.5 if term == 2 else (2.5 * u * u - 1.5) * u
        found.append(z)
    return np.array(found).T


def _observed(table: Table, query: queries.BlockMoments, seat: Seat) -> tuple[Reals, Reals]:
    columns, width = _columns(table, query, seat), len(query.columns)
    # About the first row, so that a column that is constant here has no scatter at all.
    origin = _terms(table, query, columns, slice(1))[0]
    sums, products = np.zeros(width), np.zeros((width, width))
    step = max(1, _BLOCK_NUMBERS // width)
    for start in range(0, table.rows, step):
        block = _terms(table, query, columns, slice(start, start + step)) - origin
        sums += block.sum(axis=0)
        products += block.T @ block
    if np.isnan(sums).any():
        raise SiteError("it has gaps, and the query does not say how to fill them.")
    return origin + sums / table.rows, products - np.outer(sums, sums) / table.rows


def _expected(
    table: Table, query: queries.BlockMoments, seat: Seat
) -> tuple[Reals, Reals, Integers]:
    def prepare() -> tuple[Flags, filling.Groups | None, Integers]:
        columns = _columns(table, query, seat)
        seen = ~np.isnan(list(columns.values())) * 1.0
        overlaps = (seen @ seen.T)[np.triu_indices(len(seen))].astype(np.int64)
        terms = _terms(table, query, columns, slice(None))
        has = np.asarray(~np.isnan(terms).all(axis=0))
        groups = filling.grouped(terms[:, has], seat.policy.fewest_rows) if has.any() else None
        return has, groups, overlaps

    key = tuple(getattr(query, field).tobytes() for field in query.per_item)
    has, groups, overlaps = table.remember_last("summary", key, prepare)
    if groups is None:
        return np.zeros(len(has)), table.rows * query.covariance, overlaps
    mean, within = filling.expected(groups, query.covariance[np.ix_(has, has)])
    slopes = _slopes(query.covariance, has)
    unexplained = query.covariance - slopes @ query.covariance[has]
    centre = query.means[:, 0]
    mean = centre + _slopes(query.covariance_of_means, has) @ (mean - centre[has])
    return (
        mean,
        slopes @ within @ slopes.T + table.rows * unexplained * np.outer(~has, ~has),
        overlaps,
    )


def _slopes(covariance: Reals, has: Flags) -> Reals:
    """The regression of every term on those that the site has."""
    slopes = np.eye(len(has))[:, has]
    if not has.all():
        precision = filling.precision_of(covariance[np.ix_(has, has)])
        slopes[~has] = covariance[np.ix_(~has, has)] @ precision
    return slopes
