"""The table as numbers, with a sample of its rows on which the searches screen."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from fedextend.arrays import Array, Integers, Reals
from fedextend.protocol.oddities import Relation, RelationKind
from fedextend.protocol.spelling import alphabetical, label_key
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.sample import complete

SAMPLE_ROWS = 2048
_YES_NO = {"yes": 1.0, "y": 1.0, "no": 0.0, "n": 0.0}


class Cells:
    """Columns are numbered in alphabetical order, so that all sites break ties alike."""

    def __init__(self, raw: RawTable) -> None:
        self.names, self.rows = alphabetical(raw.columns), raw.rows
        self.columns = [raw.columns[name] for name in self.names]
        self._points, worded = zip(*map(_points, self.columns), strict=True)
        # Where the numbers are only stand-ins for words.
        self.worded = np.array(worded)
        # The surprise, in nats, that chance does not reach in any pair of columns.
        self.beyond_chance = 12 + 2 * math.log(len(self.names))
        self.sampled_rows: Array | slice = slice(None)
        if raw.rows > SAMPLE_ROWS:
            drawn = np.random.default_rng(0).choice(raw.rows, SAMPLE_ROWS, replace=False)
            self.sampled_rows = np.sort(drawn)
        # One line for each column. All that follows describes this sample.
        self.sample = self.block(range(len(self.names)), self.sampled_rows)
        # For each column, the rows in rising order, gaps last.
        gaps_last = np.fmin(self.sample, np.inf)
        self.order = gaps_last.argsort(axis=1)
        owners, runs = _runs(np.sort(gaps_last))
        self.filled = np.bincount(owners, runs, len(self.names)).astype(np.int64)
        self.distinct = np.bincount(owners, minlength=len(self.names))
        longest = np.zeros(len(self.names), np.int64)
        np.maximum.at(longest, owners, runs)
        self.off_mode = self.filled - longest
        shares = runs / self.filled[owners]
        self.entropy = -np.bincount(owners, shares * np.log(shares), len(self.names)).astype(float)

    def block(self, columns: Sequence[int], rows: Array | slice = slice(None)) -> Reals:
        """One line of numbers for each column. A gap is NaN, and so is an infinite value."""
        lines = np.array([self._line(column, rows) for column in columns])
        lines[np.isinf(lines)] = np.nan
        # Adding zero makes -0.0 and 0.0 one value.
        return np.add(lines, 0.0, out=lines)

    def _line(self, column: int, rows: Array | slice) -> Reals:
        raw, points = self.columns[column], self._points[column]
        return raw.row_numbers(rows) if points is None else points.take(raw.codes[rows])

    def whole(self, column: int) -> Reals:
        return self.block([column])[0]

    def complete(self, columns: Sequence[int]) -> Reals:
        """One line for each of these columns, over all the rows that have them all."""
        return complete(self.block(columns))

    def relation(self, kind: RelationKind, columns: Iterable[int]) -> Relation:
        return Relation(kind, tuple(self.names[column] for column in columns))


def _runs(ordered: Reals) -> tuple[Integers, Integers]:
    """For each distinct value of each sorted line: that line, and the rows that have the value."""
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_first)
    runs, is_value = np.diff(starts, append=ordered.size), np.isfinite(ordered.take(starts))
    return starts[is_value] // ordered.shape[1], runs[is_value]


@functools.lru_cache(maxsize=2**16)
def stand_in(text: str) -> int:
    """A number for a word, the same at every site, that a float holds exactly."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest())


def _points(column: RawColumn) -> tuple[Reals | None, bool]:
    """A number for each label and then NaN, and whether they only stand in for words."""
    if column.is_plain:
        return None, False
    keys = list(map(label_key, column.labels))
    words = {key for key in itertools.compress(keys, ~column.blank) if isinstance(key, str)}
    worded = not words <= _YES_NO.keys()
    number_for = {word: float(stand_in(word)) for word in words} if worded else _YES_NO
    points = [number_for.get(key, np.nan) if isinstance(key, str) else key for key in keys]
    return np.array([*points, np.nan]), worded
