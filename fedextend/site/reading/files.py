"""Opens a site's file, whatever its container. No error names a path or a value."""

import gzip
import io
import zlib
from pathlib import Path

import pandas as pd

from fedextend.errors import SchemaError
from fedextend.site.reading import delimited, grid, numbers
from fedextend.storage import FilePath


def read_file(path: FilePath, notes: list[str]) -> pd.DataFrame:
    """Read delimited text, gzip, Excel or Parquet, told apart by content. Adds to `notes`."""
    try:
        content = Path(path).expanduser().read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise SchemaError("its gzip file is damaged or cut short. Export it again.") from None
    except OSError as error:
        raise SchemaError(f"its file cannot be read ({error.strerror}). Check the path.") from None
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise SchemaError("its file is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if content.startswith(b"PAR1") and b"\x00" in content:
        return _read_binary("Parquet", content, notes)
    if content.startswith(b"PK\x03\x04"):
        return _read_binary("Excel", content, notes)
    rows, separator = delimited.split(delimited.decode(content, notes))
    table = grid.find_table(rows, notes, ragged=True)
    return numbers.with_numbers(table, separator, notes)


def _read_binary(form: str, content: bytes, notes: list[str]) -> pd.DataFrame:
    try:
        if form == "Parquet":
            return pd.read_parquet(io.BytesIO(content))
        sheets = pd.read_excel(
            io.BytesIO(content), None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
    except ImportError:
        raise SchemaError(f"reading {form} needs the 'files' extra of fedextend.") from None
    except Exception:
        # The readers raise many types, and their messages can quote cells.
        raise SchemaError(f"its file is not readable as {form}. Export it again.") from None
    filled = [sheet for sheet in sheets.values() if not sheet.empty]
    if len(filled) > 1:
        raise SchemaError(f"its workbook has {len(filled)} sheets with data. Keep only one.")
    rows = filled[0].to_numpy().tolist() if filled else []
    return numbers.with_numbers(grid.find_table(rows, notes, ragged=False), ",", notes)
