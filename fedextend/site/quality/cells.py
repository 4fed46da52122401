"""The table as numbers, with a sample of its rows on which the searches screen."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterable

import numpy as np

from fedextend.arrays import Array, Integers, Reals
from fedextend.protocol.oddities import Relation, RelationKind
from fedextend.protocol.spelling import alphabetical, label_key
from fedextend.runtime import kernel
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
        # For each column, a number for each of its codes. A gap is NaN.
        self.points, worded = zip(*map(_points, self.columns), strict=True)
        # Where the numbers are only stand-ins for words.
        self.worded = np.array(worded)
        # The surprise, in nats, that chance does not reach in any pair of columns.
        self.beyond_chance = 12 + 2 * math.log(len(self.names))
        self.sampled_rows: Array | slice = slice(None)
        if raw.rows > SAMPLE_ROWS:
            drawn = np.random.default_rng(0).choice(raw.rows, SAMPLE_ROWS, replace=False)
            self.sampled_rows = np.sort(drawn)
        codes = [column.codes[self.sampled_rows] for column in self.columns]
        # One line for each column. All that follows describes this sample.
        self.sample = np.array(list(map(np.take, self.points, codes)))
        # For each column, the rows in rising order, gaps last.
        self.order = np.array(list(map(_rising, self.points, codes)))
        tallies, self.entropy = np.zeros((3, len(codes)), np.int64), np.zeros(len(codes))
        _tally(self.sample, self.order, tallies, self.entropy)
        self.filled, self.distinct, self.off_mode = tallies

    def whole(self, column: int) -> Reals:
        return self.points[column].take(self.columns[column].codes)

    def complete(self, columns: Iterable[int]) -> Reals:
        """One line for each of these columns, over all the rows that have them all."""
        return complete([self.whole(column) for column in columns])

    def relation(self, kind: RelationKind, columns: Iterable[int]) -> Relation:
        return Relation(kind, tuple(self.names[column] for column in columns))


def cells_of(raw: RawTable) -> Cells:
    return Cells(raw)


def _rising(points: Reals, codes: Array) -> Array:
    """Ranks that fit a byte sort many times faster than numbers with many ties."""
    if len(points) > 256:
        return points[codes].argsort()
    return points.argsort().argsort().astype(np.uint8).take(codes).argsort(kind="stable")


@functools.lru_cache(maxsize=2**16)
def stand_in(text: str) -> int:
    """A number for a word, the same at every site, that a float holds exactly."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest())


def _points(column: RawColumn) -> tuple[Reals, bool]:
    """A number for each distinct value and then NaN, and whether they only stand in for words."""
    numbers, worded = column.numbers, False
    if not column.is_plain:
        keys = list(map(label_key, column.labels))
        words = {key for key in itertools.compress(keys, ~column.blank) if isinstance(key, str)}
        worded = not words <= _YES_NO.keys()
        number_for = {word: float(stand_in(word)) for word in words} if worded else _YES_NO
        numbers = np.array([number_for.get(k, np.nan) if isinstance(k, str) else k for k in keys])
        numbers[column.blank] = np.nan
    # Adding zero makes -0.0 and 0.0 one value.
    points = np.concatenate((numbers, [np.nan])) + 0.0
    points[np.isinf(points)] = np.nan
    return points, worded


@kernel
def _tally(sample: Reals, order: Integers, tallies: Integers, entropy: Reals) -> None:
    """Fill in each column's filled rows, distinct values, rows off its mode, and entropy."""
    for column in range(len(sample)):
        line, rows = sample[column], order[column]
        start, distinct, longest, total = 0, 0, 0, 0.0
        while start < len(rows) and not math.isnan(line[rows[start]]):
            stop = start + 1
            while stop < len(rows) and line[rows[stop]] == line[rows[start]]:
                stop += 1
            distinct += 1
            longest = max(longest, stop - start)
            total += (stop - start) * math.log(stop - start)
            start = stop
        tallies[0, column] = start
        tallies[1, column] = distinct
        tallies[2, column] = start - longest
        if distinct > 1:
            entropy[column] = math.log(start) - total / start
