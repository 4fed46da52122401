"""The differentially private summary. Nothing here may fail, or refuse, because of a row."""

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.errors import LimitError
from fedextend.limits import MAX_PRIVATE_TERMS
from fedextend.protocol import queries, sensitivity
from fedextend.protocol.schema import Schema
from fedextend.protocol.sensitivity import BINS, GAP, MEAN_SHARE, UNIT
from fedextend.runtime import with_one_blas_thread
from fedextend.secure import noise
from fedextend.site.answers.registry import answers
from fedextend.site.compute import clipping
from fedextend.site.gate import rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import any_columns
from fedextend.site.table.sample import Table


def _has_windows(query: queries.NoisyHistograms, schema: Schema, n_sites: int) -> bool:
    if query.columns.shape[1] != 1 or query.windows.shape[1] != 2:
        return False
    return bool(np.isfinite(query.windows).all() and (np.diff(query.windows) > 0).all())


def _has_terms(query: queries.NoisyMoments, schema: Schema, n_sites: int) -> bool:
    if len(query.columns) > MAX_PRIVATE_TERMS:
        raise LimitError(f"the summary has over {MAX_PRIVATE_TERMS:,} terms. Leave columns out.")
    fields = [getattr(query, field) for field in query.per_item]
    sound = all(field.shape[1] == 1 and np.isfinite(field).all() for field in fields)
    return sound and bool((query.scales > 0).all())


@answers(queries.NoisyHistograms, "noisy", (any_columns, _has_windows), rules.ON_COLUMNS)
def noisy_histograms(table: Table, query: queries.NoisyHistograms, seat: Seat) -> Integers:
    moved = sensitivity.of_histograms(len(query.columns))
    return _with_own_part(histograms(table, query), moved, query.rho, seat)


def histograms(table: Table, query: queries.NoisyHistograms) -> Integers:
    found = []
    for column, window in zip(query.columns[:, 0].tolist(), query.windows, strict=True):
        values, cells = table.values(column), int(table.schema.levels[column])
        places = values
        if not cells:
            cells, low, high = BINS + 2, window[0], window[1]
            with np.errstate(all="ignore"):
                places = np.nan_to_num((values - low) / (high - low) * BINS).clip(0, BINS - 1)
            places = np.where(values < low, BINS, np.where(values > high, BINS + 1, places))
        bins = np.where(np.isnan(values), cells, places).astype(int)
        found.append(np.bincount(bins, minlength=cells + 1))
    return UNIT * np.concatenate(found)


@answers(queries.NoisyMoments, "noisy", (any_columns, _has_terms), rules.ON_COLUMNS)
@with_one_blas_thread
def noisy_moments(table: Table, query: queries.NoisyMoments, seat: Seat) -> Integers:
    rows, is_value = terms_of(table, query), query.terms[:, 0] != GAP
    marks = {column: term for term, column in enumerate(query.columns[:, 0]) if not is_value[term]}
    gap_of = np.array([marks.get(column, -1) for column in query.columns[:, 0]])
    mean, count = clipping.noisy_mean(rows, is_value, gap_of, MEAN_SHARE * query.rho)
    n_values = int(is_value.sum())
    # A gap stays NaN here, and is clipped to zero: the site's own mean.
    products = clipping.products(rows - mean, n_values)
    moved, rho = sensitivity.of_products(n_values), (1 - MEAN_SHARE) * query.rho
    # The mean is private already, so what follows from it needs no more noise.
    between = np.append(mean, np.outer(mean, mean)[np.triu_indices(len(mean))]) * count * UNIT
    rounded = np.rint(between).clip(-(2.0**50), 2.0**50).astype(np.int64)
    return np.concatenate([_with_own_part(products, moved, rho, seat), rounded])


def terms_of(table: Table, query: queries.NoisyMoments) -> Reals:
    """As [row, term], with NaN for the value terms of a gap."""
    found = []
    fields = (getattr(query, field)[:, 0].tolist() for field in query.per_item)
    for column, term, centre, scale in zip(*fields, strict=True):
        values, kind = table.values(column), table.schema.columns[column]
        if term == GAP:
            values = np.isnan(values)
        elif kind.levels and not kind.ordered:
            values = np.where(np.isnan(values), np.nan, values == term)
        with np.errstate(over="ignore"):
            found.append((values - centre) / scale)
    return np.array(found).T


def _with_own_part(vector: Integers, moved: float, rho: float, seat: Seat) -> Integers:
    scale = noise.part_scale(moved, rho, sensitivity.noisy_parts(seat.n_sites))
    # Clipped rather than refused, since a refusal would depend on the rows.
    most = (2**63 - 1) // seat.n_sites
    return noise.with_noise(vector, scale).clip(-most, most)
