"""The table as numbers, with a sample of its rows on which the searches screen."""

import functools
import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.protocol.oddities import Relation, RelationKind
from fedextend.protocol.spelling import Label, alphabetical, label_key
from fedextend.runtime import kernel
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.sample import complete

SAMPLE_ROWS = 2048
_YES_NO = {"yes": 1.0, "y": 1.0, "no": 0.0, "n": 0.0}
_GAP = np.array([np.nan])


@dataclass(frozen=True)
class Cells:
    """Columns are numbered in alphabetical order, so that all sites break ties alike."""

    names: list[str]
    columns: list[RawColumn]
    rows: int
    # For each column, a number for each of its codes. A gap is NaN.
    points: list[Reals]
    # Where the numbers are only stand-ins for words.
    worded: Flags
    sampled_rows: Array | slice
    # One line for each column. The fields below describe this sample.
    sample: Reals
    # For each column, the rows in rising order, gaps last.
    order: Integers
    filled: Integers
    distinct: Integers
    off_mode: Integers
    entropy: Reals

    @property
    def beyond_chance(self) -> float:
        """The surprise, in nats, that chance does not reach in any pair of columns."""
        return 12 + 2 * math.log(len(self.names))

    def whole(self, column: int) -> Reals:
        return self.points[column].take(self.columns[column].codes)

    def complete(self, columns: Iterable[int]) -> Reals:
        """One line for each of these columns, over all the rows that have them all."""
        return complete([self.whole(column) for column in columns])

    def relation(self, kind: RelationKind, columns: Iterable[int]) -> Relation:
        return Relation(kind, tuple(self.names[column] for column in columns))


def cells_of(raw: RawTable) -> Cells:
    names = alphabetical(raw.columns)
    columns = [raw.columns[name] for name in names]
    points, worded = zip(*map(_points, columns), strict=True)
    chosen: Array | slice = slice(None)
    if raw.rows > SAMPLE_ROWS:
        chosen = np.sort(np.random.default_rng(0).choice(raw.rows, SAMPLE_ROWS, replace=False))
    sample = np.empty((len(names), min(raw.rows, SAMPLE_ROWS)))
    order = np.empty(sample.shape, np.int64)
    for place, (own, column) in enumerate(zip(points, columns, strict=True)):
        codes = column.codes[chosen]
        own.take(codes, out=sample[place], mode="wrap")
        order[place] = _rising(own, codes)
    tallies, entropy = np.zeros((3, len(names)), np.int64), np.zeros(len(names))
    _tally(sample, order, tallies, entropy)
    filled, distinct, off_mode = tallies
    return Cells(
        names,
        columns,
        raw.rows,
        list(points),
        np.array(worded),
        chosen,
        sample,
        order,
        filled,
        distinct,
        off_mode,
        entropy,
    )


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
    if column.values.dtype.kind in "biuf":
        # Adding zero makes -0.0 and 0.0 one value.
        points = np.concatenate((column.numbers, _GAP)) + 0.0
        points[~np.isfinite(points)] = np.nan
        return points, False
    read = _few_label_points if len(column.values) <= 32 else _label_points
    return read(tuple(column.labels), column.blank.tobytes())


def _label_points(labels: tuple[Label, ...], blank: bytes) -> tuple[Reals, bool]:
    keys = [np.nan if gap else label_key(label) for label, gap in zip(labels, blank, strict=True)]
    words = {key for key in keys if isinstance(key, str)}
    worded = not words <= _YES_NO.keys()
    number_for = {word: float(stand_in(word)) for word in words} if worded else _YES_NO
    points = np.array([number_for[k] if isinstance(k, str) else k + 0.0 for k in [*keys, np.nan]])
    points[~np.isfinite(points)] = np.nan
    return points, worded


_few_label_points = functools.lru_cache(maxsize=1024)(_label_points)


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
