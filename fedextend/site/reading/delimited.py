"""From the bytes of a text file to rows of cells."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from fedextend.errors import SchemaError

# In order of preference: a comma inside a cell is far more common than a tab or a semicolon.
_SEPARATORS = ("\t", ";", "|", ",")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE_ROWS = 200


def decode(content: bytes, notes: list[str]) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252."""
    head = content[:4096]
    encodings = [encoding for mark, encoding in _MARKS if content.startswith(mark)][:1]
    if not encodings and head.count(0) > len(head) // 8:
        encodings = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    for encoding in encodings or ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding).rstrip("\x1a\x00")
        except UnicodeDecodeError:
            continue
        if "\x00" not in text:
            if encoding == "cp1252":
                notes.append("read as Windows-1252")
            return text
    raise SchemaError("its file is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def split(text: str) -> tuple[list[list[str]], str]:
    """The rows of the text, and the separator between their cells."""
    if declared := re.match(r'"?sep=(.)"?[\r\n]', text):
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = _find_separator(text)
    reader = _reader(text, separator)
    rows: list[list[str]] = []
    try:
        rows.extend(reader)
    except csv.Error:
        raise SchemaError(_unclosed_quote(len(rows) + 1)) from None
    # A quote that never closes swallows the lines after it, separators and all.
    if '"' in text:
        width = max(map(len, rows[:_SAMPLE_ROWS]))
        for number, row in enumerate(rows, 1):
            spanning = (cell for cell in row if "\n" in cell or "\r" in cell)
            if any(cell.count(separator) >= width - 1 > 0 for cell in spanning):
                raise SchemaError(_unclosed_quote(number))
    return rows, separator


def _unclosed_quote(row: int) -> str:
    return f"row {row} of its file opens a quote that is not closed. Close or remove it."


def _reader(text: str, separator: str) -> Iterator[list[str]]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_separator(text: str) -> str:
    """The separator that gives the most rows of one width. Spaces are the last resort."""
    sample = text[: 2**21]
    agreement = {separator: _share_of_one_width(sample, separator) for separator in _SEPARATORS}
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] < 0.5 and _share_of_one_width(sample, " ") > max(agreement[best], 0.5):
        return " "
    return best if agreement[best] else ","


def _share_of_one_width(text: str, separator: str) -> float:
    try:
        rows = list(itertools.islice(filter(None, _reader(text, separator)), _SAMPLE_ROWS))
    except csv.Error:
        return 0.0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values()) / len(rows) if widths else 0.0
