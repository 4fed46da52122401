"""A column as the tests on ranks see it: its distinct values in order, and each row's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from fedextend.arrays import Array, Integers, Reals
from fedextend.runtime import kernel
from fedextend.site.compute.ranks import RAREST_LEVEL
from fedextend.site.table.sample import Sample

_MOST_LEVELS = 20
# A value is a point mass if it holds this share of the rows, and is more than a chance tie.
_POINT_MASS_SHARE = 0.1
_POINT_MASS_ROWS = 3


@dataclass
class Variable:
    """One column on rows without gaps. `codes` number the values that occur, from the least."""

    codes: Integers
    counts: Integers
    # The average rank of each value, over n + 1.
    copula: Reals
    is_nominal: bool
    has_point_mass: bool

    @cached_property
    def scores(self) -> Reals:
        """The normal score of each value."""
        return ndtri(self.copula)

    @cached_property
    def by_frequency(self) -> Integers:
        return np.argsort(-self.counts, kind="stable")

    def indicators(self) -> Reals:
        """A row for each common level. Rare levels are merged, and join another if still rare."""
        return (self.codes == self._common_levels).astype(np.float64)

    @cached_property
    def _common_levels(self) -> Integers:
        levels = self.by_frequency[:_MOST_LEVELS]
        counts = self.counts[levels]
        rest = len(self.codes) - counts.cumsum()
        return levels[np.minimum(counts, rest) >= RAREST_LEVEL, None]


def codes_of(sample: Sample, column: int) -> Array:
    """Whole numbers in the order of the column's values, with -1 for a gap."""
    if sample.is_categorical(column):
        return sample.coded.codes[column]

    def numbered() -> Array:
        values = sample.values(column)
        return _numbered(values, values.argsort())

    return sample.remember(("codes", column), numbered)


def variable_of(sample: Sample, column: int, rows: Array) -> Variable:
    codes, counts, copula, most = _ranked(codes_of(sample, column).take(rows).astype(np.int64))
    described = sample.schema.columns[column]
    # A level for gaps has no place in an order, and two levels need none.
    is_ordinal = described.ordered and not described.gap_level and len(described.levels) > 2
    is_nominal = sample.is_categorical(column) and not is_ordinal
    is_heaped = most >= max(_POINT_MASS_SHARE * len(rows), _POINT_MASS_ROWS)
    return Variable(codes, counts, copula, is_nominal, is_nominal or is_heaped)


def _numbered(values: Reals, order: Array) -> Array:
    ordered = values[order]
    codes = np.zeros(len(values), np.int32)
    codes[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1])
    return np.where(np.isnan(values), -1, codes)


def renumbered(numbers: Integers) -> tuple[Integers, Integers]:
    """Whole numbers counted again from 0, skipping the absent ones; and the rows with each."""
    return _ranked(numbers)[:2]


@kernel
def _ranked(codes: Integers) -> tuple[Integers, Integers, Reals, int]:
    """Renumber in place, skipping absent values. Also their counts, copula and largest count."""
    bound = 0
    for code in codes:
        bound = max(bound, code + 1)
    rows_at, new_code = np.zeros(bound, np.int64), np.zeros(bound, np.int64)
    for code in codes:
        rows_at[code] += 1
    counts, copula = np.zeros(bound, np.int64), np.empty(bound)
    found, below, most = 0, 0, 0
    for old in range(bound):
        new_code[old] = found
        if rows_at[old] > 0:
            counts[found] = rows_at[old]
            copula[found] = (2 * below + rows_at[old] + 1) / (2 * len(codes) + 2)
            found += 1
            below += rows_at[old]
            most = max(most, rows_at[old])
    for row in range(len(codes)):
        codes[row] = new_code[codes[row]]
    return codes, counts[:found], copula[:found], most
