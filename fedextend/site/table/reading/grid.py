"""Finds the table in a grid of text: below any title, between any blank rows and columns."""

import itertools
import re
import statistics

import pandas as pd

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import SchemaError
from fedextend.protocol.spelling import number_in, tidy
from fedextend.site.table.reading.numbers import is_missing_word

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean)\b.*", re.I)
_SAVED_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?")
_QUESTION = re.compile(r"\?|\S \S++ \S++ \S")
_UNNAMED = "{} has values but no name. Name or delete it."
# Qualtrics puts the questions below the header, and then a row that starts like this.
_SURVEY_MARKS = ('{"ImportId"', "{'ImportId'")

Rows = list[list[str]]


def find_header(head: Rows, notes: list[Caveat]) -> tuple[int, int, list[str]]:
    """From a file's first rows: the numbers of the header's first and last row, and its names."""
    filled = [(number, row) for number, row in enumerate(head, 1) if "".join(row).strip()]
    if not filled:
        raise SchemaError("its file is empty. Give it a header and rows, or leave the site out.")
    start = _header_position([row for _, row in filled])
    if start:
        notes.append(catalogue.READING(f"skipped {start} line(s) above the header"))
    (first, header), *below = filled[start:]
    last = next((n for n, row in below[:2] if row[0].startswith(_SURVEY_MARKS)), first)
    if last > first:
        notes.append(
            catalogue.NOTE(f"read without the survey tool's {last - first} extra header row(s)")
        )
    numbered = {number: row for number, row in below if number > last and row != header}
    body = list(numbered.values())
    names = [tidy(cell) for cell in header]
    if _has_row_names(body, len(names)):
        names.insert(0, "")
    # Column names leave the site, so a row of values must never be taken for them.
    if _is_data(names, body):
        raise SchemaError("its first row looks like data. Add a header row of column names.")
    rows = [row for row in body if len(row) == len(body[0])]
    if len(rows) > 1 and _is_units(rows[0], rows[1:]):
        raise SchemaError(
            f"row {min(numbered)} looks like units, questions or a header. Delete it."
        )
    return first, last, names


def is_count(names: list[str]) -> bool:
    """Whether the header is 0, 1, 2… or 1, 2, 3…, which a row of data can equal."""
    return all(name.isdecimal() and int(name) <= max(len(names), 20) for name in names)


def fitted(
    names: list[str], widths: pd.Series, filled: pd.Series, body: bytes, notes: list[Caveat]
) -> tuple[list[str], pd.Index]:
    """The table's names and rows. `filled` is `widths` less the empty cells that end a row."""
    named = max((position for position, name in enumerate(names, 1) if name), default=0)
    if len(names) > 1 and len(widths) and widths.iat[-1] == 1:
        lines = zip(widths[::-1], filter(None, body.split(b"\n")[::-1]), strict=False)
        notes_below = (width == 1 and not _is_number(line.decode()) for width, line in lines)
        if below := sum(itertools.takewhile(bool, notes_below)):
            notes.append(catalogue.READING(f"skipped {below} line(s) below the table"))
            widths, filled = widths.iloc[:-below], filled.iloc[:-below]
    odd = (widths < named) | (filled > len(names))
    if odd.any():
        raise SchemaError(
            f"row {odd.idxmax()} has {widths[odd.idxmax()]} cells and the header has {len(names)}. "
            "Mend the row, and quote any cell that holds the separator."
        )
    odd = filled > named
    if odd.any():
        raise SchemaError(_UNNAMED.format(f"column {filled[odd.idxmax()]}, at row {odd.idxmax()},"))
    return names[:named], widths.index


def refuse_total(cells: pd.DataFrame) -> None:
    """Stop at a last row that starts with "Total" or the like, or that is one remark."""
    if len(cells) < 2:
        return
    row = cells.iloc[-1].loc[_has_content]
    for column, cell in row.head(1).items():
        text = str(cell).strip()
        is_remark = cells.shape[1] > 2 and len(row) == 1 and " " in text
        if (is_remark or _TOTAL.fullmatch(text)) and (cells[column] == cell).sum() == 1:
            raise SchemaError(f"row {row.name} looks like a total or a footnote. Delete it.")


def without_unnamed(frame: pd.DataFrame, notes: list[Caveat]) -> pd.DataFrame:
    """Drop blank columns that have no name, and a saved index."""
    kept: list[int] = []
    for position, name in enumerate(frame.columns):
        if not _SAVED_INDEX.fullmatch(str(name).strip()):
            kept.append(position)
            continue
        cells = frame.iloc[:, position]
        if not _has_content(cells).any():
            continue
        if kept or (not cells.is_unique and cells.nunique() * 20 <= len(cells)):
            raise SchemaError(_UNNAMED.format(f"column {position + 1}"))
        notes.append(catalogue.READING("left out an unnamed first column as a saved index"))
    return frame if len(kept) == frame.shape[1] else frame.iloc[:, kept]


def _has_content(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "biuf":
        return cells.notna()
    return cells.notna() & (cells.astype(str).str.strip() != "")


def _header_position(rows: Rows) -> int:
    """The first row that is about as full as the rows of the table."""
    fullness = [len(list(filter(str.strip, row))) for row in rows]
    usual = max(statistics.multimode(fullness))
    width = statistics.mode(map(len, rows))
    for position, row in enumerate(rows):
        # Only a saved index, at the left, may go without a name.
        lacks_first = not row[0].strip() or len(row) == width - 1 > 1
        is_comment = row[0].startswith("#") and len(row) != width
        if fullness[position] >= usual - lacks_first and not is_comment:
            below = rows[position + 1 :][:50]
            # A row that is one cell short is a title, if a full header follows it.
            is_short = len(row) == width - 1 and all(len(other) == width for other in below)
            if not (is_short and _is_header(below[0] if below else row, rows)):
                return position
    return 0


def _is_header(row: list[str], rows: Rows) -> bool:
    """Whether a row is all text that no other row repeats in the same column."""
    others = [other for other in rows if other is not row]
    repeated = any(a == b for other in others for a, b in zip(row, other, strict=False))
    return not repeated and not any(map(_is_number, row))


def _has_row_names(rows: Rows, named: int) -> bool:
    """R writes row names with no header cell above them."""
    one_longer = all(len(row) == named + 1 for row in rows) and any(row[-1].strip() for row in rows)
    return one_longer and len({row[0] for row in rows}) == len(rows)


def _is_data(names: list[str], body: Rows) -> bool:
    """Whether most names are numbers, or come again below. 0, 1, 2… are names all the same."""
    named = {column: name for column, name in enumerate(names) if name}
    numbers = {c for c, name in named.items() if _is_number(name)}
    counted = [int(name) for name in named.values() if name.isdecimal()]
    if len(named) - 1 <= len(counted) == len(numbers) > 1 and counted == sorted(set(counted)):
        return False
    columns = itertools.zip_longest(*(map(str.strip, row) for row in body), fillvalue="")
    repeated = {c for c, cells in enumerate(columns) if named.get(c) in cells}
    return 2 * len(numbers | repeated) > len(named)


def _is_units(row: list[str], below: Rows) -> bool:
    """Whether no cell comes again below, and words stand over numbers or a question over levels."""
    columns = zip(row, zip(*below, strict=True), strict=True)
    filled = [(cell, column) for cell, column in columns if not is_missing_word(cell)]
    asked = {cell for cell, _ in filled if _QUESTION.search(cell)}
    if any(c in column or (c.strip()[-1].isdigit() and c not in asked) for c, column in filled):
        return False
    over_levels = all(
        cell in asked and 2 * len(set(column)) <= len(column) for cell, column in filled
    )
    over_numbers = any(2 * sum(map(_is_number, column)) > len(below) for _, column in filled)
    return over_numbers or (over_levels and len(filled) > 1)


def _is_number(cell: str) -> bool:
    return number_in(cell.strip().replace(",", ".")) is not None
