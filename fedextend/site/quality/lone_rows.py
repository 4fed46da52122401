"""Where a patient or two stand alone in a table, so that exact sums can show their records."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Reals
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
    names, varying = sample.schema.names, {}
    found = LoneRows(least, [], [], [])
    for index, name in enumerate(names):
        values = sample.values(index)
        if 0 < np.isnan(values).sum() < least:
            found.missing.append(name)
        if has_rare_value(values, sample.is_categorical(index), least):
            found.rare.append(name)
        if _off_commonest(values) >= _FEWEST_VARYING_ROWS:
            varying[index, False] = np.nan_to_num(values, nan=np.inf)
            if sample.schema.levels[index] == 2:
                varying[index, True] = np.nan_to_num(1 - values, nan=np.inf)
    pairs = {(a, b) for (a, _), (b, _) in _near_copies(varying, least) if a != b}
    found.near_copies.extend((names[a], names[b]) for a, b in sorted(pairs))
    return found


def has_rare_value(values: Reals, categorical: bool, least: int) -> bool:
    """A level that few rows hold, or a number that is the same in all but a few."""
    if not categorical:
        return 0 < _off_commonest(values) < least
    return bool((np.unique(values[~np.isnan(values)], return_counts=True)[1] < least).any())


def _off_commonest(values: Reals) -> int:
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return int(counts.sum() - counts.max(initial=0))


_Key = tuple[int, bool]


def _near_copies(columns: Mapping[_Key, Reals], least: int) -> Iterator[tuple[_Key, _Key]]:
    """Columns that differ in fewer than `least` rows are equal in one of `least` parts."""
    for part in range(least):
        alike: dict[bytes, list[_Key]] = defaultdict(list)
        for key, values in columns.items():
            alike[values[part::least].tobytes()].append(key)
        for group in alike.values():
            for first, second in itertools.combinations(group, 2):
                if 0 < np.count_nonzero(columns[first] != columns[second]) < least:
                    yield first, second
