"""Finds the table in a grid of text: below any title, between any blank rows and columns."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from fedextend.arrays import Array
from fedextend.errors import SchemaError
from fedextend.protocol.spelling import number_in, tidy
from fedextend.site.reading.numbers import is_missing_word

_SAMPLE_ROWS = 200
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean)\b.*", re.I)
_SAVED_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?")

Row = tuple[int, list[str]]


def find_table(rows: list[list[str]], notes: list[str], ragged: bool) -> pd.DataFrame:
    """The cells as text under their header. `ragged` says that rows keep their own lengths."""
    filled = [(number, row) for number, row in enumerate(rows, 1) if "".join(row).strip()]
    if not filled:
        raise SchemaError("its file is empty. Give it a header and rows, or leave the site out.")
    start = _header_position(filled)
    if start:
        notes.append(f"skipped {start} line(s) above the header")
    header = filled[start][1]
    body = [(number, row) for number, row in filled[start + 1 :] if row != header]
    if repeats := len(filled) - start - 1 - len(body):
        notes.append(f"skipped {repeats} repeated header line(s)")
    names = [tidy(cell) for cell in header]
    if _has_row_names(body[:_SAMPLE_ROWS], len(names)):
        names.insert(0, "")
    body = _without_footer(body, names, notes, ragged)
    # Column names leave the site, so a row of values must never be taken for them.
    if _is_data(names, body[:_SAMPLE_ROWS]):
        raise SchemaError("its first row looks like data. Add a header row of column names.")
    cells = np.array([_fitted(row, names) for row in body], dtype=object).reshape(-1, len(names))
    if len(cells) > 1 and _is_units(cells[0], cells[1:_SAMPLE_ROWS]):
        raise SchemaError(f"row {body[0][0]} looks like units or a second header. Delete it.")
    return pd.DataFrame(cells, columns=names, dtype=object)


def without_unnamed(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop blank columns that have no name, and a saved index."""
    kept: list[int] = []
    for position, name in enumerate(frame.columns):
        if not _SAVED_INDEX.fullmatch(str(name).strip()):
            kept.append(position)
            continue
        cells = frame.iloc[:, position]
        if not cells.dropna().astype(str).str.strip().any():
            continue
        if kept:
            raise SchemaError(f"column {position + 1} has values but no name. Name or delete it.")
        if not cells.is_unique and cells.nunique() * 20 <= len(cells):
            raise SchemaError("the first column has values but no name. Name or delete it.")
        notes.append("left out an unnamed first column as a saved index")
    return frame if len(kept) == frame.shape[1] else frame.iloc[:, kept]


def _filled_cells(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header_position(rows: list[Row]) -> int:
    """The first row that is about as full as the rows of the table."""
    fullness = [_filled_cells(row) for _, row in rows[:_SAMPLE_ROWS]]
    usual = max(Counter(fullness).items(), key=lambda item: (item[1], item[0]))[0]
    width = Counter(len(row) for _, row in rows[:_SAMPLE_ROWS]).most_common(1)[0][0]
    for position, (_, row) in enumerate(rows[:_SAMPLE_ROWS]):
        # Only a saved index, at the left, may go without a name.
        lacks_first = not row[0].strip() or len(row) == width - 1 > 1
        is_comment = row[0].startswith("#") and len(row) != width
        if fullness[position] >= usual - lacks_first and not is_comment:
            follower = rows[position + 1][1] if position + 1 < len(rows) else row
            rows_have_names = all(len(other) == width for _, other in rows[position + 1 :][:50])
            if len(row) != width - 1 or not rows_have_names or not _is_header(follower, rows):
                return position
    return 0


def _is_header(row: list[str], rows: list[Row]) -> bool:
    """Whether a row is all text that no other row repeats in the same column."""
    others = [other for _, other in rows[:_SAMPLE_ROWS] if other is not row]
    repeated = any(a == b for other in others for a, b in zip(row, other, strict=False))
    return not repeated and not any(map(_is_number, row))


def _has_row_names(body: list[Row], named: int) -> bool:
    """R writes row names with no header cell above them."""
    rows = [row for _, row in body]
    one_longer = all(len(row) == named + 1 for row in rows) and any(row[-1].strip() for row in rows)
    return one_longer and len({row[0] for row in rows}) == len(rows)


def _is_data(names: list[str], body: list[Row]) -> bool:
    """Whether most names are numbers, or come again below. 0, 1, 2… are names all the same."""
    named = {column: name for column, name in enumerate(names) if name}
    numbers = {c for c, name in named.items() if _is_number(name)}
    counted = [int(name) for name in named.values() if name.isdecimal()]
    if len(named) - 1 <= len(counted) == len(numbers) > 1 and counted == sorted(set(counted)):
        return False
    repeated = {c for _, row in body for c, cell in enumerate(row) if cell.strip() == named.get(c)}
    return 2 * len(numbers | repeated) > len(named)


def _is_units(row: Array, below: Array) -> bool:
    """Whether no cell of the row comes again below, and it has words above columns of numbers."""
    filled = [column for column, cell in enumerate(row) if not is_missing_word(cell)]
    if any(
        row[column] in below[:, column] or row[column].strip()[-1].isdigit() for column in filled
    ):
        return False
    return any(2 * sum(map(_is_number, below[:, column])) > len(below) for column in filled)


def _is_number(cell: str) -> bool:
    return number_in(cell.strip().replace(",", ".")) is not None


def _without_footer(body: list[Row], names: list[str], notes: list[str], ragged: bool) -> list[Row]:
    """Drop closing lines of one cell, and refuse a row of totals."""
    end = len(body)
    while end and len(names) > 1 and ragged and len(body[end - 1][1]) == 1:
        if _is_number(body[end - 1][1][0]):
            break
        end -= 1
    if end < len(body):
        notes.append(f"skipped {len(body) - end} line(s) below the table")
    if end > 1:
        number, row = body[end - 1]
        column, cell = next((i, cell.strip()) for i, cell in enumerate(row) if cell.strip())
        is_new = all(other[column : column + 1] != [row[column]] for _, other in body[: end - 1])
        is_remark = len(names) > 2 and _filled_cells(row) == 1 and " " in cell
        if is_new and (is_remark or _TOTAL.fullmatch(cell)):
            raise SchemaError(f"row {number} looks like a total or a footnote. Delete it.")
    return body[:end]


def _fitted(numbered: Row, names: list[str]) -> list[str]:
    number, row = numbered
    if len(row) == len(names):
        return row
    if "".join(row[len(names) :]).strip() or any(names[len(row) :]):
        raise SchemaError(
            f"row {number} has {len(row)} cells and the header has {len(names)}. "
            "Mend the row, and quote any cell that holds the separator."
        )
    return (row + [""] * len(names))[: len(names)]
