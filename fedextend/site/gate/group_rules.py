"""The rule that keeps a few patients from showing in a small group."""

import numpy as np

from fedextend.errors import PolicyError
from fedextend.protocol import queries
from fedextend.site.gate.column_rules import check_levels
from fedextend.site.gate.request_rules import USE_SECURE_SUMS
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample


def no_small_groups(sample: Sample, query: queries.Groups, seat: Seat) -> None:
    """In the clear, the tables of the groups may have no small cell, missing values included."""
    if query.by is not None:
        check_levels(seat.policy, sample.schema.names[query.by], len(query.levels))
    if seat.smallest_cell <= 1:
        return
    groups = np.zeros(sample.rows) if query.by is None else sample.values(query.by)
    for column in query.columns[:, 0].tolist():
        cells = sample.values(column)
        if sample.schema.is_survival(column):
            cells = sample.follow_up(column)[2]
        elif not sample.is_categorical(column):
            cells = np.where(sample.has_few_values(column) | np.isnan(cells), cells, 0)
        pairs = np.nan_to_num([groups, cells], nan=np.inf).T
        _, of_rows = np.unique(pairs, axis=0, return_inverse=True)
        sizes = (sample.size(of_rows.ravel() == cell) for cell in range(of_rows.max() + 1))
        if min(sizes) < seat.smallest_cell:
            raise PolicyError(
                f"column {sample.schema.names[column]!r} has a count under {seat.smallest_cell} in "
                f"some group, and would go in the clear. {USE_SECURE_SUMS}.",
                "min_cell",
            )
