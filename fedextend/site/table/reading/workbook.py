"""Excel's workbooks."""

import csv
import functools
import io
import re
import warnings
import zipfile
from typing import Any

import pandas as pd

from fedextend.errors import SchemaError, listed
from fedextend.site.table.reading import grid
from fedextend.site.table.reading.numbers import needs_decimal_comma

# openpyxl gives these only if it keeps an object for every cell, so they are found in the XML.
_MERGED = re.compile(rb"""mergeCell\s+ref=["'](\w+:\w+)["']\s*(?:/>|></)""")
_FORMULA = re.compile(
    rb"<(?:\w+:)?c( [^>]*+)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*+</[^>]*>)\s*"
    rb"(<(?:\w+:)?(?:v|is)\b[^>]*>\s*([^<]*))?"
)
# What a number format prints as it stands, and its colours and conditions.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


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

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        named = dict(enumerate(visible)) | {sheet.title: sheet for sheet in book.worksheets}
        sheets = [named[chosen]] if chosen in named else visible
        tables = {sheet.title: _cells(sheet) for sheet in sheets}
    filled = [title for title, table in tables.items() if table.notna().any(axis=None)]
    if chosen not in (None, *named) or len(filled) > 1:
        fault = f"{len(filled)} sheets with data" if chosen is None else f"no sheet {chosen!r}"
        raise SchemaError(
            f"its workbook has {fault}. Choose from {listed(filled)} with sheet= (--sheet)."
        )
    if not filled:
        return pd.DataFrame()
    xml = book[filled[0]]._get_source().read()
    _refuse_uncalculated(xml, zipfile.ZipFile(io.BytesIO(content)).read("xl/workbook.xml"))
    return _unmerged(tables[filled[0]], _MERGED.findall(xml))


def _cells(sheet: Any) -> pd.DataFrame:
    """Numbers are on the scale that their format shows, and keep all their digits."""
    percentages, fractions = set(), {}

    def shown(cell: Any) -> Any:
        if type(cell.value) not in (int, float):
            return cell.value
        if scale := _scale(cell.number_format):
            percentages.add(cell.column)
            return float(f"{cell.value * scale:.15g}")
        if 0 < abs(cell.value) < 1:
            fractions[cell.column] = cell
        return cell.value

    sheet.reset_dimensions()
    cells = pd.DataFrame((list(map(shown, row)) for row in sheet.rows), dtype=object)
    for column in percentages & fractions.keys():
        raise SchemaError(
            f"cell {fractions[column].coordinate} of its workbook shows a plain fraction among "
            "percentages or thousands. Give the whole column one number format."
        )
    return cells


@functools.lru_cache
def _scale(number_format: str) -> float | None:
    """100 for a percentage, and 1/1000 for each comma after the digits, unless a K or M says so."""
    code = _LITERAL.sub("", number_format).split(";")[0]
    if "%" in code:
        return 100 ** code.count("%")
    commas = re.search(r"[0#?](,+)(?![,0#?])", code)
    has_unit = re.search(r"[0#?],+[^;\w]*[^\W\d_]", number_format)
    return 0.001 ** len(commas[1]) if commas and not has_unit else None


def _refuse_uncalculated(xml: bytes, workbook_xml: bytes) -> None:
    """A program that writes formulas stores no result, or stores 0 and asks Excel to calculate."""
    placeholder = b"0" if re.search(rb'fullCalcOnLoad="(1|true)"', workbook_xml) else None
    for formula in _FORMULA.finditer(xml):
        attributes, stored, value = formula.groups()
        # The result of a formula may be empty text.
        if value == placeholder or not (value or (stored and b"str" in attributes.lower())):
            cell = b"".join(re.findall(rb'\br="(\w+)"', attributes)).decode()
            raise SchemaError(
                f"cell {cell} of its workbook has a formula with no stored value. Open the "
                "workbook in Excel or LibreOffice, recalculate it and save it."
            )


def _unmerged(table: pd.DataFrame, merged: list[bytes]) -> pd.DataFrame:
    """A merged cell's value holds in each row and each named column that it covers."""
    from openpyxl.utils import range_boundaries

    if not merged:
        return table
    cells, held = table.to_numpy(copy=True), table.notna().to_numpy()
    areas = [range_boundaries(area.decode()) for area in merged]
    for left, top, _, bottom in areas:
        cells[top:bottom, left - 1 : left] = cells[top - 1 : top, left - 1 : left]
    # Cells are also merged only to make a row taller, or a title or a column wider.
    cells[~held.any(axis=1)] = None
    head = [["" if cell is None else str(cell) for cell in row] for row in cells[:200]]
    _, header, names = grid.find_header(head, [])
    for left, top, right, bottom in areas:
        if top > header and held[top - 1 : top].sum() > 1:
            covered = [column for column, name in enumerate(names[left:right], left) if name]
            cells[top - 1 : bottom, covered] = cells[top - 1 : bottom, [left - 1]]
    return pd.DataFrame(cells, dtype=object)
