"""One column as the site holds it, before any schema is agreed."""

import datetime
import hashlib
import itertools
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedextend.arrays import Array, Flags, Reals
from fedextend.limits import MAX_INFERRED_LEVELS, MAX_LEVELS
from fedextend.protocol.messages import Profile, Reading
from fedextend.protocol.spelling import Label, label_key, number_in, tidy
from fedextend.site.table.reading.numbers import both_readings, is_missing_word

_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?"
    r"|\d\d?[ -][a-z]{3,9}\.?[ -]\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4})([ t]\d\d?:\d\d.*)?",
    re.I,
)
_WITH_UNIT = re.compile(r"[+-]?[\d.,]+ ?[^\d\s]{1,8}")
# A result beyond what an assay measures, such as >60 or < 0.01.
_BOUND = re.compile(r"(?:[<>≤≥]=?|(?:less|more|greater) than|below|above) ?-?[.,]?\d", re.I)
_TOP_OF_SHORT_COUNT = 5
_SERIAL_NAME = re.compile(r"(^|[\W_])(id|mrn)$|(?-i:[a-z]I[dD])$|^(index|record|row)$", re.I)
# These also end the names of measurements, such as body_mass_index, whose values repeat.
_MAYBE_SERIAL_NAME = re.compile(r"[\W_](index|record|row)$", re.I)
_FEWEST_ROWS_FOR_IDENTIFIER = 10
# About so many rows show whether a column's numbers seldom repeat.
_PROBED_ROWS = 2**13


class RawColumn:
    """Distinct values in order of appearance, and each row's index into them (-1 if missing).

    Finding those is slow where numbers seldom repeat, and they serve only as IDs. So such a column
    `is_measured`: it keeps its cells as they came, and finds them only if asked.
    """

    def __init__(
        self,
        name: str,
        series: pd.Series,
        from_text: bool,
        written: Callable[[], pd.Series] | None = None,
        na_may_be_level: bool = False,
    ) -> None:
        self.name = name
        self.na_may_be_level = na_may_be_level
        self._written = written
        self._from_text = from_text
        cells, self.rows = _as_array(series), len(series)
        self.declared = isinstance(cells, pd.Categorical)
        self._order = np.array(cells.categories.array, object) if self.declared else None
        self.ordered = self.declared and bool(cells.ordered)
        self.is_measured = isinstance(cells, np.ndarray) and _seldom_repeat(cells)
        if self.is_measured:
            # The user may go on to change a frame, but nobody else holds what a file gave.
            self._cells = np.array(cells, order="C", copy=None if from_text else True).view()
            self._cells.flags.writeable = False
        else:
            self._distinct = _factorise(cells, self._order)
        # Whether the values came as numbers or booleans, so that none needs reading.
        self.is_plain = self.is_measured or self.values.dtype.kind in "biuf"

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        return _factorise(self._cells, None)

    @property
    def codes(self) -> Array:
        return self._distinct[0]

    @property
    def values(self) -> Array:
        return self._distinct[1]

    def row_numbers(self, rows: Array | slice = slice(None)) -> Reals:
        """Each row's number, or NaN. It may be read-only."""
        if self.is_measured:
            return self._cells[rows].astype(np.float64, copy=False)
        return np.concatenate((self.numbers, [np.nan])).take(self.codes[rows])

    def lacking(self) -> Flags:
        """The rows without a value."""
        return np.isnan(self._cells) if self.is_measured else self.by_row(self.blank, True)

    @cached_property
    def has_gaps(self) -> bool:
        if self.is_measured:
            return bool(np.isnan(self._cells.min()))
        return bool(self.codes.min() < 0 or self.blank.any())

    @cached_property
    def has_fractions(self) -> bool:
        """Whether some number is not whole. The first few rows mostly tell."""
        numbers = self._cells if self.is_measured else self.numbers
        return any((np.floor(part) < part).any() for part in (numbers[:64], numbers))

    def changes(self) -> Flags:
        """For each row but the first, whether its value differs from that of the row before."""
        cells = np.nan_to_num(self._cells, nan=np.inf) if self.is_measured else self.codes
        return cells[1:] != cells[:-1]

    def by_row(self, of_values: Array, missing: Any) -> Array:
        """From an entry for each distinct value to one for each row."""
        return np.concatenate((of_values, [missing])).take(self.codes)

    @cached_property
    def as_written(self) -> "RawColumn":
        """The same rows with numbers as their file spells them, so that 250.10 is not 250.1."""
        if self._written is None or not self.is_plain or not len(self.values):
            return self
        cells = self._written().str.strip().str.replace(",", ".").where(self.codes >= 0)
        written = RawColumn(self.name, cells, True)
        # A site's state holds a digest of its IDs, so many of them keep their form where they can.
        if len(written.values) == len(self.values) > MAX_LEVELS:
            return self
        # Otherwise they have units or grouped thousands, and are no codes.
        numbers = [column.by_row(column.numbers, 0) for column in (written, self)]
        return written if np.allclose(numbers[0], numbers[1]) else self

    @cached_property
    def labels(self) -> list[Label]:
        """The distinct values as plain Python values."""
        return [_as_label(value, self._from_text) for value in self.values.tolist()]

    @cached_property
    def numbers(self) -> Reals:
        """The distinct values as numbers, NaN where one is not a number."""
        if self.is_plain:
            return self.values.astype(np.float64)
        keys = (label_key(label) for label in self.labels)
        return np.array([np.nan if isinstance(key, str) else key for key in keys])

    @cached_property
    def blank(self) -> Array:
        """Which distinct values are words for a missing value."""
        if self.is_plain:
            return np.zeros(len(self.values), bool)
        words = np.array([isinstance(v, str) and is_missing_word(v) for v in self.labels], bool)
        # A frame has its own mark for missing, so there "NA" among other words is a level.
        if self._from_text or not words.any() or not np.isnan(self.numbers[~words]).any():
            return words
        return np.array([label == "" for label in self.labels], bool)

    @cached_property
    def digest(self) -> bytes:
        """Equal for two columns that split the rows in the same way."""
        return hashlib.sha256(self.codes.data).digest()

    def content(self) -> bytes:
        """Equal for two columns with the same cells."""
        cells = self.numbers.tobytes() if self.is_plain else repr(self.labels).encode()
        return self.digest + cells

    @cached_property
    def checksum(self) -> bytes:
        """As `content`, but quick for a measured column too."""
        return (
            hashlib.sha256(self.row_numbers().data).digest() if self.is_measured else self.content()
        )

    @property
    def n_labels(self) -> int:
        """How many distinct values are not words for a missing one."""
        return int(np.count_nonzero(~self.blank))

    def present_rows(self) -> int:
        return self.rows - int(np.count_nonzero(self.lacking())) if self.has_gaps else self.rows

    @cached_property
    def rows_of_values(self) -> Array:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.values))

    def used_labels(self, among: Array | bool = True) -> list[Label]:
        """The labels in sorted order, which says nothing about the order of the rows."""
        return sorted(itertools.compress(self.labels, ~self.blank & among), key=repr)

    @cached_property
    def identifies(self) -> bool:
        """Whether it reads as IDs, dates or free text."""
        profile = self.profile(self.name, None)
        return profile.serial or profile.reading in ("identifier", "date", "text")

    def holds(self, text: str) -> bool:
        key = label_key(text)
        if not isinstance(key, str):
            return bool((self.row_numbers() == key).any())
        return not self.is_plain and tidy(text) in self.labels

    def places(self, labels: Iterable[Label]) -> tuple[int, ...]:
        """Where each label stands in the column's own order, or nothing if it has none."""
        if self._order is None:
            return ()
        place_of = {_as_label(value, False): place for place, value in enumerate(self._order)}
        return tuple(place_of[label] for label in labels)

    def profile(self, shown_name: str, copy_of: str | None) -> Profile:
        reading: Reading = "continuous"
        numeric, constant = True, False
        if not self.is_measured:
            numbers = self.numbers[~self.blank]
            numeric, constant = not np.isnan(numbers).any(), len(numbers) <= 1
            reading = self._reading(numbers, numeric)
        return Profile(
            shown_name,
            reading,
            numeric,
            has_gaps=self.has_gaps,
            constant=constant,
            serial=reading == "continuous" and self._is_serial(),
            copy_of=copy_of,
        )

    def _reading(self, numbers: Reals, numeric: bool) -> Reading:
        if not len(numbers):
            return "empty"
        if numeric:
            if self.declared and len(numbers) <= MAX_LEVELS:
                return "categorical"
            distinct = len(numbers) if self.is_plain else len(set(numbers.tolist()))
            is_coded = distinct <= MAX_INFERRED_LEVELS and _are_whole(numbers)
            return "categorical" if is_coded else "continuous"
        texts = [label for label in self.used_labels() if isinstance(label, str)]
        dates = sum(bool(_DATE.fullmatch(text)) for text in texts[:1000])
        if 2 * dates > len(texts[:1000]) and 2 * len(texts) > len(numbers):
            return "date"
        if not self.declared and self._holds_measurements(numbers, texts):
            return "mixed"
        distinct, rows = len({label_key(text) for text in texts}), np.count_nonzero(self.codes >= 0)
        all_differ = distinct == rows >= _FEWEST_ROWS_FOR_IDENTIFIER
        if all_differ or distinct > max(min(rows / 2, MAX_LEVELS), MAX_INFERRED_LEVELS):
            if 2 * sum(bool(_WITH_UNIT.fullmatch(text)) for text in texts) > len(texts):
                return "mixed"
            return "text" if sum(" " in text for text in texts) > len(texts) / 2 else "identifier"
        return "categorical"

    def _holds_measurements(self, numbers: Reals, texts: list[str]) -> bool:
        """Whether the numbers among its text are amounts, unlike 1, 2, 3a or 0, 1, 2, >2."""
        found = numbers[~np.isnan(numbers)]
        if any(map(_BOUND.match, texts)):
            amounts = [*found, *(n for text in texts for n in both_readings(text) if n is not None)]
            if not set(amounts) <= set(range(_TOP_OF_SHORT_COUNT + 1)):
                return True
        fractions = np.count_nonzero(np.modf(found)[0])
        lone = np.count_nonzero(self.rows_of_values[self.numbers > MAX_INFERRED_LEVELS] == 1)
        measured = len(found) > MAX_INFERRED_LEVELS or fractions > len(texts) or lone > 2
        return bool(measured and 2 * len(found) > len(numbers))

    def _is_serial(self) -> bool:
        if self.has_fractions:
            return False
        numbers = self.row_numbers()
        if np.isinf(numbers).any():
            return False
        if _SERIAL_NAME.search(self.name):
            return True
        may_be = _MAYBE_SERIAL_NAME.search(self.name) or np.ptp(numbers) < 2 * self.rows
        return bool(may_be) and len(np.unique(numbers[~np.isnan(numbers)])) == self.rows


def _are_whole(numbers: Reals) -> bool:
    return bool(np.isfinite(numbers).all() and not np.modf(numbers)[0].any())


def _as_array(series: pd.Series) -> Any:
    """NumPy's for plain numbers and booleans, and otherwise that of pandas."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return series.to_numpy()
    return series.to_numpy(float, na_value=np.nan) if dtype.kind == "f" else series.array


def _seldom_repeat(numbers: Array) -> bool:
    """Whether they surely have more distinct values than could be levels."""
    probe = np.sort(numbers[:: len(numbers) // _PROBED_ROWS + 1])
    steps = np.count_nonzero(probe[1:] > probe[:-1])
    return bool(steps >= max(min(len(numbers) / 2, MAX_LEVELS), MAX_INFERRED_LEVELS))


def _factorise(cells: Any, categories: Array | None) -> tuple[Array, Array]:
    """Each row's code, and the distinct values. The first case only saves time."""
    if categories is not None and cells.codes.min(initial=0) >= 0:
        codes, used = pd.factorize(cells.codes)
        values = categories[used]
    else:
        try:
            codes, values = pd.factorize(cells)
        except TypeError:
            codes, values = pd.Series(cells).map(str, na_action="ignore").factorize()
        if values.dtype.kind == "m":
            values = pd.TimedeltaIndex(values).total_seconds()
        values = np.asarray(values.astype(object) if values.dtype.kind == "M" else values)
    return codes.astype(np.int16 if len(values) < 2**15 else np.int32), values


def _as_label(value: object, from_text: bool) -> Label:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    text = tidy(value.isoformat() if isinstance(value, datetime.date) else str(value))
    if from_text and text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    if not isinstance(value, str) and (number := number_in(text)) is not None:
        return number
    return text
