"""Excel's workbooks."""

import csv
import io
import re
import warnings
from typing import Any

import pandas as pd

from fedextend.errors import SchemaError, listed
from fedextend.site.table.reading.numbers import needs_decimal_comma


def sheet_as_text(content: bytes, sheet: str | int | None) -> str:
    """A sheet as delimited text, in which a numeric cell can be read in only one way."""
    columns = [cells.tolist() for _, cells in _sheet(content, sheet).items()]
    commas = [
        any(isinstance(c, str) and needs_decimal_comma(c) for c in cells) for cells in columns
    ]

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
        tables = {sheet.title: cells(sheet) for sheet in visible}
    filled = {title: table for title, table in tables.items() if table.notna().any(axis=None)}
    if chosen is not None or len(filled) > 1:
        fault = f"{len(filled)} sheets with data" if chosen is None else f"no sheet {chosen!r}"
        raise SchemaError(
            f"its workbook has {fault}. Choose from {listed(filled)} with sheet= (--sheet)."
        )
    return next(iter(filled.values()), pd.DataFrame())
