"""From the bytes of a text file to a table. pandas parses the rows below the header."""

import functools
import io
import re
from collections.abc import Callable
from typing import Any

import chardet
import numpy as np
import pandas as pd

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import SchemaError
from fedextend.site.table.reading import grid, numbers

# Gives the cells as text, on demand, since few studies need the spelling of a number.
Written = Callable[[], pd.DataFrame]

# Free detection misreads short Windows-1252 files.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be",
              "utf-32", "utf-32-le", "utf-32-be", "cp1252"]  # fmt: skip
# In order of preference: a comma inside a cell is far more common than a tab or a semicolon.
_SEPARATORS = (b"\t", b";", b"|", b",")


def decode(content: bytes, encoding: str | None, notes: list[Caveat]) -> str:
    """The text of a file. Raises `UnicodeError` if it is none."""
    used = (
        encoding
        or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)[
            "encoding"
        ]
    )
    # DOS ends a file with Ctrl-Z, and some exports pad theirs with NUL.
    text = content.decode(used).rstrip("\x1a\x00") if used else ""
    if not used or "\x00" in text:
        raise UnicodeError
    if not (encoding or text.isascii() or used.lower().startswith("utf")):
        note = (
            "its file is not UTF-8 and was read as Windows-1252. If that garbles its labels, name "
            "its encoding with encoding= (--encoding)"
        )
        notes.append(catalogue.READING(note))
    return text.replace("\ufeff", "")


def read_text(text: str, notes: list[Caveat], separator: str = "") -> tuple[pd.DataFrame, Written]:
    """The table, indexed by the rows' numbers in the file. Each step is linear in its size."""
    data = f"\n{text}\n".encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not separator and (declared := re.match(rb'\n"?sep=([\t -~])"?\n', data)):
        separator, data = declared[1].decode(), b"\n" + data[declared.end() - 1 :]
    mark = separator.encode() or _find_separator(data[: 2**21])
    data = _trimmed(data, mark)
    head, ends = _head(data, mark)
    header, last, names = grid.find_header(head, notes)
    spellings = {data[ends[header - 1] + 1 : ends[header]]}
    spellings |= {mark.join(f % c.encode() for c in head[header - 1]) for f in (b"%s", b'"%s"')}
    body = _emptied(data[ends[last] :], mark, set() if grid.is_count(names) else spellings, notes)
    widths = filled = _widths(body, mark, last, len(names))
    if not names[-1] or (widths > len(names)).any():
        empty_cells = rb'(?<![%b ])(?<!%b"") *+(?:%b(?: |"")*+)++(\n)' % ((re.escape(mark),) * 3)
        body = _cleared(empty_cells, body, mark)
        filled = _widths(body, mark, last)
    # pandas would pad short rows in silence, and all rows to the widest.
    names, rows = grid.fitted(names, widths, filled, body, notes)

    def parse(**settings: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(body),
            sep=mark.decode(),
            names=range(len(names)),
            nrows=len(rows),
            skipinitialspace=True,
            keep_default_na=False,
            low_memory=False,
            **settings,
        ).set_axis(rows)

    cells = parse(na_values=numbers.COMMON_GAPS)
    worded = [column for column, dtype in cells.dtypes.items() if dtype.kind not in "iuf"]
    if worded:
        # Among words, a codebook may make a level of NA. So these are read as they stand.
        as_text = parse(dtype=object, na_filter=False, usecols=worded if filled is widths else None)
        cells[worded] = as_text[worded]
        grid.refuse_total(cells)
    cells.columns = names
    written = functools.cache(lambda: parse(dtype=object, na_filter=False).set_axis(names, axis=1))
    return numbers.with_numbers(cells, written, mark.decode(), notes), written


def _head(data: bytes, mark: bytes) -> tuple[list[list[str]], list[int]]:
    """The first rows, fewer if they are wide, and the offset at which each ends, after a zero."""
    cell = rb' *+(?:"((?:[^"]++|"")*+)")?([^%b\n]*+)(\n?)(?:(?<!\n).)?' % re.escape(mark)
    rows, row, ends, filled, cells = [], [], [0], 0, 0
    for found in re.compile(cell).finditer(data, 1):
        quoted, rest, line_end = found.groups(b"")
        row.append((quoted.replace(b'""', b'"') + rest).decode())
        if line_end:
            rows.append(row)
            ends.append(found.end() - 1)
            row, filled, cells = [], filled + any(row), cells + len(row)
            if filled >= (200 if cells < 10_000 else 30):
                break
    return rows, ends


def _trimmed(data: bytes, mark: bytes) -> bytes:
    """Where spaces separate the cells, those at the ends of a line separate none."""
    return b"\n".join(map(bytes.strip, data.split(b"\n"))) if mark == b" " else data


def _emptied(body: bytes, mark: bytes, headers: set[bytes], notes: list[Caveat]) -> bytes:
    """Blank rows and repeated headers become empty lines, so that rows keep their numbers."""
    if any(b"\n%s\n" % header in body for header in headers):
        body, repeats = re.subn(
            rb"\n(?:%b)(?=\n)" % b"|".join(map(re.escape, headers)), b"\n", body
        )
        notes.append(catalogue.READING(f"skipped {repeats} repeated header line(s)"))
    return _cleared(rb'(\n)(?:[ \t%b]|"[ ]*"|\xc2\xa0)++(?=\n)' % re.escape(mark), body, mark)


def _cleared(blanks: bytes, body: bytes, mark: bytes) -> bytes:
    """Outside quoted cells, keeps of each match of `blanks` only its group, a line end."""
    quoted = rb'(?<=[\n%b]) *+"(?:[^"]++|"")*+"' % re.escape(mark)
    return (
        re.sub(b"%b|(%b)" % (blanks, quoted), rb"\1\2", body) if re.search(blanks, body) else body
    )


def _widths(body: bytes, mark: bytes, first: int = 0, named: int = 0) -> pd.Series:
    """The cells of each row that is not empty, by its number. With `named`, checks the quotes."""
    before = rb"(?<=[\n%b])%b" % (re.escape(mark), b"" if mark == b" " else b" *+")
    quoted = re.compile(before + rb'"((?:[^"]++|"")*+)(?:"|\Z)')
    bare = quoted.sub(b"q", body) if b'"' in body else body
    if named and bare is not body and bare.count(b"\n") < body.count(b"\n"):
        for cell in quoted.finditer(body):
            if _holds_rows(cell[1], body[cell.end() : cell.end() + 1], mark, named):
                row = first + quoted.sub(b"q", body[: cell.start()]).count(b"\n")
                raise SchemaError(
                    f"row {row} of its file opens a quote that is not closed. Close or remove it. "
                    "If a cell there has several lines that look like rows, join them into one."
                )
    characters = np.frombuffer(re.sub(b" +", b" ", bare) if mark == b" " else bare, np.uint8)
    ends = np.flatnonzero(characters == ord("\n"))
    marks = np.diff(np.flatnonzero(characters == ord(mark)).searchsorted(ends), prepend=0)
    filled = np.flatnonzero(np.diff(ends, prepend=-1) > 1)
    return pd.Series(marks[filled] + 1, filled + first)


def _holds_rows(cell: bytes, follower: bytes, mark: bytes, named: int) -> bool:
    """A quote that never closes swallows the lines after it, separators and all."""
    if b"\n" not in cell:
        return False
    lines = cell.split(b"\n")
    whole = {line.count(mark) + 1 for line in lines[1:-1] if line} == {named}
    in_step = cell.count(mark) == (named - 1) * (len(lines) - 1)
    return follower not in (mark, b"\n", b" ") or (named > 1 and (whole or in_step))


def _find_separator(sample: bytes) -> bytes:
    """The separator that gives the most rows of one width. Spaces are the last resort."""
    lines = b"\n".join(sample.split(b"\n", 999)[:999])

    def agreement(mark: bytes) -> float:
        widths = _widths(_trimmed(lines, mark) + b"\n", mark).to_numpy()[:200]
        return np.bincount(widths)[2:].max(initial=0) / max(len(widths), 1)

    def merit(mark: bytes) -> tuple[bool, int, float]:
        # Under the wrong separator, a quote can swallow the very rows that would disagree.
        quoted = rb'(?<=[\n%b]) *+"(?:[^"]++|"")*+" *+(?![^\n%b])' % ((re.escape(mark),) * 2)
        share = agreement(mark)
        return share > 0.5, -re.sub(quoted, b"", lines).count(b'"'), share

    best = max(filter(agreement, _SEPARATORS), key=merit, default=b",")
    if agreement(best) < 0.5 < agreement(b" "):
        return b" "
    return best
