"""A site's rows, read as the agreed schema says."""

import logging
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.errors import LimitError, SchemaError, listed
from fedextend.limits import MAX_ENCODED_BYTES, SUBSAMPLE_SHARE
from fedextend.protocol.queries import PAD
from fedextend.protocol.schema import Schema
from fedextend.runtime import raise_if_halted
from fedextend.site.compute.counting import Coded, coded_from, count_tables
from fedextend.site.table import decoding
from fedextend.site.table.raw_table import RawTable

logger = logging.getLogger("fedextend.site")

Derived = TypeVar("Derived")

_MOST_REMEMBERED = 2**12


class Sample:
    """Level codes and numbers for each column of a schema, built when first needed.

    A label that the schema lacks is a missing value if fewer than `fewest_named` rows have it.
    Unless `locates_faults`, only the site's own log says in which row a bad cell is.
    Reading a column looks at the halt flag, so a loop over a query's items ends when abandoned.
    """

    def __init__(
        self,
        raw: RawTable,
        schema: Schema,
        resample: int | None = None,
        fewest_named: int = 0,
        locates_faults: bool = True,
    ) -> None:
        self._fewest_named, self._locates_faults = fewest_named, locates_faults
        self.schema = schema
        self._raw = [decoding.as_needed(raw.column(c.name, c.partial), c) for c in schema.columns]
        if len({id(column) for column in self._raw}) < len(self._raw):
            raise SchemaError("the schema names a column twice.")
        self._chosen: slice | Array = slice(None)
        self.rows = raw.rows
        if resample is not None:
            # Seeded by the data too, so that the coordinator cannot tell which rows are in.
            rng = np.random.default_rng([resample, int.from_bytes(raw.digest)])
            self.rows = max(1, round(SUBSAMPLE_SHARE * raw.rows))
            self._chosen = np.sort(rng.choice(raw.rows, self.rows, replace=False))
        if int(schema.levels.sum()) * self.rows // 4 > MAX_ENCODED_BYTES:
            raise LimitError("the columns have too many levels to encode. Exclude the widest.")
        self._remembered: dict[Hashable, Any] = {}

    # The rules learn how many a sample holds from these two alone. `rows` is for arithmetic.

    def size(self, among: Flags | None = None) -> int:
        """How many there are in all, or among the flagged rows."""
        return self.rows if among is None else int(np.count_nonzero(among))

    def sizes(self, items: Indices) -> Integers:
        """For each item, the `size` among the rows that have all its columns."""
        return self.complete_rows(items)

    def named(self, item: Array) -> str:
        """An item's columns, for a message."""
        return listed(self.schema.names[column] for column in columns_of(item))

    def remember(self, key: Hashable, derive: Callable[[], Derived]) -> Derived:
        """Keep a small thing that could be derived again."""
        raise_if_halted()
        found = self._remembered.get(key)
        if found is None:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            found = self._remembered[key] = derive()
        return found

    def remember_last(self, purpose: str, key: Hashable, derive: Callable[[], Derived]) -> Derived:
        """Keep a large thing, but only the last one for each purpose."""
        last = self._remembered.get(purpose)
        if last is None or last[0] != key:
            last = self._remembered[purpose] = key, derive()
        return last[1]

    @cached_property
    def coded(self) -> Coded:
        """The categorical columns, with -1 for a missing value."""
        codes = np.full((len(self._raw), self.rows), -1, np.int16)
        for index, column in enumerate(self.schema.columns):
            if column.levels:
                codes[index] = self._level_of_each_value(index)[
                    self._raw[index].codes[self._chosen]
                ]
        return coded_from(codes, self.schema.levels)

    @cached_property
    def coded_with_gaps(self) -> Coded:
        """The categorical columns, with a missing value as one more level."""
        if not self.has_gaps and (self.schema.levels == self.schema.levels_with_gaps).all():
            return self.coded
        levels = self.schema.levels_with_gaps
        gap_codes = np.where(levels > self.schema.levels, levels - 1, -1).astype(np.int16)
        codes = self.coded.codes
        return coded_from(np.where(codes < 0, gap_codes[:, None], codes), levels)

    def coded_as(self, with_gaps: bool) -> Coded:
        raise_if_halted()
        return self.coded_with_gaps if with_gaps else self.coded

    @cached_property
    def has_gaps(self) -> bool:
        columns = self.schema.columns
        return any(
            raw.codes.min() < 0
            or raw.blank.any()
            or column.missing_labels
            or self._unnamed(index).any()
            for index, (raw, column) in enumerate(zip(self._raw, columns, strict=True))
        )

    @cached_property
    def _present(self) -> Coded:
        """Every column as one level, present or missing."""
        present = [~np.isnan(self.values(index)) for index in range(len(self._raw))]
        return coded_from(np.array(present, np.int16) - 1, np.ones(len(present), np.int64))

    def complete_rows(self, items: Indices) -> Integers:
        """For each item, the rows that have a value in all its columns."""
        if not self.has_gaps:
            return np.full(len(items), self.rows)
        return count_tables(self._present, items, len(items))

    def is_categorical(self, index: int) -> bool:
        return bool(self.schema.levels[index])

    def distinct_values(self, index: int) -> int:
        raw, column = self._raw[index], self.schema.columns[index]
        if column.range or column.missing_labels:
            return len(np.unique(decoding.numbers_of(raw, column)[0]))
        return len(raw.values)

    def values(self, index: int) -> Reals:
        """A continuous column's numbers or a categorical one's codes, NaN where missing."""
        raise_if_halted()
        if self.is_categorical(index):
            codes = self.coded.codes[index]
            return np.where(codes < 0, np.nan, codes)
        if self.schema.columns[index].kind != "continuous":
            return np.where(self._raw[index].codes[self._chosen] < 0, np.nan, 0.0)
        return self.numbers(index)

    def numbers(self, index: int) -> Reals:
        """A column's numbers, even if they also serve as labels, NaN where missing."""
        raise_if_halted()
        return self._number_of_each_value(index)[self._raw[index].codes[self._chosen]]

    def finite_numbers(self, index: int) -> Reals:
        numbers = self.numbers(index)
        if np.isinf(numbers).any():
            raise SchemaError(
                f"column {self.schema.names[index]!r} holds infinite values. Make them missing, "
                "or use a test on ranks such as FedCopula."
            )
        return numbers

    def finite_values(self, index: int) -> Reals:
        return self.values(index) if self.is_categorical(index) else self.finite_numbers(index)

    def _unnamed(self, index: int) -> Flags:
        """The values that are too rare for the site to name, and that the schema does not list."""
        raw, column = self._raw[index], self.schema.columns[index]
        if self._fewest_named <= 1 or not column.levels or column.cuts is not None:
            return np.zeros(len(raw.values), bool)
        unlisted = decoding.levels_of(raw, column) == decoding.UNLISTED
        return unlisted & (raw.rows_of_values < self._fewest_named)

    def _number_of_each_value(self, index: int) -> Reals:
        """Ends with NaN, which the code -1 selects."""
        numbers, is_text = decoding.numbers_of(self._raw[index], self.schema.columns[index])
        unnamed = self._unnamed(index)
        remedy = "Mend the cells, or list the text under 'missing' in a codebook."
        self._refuse_any(index, is_text & ~unnamed, "has text among its numbers", remedy)
        return np.append(np.where(unnamed, np.nan, numbers), np.nan)

    def _level_of_each_value(self, index: int) -> Array:
        """Ends with the code of a missing value, which the code -1 selects."""
        column = self.schema.columns[index]
        gap = len(column.levels) - 1 if column.gap_level else -1
        if column.cuts is not None:
            if len(column.cuts) + 1 + column.gap_level != len(column.levels):
                raise SchemaError(f"the bins of column {column.name!r} do not match its levels.")
            numbers = self._number_of_each_value(index)
            return np.where(np.isnan(numbers), gap, np.searchsorted(column.cuts, numbers))
        codes = decoding.levels_of(self._raw[index], column)
        if min(codes.tolist(), default=0) >= 0:
            return np.array([*codes.tolist(), gap])
        self._refuse_any(
            index,
            (codes == decoding.UNLISTED) & ~self._unnamed(index),
            "has a label that is not among the agreed levels",
            "Add it to the codebook as a level, an alias or a missing value.",
        )
        return np.append(np.where(codes < 0, gap, codes), gap)

    def _refuse_any(self, index: int, values: Flags, fault: str, remedy: str) -> None:
        if not values.any():
            return
        text = f"column {self.schema.names[index]!r} {fault}"
        located = f"{text}, first in data row {self._raw[index].first_row(values)}"
        if self._locates_faults:
            raise SchemaError(f"{located}. {remedy}")
        logger.warning("The %s.", located)
        raise SchemaError(f"{text}. The site's own log says where. {remedy}")


def columns_of(item: Array) -> list[int]:
    """The column indices of one item of a query, without the padding."""
    return [index for index in item.tolist() if index != PAD]


def complete(columns: Sequence[Reals] | Reals) -> Reals:
    """The columns as the rows of a matrix, without the observations that have a gap."""
    stacked = np.asarray(columns)
    return stacked[:, ~np.isnan(stacked).any(axis=0)]
