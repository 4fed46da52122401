"""A site's rows, read as the agreed schema says."""

import hashlib
import logging
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.errors import LimitError, SchemaError, SiteError, listed
from fedextend.limits import MAX_INFERRED_LEVELS, MAX_LEVEL_CELLS, SUBSAMPLE_SHARE
from fedextend.protocol.queries import PAD
from fedextend.protocol.schema import Column, Schema, Survival
from fedextend.runtime import raise_if_halted, until_halted
from fedextend.site.compute.counting import Coded, coded_from, count_tables
from fedextend.site.table import decoding, people
from fedextend.site.table.extremes import pulled_in
from fedextend.site.table.raw_table import RawTable
from fedextend.stats import martingale

logger = logging.getLogger("fedextend.site")

Derived = TypeVar("Derived")

_MOST_REMEMBERED = 2**12
# So that no sum of squared weights leaves the range of a float.
_LEAST_WEIGHT = 1e-100
# Of a table of counts, once its rows are repeated.
_MOST_CELLS = 10**8


class Sample:
    """Level codes and numbers for each column of a schema, built when first needed.

    A label that the schema lacks is a missing value if fewer than `fewest_named` people have it.
    Unless `locates_faults`, only the site's own log says in which row a bad cell is. Where the
    table is `pinned`, no value may cause an error, so an impossible time is a missing one.
    Fewer than `fewest_apart` people may not stand out, so their extreme values are pulled in.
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
        fewest_apart: int = 0,
    ) -> None:
        self.fewest_apart = fewest_apart
        self._fewest_named, self._locates_faults = fewest_named, locates_faults
        self.schema, self._pinned = schema, pinned
        for index, outcome in schema.outcomes.items():
            places = {outcome.event_level, *outcome.competing}
            is_listed = places <= set(range(len(outcome.event.levels)))
            if schema.levels[index] or not is_listed or outcome.event_level in outcome.competing:
                raise SiteError("the schema is malformed.")
        read = decoding.columns_to_read(schema)
        self._raw = {
            column.name: decoding.as_needed(raw.column(column.name, column.partial), column)
            for column in read
        }
        if len(set(self._raw.values())) < len(read):
            raise SchemaError("the schema names a column twice.")
        self._everyone = self._read_clusters(schema.roles.cluster)
        self._chosen: Array | slice = slice(None)
        if schema.roles.count or resample is not None:
            rows = np.repeat(np.arange(raw.rows), self._read_counts(schema.roles.count))
            if resample is not None:
                rows = _drawn(raw, rows, self._everyone, resample)
            self._chosen = rows
        self.rows = raw.rows if isinstance(self._chosen, slice) else len(self._chosen)
        self._whole_table = raw
        self._remembered: dict[Hashable, Any] = {}
        self.weights = self._read_weights(schema.roles.weights)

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

    @cached_property
    def matched_sets(self) -> Integers | None:
        """For each row, the number of its set."""
        sets = self._read_clusters(self.schema.roles.matched, "matched set")
        return None if sets is None else sets[self._chosen]

    def _read_counts(self, column: Column | None) -> Integers | int:
        """For how many people each row stands."""
        if column is None:
            return 1
        numbers = self._all_numbers(column)
        sound = (numbers >= 0) & (numbers == np.floor(numbers))
        fault = "has a count that is missing, negative or not whole"
        self._refuse_rows(column, ~sound, fault, "Mend those cells, or declare it as weights.")
        most = _MOST_CELLS // len(self._raw)
        if not 0 < numbers.sum() <= most:
            raise LimitError(
                f"column {column.name!r} must count from 1 to {most:,} people in all. Leave the "
                "site out if it has none, or else split it or exclude columns."
            )
        return numbers.astype(np.int64)

    def _read_weights(self, column: Column | None) -> Reals | None:
        """Each row's sampling weight, on the scale of the site's file."""
        if column is None:
            return None
        numbers = self._all_numbers(column)
        sound = (numbers >= _LEAST_WEIGHT) & (numbers <= 1 / _LEAST_WEIGHT)
        fault = "has a weight that is missing, infinite or not positive"
        self._refuse_rows(column, ~sound, fault, "Mend those cells, or delete their rows.")
        return pulled_in(numbers[self._chosen], self.clusters, self.fewest_apart, are_weights=True)

    def secret_order(self, rows: Flags) -> Integers:
        """For each row, its person's place in an order that the analyst cannot know.

        Each set of `rows` has another order.
        """
        seed = hashlib.sha256(self._whole_table.digest + rows.tobytes()).digest()
        places = np.random.default_rng(list(seed)).permutation(self.size())
        return places if self.clusters is None else places[self.clusters]

    @cached_property
    def gaps(self) -> Flags:
        """As [column, row], for each incomplete column of the table, in the schema or not."""
        gaps = [raw.lacking() for raw in self._whole_table.columns.values() if raw.has_gaps]
        return np.array(gaps, bool).reshape(-1, self._whole_table.rows)[:, self._chosen]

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
            # First, so that the two are never held together.
            del last
            self.forget(purpose)
            last = self._remembered[purpose] = key, derive()
        return last[1]

    def forget(self, purpose: str) -> None:
        self._remembered.pop(purpose, None)

    @cached_property
    def coded(self) -> Coded:
        """The categorical columns, with -1 for a missing value."""
        if int(self.schema.levels.sum()) * self.rows > MAX_LEVEL_CELLS:
            raise LimitError(
                f"its rows times the levels of all columns are over {MAX_LEVEL_CELLS:,}, too many "
                "to count in tables. Exclude the columns with the most levels, or use FedBOSS."
            )
        codes = np.full((len(self.schema.columns), self.rows), -1, np.int16)
        for index, column in enumerate(self.schema.columns):
            if column.levels:
                codes[index] = self._all_levels(column)[self._chosen]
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
        return bool(self.schema.outcomes) or any(map(self._may_have_gaps, self.schema.columns))

    def _may_have_gaps(self, column: Column) -> bool:
        is_marked = self._raw[column.name].has_gaps or column.missing_labels
        return bool(is_marked or (self._names_only_common(column) and self._unnamed(column).any()))

    @cached_property
    def _present(self) -> Coded:
        """Every column as one level, present or missing."""
        gaps = [np.isnan(self.values(index)) for index in range(len(self.schema.columns))]
        return coded_from(-np.array(gaps, np.int16), np.ones(len(gaps), np.int64))

    def complete_rows(self, items: Indices) -> Integers:
        """For each item, the rows that have a value in all its columns."""
        if not self.has_gaps:
            return np.full(len(items), self.rows)
        return count_tables(self._present, items, len(items))

    def is_categorical(self, index: int) -> bool:
        return bool(self.schema.levels[index])

    def has_few_values(self, index: int) -> bool:
        """Whether they are so few that sums over them would tell of their counts."""
        column, outcome = self.schema.columns[index], self.schema.outcomes.get(index)
        raw = self._raw[outcome.stop.name if outcome else column.name]
        if column.range or column.missing_labels:
            numbers = decoding.numbers_of(raw, column)
            return len(np.unique(numbers[~raw.lacking()])) <= MAX_INFERRED_LEVELS
        return not raw.is_measured and len(raw.values) <= MAX_INFERRED_LEVELS

    def values(self, index: int) -> Reals:
        """A continuous column's numbers or a categorical one's codes, NaN where missing."""
        raise_if_halted()
        column = self.schema.columns[index]
        if column.levels:
            codes = self.remember(("levels", index), lambda: self.levels_in(column))
            return np.where(codes < 0, np.nan, codes)
        if column.kind != "continuous":
            return np.where(self._raw[column.name].codes[self._chosen] < 0, np.nan, 0.0)
        return self.numbers(index)

    def numbers(self, index: int) -> Reals:
        """A column's numbers, even if they also serve as labels, NaN where missing.

        Those of a survival outcome are its martingale residuals.
        """
        raise_if_halted()
        if self.schema.is_survival(index):
            return self.remember(("residuals", index), lambda: self._residuals(index))
        numbers = self.numbers_in(self.schema.columns[index])
        if self.is_categorical(index):
            return numbers
        return pulled_in(numbers, self.clusters, self.fewest_apart)

    def numbers_in(self, column: Column) -> Reals:
        """Of a variable, or of a column with a role."""
        return self._all_numbers(column)[self._chosen]

    def levels_in(self, column: Column) -> Array:
        return self._all_levels(column)[self._chosen]

    def clipped_rows(self, column: Column) -> int:
        if not column.range:
            return 0
        unclipped = self.numbers_in(replace(column, range=None))
        return int(((unclipped < column.range[0]) | (unclipped > column.range[1])).sum())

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

    def _read_clusters(self, column: Column | None, group: str = "cluster") -> Integers | None:
        if column is None:
            return None
        raw = self._raw[column.name]
        lacking = raw.by_row(decoding.marked_missing(raw, column), True)
        remedy = "Fill it in. A row that stands alone needs an ID of its own."
        self._refuse_rows(column, lacking, f"does not say to which {group} a row belongs", remedy)
        return people.clusters_of(raw)

    def _timed(self, outcome: Survival) -> tuple[Reals | None, Reals, Reals]:
        # The time of entry, if there is one, and that of exit.
        times = np.array([self._all_numbers(column) for column in outcome.columns[:-1]])
        level = self._all_levels(outcome.event)
        known = ~np.isnan(times).any(axis=0) & (level >= 0)
        in_order = times[1] > times[0] if outcome.start else times[0] >= 0
        sound = np.isfinite(times).all(axis=0) & in_order
        if not self._pinned:
            fault = "not after the time of entry" if outcome.start else "negative"
            remedy = "Mend those cells, or make them missing."
            self._refuse_rows(
                outcome.stop, known & ~sound, f"has a time that is infinite or {fault}", remedy
            )
        *entry, stop, event = (
            np.where(known & sound, line, np.nan)[self._chosen]
            for line in (*times, level == outcome.event_level)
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

    def _names_only_common(self, column: Column) -> bool:
        return self._fewest_named > 1 and bool(column.levels) and column.cuts is None

    def _unnamed(self, column: Column) -> Flags:
        """The values that are too rare for the site to name, and that the schema does not list."""
        raw = self._raw[column.name]
        if not self._names_only_common(column):
            return np.zeros(len(raw.values), bool)
        return decoding.too_rare_to_name(raw, column, self._everyone, self._fewest_named)

    def _all_numbers(self, column: Column) -> Reals:
        """For each row of the whole table, its number or NaN."""
        raw = self._raw[column.name]
        if not raw.is_plain:
            is_text = decoding.stray_text(raw, column)
            remedy = "Mend the cells, or list the text under 'missing' in a codebook."
            self._refuse_values(column, is_text, "has text among its numbers", remedy)
        numbers = decoding.numbers_of(raw, column)
        if self._names_only_common(column):
            return np.where(raw.by_row(self._unnamed(column), False), np.nan, numbers)
        return numbers

    def _all_levels(self, column: Column) -> Array:
        """For each row of the whole table, the code of its level or of a missing value."""
        raw = self._raw[column.name]
        gap = len(column.levels) - 1 if column.gap_level else -1
        if column.cuts is not None:
            if len(column.cuts) + 1 + column.gap_level != len(column.levels):
                raise SchemaError(f"the bins of column {column.name!r} do not match its levels.")
            numbers = self._all_numbers(column)
            return np.where(np.isnan(numbers), gap, np.searchsorted(column.cuts, numbers))
        codes = decoding.levels_of(raw, column)
        self._refuse_values(
            column,
            codes == decoding.UNLISTED,
            "has a label that is not among the agreed levels",
            "Add it to the codebook as a level, an alias or a missing value.",
        )
        return raw.by_row(np.where(codes < 0, gap, codes), np.int16(gap))

    def _refuse_values(self, column: Column, values: Flags, fault: str, remedy: str) -> None:
        """`values` flags distinct values. One that is too rare to name is missing, and no fault."""
        if values.any():
            rows = self._raw[column.name].by_row(values & ~self._unnamed(column), False)
            self._refuse_rows(column, rows, fault, remedy)

    def _refuse_rows(self, column: Column, rows: Flags, fault: str, remedy: str) -> None:
        """`rows` flags the whole table's."""
        if not rows.any():
            return
        text = f"column {column.name!r} {fault}"
        located = f"{text}, first in data row {rows.argmax() + 1}"
        if self._locates_faults:
            raise SchemaError(f"{located}. {remedy}")
        logger.warning("The %s.", located)
        raise SchemaError(f"{text}. The site's own log says where. {remedy}")


def _drawn(raw: RawTable, rows: Array, clusters: Integers | None, seed: int) -> Array:
    """Of `rows`, those of a random part of the people."""
    # Seeded by the data too, so that the coordinator cannot tell which rows are in.
    rng = np.random.default_rng([seed, int.from_bytes(raw.digest)])
    size = len(rows) if clusters is None else int(clusters.max()) + 1
    drawn = np.sort(rng.choice(size, max(1, round(SUBSAMPLE_SHARE * size)), replace=False))
    return rows[drawn if clusters is None else np.isin(clusters[rows], drawn)]


def columns_of(item: Array) -> list[int]:
    """The column indices of one item of a query, without the padding."""
    return [index for index in item.tolist() if index != PAD]


def complete(columns: Sequence[Reals] | Reals) -> Reals:
    """The columns as the rows of a matrix, without the observations that have a gap."""
    stacked = np.asarray(columns)
    return stacked[:, ~np.isnan(stacked).any(axis=0)]
