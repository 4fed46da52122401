"""The files of Stata, SPSS and SAS, from pyreadstat's raw values and formats."""

import re
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import SchemaError
from fedextend.site.table.reading.size import check_size

READERS = {
    "Stata": "dta",
    "SPSS": "sav",
    "SPSS portable": "por",
    "SAS": "sas7bdat",
    "SAS transport": "xport",
}
_DAY = 86_400
_ORIGINS = {"Stata": "1960-01-01", "SPSS": "1582-10-14", "SAS": "1960-01-01"}
# Whole names, since users name formats of their own, such as DTHCAUS. Stata and SPSS have none.
_SAS_MOMENTS = (
    r"(DATETIME|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(DATE|MDY)AMPM|(E|B|IS)8601D[NTXZ]|NLDATM[A-Z]*"
    r"|EURDFDT)[\d.]*$"
)
_SAS_DAYS = (
    r"((H|HEB)?DATE|(WEEK|WORD)DAT[EX]|NLDATE[A-Z]*|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?"
    r"|MONYY|YYMON|YYWEEK[UVW]|JULDAY|JULIAN|(E|B|IS)8601DA|EURDF(D[DEN]|DWN|M[NY]|W[DK]X)|YEAR"
    r"|MONNAME)[\d.]*$"
)
# For each package, its formats of dates, with the seconds in their unit, and their precision.
_DATES = [
    ("Stata", "%-?t[cC](?![Hh][Hh])", 0.001, "s"),
    ("Stata", "%-?(t?d|tb)", _DAY, "D"),
    ("Stata", "%-?tw", 7.024 * _DAY, "D"),
    ("Stata", "%-?tm", 30.437 * _DAY, "D"),
    ("Stata", "%-?tq", 91.311 * _DAY, "D"),
    ("Stata", "%-?th", 182.621 * _DAY, "D"),
    ("SPSS", "DATETIME|YMDHMS", 1, "s"),
    ("SPSS", "[AEJS]?DATE|QYR|MOYR|WKYR", 1, "D"),
    ("SAS", _SAS_MOMENTS, 1, "s"),
    ("SAS", _SAS_DAYS, _DAY, "D"),
]


def read_statistical(
    form: str, stream: BinaryIO, encoding: str | None, notes: list[Caveat]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table and its columns' labels. Declared missing codes are NaN; times are seconds."""
    import pyreadstat

    # Latin-1 keeps each byte, so that Python can decode it: iconv has other names for encodings.
    as_bytes = {"encoding": "ISO-8859-1"} if encoding and READERS[form] != "por" else {}

    def text(value: Any) -> Any:
        recode = as_bytes and isinstance(value, str)
        return value.encode("latin-1").decode(encoding or "") if recode else value

    read = getattr(pyreadstat, f"read_{READERS[form]}")
    _, stated = read(stream, metadataonly=True, **as_bytes)
    check_size(stated.number_rows or 0, stated.number_columns)
    stream.seek(0)
    frame, about = read(stream, disable_datetime_conversion=True, **as_bytes)
    if READERS[form] == "xport":
        stream.seek(0)
        _check_transport(stream.read(), len(frame), sum(about.variable_storage_width.values()))
    columns = {}
    for name, raw in frame.items():
        cells = raw.map(text) if as_bytes and raw.dtype.kind == "O" else raw
        cells = _as_shown(cells, form.split()[0], about.original_variable_types[name] or "")
        if coded := about.variable_value_labels.get(name):
            labels = {text(code): text(label) for code, label in coded.items()}
            ordered = about.variable_measure.get(name) == "ordinal"
            cells = _labelled(cells.rename(text(name)), labels, ordered, notes)
        columns[text(name)] = cells
    titles = {
        text(name): text(title) for name, title in about.column_names_to_labels.items() if title
    }
    return pd.DataFrame(columns), titles


def _as_shown(cells: pd.Series, package: str, shown: str) -> pd.Series:
    """Dates become text, which has no last year."""
    for owner, like, unit, precision in _DATES:
        if owner == package and re.match(like, shown):
            seconds = (cells.fillna(0) * float(unit)).clip(-1e15, 1e15).to_numpy().astype("m8[s]")
            moments = (np.datetime64(_ORIGINS[package]) + seconds).astype(f"M8[{precision}]")
            return pd.Series(moments.astype(str)).where(cells.notna())
    return cells / 1000 if re.match("%-?t[cC]", shown) else cells


def _labelled(cells: pd.Series, labels: dict[Any, str], ordered: bool, notes: list[Caveat]) -> Any:
    held = set(cells.dropna().unique()) - {""}
    if held <= labels.keys():
        codes = sorted(labels, key=lambda code: (isinstance(code, str), code))
        # A scale often names only its ends.
        level_of = {code: labels[code].strip() or str(code).removesuffix(".0") for code in codes}
        return pd.Categorical(cells.map(level_of), list(dict.fromkeys(level_of.values())), ordered)
    if held & labels.keys():
        note = (
            f"column {cells.name!r} has labels for only some of its values, and keeps its codes. "
            "List any that stand for a missing value under 'missing' in a codebook"
        )
        notes.append(catalogue.READING(note))
    return cells


def _check_transport(content: bytes, rows: int, width: int) -> None:
    """The format has lines of 80 bytes, and pads its last with blanks."""
    if (tables := content.count(b"HEADER RECORD*******MEMB")) > 1:
        raise SchemaError(f"its SAS transport file holds {tables} tables. Export the one to use.")
    cells = content[content.index(b"HEADER RECORD*******OBS") + 80 :]
    if len(content) % 80 or cells[rows * width :].strip(b" \0"):
        raise SchemaError("its SAS transport file is cut short. Copy or export it again.")
