"""Checks that a query is sound before it reaches kernels, which do not check their indices."""

from collections.abc import Callable, Iterable
from typing import Any

from fedextend import limits
from fedextend.arrays import Indices, Integers
from fedextend.errors import LimitError, SiteError
from fedextend.protocol import queries
from fedextend.protocol.schema import Schema
from fedextend.runtime import kernel

# Takes a query, the schema and the number of sites.
Check = Callable[[Any, Schema, int], bool]


def checked_size(
    query: queries.Query, checks: Iterable[Check], schema: Schema, n_sites: int
) -> int:
    """The length of the answer to a sound query."""
    items, width = query.columns.shape
    if items > query.max_items or width > limits.MAX_TEST_COLUMNS:
        raise LimitError("the query has too many items or columns. Send smaller batches.")
    aligned = all(len(getattr(query, field)) == items for field in query.per_item)
    if not (items and aligned and all(check(query, schema, n_sites) for check in checks)):
        raise SiteError("the query is malformed.")
    size = query.size(schema, n_sites)
    if size > limits.MAX_ANSWER_NUMBERS:
        raise LimitError(
            f"the answer would be over {limits.MAX_ANSWER_NUMBERS:,} numbers. Ask for less at once."
        )
    return int(size)


def any_columns(query: queries.Query, schema: Schema, n_sites: int) -> bool:
    return _indices_are_sound(query.columns, schema.levels, query.min_width, 1, False)


def categorical_columns(query: queries.Query, schema: Schema, n_sites: int) -> bool:
    return _indices_are_sound(query.columns, schema.levels, query.min_width, 1, True)


def two_sides(query: queries.RandomFeatures, schema: Schema, n_sites: int) -> bool:
    return _indices_are_sound(query.columns, schema.levels, 2, query.side, False)


@kernel
def _indices_are_sound(
    columns: Indices, levels: Integers, n_sides: int, side: int, categorical: bool
) -> bool:
    """Each side starts with a column, padding only ends a group, and no column repeats."""
    if columns.shape[1] < n_sides * side:
        return False
    for item in columns:
        for position, column in enumerate(item):
            starts_group = position <= n_sides * side and position % side == 0
            if column == queries.PAD:
                if starts_group and position < n_sides * side:
                    return False
                continue
            if not 0 <= column < len(levels) or (categorical and levels[column] == 0):
                return False
            if not starts_group and item[position - 1] == queries.PAD:
                return False
            for earlier in range(position):
                if item[earlier] == column:
                    return False
    return True
