"""Workbooks, and the formats whose cells have types. Each library is imported when needed."""

import csv
import io
import re
import warnings
from typing import Any

import pandas as pd

from fedextend.caveats import Caveat, about_file
from fedextend.errors import SchemaError, listed
from fedextend.site.table.reading.numbers import needs_decimal_comma

_READSTAT = {"Stata": "dta", "SPSS": "sav", "SAS": "sas7bdat", "SAS transport": "xport"}


def sheet_as_text(content: bytes, sheet: str | int | None) -> str:
    """A sheet as delimited text, in which a numeric cell can be read in only one way."""
    columns = [cells.tolist() for _, cells in _sheet(content, sheet).items()]
    commas = [any(isinstance(c, str) and needs_decimal_comma(c) for c in own) for own in columns]

    def spelt(cell: Any, comma: bool) -> str:
        if not isinstance(cell, float):
            return "" if cell is None else " ".join(str(cell).split())
        text = str(cell).removesuffix(".0")
        # A fourth decimal says that the mark does not group thousands.
        text += "0" if any(commas) and re.search(r"\.\d{3}$", text) else ""
        return text.replace(".", ",") if comma else text

    text = io.StringIO()
    rows = (map(spelt, row, commas) for row in zip(*columns, strict=True))
    csv.writer(text, delimiter="\t").writerows(rows)
    return text.getvalue()


def _sheet(content: bytes, chosen: str | int | None) -> pd.DataFrame:
    import openpyxl

    def cells(sheet: Any) -> pd.DataFrame:
        sheet.reset_dimensions()
        return pd.DataFrame(map(list, sheet.values), dtype=object)

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        named = dict(enumerate(visible)) | {sheet.title: sheet for sheet in book.worksheets}
        if chosen in named:
            return cells(named[chosen])
        filled = {s.title: own for s in visible if (own := cells(s)).notna().any(axis=None)}
    if chosen is not None or len(filled) > 1:
        fault = f"{len(filled)} sheets with data" if chosen is None else f"no sheet {chosen!r}"
        raise SchemaError(
            f"its workbook has {fault}. Choose from {listed(filled)} with sheet= (--sheet)."
        )
    return next(iter(filled.values()), pd.DataFrame())


def read_typed(
    form: str, content: bytes, encoding: str | None, notes: list[Caveat]
) -> pd.DataFrame:
    if form not in _READSTAT:
        frame = (pd.read_parquet if form == "Parquet" else pd.read_feather)(io.BytesIO(content))
        named = [name for name in frame.index.names if name is not None and name not in frame]
        return frame.reset_index(named) if named else frame
    import pyreadstat

    # It gives every kind of declared missing code as NaN.
    read = getattr(pyreadstat, f"read_{_READSTAT[form]}")
    frame, about = read(io.BytesIO(content), encoding=encoding)
    for name, labels in about.variable_value_labels.items():
        held = set(frame[name].dropna().unique()) - {""}
        if held <= labels.keys():
            levels = dict.fromkeys(labels[code] for code in sorted(labels, key=_numbers_first))
            ordered = about.variable_measure.get(name) == "ordinal"
            frame[name] = pd.Categorical(frame[name].map(labels), list(levels), ordered)
        elif held & labels.keys():
            note = (
                f"column {name!r} has labels for only some of its values, and keeps its codes. "
                "List any that stand for a gap under 'missing' in a codebook"
            )
            notes.append(about_file(note))
    return frame


def _numbers_first(code: object) -> tuple[bool, object]:
    return isinstance(code, str), code
