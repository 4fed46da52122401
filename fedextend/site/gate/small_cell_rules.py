"""The rules that keep counts under `min_cell` out of an answer that goes in the clear.

Some run before the answer is computed. Those that take the answer run on it, and only in the clear.
"""

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import PolicyError
from fedextend.protocol import queries
from fedextend.protocol.packing import unpack
from fedextend.site.compute import tables
from fedextend.site.gate.request_rules import USE_SECURE_SUMS
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample, columns_of


def no_summary(sample: Sample, query: queries.Query, seat: Seat) -> None:
    if seat.smallest_cell > 1:
        _refuse(
            "the summary holds every two-way table, small cells included, and would go in the clear"
        )


def no_disguised_table(sample: Sample, query: queries.Query, seat: Seat) -> None:
    if seat.smallest_cell > 1:
        for column in columns_of(np.unique(query.columns)):
            if sample.has_few_values(column):
                _refuse(
                    f"column {sample.schema.names[column]!r} has so few values that its moments "
                    "would give away a table"
                )


def no_model_of_counts(sample: Sample, query: queries.Query, seat: Seat) -> None:
    if seat.smallest_cell > 1:
        for column in query.columns[0].tolist():
            if (
                sample.is_categorical(column)
                or sample.schema.is_survival(column)
                or sample.has_few_values(column)
            ):
                _refuse(
                    f"a regression with column {sample.schema.names[column]!r} holds its counts, "
                    "and would go in the clear"
                )


def no_small_counts(sample: Sample, query: queries.Query, seat: Seat, answer: Integers) -> None:
    ends = np.cumsum(query.item_sizes(sample.schema, 1))
    if isinstance(query, queries.Counts) and query.bits:
        answer = unpack(answer, query.bits, query.slots(seat.n_sites), int(ends[-1]))
    small = (answer > 0) & (answer < seat.smallest_cell)
    if small.any():
        item = query.columns[np.searchsorted(ends, small.argmax(), side="right")]
        _refuse(
            f"the table over {sample.named(item)} has a cell under {seat.smallest_cell}, and would "
            "go in the clear",
            ', or sites="stratified"',
        )


def no_small_margins(
    sample: Sample, query: queries.SiteTests, seat: Seat, answer: Integers
) -> None:
    """With the rows, a column's likelihood gives its rarer counts away."""
    if query.test == "likelihood":
        margins = queries.Counts(query.columns[:, :1].copy())
        no_small_counts(sample, margins, seat, tables.counts(sample, margins))


def no_small_strata(sample: Sample, query: queries.Query, seat: Seat, answer: Integers) -> None:
    """The covariance shows the margins, and with them the deviations show the table."""
    rows, least = sample.complete_rows(query.columns), seat.smallest_cell
    for item, cells in tables.each_table(sample, query.columns):
        # Rows that are missing from a table are alone in their strata.
        if cells.sum() < rows[item] or ((cells > 0) & (cells < least)).any():
            _refuse(
                f"the table over {sample.named(query.columns[item])} has a cell under {least}, and "
                "its deviations would give it away in the clear",
                ', or FedGSq with sites="stratified"',
            )


def _refuse(reason: str, other_remedy: str = "") -> None:
    raise PolicyError(f"{reason}. {USE_SECURE_SUMS}{other_remedy}.", "min_cell")
