"""Reads numbers as people write them: decimal commas, grouped thousands, signs and units."""

import re
import string
from collections.abc import Callable
from itertools import takewhile

import numpy as np
import pandas as pd

from fedextend import catalogue
from fedextend.arrays import Array, Reals
from fedextend.caveats import Caveat
from fedextend.errors import SchemaError
from fedextend.protocol.spelling import number_in, tidy

# "None" is left out on purpose: in medical data it is an ordinary level.
COMMON_GAPS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "\\N", ".", "?"]
_EXCEL_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
                 "#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!"]  # fmt: skip
_STATA_GAPS = [f".{letter}" for letter in string.ascii_lowercase + "_"]
_MISSING_WORDS = frozenset(map(str.casefold, ["n.a.", *COMMON_GAPS, *_EXCEL_ERRORS, *_STATA_GAPS]))
# The numbers that customarily stand for a missing value. A site's hints name no other value.
MISSING_CODES = [-9999, -999, -888, -99, -88, -77, -9, -8, -7, -1, 0, 9, 77, 88, 97, 98, 99, 99.9,
                 777, 888, 997, 998, 999, 999.9, 9998, 9999, 99999, 999999]  # fmt: skip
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
# Most distinct cells look like this, and are read far sooner for knowing it.
_PLAIN_DECIMAL = re.compile(r"-?\d+[.,](?:\d{4,}|\d\d?)", re.A)
_POINT, _COMMA = -1, 1

# A cell's number under a decimal point and under a decimal comma: None if it is none, and NaN if
# the cell is missing.
Pair = tuple[float | None, float | None]
NO_NUMBER: Pair = None, None


class Readings:
    """A column's distinct texts, read under each decimal mark. `codes` gives each row's text."""

    def __init__(self, codes: Array, texts: Array, pairs: list[Pair]) -> None:
        self.codes, self.texts = codes, texts
        self.point: Reals
        self.comma: Reals
        self.point, self.comma = np.array(pairs, float).T
        # The texts, such as 1,234, that are a different number under each mark.
        self.doubtful = (self.point < self.comma) | (self.point > self.comma)
        # For each row, the only mark under which its cell is a number, or 0.
        self.leanings = (np.isnan(self.point).astype(np.int32) - np.isnan(self.comma))[codes]
        # By how many rows the comma is ahead.
        self.lead = int(self.leanings.sum())

    def numbers(self, name: object, lead_in_file: int, margin: int, trusts_point: bool) -> Reals:
        """The number of each text. This is the one place that settles a doubtful mark.

        The column's other cells decide, or else the file's. A lead of `margin` or less overturns
        nothing, and leaves the mark in doubt. With no lead at all, a comma stays in doubt, and a
        point is decimal if `trusts_point`.
        """
        mark = _POINT
        for lead in filter(None, (lead_in_file, self.lead)):
            mark = np.sign(lead) if abs(lead) > margin or np.sign(lead) == mark else 0
        is_plain = trusts_point and "," not in "".join(self.texts[self.doubtful])
        if self.doubtful.any() and not (mark and (self.lead or lead_in_file or is_plain)):
            raise SchemaError(
                f"in column {name!r}, data row {self.doubtful[self.codes].argmax() + 1}, the mark "
                "before three digits could be a decimal mark or a thousands separator. Save the "
                "file with decimal points, commas between cells and no grouping."
            )
        by_comma = np.isnan(self.point) | (self.doubtful & (mark == _COMMA))
        return np.where(by_comma, self.comma, self.point)


def is_missing_word(text: str) -> bool:
    return tidy(text).casefold() in _MISSING_WORDS


def both_readings(text: str) -> Pair:
    if _PLAIN_DECIMAL.fullmatch(text):
        return (None, float(text.replace(",", "."))) if "," in text else (float(text), None)
    plain = _plain(text)
    return _number(plain, "."), _number(plain, ",")


def needs_decimal_comma(text: str) -> bool:
    return "," in text and [number is None for number in both_readings(text)] == [True, False]


def with_numbers(
    table: pd.DataFrame, written: Callable[[], pd.DataFrame], separator: str, notes: list[Caveat]
) -> pd.DataFrame:
    """Turn each column of text that holds only numbers into floats, in place."""
    kinds = np.array([dtype.kind for dtype in table.dtypes])
    found = _numeric_columns(table, kinds == "O")
    has_commas = any(
        each.lead > 0 or (not each.lead and each.doubtful.any()) for each in found.values()
    )
    if "f" in kinds and (separator == ";" or has_commas):
        # Here a point that pandas took for a decimal mark may group thousands.
        found |= _numeric_columns(written(), kinds == "f")
    marks = {np.sign(readings.lead) for readings in found.values()}
    if _COMMA in marks:
        notes.append(catalogue.NOTE("read with decimal commas"))
    for position, readings in sorted(found.items()):
        # Columns with different marks cancel, and semicolons hint at decimal commas.
        numbers = readings.numbers(table.columns[position], sum(marks), 0, separator != ";")
        table.isetitem(position, numbers[readings.codes])
    return table


def _numeric_columns(table: pd.DataFrame, among: Array) -> dict[int, Readings]:
    """By position, the flagged columns whose cells are all numbers under one and the same mark."""
    found = {}
    for position in np.flatnonzero(among).tolist():
        codes, texts = pd.factorize(table.iloc[:, position].to_numpy())
        pairs = list(takewhile(lambda pair: pair != NO_NUMBER, map(both_readings, texts)))
        if len(pairs) == len(texts) and any(map(_plain, texts)):
            readings = Readings(codes, texts, pairs)
            if np.ptp(readings.leanings) < _COMMA - _POINT:
                found[position] = readings
    return found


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


def _number(text: str, mark: str) -> float | None:
    if _STYLES[mark].fullmatch(text) or text.lstrip("+-").isalpha():
        return number_in(text.translate(_TO_PYTHON[mark])) if text else np.nan
    return None
