"""A digest by which a site knows its rows again."""

import hashlib

import numpy as np

from fedextend.arrays import Reals
from fedextend.protocol.spelling import alphabetical
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn


def digest_of_rows(raw: RawTable) -> bytes:
    """Changes with any cell, and not with the order of the rows or of the columns.

    State files hold it, so every release must make it alike.
    """
    digest, cells = hashlib.sha256(), []
    for name in alphabetical(raw.columns):
        labels, line = _canonical(raw.columns[name])
        digest.update(repr((name, labels)).encode())
        cells.append(line)
    order = np.lexsort(cells)
    for line in cells:
        digest.update(line[order].astype("<f8").tobytes())
    return digest.digest()


def _canonical(column: RawColumn) -> tuple[list[str], Reals]:
    """Each cell as its number, or as its place among the labels. A missing one is infinite."""
    if column.is_plain:
        return [], np.where(column.lacking(), np.inf, column.row_numbers() + 0.0)
    labels, values = [], column.numbers + 0.0
    if np.isnan(values).any():
        distinct, places = np.unique(list(map(str, column.labels)), return_inverse=True)
        labels, values = distinct.tolist(), places.astype(float)
    return labels, column.by_row(values, np.inf)
