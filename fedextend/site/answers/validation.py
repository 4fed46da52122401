"""Checks that a query is sound before it reaches kernels, which do not check their indices."""

from fedextend import limits
from fedextend.arrays import Indices, Integers
from fedextend.errors import LimitError, SiteError
from fedextend.protocol import queries
from fedextend.protocol.schema import Schema
from fedextend.runtime import kernel


def checked_size(query: queries.Query, schema: Schema, n_sites: int) -> float:
    """The length of the answer to a sound query."""
    items, width = query.columns.shape
    if items > query.max_items or width > limits.MAX_TEST_COLUMNS:
        raise LimitError("the query has too many items or columns. Send smaller batches.")
    aligned = all(len(array) == items for array in query.item_arrays().values())
    side = query.side if isinstance(query, queries.RandomFeatures) else 1
    shape = query.min_width, side, query.is_of_tables
    placed = items and aligned and _indices_are_sound(query.columns, schema.levels, *shape)
    if not (placed and query.is_sound(schema, n_sites)):
        raise SiteError("the query is malformed.")
    return query.size(schema, n_sites)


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
