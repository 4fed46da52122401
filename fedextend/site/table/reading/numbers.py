"""Reads numbers as people write them: decimal commas, grouped thousands, signs and units."""

import re
import string
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedextend import catalogue
from fedextend.arrays import Array
from fedextend.caveats import Caveat
from fedextend.errors import SchemaError
from fedextend.protocol.spelling import number_in, tidy

# "None" is left out on purpose: in medical data it is an ordinary level.
COMMON_GAPS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "\\N", ".", "?"]
_EXCEL_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
_STATA_GAPS = [f".{letter}" for letter in string.ascii_lowercase + "_"]
_MISSING_WORDS = frozenset(map(str.casefold, ["n.a.", *COMMON_GAPS, *_EXCEL_ERRORS, *_STATA_GAPS]))
_DASHES = frozenset(["-", "--", "–", "—"])
_UNIT = re.compile(r"^([+-]?)[$€£] ?| ?[$€£%]$")
_STYLES = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?(?:e[+-]?\d+)?",
        re.I | re.A,
    )
    for mark, group in ((".", ","), (",", "."))
}
_TO_PYTHON = {".": str.maketrans("", "", ",' \u2019"), ",": str.maketrans(",", ".", ".' \u2019")}


class _Readings(NamedTuple):
    """A column's distinct values under each decimal mark, None where one does not parse."""

    codes: Array
    point: Array | None
    comma: Array | None

    def has_commas(self) -> bool:
        if self.point is None or self.comma is None:
            return self.comma is not None
        return not np.array_equal(self.point, self.comma, equal_nan=True)


def is_missing_word(text: str) -> bool:
    return tidy(text).casefold() in _MISSING_WORDS


def both_readings(text: str) -> tuple[float | None, float | None]:
    """A cell's number under a decimal point and under a decimal comma. NaN if it is missing."""
    plain = _plain(text)
    return _number(plain, "."), _number(plain, ",")


def needs_decimal_comma(text: str) -> bool:
    return "," in text and [own is None for own in both_readings(text)] == [True, False]


def with_numbers(
    table: pd.DataFrame, written: Callable[[], pd.DataFrame], separator: str, notes: list[Caveat]
) -> pd.DataFrame:
    """Turn each column of text that holds only numbers into floats, in place."""
    kinds = [kind.kind for kind in table.dtypes]
    columns = {at: table.iloc[:, at].to_numpy() for at, kind in enumerate(kinds) if kind == "O"}
    found = {at: _read_both_ways(cells) for at, cells in columns.items()}
    if "f" in kinds and (separator == ";" or any(r.has_commas() for r in found.values())):
        # Here a point that pandas took for a decimal mark may group thousands.
        for at in (at for at, kind in enumerate(kinds) if kind == "f"):
            columns[at] = written().iloc[:, at].to_numpy()
            found[at] = _read_both_ways(columns[at])
    readings = found.values()
    needs_point = any(r.point is not None and r.comma is None for r in readings)
    needs_comma = any(r.point is None and r.comma is not None for r in readings)
    if needs_comma:
        notes.append(catalogue.NOTE("read with decimal commas"))
    for position, (codes, point, comma) in sorted(found.items()):
        values = comma if point is None else point
        differing = np.zeros(0, bool)
        if point is not None and comma is not None:
            differing = (point != comma) & ~np.isnan(point)
        if differing.any() and needs_comma and not needs_point:
            values = comma
        elif differing.any() and needs_point == needs_comma:
            # Only a point, in a file whose cells are not split by semicolons, can be trusted.
            has_comma = any("," in cell for cell in columns[position])
            if separator == ";" or has_comma:
                raise SchemaError(
                    f"in column {table.columns[position]!r}, data row "
                    f"{differing[codes].argmax() + 1}, the mark before three digits could be a "
                    "decimal mark or a thousands separator. Save the file with decimal points, "
                    "commas between cells and no grouping."
                )
        if values is not None:
            table.isetitem(position, values[codes])
    return table


def _read_both_ways(cells: Array) -> _Readings:
    codes, distinct = pd.factorize(cells)
    texts = [_plain(text) for text in distinct]
    if not any(texts):
        return _Readings(codes, None, None)
    return _Readings(codes, _read(texts, "."), _read(texts, ","))


def _plain(text: str) -> str:
    """A cell without its unit or typographic sign; empty if it is missing."""
    if text.isascii() and text[-1:].isdigit() and text[:1].isdigit():
        return text
    text = tidy(text).replace("−", "-")
    if text.casefold() in _MISSING_WORDS or text in _DASHES:
        return ""
    if text[0] == "(" and text[-1] == ")":
        text = "-" + text[1:-1]
    elif text[-1] == "-" and text[0].isdigit():
        text = "-" + text[:-1]
    return _UNIT.sub(lambda match: match[1] or "", text)


def _read(texts: list[str], mark: str) -> Array | None:
    values = list(takewhile(lambda own: own is not None, (_number(t, mark) for t in texts)))
    return np.array(values) if len(values) == len(texts) else None


def _number(text: str, mark: str) -> float | None:
    if _STYLES[mark].fullmatch(text) or text.lstrip("+-").isalpha():
        return number_in(text.translate(_TO_PYTHON[mark])) if text else np.nan
    return None
