"""Opens a site's file, whatever its container. No error names a path or a value."""

import gzip
import io
import os
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from fedextend.caveats import Caveat
from fedextend.errors import FedExtendError, OptionError, SchemaError
from fedextend.site.table.reading import arrow, delimited, statistical, workbook
from fedextend.storage import FilePath

_READ = {
    "Excel or zip": rb"PK\x03\x04",
    "Parquet": rb"PAR1[^\0]*\0",
    "Feather": rb"ARROW1\0|FEA1\0",
    "Stata": rb"<stata_dta>|[f-s][\x00-\x02]\x01\x00",
    "SPSS": rb"\$FL[23]",
    "SPSS portable": rb"(?s).{40,200}ASCII SPSS PORT FILE|.{456,470}SPSSPORT",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_REFUSED = {
    "an old or encrypted Excel file": rb"\xd0\xcf\x11\xe0",
    "a SAS CPORT file": rb"\*\*COMPRESSED\*\*",
    "R data": rb"RD[ABX]\d\n|X\n\0\0\0",
    "an SQLite database": rb"SQLite format 3\0",
    "HDF5": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a pickle": rb"\x80[\x02-\x05]",
    "a PDF": rb"%PDF-",
    "a picture": rb"\x89PNG|\xff\xd8\xff",
    "a bzip2, xz, Zstandard, 7z or RAR archive": rb"BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd|7z\xbc|Rar!\x1a",
    "JSON": rb'(\xef\xbb\xbf)?\s*(\[\s*[\[{]|\{\s*")',
    "HTML or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)",
}
_ZIPPED_DOCUMENTS = {
    "content.xml": "an OpenDocument file",
    "word/document.xml": "a Word document",
    "xl/workbook.bin": "a binary Excel workbook",
}
_NOT_READ = "its file is {}, which is not read. Save the table as CSV or .xlsx."
_HEAD_BYTES = 2**16

# The table, its cells as text if it had any, and the columns' labels.
Read = tuple[pd.DataFrame, delimited.Written | None, dict[str, str]]


@dataclass(frozen=True)
class TableFile:
    """A path that carries how its file is to be read."""

    path: FilePath
    encoding: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        try:
            b"\0".decode("utf-8" if self.encoding is None else self.encoding, "ignore")
        except (LookupError, TypeError):
            raise OptionError(
                f"encoding {self.encoding!r} is unknown. Give one like 'cp1251'."
            ) from None

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def read_file(file: TableFile, notes: list[Caveat]) -> Read:
    """The form is told by the content. Adds to `notes`."""
    try:
        with Path(file).expanduser().open("rb") as opened:
            stream: BinaryIO = opened if opened.seekable() else io.BytesIO(opened.read())
            if _head(stream).startswith(b"\x1f\x8b"):
                stream = io.BytesIO(gzip.decompress(stream.read()))
            return _read(stream, file, notes)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise SchemaError("its gzip file is damaged or cut short. Export it again.") from None
    except OSError as error:
        raise SchemaError(f"its file cannot be read ({error.strerror}). Check the path.") from None


def _read(stream: BinaryIO, file: TableFile, notes: list[Caveat]) -> Read:
    form = _form_of(stream, _READ)
    try:
        if form == "Excel or zip":
            stream = io.BytesIO(_unzipped(stream.read()))
            form = _form_of(stream, _READ)
        if form in statistical.READERS:
            frame, titles = statistical.read_statistical(form, stream, file.encoding, notes)
            return frame, None, titles
        if form in arrow.READERS:
            return arrow.read_arrow(form, stream), None, {}
        if refused := _form_of(stream, _REFUSED):
            raise SchemaError(_NOT_READ.format(refused))
        if form:
            text = workbook.sheet_as_text(stream.read(), file.sheet)
        else:
            text = delimited.decode(stream.read(), file.encoding, notes)
    except (FedExtendError, MemoryError):
        raise
    except ImportError:
        raise SchemaError(f"reading {form} needs the 'files' extra of fedextend.") from None
    except UnicodeError:
        tried = file.encoding or ("UTF-8" if form else "UTF-8, UTF-16 or Windows-1252")
        raise SchemaError(
            f"its text is not in {tried}. Name its encoding with encoding= (--encoding), or use "
            "UTF-8."
        ) from None
    except Exception:
        # The readers raise many types, and their messages can quote cells.
        remedy = "Export it again, or if it is whole, try encoding= (--encoding)"
        raise SchemaError(f"its file is not readable as {form or 'text'}. {remedy}.") from None
    return *delimited.read_text(text, notes, "\t" if form else ""), {}


def _head(stream: BinaryIO) -> bytes:
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    return head


def _form_of(stream: BinaryIO, signatures: dict[str, bytes]) -> str | None:
    head = _head(stream)
    return next((form for form, mark in signatures.items() if re.match(mark, head)), None)


def _unzipped(content: bytes) -> bytes:
    """The one file of an archive. A workbook is left as it is."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", name)]
    for name in sorted(_ZIPPED_DOCUMENTS.keys() & names):
        raise SchemaError(_NOT_READ.format(_ZIPPED_DOCUMENTS[name]))
    if "[Content_Types].xml" in names:
        return content
    if len(names) != 1:
        raise SchemaError(f"its zip archive holds {len(names)} files. Unpack it, and give one.")
    return archive.read(names[0])
