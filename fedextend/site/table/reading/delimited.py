"""From the bytes of a text file to a table. pandas parses the rows below the header."""

import csv
import functools
import io
import itertools
import re
import string
from collections import Counter
from collections.abc import Callable
from typing import Any

import chardet
import numpy as np
import pandas as pd

from fedextend.arrays import Array
from fedextend.caveats import Caveat, about_file
from fedextend.errors import SchemaError
from fedextend.site.table.reading import grid, numbers

# Gives the cells as text, on demand, since few studies need the spelling of a number.
Written = Callable[[], pd.DataFrame]

_UTF = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS = ["utf-8", "utf-8-sig", *_UTF, "cp1252"]
# In order of preference: a comma inside a cell is far more common than a tab or a semicolon.
_SEPARATORS = ("\t", ";", "|", ",")
_OPEN_QUOTE = "row {} of its file opens a quote that is not closed. Close or remove it."


def decode(content: bytes, encoding: str | None, notes: list[Caveat]) -> str:
    used = encoding
    if used is None:
        # chardet takes a first word such as BMI for the signature of a picture.
        rest = content.lstrip(string.ascii_letters.encode()) if content[:2].isalpha() else content
        found = chardet.detect(rest, max_bytes=len(rest) + 1, include_encodings=_ENCODINGS)
        used = found["encoding"] or "utf-8"
    try:
        text = content.decode(used).rstrip("\x1a\x00")
    except UnicodeError:
        text = "\x00"
    if "\x00" in text:
        raise SchemaError(
            f"its file is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Name its encoding with encoding= (--encoding), or save it as UTF-8."
        )
    if not (encoding or text.isascii() or used.lower().startswith("utf")):
        note = (
            "its file is not UTF-8 and was read as Windows-1252. If that garbles its labels, name "
            "its encoding with encoding= (--encoding)"
        )
        notes.append(about_file(note))
    return text.replace("\ufeff", "")


def read_text(text: str, notes: list[Caveat], separator: str = "") -> tuple[pd.DataFrame, Written]:
    """The table, indexed by the rows' numbers in the file."""
    data = (text if text.endswith("\n") else text + "\n").encode()
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    if not separator and (declared := re.match(rb'"?sep=([\t -~])"?\n', data)):
        separator, data = declared[1].decode(), data[declared.end() - 1 :]
    separator = separator or _find_separator(data)
    data = _trimmed(data) if separator == " " else data
    head, line_ends = _head(data, separator)
    header, last, names = grid.find_header(head, notes)
    lines = list(itertools.islice(io.BytesIO(data), line_ends[last]))
    spellings = [b"".join(lines[line_ends[header - 1] : line_ends[header]])[:-1]]
    spellings += [
        separator.join(form % c for c in head[header - 1]).encode() for form in ("%s", '"%s"')
    ]
    repeatable = set() if grid.counts_columns(names) else set(spellings)
    body = _emptied(data[sum(map(len, lines)) - 1 :], separator, repeatable, notes)
    widths = _widths(body, separator, last, len(names))

    def parse(**settings: Any) -> pd.DataFrame:
        try:
            cells = pd.read_csv(
                io.BytesIO(body),
                sep=separator,
                names=range(max(widths.to_numpy().max(initial=0), len(names))),
                skipinitialspace=True,
                keep_default_na=False,
                low_memory=False,
                **settings,
            )
        except pd.errors.ParserError:
            raise SchemaError(_OPEN_QUOTE.format(widths.index[-1])) from None
        cells.index = widths.index
        return cells

    # A cell beyond the last name must be empty: even NA there shows that its row has slipped.
    named, regular = grid.named_width(names), (widths == len(names)).all()
    gaps = numbers.COMMON_GAPS
    cells = parse(na_values=gaps if regular and names[-1] else dict.fromkeys(range(named), gaps))
    if worded := [column for column, kind in cells.dtypes.items() if kind.kind not in "iuf"]:
        # Among words, a codebook may make a level of NA. So these are read as they stand.
        as_text = parse(dtype=object, na_filter=False, usecols=worded if regular else None)
        cells[worded] = as_text[worded]
    cells = grid.fitted(cells, widths, names, notes)

    @functools.cache
    def written() -> pd.DataFrame:
        as_text = parse(dtype=object, na_filter=False)
        return as_text.iloc[: len(cells), : len(names)].set_axis(names, axis=1)

    return numbers.with_numbers(cells, written, separator, notes), written


def _reader(data: bytes, separator: str) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline="\n")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _head(data: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, fewer if they are wide, and the line at which each ends, after a zero."""
    reader, rows, line_ends, filled, cells = _reader(data, separator), [], [0], 0, 0
    try:
        for row in reader:
            rows.append(row)
            line_ends.append(reader.line_num)
            filled, cells = filled + any(row), cells + len(row)
            if filled >= (200 if cells < 10_000 else 30):
                break
    except csv.Error:
        raise SchemaError(_OPEN_QUOTE.format(len(rows) + 1)) from None
    return rows, line_ends


def _trimmed(data: bytes) -> bytes:
    return b"\n".join(line.strip() for line in data.split(b"\n"))


def _emptied(body: bytes, separator: str, headers: set[bytes], notes: list[Caveat]) -> bytes:
    """Blank rows and repeated headers become empty lines, so that rows keep their numbers."""
    repeats = 0
    # One byte is far quicker to look for, and among numbers a name's is seldom there.
    for header in (own for own in headers if own[:1] in body):
        while (line := b"\n%s\n" % header) in body:
            body, repeats = body.replace(line, b"\n\n"), repeats + body.count(line)
    if repeats:
        notes.append(about_file(f"skipped {repeats} repeated header line(s)"))
    blank = rb'\n(?:[ \t%s]|"[ ]*"|\xc2\xa0)++(?=\n)' % re.escape(separator.encode())
    return re.sub(blank, b"\n", body)


def _widths(body: bytes, separator: str, first: int, named: int) -> pd.Series:
    """The cells of each row that is not empty, by its number. pandas pads short rows in silence."""
    widths: Array
    if b'"' not in body and separator != " ":
        characters = np.frombuffer(body, np.uint8)
        ends = np.flatnonzero(characters == ord("\n"))
        before = np.flatnonzero(characters == ord(separator)).searchsorted(ends)
        widths = (np.diff(before, prepend=0) + 1) * (np.diff(ends, prepend=-1) > 1)
    else:
        counted: list[int] = []
        try:
            for row in _reader(body, separator):
                # A quote that never closes swallows the lines after it, separators and all.
                spanning = (cell for cell in row if "\n" in cell) if "\n" in "".join(row) else ()
                if any(cell.count(separator) >= named - 1 > 0 for cell in spanning):
                    raise csv.Error
                counted.append(len(row))
        except csv.Error:
            raise SchemaError(_OPEN_QUOTE.format(first + len(counted))) from None
        widths = np.array(counted)
    filled = np.flatnonzero(widths)
    return pd.Series(widths[filled], filled + first)


def _find_separator(data: bytes) -> str:
    """The separator that gives the most rows of one width. Spaces are the last resort."""
    sample = data[: 2**21]
    agreement = {separator: _share_of_one_width(sample, separator) for separator in _SEPARATORS}
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] < 0.5 < _share_of_one_width(_trimmed(sample), " "):
        return " "
    return best if agreement[best] else ","


def _share_of_one_width(sample: bytes, separator: str) -> float:
    try:
        rows = (
            list(filter(None, _head(sample, separator)[0])) if separator.encode() in sample else []
        )
    except SchemaError:
        return 0.0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values()) / len(rows) if widths else 0.0
