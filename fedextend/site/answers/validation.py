"""Checks that a query is sound before it reaches kernels, which do not check their indices."""

import numpy as np

from fedextend import limits
from fedextend.arrays import Indices, Integers
from fedextend.errors import LimitError, SiteError
from fedextend.protocol import queries
from fedextend.protocol.schema import Schema


def checked_size(query: queries.Query, schema: Schema, n_sites: int) -> float:
    """The length of the answer to a sound query."""
    items, width = query.columns.shape
    if items > query.max_items or width > limits.MAX_TEST_COLUMNS:
        raise LimitError("the query has too many items or columns. Send smaller batches.")
    aligned = all(len(array) == items for array in query.item_arrays().values())
    side = query.side if isinstance(query, queries.RandomFeatures) else 1
    shape = query.min_width, side, query.is_of_tables
    placed = (
        items and width and aligned and _indices_are_sound(query.columns, schema.levels, *shape)
    )
    if not (placed and query.is_sound(schema, n_sites)):
        raise SiteError("the query is malformed.")
    return query.size(schema, n_sites)


def _indices_are_sound(
    columns: Indices, levels: Integers, n_sides: int, side: int, categorical: bool
) -> bool:
    """Each side starts with a column, padding only ends a group, and no column repeats."""
    if columns.shape[1] < n_sides * side or not (
        queries.PAD <= columns.min() <= columns.max() < len(levels)
    ):
        return False
    # As [position, item], along which NumPy is fast.
    lines = np.ascontiguousarray(columns.T)
    is_used = lines != queries.PAD
    if not is_used[: n_sides * side : side].all():
        return False
    if categorical and not (levels.all() or np.append(levels, 1)[lines].all()):
        return False
    follows_padding = is_used[1:] > is_used[:-1]
    follows_padding[side - 1 : n_sides * side : side] = False
    repeats = ((lines[:at] == lines[at]) & is_used[at] for at in range(1, len(lines)))
    return not (follows_padding.any() or any(flags.any() for flags in repeats))
