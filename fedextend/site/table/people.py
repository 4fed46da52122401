"""Who the rows belong to. The rules count people, and a person may have many rows."""

from typing import Any

import numpy as np

from fedextend.arrays import Array, Integers
from fedextend.site.table.reading.column import RawColumn


def clusters_of(column: RawColumn) -> Integers:
    """For each row, the number of its cluster from 0. The rows without an ID share the last."""
    # As numbers, the IDs 1.1 and 1.10 would be one.
    column = column.as_written
    codes = np.where(column.by_row(column.blank, True), len(column.values), column.codes)
    return np.unique(codes, return_inverse=True)[1]


def count_people(clusters: Integers | None, among: Any) -> int:
    """Without clusters, each row is a person."""
    return int(np.count_nonzero(among if clusters is None else np.bincount(clusters[among])))


def people_with_each(codes: Array, n_codes: int, clusters: Integers | None) -> Integers:
    """For each code from 0, the people who have it in some row. A negative code is none."""
    held = codes[codes >= 0].astype(np.int64)
    if clusters is not None and len(held):
        held = np.unique(clusters[codes >= 0] * n_codes + held) % n_codes
    return np.bincount(held, minlength=n_codes)


def people_of_values(column: RawColumn, clusters: Integers | None) -> Array:
    if clusters is None:
        return column.rows_of_values
    return people_with_each(column.codes, len(column.values), clusters)
