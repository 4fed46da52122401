"""Reads each cell of a pinned file alone, so that one patient's row never changes another's.

A cell such as 1,234 is the exception, since only other cells can say what its mark is. There a
row can at most stop the site from starting: between any two files that read such a cell
differently lies one that is refused.
"""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedextend.arrays import Array, Reals
from fedextend.errors import SchemaError
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import label_key, tidy, told_by_spelling
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.reading.numbers import both_readings

_POINT, _COMMA = -1, 1
# Most distinct cells look like this, and are read far sooner for knowing it.
_PLAIN = re.compile(r"-?\d+\.(?:\d{4,}|\d\d?)", re.A)


class _Cells(NamedTuple):
    """One column's distinct texts, and their numbers under each decimal mark."""

    codes: Array
    texts: Array
    point: Reals
    comma: Reals
    # Those that stay text: no numbers, or labels that the codebook lists as they stand.
    worded: Array

    def leanings(self) -> Array:
        """For each row, the only decimal mark under which its cell is a number, or 0."""
        return (np.isnan(self.point).astype(np.int32) - np.isnan(self.comma))[self.codes]


def read_alone(written: Mapping[str, pd.Series], columns: Mapping[str, Column]) -> list[RawColumn]:
    found = {name: _cells(written[name], column) for name, column in columns.items()}
    by_row = np.sign(functools.reduce(np.add, (cells.leanings() for cells in found.values())))
    return [_column(own, found[name], int(by_row.sum())) for name, own in columns.items()]


def _cells(written: pd.Series, column: Column) -> _Cells:
    codes, texts = pd.factorize(written.to_numpy(object), use_na_sentinel=False)
    labels = (*column.levels, *dict(column.aliases), *column.missing_labels)
    words = {key for key in map(label_key, labels) if isinstance(key, str)}

    def readings(text: str) -> tuple[float | None, float | None]:
        if _PLAIN.fullmatch(text):
            return float(text), None
        return (None, None) if words and label_key(text) in words else both_readings(text)

    pairs = list(map(readings, texts))
    point, comma = np.array(pairs, float).T
    return _Cells(codes, texts, point, comma, np.array([own == (None, None) for own in pairs]))


def _column(column: Column, cells: _Cells, lead_in_file: int) -> RawColumn:
    numbers = np.where(np.isnan(cells.point), cells.comma, cells.point)
    if (either := (cells.point < cells.comma) | (cells.point > cells.comma)).any():
        lead = int(cells.leanings().sum())
        unsupported = not (lead or lead_in_file) and "," in "".join(cells.texts[either])
        if unsupported or not (mark := _mark(lead, _mark(lead_in_file, _POINT))):
            raise SchemaError(
                f"in column {column.name!r}, data row {either[cells.codes].argmax() + 1}, the mark "
                "before three digits could be a decimal mark or a thousands separator. Save the "
                "file with decimal points and no grouping."
            )
        numbers[either] = (cells.comma if mark == _COMMA else cells.point)[either]
    values: Array = numbers
    if told_by_spelling(column.levels, column.aliases):
        spelt = np.array([tidy(text).replace(",", ".") for text in cells.texts], object)
        is_code = np.array([label_key(text) for text in spelt], object) == numbers
        values = np.where(is_code, spelt, numbers)
    if cells.worded.any():
        values = np.where(cells.worded, cells.texts, values)
    return RawColumn(column.name, pd.Series(values[cells.codes]), from_text=True)


def _mark(lead: int, otherwise: int | None) -> int | None:
    """`lead` is by how many rows the comma is ahead. One row alone overturns nothing."""
    if not lead:
        return otherwise
    mark = _COMMA if lead > 0 else _POINT
    return mark if abs(lead) > 1 or mark == otherwise else None
