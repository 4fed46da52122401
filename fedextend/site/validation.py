"""Checks that a query is sound before it reaches kernels, which do not check their indices."""

import numpy as np

from fedextend import limits
from fedextend.arrays import Indices, Integers
from fedextend.errors import LimitError, SiteError
from fedextend.protocol import queries
from fedextend.protocol.schema import Schema
from fedextend.runtime import kernel


def checked_size(query: queries.Query, schema: Schema, n_sites: int) -> int:
    """The length of the answer to a sound query."""
    items, width = query.columns.shape
    if items > query.max_items or width > limits.MAX_TEST_COLUMNS:
        raise LimitError("the query has too many items or columns. Send smaller batches.")
    if not (items and _is_sound(query, schema, n_sites)):
        raise SiteError("the query is malformed.")
    size = query.size(schema, n_sites)
    if size > limits.MAX_ANSWER_NUMBERS:
        raise LimitError(
            f"the answer would be over {limits.MAX_ANSWER_NUMBERS:,} numbers. Ask for less at once."
        )
    return int(size)


def _is_sound(query: queries.Query, schema: Schema, n_sites: int) -> bool:
    columns = query.columns
    if any(len(getattr(query, field)) != len(columns) for field in query.per_item[1:]):
        return False
    side = query.side if isinstance(query, queries.RandomFeatures) else 1
    tables = isinstance(query, queries.Tables)
    if not _indices_are_sound(columns, schema.levels, query.min_width, side, tables):
        return False
    match query:
        case queries.StratumCounts():
            fits = 0 < query.width <= columns.shape[1] - query.strata.shape[1]
            return fits and len(query.strata) > 0 and columns.min() >= 0
        case queries.SeparationVotes():
            if query.groups.shape[1] != 1 or query.bins.shape[1] != 1:
                return False
            steps = np.diff(query.groups[:, 0])
            return query.groups[0, 0] == 0 and bool(((steps == 0) | (steps == 1)).all())
        case queries.OrientationVotes():
            return bool(schema.levels.all()) and query.required.shape[1] == 1
        case queries.NeighbourVotes():
            return bool(schema.levels.all())
        case queries.Moments():
            return query.centres.shape == query.scales.shape == columns.shape
        case queries.FeatureCovariances():
            return query.bandwidths.shape == columns.shape
        case queries.LearnedMoments():
            steps_taken, rest = divmod(query.history.shape[1], queries.MOMENTS)
            return not rest and steps_taken <= limits.MAX_ITERATIONS
        case queries.WeightedMoments():
            return query.weights.shape[1] == n_sites
    return True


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
