"""The rule that keeps a life table from telling when a patient left."""

import numpy as np

from fedextend.errors import PolicyError
from fedextend.protocol import queries
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample


def coarse_intervals(sample: Sample, query: queries.LifeTable, seat: Seat) -> None:
    """Few, and ending at round times, so that no end can be moved by a hair."""
    are_round = np.isin(query.ends, queries.ROUND_TIMES).all()
    if not (seat.policy.is_open or (are_round and len(query.ends) <= queries.MOST_INTERVALS)):
        raise PolicyError(
            f"a life table has at most {queries.MOST_INTERVALS} intervals, which end at round "
            "times.",
            "max_cells_per_row",
        )
