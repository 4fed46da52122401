"""The agreed reading of the study's columns."""

from functools import cached_property
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from fedextend.arrays import Indices, Integers, Reals
from fedextend.limits import MAX_COLUMNS, MAX_LEVELS
from fedextend.protocol.spelling import Label

Kind = Literal["categorical", "continuous", "unusable"]
MISSING_LEVEL = "(missing)"


class Column(msgspec.Struct, frozen=True, omit_defaults=True, array_like=True):
    """How every site is to read one column."""

    name: str
    kind: Kind
    levels: Annotated[tuple[Label, ...], Meta(max_length=MAX_LEVELS + 1)] = ()
    has_gaps: bool = False
    # Whether the last level stands for a missing value.
    gap_level: bool = False
    # Upper ends of all bins but the last, for a continuous column that was cut into levels.
    cuts: tuple[float, ...] | None = None
    aliases: tuple[tuple[Label, Label], ...] = ()
    missing_labels: tuple[Label, ...] = ()
    # Whether the levels are in order. A site of the first release reads them as plain categories.
    ordered: bool = False
    # Whether a site may lack the column, which is then a gap in all its rows.
    partial: bool = False
    # Numbers are clipped to this.
    range: tuple[float, float] | None = None


class Schema(msgspec.Struct, frozen=True, dict=True):
    """The columns in alphabetical order. Queries name a column by its index here."""

    columns: Annotated[tuple[Column, ...], Meta(min_length=1, max_length=MAX_COLUMNS)]

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def levels(self) -> Integers:
        """Each column's number of levels, zero unless it is categorical."""
        return np.array([len(column.levels) for column in self.columns], dtype=np.int64)

    @cached_property
    def levels_with_gaps(self) -> Integers:
        """As `levels`, where a missing value counts as one more level."""
        gaps = [column.has_gaps and bool(column.levels) for column in self.columns]
        return self.levels + np.array(gaps)

    @cached_property
    def has_gaps(self) -> bool:
        return any(column.has_gaps for column in self.columns)

    def level_counts(self, with_gaps: bool) -> Integers:
        return self.levels_with_gaps if with_gaps else self.levels

    @cached_property
    def _padded_levels(self) -> Reals:
        return (
            np.pad([self.levels, self.levels_with_gaps], [(0, 0), (0, 1)], constant_values=1) * 1.0
        )

    def cells(self, tables: Indices, with_gaps: bool = False) -> Reals:
        """The cells of the table over each row of columns, as floats that cannot wrap."""
        return self._padded_levels[int(with_gaps)][tables].prod(axis=1)
