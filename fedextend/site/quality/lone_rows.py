"""Where a patient or two stand alone in a table, so that exact sums can show their records."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.site.table.sample import Sample

# Columns with fewer rows off their commonest value are alike merely by being nearly constant.
_FEWEST_VARYING_ROWS = 10


class LoneRows(NamedTuple):
    """The columns in which fewer than `least` rows stand apart. For the steward alone."""

    least: int
    missing: list[str]
    rare: list[str]
    near_copies: list[tuple[str, str]]


def lone_rows(sample: Sample, least: int) -> LoneRows:
    names, varying = sample.schema.names, []
    found = LoneRows(least, [], [], [])
    for index, name in enumerate(names):
        values = sample.values(index)
        if 0 < np.isnan(values).sum() < least:
            found.missing.append(name)
        if has_rare_value(values, sample.is_categorical(index), least):
            found.rare.append(name)
        if _off_commonest(values) >= _FEWEST_VARYING_ROWS:
            varying.append((index, np.nan_to_num(values, nan=np.inf)))
            if sample.schema.levels[index] == 2:
                varying.append((index, np.nan_to_num(1 - values, nan=np.inf)))
    pairs = set(_near_copies(varying, least))
    found.near_copies.extend((names[a], names[b]) for a, b in sorted(pairs))
    return found


def has_rare_value(values: Reals, categorical: bool, least: int) -> bool:
    """A level that few rows hold, or a number that is the same in all but a few."""
    if categorical:
        return bool((_counts(values) < least).any())
    return 0 < _off_commonest(values) < least


def _counts(values: Reals) -> Integers:
    return np.unique(values[~np.isnan(values)], return_counts=True)[1]


def _off_commonest(values: Reals) -> int:
    counts = _counts(values)
    return int(counts.sum() - counts.max(initial=0))


def _near_copies(columns: list[tuple[int, Reals]], least: int) -> Iterator[tuple[int, int]]:
    """Columns that differ in fewer than `least` rows are equal in one of `least` parts."""
    for part in range(least):
        alike = defaultdict(list)
        for index, values in columns:
            alike[values[part::least].tobytes()].append((index, values))
        for group in alike.values():
            for (first, these), (second, those) in itertools.combinations(group, 2):
                if first != second and 0 < np.count_nonzero(these != those) < least:
                    yield first, second
