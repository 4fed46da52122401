"""The agreed reading of the study's columns."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta

from fedextend.arrays import Indices, Integers, Reals
from fedextend.limits import MAX_COLUMNS, MAX_LEVELS
from fedextend.protocol.spelling import Label

Kind = Literal["categorical", "continuous", "unusable"]
MISSING_LEVEL = "(missing)"
Role = Literal["cluster", "weights", "survival", "matched"]
# The roles that one column holds. A site repeats the rows for "count", so every method honours it.
ColumnRole = Literal["cluster", "weights", "count", "matched"]
ROLES: frozenset[Role] = frozenset(get_args(Role))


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
    # Whether the levels are in order.
    ordered: bool = False
    # Whether a site may lack the column, which is then a gap in all its rows.
    partial: bool = False
    # Numbers are clipped to this.
    range: tuple[float, float] | None = None


class Survival(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The columns behind the variable of this name, which is a time to an event."""

    name: str
    start: Column | None
    stop: Column
    event: Column
    event_level: int
    # The places of the levels after which the event can no longer happen.
    competing: tuple[int, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for column in (self.start, self.stop, self.event) if column)

    @property
    def competing_levels(self) -> tuple[Label, ...]:
        return tuple(self.event.levels[place] for place in self.competing)

    @property
    def meaning(self) -> str:
        entry = f", entered at {self.start.name!r}," if self.start else ""
        event = self.event.levels[self.event_level]
        return f"time {self.stop.name!r}{entry} until {self.event.name!r} is {event!r}"


class Roles(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Columns that are no variables. Their values never leave a site."""

    cluster: Column | None = None
    weights: Column | None = None
    survival: Annotated[tuple[Survival, ...], Meta(max_length=MAX_COLUMNS)] = ()
    count: Column | None = None
    matched: Column | None = None

    @property
    def holders(self) -> dict[str, Column]:
        """By role, the column that holds it."""
        return {role: held for role in get_args(ColumnRole) if (held := getattr(self, role))}

    @property
    def in_use(self) -> list[Role]:
        return [role for role in get_args(Role) if getattr(self, role)]

    @property
    def columns(self) -> tuple[Column, ...]:
        """Each once."""
        timed = (column for outcome in self.survival for column in outcome.columns)
        return tuple(dict.fromkeys([*self.holders.values(), *timed]))

    def with_each(self, change: Callable[[Column], Column]) -> "Roles":
        outcomes = (
            msgspec.structs.replace(
                o, start=o.start and change(o.start), stop=change(o.stop), event=change(o.event)
            )
            for o in self.survival
        )
        changed = {role: change(column) for role, column in self.holders.items()}
        return Roles(survival=tuple(outcomes), **changed)

    def by_name(self) -> dict[str, str | dict[str, list[str]]]:
        """As the options of `federate` give them."""
        outcomes = {
            outcome.name: [column.name for column in outcome.columns] for outcome in self.survival
        }
        names = {role: column.name for role, column in self.holders.items()}
        return {**names, "survival": outcomes} if outcomes else {**names}


class Schema(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """The columns in alphabetical order. Queries name a column by its index here."""

    columns: Annotated[tuple[Column, ...], Meta(min_length=1, max_length=MAX_COLUMNS)]
    roles: Roles = Roles()

    @property
    def is_clustered(self) -> bool:
        return self.roles.cluster is not None

    @property
    def is_weighted(self) -> bool:
        return self.roles.weights is not None

    @cached_property
    def outcomes(self) -> dict[int, Survival]:
        """The survival outcomes by index. Among `columns`, each stands as a continuous one."""
        named = {outcome.name: outcome for outcome in self.roles.survival}
        return {index: named[name] for index, name in enumerate(self.names) if name in named}

    def is_survival(self, index: int) -> bool:
        return index in self.outcomes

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
