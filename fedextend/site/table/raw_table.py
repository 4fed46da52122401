"""A site's table before any schema is agreed."""

import copy
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedextend.errors import SchemaError, listed
from fedextend.limits import MAX_INFERRED_LEVELS, MAX_LEVELS
from fedextend.protocol.messages import Profile
from fedextend.protocol.spelling import alphabetical, name_key, tidy
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.reading.loading import TableSource, load
from fedextend.site.table.reading.numbers import MISSING_CODES
from fedextend.site.table.reading.size import check_size

_FEWEST_COUNTS = 4
_LARGE_CODES = [code for code in MISSING_CODES if code > MAX_INFERRED_LEVELS]


def ranks_of(names: Iterable[str]) -> dict[str, str]:
    """Each name's alphabetical rank, padded so that ranks sort as the names do."""
    ordered = alphabetical(names)
    return {name: str(rank).zfill(len(str(len(ordered)))) for rank, name in enumerate(ordered, 1)}


class RawTable:
    """The columns that a site offers, under the names that it shows."""

    def __init__(
        self, source: TableSource, offered: Collection[str] | None = None, hide_names: bool = False
    ) -> None:
        loaded = load(source)
        frame, self.notes = loaded.frame, loaded.notes
        names = _checked_names(frame)
        self.rows = len(frame)
        keys = None if offered is None else {name_key(name) for name in offered}
        columns = [
            loaded.column(series)
            for name, (_, series) in zip(names, frame.items(), strict=True)
            if keys is None or name_key(name) in keys
        ]
        if not columns:
            raise SchemaError("it has none of the columns that its policy offers. Mend the policy.")
        self.withholds_columns = len(columns) < len(names)
        self.real_names = [column.name for column in columns]
        self.hides_names = hide_names
        self.columns = {column.name: column for column in columns}
        self.titles = {n: tidy(title) for n, title in loaded.titles.items() if n in self.columns}
        if hide_names:
            ranks = ranks_of(self.real_names)
            self.columns = {rank: self.columns[name] for name, rank in ranks.items()}
            self.titles = {}

    @cached_property
    def _by_key(self) -> dict[str, RawColumn]:
        return {name_key(name): column for name, column in self.columns.items()}

    def find(self, name: str) -> RawColumn | None:
        """The column of this name, or of one that is plainly the same."""
        return self.columns.get(name) or self._by_key.get(name_key(name))

    def column(self, name: str, or_empty: bool = False) -> RawColumn:
        if not (found := self.find(name)) and not or_empty:
            raise SchemaError(f"it has no column {name!r}. Connect again.")
        return found or RawColumn(name, pd.Series(np.full(self.rows, np.nan)), False)

    def profiles(self) -> list[Profile]:
        first_with: dict[bytes, str] = {}
        profiles = {}
        for name in alphabetical(self.columns):
            column = self.columns[name]
            # Any two columns whose values all differ split the rows alike.
            is_varied = column.is_measured or len(column.values) > min(self.rows / 2, MAX_LEVELS)
            first = first_with.setdefault(column.checksum if is_varied else column.digest, name)
            profile = column.profile(name, None if first == name else first)
            counts = profile.reading == "categorical" and profile.numeric and _like_counts(column)
            profiles[name] = replace(profile, like_counts=True) if counts else profile
        return [profiles[name] for name in self.columns]

    def checksum(self) -> bytes:
        """Changes with any cell, and not with the order of the columns."""
        sums = [self.columns[name].checksum for name in alphabetical(self.columns)]
        return hashlib.sha256(b"".join(sums)).digest()

    @cached_property
    def digest(self) -> bytes:
        """As `checksum`, and slower. Logs and states hold it, so no release may change it."""
        digest = hashlib.sha256()
        for name in alphabetical(self.columns):
            # A copy, so that a measured column does not keep its distinct values.
            digest.update(copy.copy(self.columns[name]).content())
        return digest.digest()

    def names_digest(self) -> bytes:
        keys = sorted(name_key(name) for name in self.real_names)
        return hashlib.sha256(repr(keys).encode()).digest() if self.hides_names else b""


def _like_counts(column: RawColumn) -> bool:
    """Whether a quarter of the rows hold a value of their own, and the values are on no scale."""
    if len(column.values) < _FEWEST_COUNTS or column.declared:
        return False
    # Counts are often zero.
    kept = ~column.blank & (column.numbers != 0)
    held, numbers = column.rows_of_values[kept], np.abs(column.numbers[kept])
    if 4 * np.count_nonzero(held == 1) < held.sum():
        return False
    # A scale has few steps of one, five or ten from zero, beside its codes for a missing value.
    steps = numbers[~np.isin(numbers, _LARGE_CODES)].clip(0, 2**53).astype(np.int64)
    step = np.gcd.reduce(steps)
    return bool(steps.max(initial=0) > MAX_INFERRED_LEVELS * (step if step % 5 == 0 else 1))


def _checked_names(frame: pd.DataFrame) -> list[str]:
    check_size(*frame.shape)
    if frame.empty:
        lacking = "rows" if frame.shape[1] else "rows and no columns"
        raise SchemaError(f"its table is empty: it has no {lacking}. Leave the site out.")
    names = [str(name).strip() for name in frame.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SchemaError(f"it has more than one column {listed(repeated)}. Rename or delete one.")
    return names
