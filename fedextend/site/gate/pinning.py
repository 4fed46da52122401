"""A table under a pinned codebook. The site keeps only what the codebook can express."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd

from fedextend.arrays import Flags
from fedextend.errors import PolicyError, SchemaError, listed
from fedextend.protocol.codebook import OTHER, Entry, columns_in, pinned_column
from fedextend.protocol.schema import Column, Schema
from fedextend.protocol.spelling import name_key
from fedextend.site.gate.policy import Policy
from fedextend.site.quality.designs import repeating_ids
from fedextend.site.table import decoding
from fedextend.site.table.lone_cells import read_alone
from fedextend.site.table.raw_table import RawTable, TableSource
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.reading.loading import load

# A site does not serve unasked if the codebook changes more of a column's values than this.
MOST_MISFITS = 0.03


class Misfits(NamedTuple):
    """The rows of one column that the codebook changed. For the steward alone."""

    column: str
    unread: int
    first_unread: int
    clipped: int
    # All that are not missing.
    values: int
    merged: int = 0

    @property
    def is_serious(self) -> bool:
        return self.unread + self.clipped > MOST_MISFITS * self.values

    def __str__(self) -> str:
        unread = (
            f"{self.unread:,} value(s) that the codebook does not allow are read as missing, the "
            f"first in data row {self.first_unread}"
        )
        clipped = f"{self.clipped:,} value(s) are clipped to the range"
        merged = f"{self.merged:,} value(s) that it does not list are read as {OTHER!r}"
        parts = [unread] * bool(self.unread) + [clipped] * bool(self.clipped)
        parts += [merged] * bool(self.merged)
        share = f" That is {(self.unread + self.clipped) / self.values:.0%} of its values."
        return f"In column {self.column!r}, {'; '.join(parts)}.{share * self.is_serious}"


class Unfit(NamedTuple):
    """Where a codebook does not fit a file."""

    misfits: tuple[Misfits, ...] = ()
    # Of the columns that it leaves out, if it names no cluster.
    repeating_ids: tuple[str, ...] = ()


def pinned_table(source: TableSource, policy: Policy) -> tuple[RawTable, Unfit]:
    """No value can then cause an error, which would tell the analyst of it."""
    keys = None if policy.columns is None else set(map(name_key, policy.columns))
    book = columns_in(policy.codebook or {})
    entries = {name: own for name, own in book.items() if not keys or name_key(name) in keys}
    loaded = load(source)
    raw = RawTable(loaded, entries if keys != set() else ())
    if lacking := [name for name in entries if not raw.find(name)]:
        raise SchemaError(
            f"it lacks column {listed(lacking)} of the pinned codebook. Rename or add it, or list "
            "the columns that the site has under 'columns' in its policy."
        )
    ids = {name: _ids(raw.column(name)) for name, e in entries.items() if e.role == "cluster"}
    columns = {name: pinned_column(name, e) for name, e in entries.items() if name not in ids}
    held = [raw.column(name) for name in columns]
    if text := loaded.written:
        held = read_alone({name: text()[raw.column(name).name] for name in columns}, columns)
    read = {name: _read(own, columns[name]) for name, own in zip(columns, held, strict=True)}
    table = RawTable(pd.DataFrame({name: cells for name, (cells, _) in read.items()} | ids))
    misfits = tuple(own for _, own in read.values() if own.unread or own.clipped or own.merged)
    repeating = () if ids or policy.epsilon else repeating_ids(RawTable(loaded))
    return table, Unfit(misfits, tuple(name for name in repeating if not raw.find(name)))


def _ids(raw: RawColumn) -> pd.Series:
    """As text that no reader takes for a number."""
    own = raw.as_written
    ids = [None if blank else f"#{x}" for x, blank in zip(own.labels, own.blank, strict=True)]
    return pd.Series(np.array([*ids, None], object)[own.codes])


def pinned_reading(schema: Schema, codebook: Mapping[str, Entry]) -> Schema:
    """How to read the pinned table, if `schema` is the codebook's, or a part of it."""
    spelling, roles = {name_key(name): name for name in columns_in(codebook)}, schema.roles
    variables = (own for k, own in enumerate(schema.columns) if not schema.is_survival(k))
    for column in (*variables, *roles.columns):
        name = column.name if column.name in codebook else spelling.get(name_key(column.name))
        if name is None or _meaning(column) != _meaning(pinned_column(name, codebook[name])):
            raise PolicyError(
                f"column {column.name!r} is not read as the site's pinned codebook says. Leave out "
                "codebook=, types=, bins= and missing=, or agree a new plan with the stewards.",
                "codebook",
            )
    for name, entry in codebook.items():
        holder = getattr(roles, entry.role) if entry.role else None
        if entry.role and (holder is None or name_key(holder.name) != name_key(name)):
            raise PolicyError(
                f"its codebook makes {name!r} the {entry.role} of every analysis. Leave out "
                f"{entry.role}=, and use fedextend 0.3 or later.",
                "codebook",
            )
    return Schema(tuple(map(as_pinned, schema.columns)), roles.with_each(as_pinned))


def as_pinned(column: Column) -> Column:
    """Aliases and codes were applied when the table was pinned, and a clipped value is no code."""
    return msgspec.structs.replace(column, aliases=(), missing_labels=())


def _meaning(column: Column) -> tuple[object, ...]:
    bare = msgspec.structs.replace(column, name="", partial=False, aliases=(), missing_labels=())
    return bare, set(column.aliases), set(column.missing_labels)


def _read(raw: RawColumn, column: Column) -> tuple[pd.Series, Misfits]:
    clipped = merged = np.zeros(len(raw.values), bool)
    if column.levels and column.cuts is None:
        levels = decoding.levels_of(raw, column)
        unread = levels == decoding.UNLISTED
        merged = levels != decoding.listed_levels_of(raw, column)
        codes = np.append(levels.clip(decoding.GAP), decoding.GAP)[raw.codes]
        cells = pd.Series(pd.Categorical.from_codes(codes, pd.Index(column.levels, dtype=object)))
    else:
        numbers, unread = decoding.numbers_of(raw, column)
        unread = unread | np.isinf(numbers)
        numbers[unread] = np.nan
        clipped = ~np.isnan(numbers) & (numbers != raw.numbers)
        if column.cuts:
            # One number stands for a whole bin, so that no query can see inside it.
            ends = np.append(column.cuts, np.nextafter(column.cuts[-1], np.inf))
            numbers = np.where(np.isnan(numbers), np.nan, ends[np.searchsorted(ends[:-1], numbers)])
        cells = pd.Series(np.append(numbers, np.nan)[raw.codes])

    def rows(values: Flags) -> int:
        return int(raw.rows_of_values[values].sum())

    values = int(cells.count()) + rows(unread)
    return cells, Misfits(
        column.name, rows(unread), raw.first_row(unread), rows(clipped), values, rows(merged)
    )
