"""Count tables with several cells in each number."""

from fedextend.arrays import Integers
from fedextend.errors import SiteError
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol.packing import pack, unpack
from fedextend.protocol.queries import PackedCounts
from fedextend.protocol.schema import Schema
from fedextend.site.answers.registry import answers
from fedextend.site.compute.counting import count_tables
from fedextend.site.gate import rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import categorical_columns
from fedextend.site.table.sample import Table


def _few_cells(query: PackedCounts, schema: Schema, n_sites: int) -> bool:
    return bool(query.item_sizes(schema, n_sites).sum() <= MAX_ANSWER_NUMBERS)


def _cells(table: Table, query: PackedCounts) -> int:
    return int(query.item_sizes(table.schema, 1).sum())


def _no_small_cells(table: Table, query: PackedCounts, seat: Seat, answer: Integers) -> None:
    if seat.policy.min_cell > 1:
        counts = unpack(answer, query.bits, query.slots(seat.n_sites), _cells(table, query))
        rules.no_small_cells(table, query, seat, counts)


@answers(
    PackedCounts, "counts", (categorical_columns, _few_cells), rules.ON_TABLES, (_no_small_cells,)
)
def packed_counts(table: Table, query: PackedCounts, seat: Seat) -> Integers:
    # By the rows and not the counts, so that a refusal says nothing of any cell.
    if table.rows >> query.bits:
        raise SiteError("the query leaves too few bits for a count.")
    counts = count_tables(table.coded_as(query.with_gaps), query.columns, _cells(table, query))
    return pack(counts, query.bits, query.slots(seat.n_sites))
