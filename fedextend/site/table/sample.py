"""A site's rows, read as the agreed schema says."""

import logging
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.errors import LimitError, SchemaError, SiteError, listed
from fedextend.limits import MAX_ENCODED_BYTES, SUBSAMPLE_SHARE
from fedextend.protocol.queries import PAD
from fedextend.protocol.schema import Column, Schema, Survival
from fedextend.runtime import raise_if_halted, until_halted
from fedextend.site.compute.counting import Coded, coded_from, count_tables
from fedextend.site.table import decoding, people
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn
from fedextend.stats import martingale

logger = logging.getLogger("fedextend.site")

Derived = TypeVar("Derived")

_MOST_REMEMBERED = 2**12
# So that no sum of squared weights leaves the range of a float.
_LEAST_WEIGHT = 1e-100


class Sample:
    """Level codes and numbers for each column of a schema, built when first needed.

    A label that the schema lacks is a missing value if fewer than `fewest_named` people have it.
    Unless `locates_faults`, only the site's own log says in which row a bad cell is. Where the
    table is `pinned`, no value may cause an error, so an impossible time is a missing one.
    Reading a column looks at the halt flag, so a loop over a query's items ends when abandoned.
    """

    def __init__(
        self,
        raw: RawTable,
        schema: Schema,
        resample: int | None = None,
        fewest_named: int = 0,
        locates_faults: bool = True,
        pinned: bool = False,
    ) -> None:
        self._fewest_named, self._locates_faults = fewest_named, locates_faults
        self.schema, self._pinned = schema, pinned
        # The columns with a role follow the variables, where no query can name them.
        self._columns = (*schema.columns, *schema.roles.columns)
        self._raw = [self._source(raw, index) for index in range(len(self._columns))]
        read = [own for index, own in enumerate(self._raw) if not schema.is_survival(index)]
        if len(set(map(id, read))) < len(read):
            raise SchemaError("the schema names a column twice.")
        self._everyone = self._read_clusters(schema.roles.cluster)
        self._chosen = slice(None) if resample is None else _drawn(raw, self._everyone, resample)
        self.rows = raw.rows if isinstance(self._chosen, slice) else len(self._chosen)
        if int(schema.levels.sum()) * self.rows // 4 > MAX_ENCODED_BYTES:
            raise LimitError("the columns have too many levels to encode. Exclude the widest.")
        self._remembered: dict[Hashable, Any] = {}
        self.weights = self._read_weights()

    # The rules learn how many a sample holds from these two alone. `rows` is for arithmetic.

    def size(self, among: Flags | None = None) -> int:
        """How many people there are in all, or among the flagged rows."""
        if among is None:
            return self.rows if self.clusters is None else int(self.clusters.max()) + 1
        return people.count_people(self.clusters, among)

    def sizes(self, items: Indices) -> Integers:
        """For each item, the `size` among the rows that have all its columns."""
        if self.clusters is None:
            return self.complete_rows(items)
        if not self.has_gaps:
            return np.full(len(items), self.size())
        present = self._present.codes >= 0
        complete = (present[columns_of(item)].all(axis=0) for item in until_halted(items))
        return np.array([people.count_people(self.clusters, rows) for rows in complete])

    @cached_property
    def clusters(self) -> Integers | None:
        """For each row, the number of its cluster from 0."""
        if self._everyone is None:
            return None
        return np.unique(self._everyone[self._chosen], return_inverse=True)[1]

    def _read_weights(self) -> Reals | None:
        """Each row's sampling weight, on the scale of the site's file."""
        if not (column := self.schema.roles.weights):
            return None
        index = self._index_of_role(column)
        numbers = self._number_of_each_value(index)[self._raw[index].codes]
        sound = (numbers >= _LEAST_WEIGHT) & (numbers <= 1 / _LEAST_WEIGHT)
        fault = "has a weight that is missing, infinite or not positive"
        self._refuse_rows(index, ~sound, fault, "Mend those cells, or delete their rows.")
        return numbers[self._chosen]

    def follow_up(self, index: int) -> tuple[Reals | None, Reals, Reals]:
        """A survival outcome's times of entry and exit, and 1 for an event. NaN where missing."""
        return self.remember(("follow-up", index), lambda: self._timed(self.schema.outcomes[index]))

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
        raise_if_halted()
        last = self._remembered.get(purpose)
        if last is None or last[0] != key:
            last = self._remembered[purpose] = key, derive()
        return last[1]

    @cached_property
    def coded(self) -> Coded:
        """The categorical columns, with -1 for a missing value."""
        codes = np.full((len(self.schema.columns), self.rows), -1, np.int16)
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
        return bool(self.schema.outcomes) or any(
            raw.codes.min() < 0
            or raw.blank.any()
            or column.missing_labels
            or self._unnamed(index).any()
            for index, (raw, column) in enumerate(zip(self._raw, columns, strict=False))
        )

    @cached_property
    def _present(self) -> Coded:
        """Every column as one level, present or missing."""
        present = [~np.isnan(self.values(index)) for index in range(len(self.schema.columns))]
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
        """A column's numbers, even if they also serve as labels, NaN where missing.

        Those of a survival outcome are its martingale residuals.
        """
        raise_if_halted()
        if self.schema.is_survival(index):
            return self.remember(("residuals", index), lambda: self._residuals(index))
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

    def _source(self, raw: RawTable, index: int) -> RawColumn:
        column = self._columns[index]
        if outcome := self.schema.outcomes.get(index):
            if column.levels or not 0 <= outcome.event_level < len(outcome.event.levels):
                raise SiteError("the schema is malformed.")
            column = outcome.stop
        return decoding.as_needed(raw.column(column.name, column.partial), column)

    def _index_of_role(self, column: Column) -> int:
        return self._columns.index(column, len(self.schema.columns))

    def _read_clusters(self, column: Column | None) -> Integers | None:
        if column is None:
            return None
        index = self._index_of_role(column)
        raw = self._raw[index]
        lacking = np.append(decoding.marked_missing(raw, column), True)[raw.codes]
        remedy = "Fill it in. A row that stands alone needs an ID of its own."
        self._refuse_rows(index, lacking, "does not say to which cluster a row belongs", remedy)
        return people.clusters_of(raw)

    def _timed(self, outcome: Survival) -> tuple[Reals | None, Reals, Reals]:
        *timed, flag = map(self._index_of_role, outcome.columns)
        *entry, stop = (self._number_of_each_value(k)[self._raw[k].codes] for k in timed)
        level = self._level_of_each_value(flag)[self._raw[flag].codes]
        known = ~np.isnan([*entry, stop]).any(axis=0) & (level >= 0)
        sound = np.isfinite([*entry, stop]).all(axis=0) & (stop > entry[0] if entry else stop >= 0)
        if not self._pinned:
            fault = "not after the time of entry" if entry else "negative"
            remedy = "Mend those cells, or make them missing."
            self._refuse_rows(
                timed[-1], known & ~sound, f"has a time that is infinite or {fault}", remedy
            )
        *entry, stop, event = (
            np.where(known & sound, own, np.nan)[self._chosen]
            for own in (*entry, stop, level == outcome.event_level)
        )
        return entry[0] if entry else None, stop, event

    def _residuals(self, index: int) -> Reals:
        start, stop, event = self.follow_up(index)
        kept, found = ~np.isnan(stop), np.full(self.rows, np.nan)
        weights = np.ones(self.rows) if self.weights is None else self.weights
        if kept.any():
            entry = None if start is None else start[kept]
            found[kept] = martingale.residuals(entry, stop[kept], event[kept], weights[kept])
        # The summary takes the mean of a person's rows, and it is their sum that has mean zero.
        return found if self.clusters is None else found * np.bincount(self.clusters)[self.clusters]

    def _unnamed(self, index: int) -> Flags:
        """The values that are too rare for the site to name, and that the schema does not list."""
        raw, column = self._raw[index], self._columns[index]
        if self._fewest_named <= 1 or not column.levels or column.cuts is not None:
            return np.zeros(len(raw.values), bool)
        unlisted = decoding.levels_of(raw, column) == decoding.UNLISTED
        return unlisted & (people.people_of_values(raw, self._everyone) < self._fewest_named)

    def _number_of_each_value(self, index: int) -> Reals:
        """Ends with NaN, which the code -1 selects."""
        numbers, is_text = decoding.numbers_of(self._raw[index], self._columns[index])
        unnamed = self._unnamed(index)
        remedy = "Mend the cells, or list the text under 'missing' in a codebook."
        self._refuse_any(index, is_text & ~unnamed, "has text among its numbers", remedy)
        return np.append(np.where(unnamed, np.nan, numbers), np.nan)

    def _level_of_each_value(self, index: int) -> Array:
        """Ends with the code of a missing value, which the code -1 selects."""
        column = self._columns[index]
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
        if values.any():
            self._refuse_rows(
                index, np.append(values, False)[self._raw[index].codes], fault, remedy
            )

    def _refuse_rows(self, index: int, rows: Flags, fault: str, remedy: str) -> None:
        """`rows` flags the whole table's."""
        if not rows.any():
            return
        text = f"column {self._columns[index].name!r} {fault}"
        located = f"{text}, first in data row {rows.argmax() + 1}"
        if self._locates_faults:
            raise SchemaError(f"{located}. {remedy}")
        logger.warning("The %s.", located)
        raise SchemaError(f"{text}. The site's own log says where. {remedy}")


def _drawn(raw: RawTable, clusters: Integers | None, seed: int) -> Array:
    """The rows of a random part of the people."""
    # Seeded by the data too, so that the coordinator cannot tell which rows are in.
    rng = np.random.default_rng([seed, int.from_bytes(raw.digest)])
    size = raw.rows if clusters is None else int(clusters.max()) + 1
    drawn = np.sort(rng.choice(size, max(1, round(SUBSAMPLE_SHARE * size)), replace=False))
    return drawn if clusters is None else np.flatnonzero(np.isin(clusters, drawn))


def columns_of(item: Array) -> list[int]:
    """The column indices of one item of a query, without the padding."""
    return [index for index in item.tolist() if index != PAD]


def complete(columns: Sequence[Reals] | Reals) -> Reals:
    """The columns as the rows of a matrix, without the observations that have a gap."""
    stacked = np.asarray(columns)
    return stacked[:, ~np.isnan(stacked).any(axis=0)]
