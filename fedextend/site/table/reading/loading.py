"""From whatever a user gives as a table to one frame, or to one for each site."""

import functools
import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from fedextend.arrays import Array
from fedextend.caveats import Caveat
from fedextend.errors import LimitError, SchemaError, listed
from fedextend.limits import MAX_SITES
from fedextend.protocol.spelling import code_key, name_key
from fedextend.site.table.reading import grid
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.reading.delimited import Written
from fedextend.site.table.reading.files import TableFile, read_file
from fedextend.storage import FilePath

# Labels beside which NA may be North America, Namibia or sodium.
_ABBREVIATION = re.compile(
    r"(?!(NA|Na|NO|No|YES|MALE|TRUE|FALSE|NULL|[IV]+)$)([A-Z]{2,5}|[A-Z][a-z])"
)


class Loaded(NamedTuple):
    frame: pd.DataFrame
    notes: list[Caveat]
    from_file: bool = False
    written: Written | None = None
    # What a statistical file calls its columns.
    titles: Mapping[str, str] = {}
    na_may_be_level: Collection[str] = ()

    def column(self, cells: pd.Series) -> RawColumn:
        written, label = self.written, cells.name
        spelt = None if written is None else lambda: written()[label]
        in_doubt = label in self.na_may_be_level
        return RawColumn(str(label).strip(), cells, self.from_file, spelt, in_doubt)


class ForeignFrame(Protocol):
    """A table of Arrow or Polars."""

    def to_pandas(self) -> pd.DataFrame: ...


TableSource: TypeAlias = pd.DataFrame | ForeignFrame | Array | FilePath | Loaded


def is_one_table(source: object) -> bool:
    is_array = isinstance(source, np.ndarray) and source.ndim < 3
    return (
        is_array
        or isinstance(source, pd.DataFrame | str | os.PathLike)
        or hasattr(source, "to_pandas")
    )


def integer_names(sources: Iterable[TableSource]) -> list[int]:
    frames = (source.frame if isinstance(source, Loaded) else source for source in sources)
    names = (frame.columns.tolist() for frame in frames if isinstance(frame, pd.DataFrame))
    return sorted(
        {int(name) for labels in names for name in labels if pd.api.types.is_integer(name)}
    )


def load(source: Any) -> Loaded:
    if isinstance(source, Loaded):
        return source
    notes: list[Caveat] = []
    if isinstance(source, str | os.PathLike):
        file = source if isinstance(source, TableFile) else TableFile(source)
        try:
            frame, written, titles = read_file(file, notes)
        except (MemoryError, pd.errors.ParserError) as error:
            # pandas gives no other sign that its parser ran out.
            if not isinstance(error, MemoryError) and "out of memory" not in str(error):
                raise
            raise LimitError(
                "it ran out of memory while reading its file. Free some memory, or save the file "
                "with only the columns that the study needs."
            ) from None
        in_doubt = _where_na_may_be_level(frame, written) if written else ()
        return Loaded(grid.without_unnamed(frame, notes), notes, True, written, titles, in_doubt)
    frame = source
    if isinstance(source, np.ndarray) and source.ndim == 2:
        frame = pd.DataFrame(source, columns=[f"X{i + 1}" for i in range(source.shape[1])])
    elif not isinstance(source, pd.DataFrame) and hasattr(source, "to_pandas"):
        frame = source.to_pandas()
        # Polars and Arrow list plain categories as they came, which is no order.
        plain = [name for name in frame.select_dtypes("category") if not frame[name].cat.ordered]
        frame = frame.astype(dict.fromkeys(plain, object)).astype(dict.fromkeys(plain, "category"))
    if not isinstance(frame, pd.DataFrame):
        came = f"{source.ndim}-D array" if isinstance(source, np.ndarray) else type(source).__name__
        raise SchemaError(f"its table is a {came}. Give a DataFrame, a 2-D array or a file path.")
    return Loaded(grid.without_unnamed(frame, notes), notes)


def _where_na_may_be_level(frame: pd.DataFrame, written: Written) -> list[str]:
    """The columns with NA among abbreviations, if the file does not write NA for other gaps."""
    in_doubt = []
    numbers_have_gaps = frame.select_dtypes("number").isna().any(axis=None)
    for name, cells in frame.items():
        labels = set() if cells.dtype.kind in "biuf" else set(cells.unique())
        if not (labels & {"NA", "Na"} and any(map(_ABBREVIATION.fullmatch, labels))):
            continue
        # R writes NA for a missing number, and leaves only text empty.
        if numbers_have_gaps or set(map(len, labels)) == {2}:
            in_doubt.append(name)
    if in_doubt and (written().drop(columns=in_doubt) == "NA").any(axis=None):
        return []
    return in_doubt


def split_by_site(source: TableSource, name: object) -> dict[str, Loaded]:
    """The rows of each value of a column, without that column."""
    pooled = load(source)
    frame, written = pooled.frame, pooled.written
    found = [label for label in frame.columns if name_key(str(label)) == name_key(str(name))]
    found = [label for label in found if len(found) == 1 or label == name]
    if len(found) != 1:
        raise SchemaError(f"site_column must be one of {listed(frame.columns)}; got {name!r}.")
    column = pooled.column(frame[found[0]])
    # As numbers, the sites 3.1 and 3.10 would be one.
    if len(column.as_written.values) > len(column.values):
        column = column.as_written
    if gaps := len(frame) - column.present_rows():
        raise SchemaError(f"{gaps:,} row(s) have no site in column {name!r}. Fill or delete them.")
    if not 0 < len(column.values) <= MAX_SITES:
        raise LimitError(f"column {name!r} must name 1 to {MAX_SITES:,} sites.")
    # North and north are one site, as they would be one level.
    site_for = {code_key(label): str(label) for label in reversed(column.used_labels())}
    sites = np.array([site_for[code_key(label)] for label in column.labels], object)[column.codes]
    rest = frame.drop(columns=found)

    def part(rows: Array) -> Loaded:
        spelt = None if written is None else functools.cache(lambda: written().iloc[rows])
        return pooled._replace(frame=rest.iloc[rows], written=spelt)

    return {site: part(rows) for site, rows in sorted(rest.groupby(sites).indices.items())}
