"""Compares whole rows: within the table, and through a digest with other sites' tables."""

import hashlib
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedextend.arrays import Array, Integers, row_blocks
from fedextend.protocol.oddities import Relation
from fedextend.protocol.spelling import name_key
from fedextend.site.quality.cells import Cells, stand_in

_FEWEST_REPEATS = 10
_SMALLEST_SHARE = 0.02
# Spreads a column's stand-in over all 64 bits.
_GOLDEN = 0x9E3779B97F4A7C15


class Patterns(NamedTuple):
    """The distinct rows over some columns."""

    columns: list[int]
    # Of every row of the table.
    hashes: Array
    # In rising order, with the number of rows that have each.
    distinct: Array
    counts: Integers


def patterns_of(cells: Cells) -> Patterns:
    """Rows are compared without IDs and constants, which a copy may have been given afresh."""
    may_be = (cells.distinct == cells.filled) & (cells.filled > 1)
    may_be &= ~(np.floor(cells.sample[:, :8]) < cells.sample[:, :8]).any(axis=1)
    unique = np.flatnonzero(may_be).tolist()
    identifiers = {column for column in unique if _is_identifier(cells, column)}
    varying = (c for c, raw in enumerate(cells.columns) if raw.is_measured or len(raw.values) > 1)
    return _patterns(cells, [column for column in varying if column not in identifiers])


def table_digest(cells: Cells, patterns: Patterns) -> bytes:
    """The same for any order of rows and columns. Empty if another table could match by chance."""
    if not _is_distinctive(patterns):
        patterns = _patterns(cells, list(range(len(cells.names))))
    if not _is_distinctive(patterns):
        return b""
    digest = hashlib.sha256(patterns.distinct.astype("<u8", copy=False).data)
    digest.update(patterns.counts.astype("<i8", copy=False).data)
    return digest.digest()


def repeats_rows(cells: Cells, patterns: Patterns, relations: Iterable[Relation]) -> bool:
    """Whether more rows repeat than independent draws from any likely distribution would give."""
    repeats = cells.rows - len(patterns.counts)
    if repeats < max(_FEWEST_REPEATS, _SMALLEST_SHARE * cells.rows):
        return False
    return _has_spike(patterns.counts) or _lacks_near_misses(cells, patterns, relations)


def _has_spike(counts: Integers) -> bool:
    """If f[k] patterns are seen k times, independent rows make k! f[k] log-convex in k."""
    roots = np.sqrt(np.bincount(np.minimum(counts, 12), minlength=13))
    # The root of a Poisson count has a standard deviation of a half.
    low, high = np.maximum(roots - 1.5, 0) ** 2, (np.hypot(roots, 1) + 1.5) ** 2
    k = np.arange(2, 11)
    return bool((k * low[k] ** 2 > (k + 1) * high[k - 1] * high[k + 1]).any())


def _lacks_near_misses(cells: Cells, patterns: Patterns, relations: Iterable[Relation]) -> bool:
    """Where rows agree by chance, others agree in all columns but one."""
    # A derived column never differs alone, so it would hide the near misses.
    derived: set[str] = set()
    for relation in relations:
        if relation.kind != "exclusive" and derived.isdisjoint(relation.columns):
            derived.add(relation.columns[0])
    columns = [
        c for c in patterns.columns if cells.distinct[c] > 1 and cells.names[c] not in derived
    ]
    if len(columns) < 2 or cells.entropy[columns].sum() < math.log(cells.rows) + 2:
        return False
    if derived:
        patterns = _patterns(cells, columns)
    # The near misses that are allowed, less a margin for noise.
    room = (np.count_nonzero(patterns.counts > 1) - _FEWEST_REPEATS) / 4
    for column in columns:
        if room < 0:
            break
        rest = np.sort(patterns.hashes - _hashes(cells, [column]))
        room -= len(patterns.counts) - 1 - np.count_nonzero(rest[1:] != rest[:-1])
    return bool(room >= 0)


def _is_identifier(cells: Cells, column: int) -> bool:
    if cells.columns[column].has_fractions:
        return False
    values = np.sort(cells.whole(column))
    return not (values[1:] == values[:-1]).any()


def _is_distinctive(patterns: Patterns) -> bool:
    # Two independent counts near c are equal about once in sqrt(4 pi c) times.
    surprises = np.log(4 * math.pi * patterns.counts) / 2
    return bool(surprises.sum() - surprises.max() >= 12)


def _patterns(cells: Cells, columns: list[int]) -> Patterns:
    hashes = _hashes(cells, columns)
    return Patterns(columns, hashes, *np.unique(hashes, return_counts=True))


def _hashes(cells: Cells, columns: list[int]) -> Array:
    """For each row, a sum over its cells, so that the order of the columns does not matter.

    This only tells rows apart, and hides nothing.
    """
    hashes = np.zeros(cells.rows, np.uint64)
    salts = np.array([stand_in(name_key(cells.names[column])) for column in columns], np.uint64)
    for rows in row_blocks(cells.rows, len(columns)) if columns else ():
        bits = cells.block(columns, rows).view(np.uint64)
        bits += salts[:, None] * np.uint64(_GOLDEN)
        hashes[rows] = pd.util.hash_array(bits).sum(axis=0)
    return hashes
