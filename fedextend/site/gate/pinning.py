"""A table under a pinned codebook. The site keeps only what the codebook can express."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedextend.errors import PolicyError, SchemaError, listed
from fedextend.protocol.codebook import OTHER, Entry, columns_in, pinned_column
from fedextend.protocol.schema import Column, Schema
from fedextend.protocol.spelling import name_key
from fedextend.site.gate.policy import Policy
from fedextend.site.quality.designs import repeating_ids
from fedextend.site.quality.hints import gap_codes
from fedextend.site.table import decoding, people
from fedextend.site.table.extremes import pulled_in
from fedextend.site.table.lone_cells import read_alone
from fedextend.site.table.raw_table import RawTable, TableSource
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.reading.loading import load

# A site does not serve unasked if the codebook changes more of a column's values than this.
MOST_MISFITS = 0.03
_IDS = ("cluster", "matched")


class Misfits(NamedTuple):
    """The rows of one column that the codebook changed. For the steward alone."""

    column: str
    unread: int
    first_unread: int
    clipped: int
    # All that are not missing.
    values: int
    merged: int = 0
    # Whether a code such as 999 is clipped, and so read as a measurement.
    clips_code: bool = False

    @property
    def is_serious(self) -> bool:
        return self.clips_code or self.unread + self.clipped > MOST_MISFITS * self.values

    def __str__(self) -> str:
        parts = []
        if self.unread:
            parts.append(
                f"{self.unread:,} value(s) that the codebook does not allow are read as missing, "
                f"the first in data row {self.first_unread}"
            )
        if self.clipped:
            parts.append(f"{self.clipped:,} value(s) are clipped to the range")
        if self.clips_code:
            parts.append("some of them look like a code that belongs under 'missing'")
        if self.merged:
            parts.append(f"{self.merged:,} value(s) that it does not list are read as {OTHER!r}")
        text = f"In column {self.column!r}, {'; '.join(parts)}."
        if self.is_serious:
            text += f" That is {(self.unread + self.clipped) / self.values:.0%} of its values."
        return text


class Unfit(NamedTuple):
    """Where a codebook does not fit a file."""

    misfits: tuple[Misfits, ...] = ()
    # Of the columns that it leaves out, if it names no cluster.
    repeating_ids: tuple[str, ...] = ()


def pinned_table(source: TableSource, policy: Policy) -> tuple[pd.DataFrame, Unfit]:
    """No value can then cause an error, which would tell the analyst of it."""
    keys = None if policy.columns is None else set(map(name_key, policy.columns))
    book = columns_in(policy.codebook or {})
    entries = {name: entry for name, entry in book.items() if not keys or name_key(name) in keys}
    loaded = load(source)
    raw = RawTable(loaded, entries if keys != set() else ())
    if lacking := [name for name in entries if not raw.find(name)]:
        raise SchemaError(
            f"it lacks column {listed(lacking)} of the pinned codebook. Rename or add it, or list "
            "the columns that the site has under 'columns' in its policy."
        )
    ids = {name: _ids(raw.column(name)) for name, e in entries.items() if e.role in _IDS}
    columns = [pinned_column(name, entry) for name, entry in entries.items() if name not in ids]
    held = [raw.column(column.name) for column in columns]
    if loaded.written:
        written = loaded.written()
        held = read_alone({column: written[raw.column(column.name).name] for column in columns})
    read = list(map(_read, held, columns))
    table = pd.DataFrame({misfit.column: cells for cells, misfit in read} | ids, copy=False)
    if policy.epsilon:
        _require_roles_filled(table, entries)
    misfits = tuple(each for _, each in read if each.unread or each.clipped or each.merged)
    repeating = () if ids or policy.epsilon else repeating_ids(RawTable(loaded))
    return table, Unfit(misfits, tuple(name for name in repeating if not raw.find(name)))


def _require_roles_filled(table: pd.DataFrame, entries: Mapping[str, Entry]) -> None:
    """Before the site serves, since a refusal of the analyst would tell of a row."""
    for name in (name for name, entry in entries.items() if entry.role):
        cells = table[name]
        if cells.isna().any() or (entries[name].role == "weights" and cells.min() < 1e-100):
            raise SchemaError(
                f"column {name!r} is the study's {entries[name].role}, and some rows have none. "
                "Fill it in, or delete those rows. A weight must be positive."
            )


def notes_on_extremes(raw: RawTable, policy: Policy) -> Iterator[tuple[Literal["reading"], str]]:
    """No result may rest on a changed value without saying so. `raw` is the pinned table."""
    book = policy.codebook or {}
    entries = {name: book[name] for name in raw.columns if name in book and policy.is_guarded}
    ids = (raw.column(name) for name, entry in entries.items() if entry.role == "cluster")
    clusters = next(map(people.clusters_of, ids), None)
    times = {name for entry in book.values() for name in entry.survival or ()}
    for name, entry in entries.items():
        if (
            entry.levels
            or entry.cuts
            or entry.role in ("cluster", "count", "matched")
            or name in times
        ):
            continue
        numbers = raw.column(name).row_numbers()
        read = pulled_in(numbers, clusters, policy.min_cell, entry.role == "weights")
        if not np.array_equal(read, numbers, equal_nan=True):
            text = f"an extreme value of {name!r} would show its patient, so it is read as the next"
            yield "reading", f"{text} most extreme"


def _ids(raw: RawColumn) -> pd.Series:
    """As text that no reader takes for a number."""
    written = raw.as_written
    ids = np.array([f"#{label}" for label in written.labels], object)
    ids[written.blank] = None
    return pd.Series(written.by_row(ids, None))


def pinned_reading(schema: Schema, codebook: Mapping[str, Entry], is_private: bool) -> Schema:
    """How to read the pinned table, if `schema` is the codebook's, or a part of it."""
    spelling, roles = {name_key(name): name for name in columns_in(codebook)}, schema.roles
    for column in decoding.columns_to_read(schema):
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
                f"{entry.role}=.",
                "codebook",
            )
    # Under a budget the roles say who a person is, so they are not the analyst's to choose.
    for role in roles.holders.keys() - {entry.role for entry in codebook.values()}:
        if is_private or role in ("count", "matched"):
            raise PolicyError(
                f'its codebook gives no column role = "{role}". Ask its steward.', "codebook"
            )
    return Schema(tuple(map(as_pinned, schema.columns)), roles.with_each(as_pinned))


def as_pinned(column: Column) -> Column:
    """Aliases and codes were applied when the table was pinned, and a clipped value is no code."""
    return replace(column, aliases=(), missing_labels=())


def _meaning(column: Column) -> tuple[object, ...]:
    bare = replace(as_pinned(column), name="", partial=False)
    return bare, set(column.aliases), set(column.missing_labels)


def _read(raw: RawColumn, column: Column) -> tuple[pd.Series, Misfits]:
    clips_code = False
    clipped = merged = np.zeros(raw.rows, bool)
    if column.levels and column.cuts is None:
        levels = decoding.levels_of(raw, column)
        unread = raw.by_row(levels == decoding.UNLISTED, False)
        merged = raw.by_row(levels != decoding.listed_levels_of(raw, column), False)
        codes = raw.by_row(levels.clip(decoding.GAP), decoding.GAP)
        cells = pd.Series(pd.Categorical.from_codes(codes, pd.Index(column.levels, dtype=object)))
    else:
        numbers, as_held = decoding.numbers_of(raw, column), raw.row_numbers()
        unread = np.isinf(numbers)
        if not raw.is_plain:
            unread |= raw.by_row(decoding.stray_text(raw, column), False)
        numbers = np.where(unread, np.nan, numbers)
        clipped = ~np.isnan(numbers) & (numbers != as_held)
        if clipped.any():
            codes_held = gap_codes(np.sort(as_held[~np.isnan(numbers)]), continuous=True)
            clips_code = bool(np.isin(as_held[clipped], codes_held).any())
        if column.cuts:
            # One number stands for a whole bin, so that no query can see inside it.
            ends = np.append(column.cuts, np.nextafter(column.cuts[-1], np.inf))
            numbers = np.where(np.isnan(numbers), np.nan, ends[np.searchsorted(ends[:-1], numbers)])
        cells = pd.Series(numbers, copy=False)
    n_unread, n_clipped, n_merged = (int(rows.sum()) for rows in (unread, clipped, merged))
    n_values = int(cells.count()) + n_unread
    return cells, Misfits(
        column.name, n_unread, int(unread.argmax()) + 1, n_clipped, n_values, n_merged, clips_code
    )
