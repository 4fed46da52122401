"""From a column's distinct values to the levels or numbers that a schema gives them."""

import numpy as np

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.protocol.codebook import OTHER
from fedextend.protocol.schema import Column, Schema
from fedextend.protocol.spelling import code_key, label_key, told_by_spelling
from fedextend.site.table.people import people_of_values
from fedextend.site.table.reading.column import RawColumn

GAP = -1
UNLISTED = -2


def columns_to_read(schema: Schema) -> list[Column]:
    """Those that a file holds: the variables but the survival outcomes, and those with a role."""
    variables = (column for k, column in enumerate(schema.columns) if not schema.is_survival(k))
    return [*variables, *schema.roles.columns]


def as_needed(raw: RawColumn, column: Column) -> RawColumn:
    """The column as it is written, if the levels tell codes apart by their spelling."""
    return raw.as_written if told_by_spelling(column.levels, column.aliases) else raw


def marked_missing(raw: RawColumn, column: Column) -> Flags:
    if not column.missing_labels:
        return raw.blank
    keys = {label_key(label) for label in column.missing_labels}
    return raw.blank | np.array([label_key(label) in keys for label in raw.labels], bool)


def levels_of(raw: RawColumn, column: Column) -> Array:
    """The level of each distinct value, or `GAP`, or `UNLISTED`."""
    codes = listed_levels_of(raw, column)
    if OTHER in column.levels:
        codes[codes == UNLISTED] = column.levels.index(OTHER)
    return codes


def listed_levels_of(raw: RawColumn, column: Column) -> Array:
    """As `levels_of`, before the level `OTHER` takes what is unlisted."""
    exact = {level: code for code, level in enumerate(column.levels)}
    alike = {label_key(level): code for level, code in exact.items()}
    alike |= {label_key(alias): exact[level] for alias, level in column.aliases if level in exact}
    codes = [
        exact.get(label, alike.get(label_key(label), GAP if is_missing else UNLISTED))
        for label, is_missing in zip(raw.labels, marked_missing(raw, column).tolist(), strict=True)
    ]
    if spelt := told_by_spelling(column.levels, column.aliases):
        for position, label in enumerate(raw.labels):
            if meant := spelt.get(label_key(label)):
                key = code_key(label)
                codes[position] = exact.get(meant[key], UNLISTED) if key in meant else UNLISTED
    return np.array(codes, np.int16)


def too_rare_to_name(
    raw: RawColumn, column: Column, clusters: Integers | None, fewest: int
) -> Flags:
    """The distinct values that the schema does not list, and that under `fewest` people have."""
    return (levels_of(raw, column) == UNLISTED) & (people_of_values(raw, clusters) < fewest)


def numbers_of(raw: RawColumn, column: Column) -> Reals:
    """Each row's number, clipped to the column's range, or NaN. It may be read-only."""
    numbers = raw.row_numbers()
    if codes := [key for key in map(label_key, column.missing_labels) if not isinstance(key, str)]:
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    return numbers.clip(*column.range) if column.range else numbers


def stray_text(raw: RawColumn, column: Column) -> Flags:
    """The distinct values that are neither numbers nor missing."""
    return np.isnan(raw.numbers) & ~marked_missing(raw, column)
