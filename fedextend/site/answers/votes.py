"""Votes from the structure that a site learns on its own rows."""

import math

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.schema import Schema
from fedextend.site.answers.counts import own_pvalues
from fedextend.site.answers.registry import answers
from fedextend.site.compute import hiton
from fedextend.site.gate import rules
from fedextend.site.gate.rules import Seat
from fedextend.site.gate.validation import any_columns, categorical_columns
from fedextend.site.table.sample import Table

WeightedVotes = queries.NeighbourVotes | queries.OrientationVotes

# Votes for a weight by size are in thousands of rows, which leaves room for billions.
_ROWS_PER_UNIT_WEIGHT = 1024
# Under a policy, a weight keeps this many leading bits.
_WEIGHT_BITS = 5


def _neighbourhoods(table: Table, query: WeightedVotes, threads: int) -> hiton.Neighbourhoods:
    depth = min(query.max_conditioning, len(table.schema.columns))
    return table.remember(
        ("neighbourhoods", query.alpha, depth),
        lambda: hiton.learn_neighbourhoods(table.coded, query.alpha, depth, threads),
    )


def _weight(table: Table, query: WeightedVotes, seat: Seat) -> int:
    if query.weighting == "pvalues":
        weight = _neighbourhoods(table, query, seat.threads).weight
    else:
        weight = table.rows / _ROWS_PER_UNIT_WEIGHT if query.weighting == "size" else 1
    return int(seat.coarse(weight, 2.0 ** max(math.frexp(weight)[1] - _WEIGHT_BITS, -32)))


def _all_categorical(query: WeightedVotes, schema: Schema, n_sites: int) -> bool:
    return bool(schema.levels.all())


def _has_flags(query: queries.OrientationVotes, schema: Schema, n_sites: int) -> bool:
    return query.required.shape[1] == 1


def _has_groups(query: queries.SeparationVotes, schema: Schema, n_sites: int) -> bool:
    if query.groups.shape[1] != 1 or query.bins.shape[1] != 1:
        return False
    return query.groups[0, 0] == 0 and bool(np.isin(np.diff(query.groups[:, 0]), (0, 1)).all())


def _bounded_search(table: Table, query: WeightedVotes, seat: Seat) -> None:
    """The site searches all its columns, whichever the items name."""
    rules.check_conditioning(seat.policy, query.max_conditioning)
    rules.check_widest(seat.policy, table, np.arange(len(table.schema.columns)))


@answers(queries.NeighbourVotes, "votes", (any_columns, _all_categorical), (_bounded_search,))
def neighbour_votes(table: Table, query: queries.NeighbourVotes, seat: Seat) -> Integers:
    neighbours = _neighbourhoods(table, query, seat.threads).neighbours
    weight = _weight(table, query, seat)
    votes = np.zeros((len(query.columns), int(query.item_sizes(table.schema, 1)[0])), np.int64)
    for row, target in zip(votes, query.columns[:, 0].tolist(), strict=True):
        row[neighbours[target]] = weight
        row[len(neighbours) + min(len(neighbours[target]), queries.MAX_NEIGHBOURS)] = weight
    votes[:, -1] = table.rows
    return votes


@answers(
    queries.OrientationVotes,
    "votes",
    (any_columns, _all_categorical, _has_flags),
    (_bounded_search,),
)
def orientation_votes(table: Table, query: queries.OrientationVotes, seat: Seat) -> Integers:
    # Imported here, so that a site loads pgmpy only when it searches.
    from fedextend.site.compute.bdeu import orient

    arcs = [(parent, child) for parent, child in query.columns[:, :2].tolist()]
    required = [arc for arc, flag in zip(arcs, query.required[:, 0].tolist(), strict=True) if flag]
    kept = orient(table, arcs, required, query.equivalent_sample_size, query.search == "pgmpy")
    return np.array([arc in kept for arc in arcs]) * _weight(table, query, seat)


@answers(queries.SeparationVotes, "votes", (categorical_columns, _has_groups), rules.ON_COLUMNS)
def separation_votes(table: Table, query: queries.SeparationVotes, seat: Seat) -> Integers:
    """A test that the site's policy does not allow is not run, and so separates nothing."""
    pvalues, allowed = np.zeros(len(query.columns)), rules.allowed_tables(table, query, seat.policy)
    pvalues[allowed] = own_pvalues(table, query.columns[allowed])
    groups = query.groups[:, 0]
    order = np.lexsort((-pvalues.round(12), groups))
    best = order[np.flatnonzero(np.diff(groups[order], prepend=-1))]
    if query.report == "kept":
        return np.append(pvalues[best] <= query.alpha, table.rows)
    bins = np.minimum(pvalues[best] * queries.PVALUE_BINS, queries.PVALUE_BINS - 1).astype(int)
    if query.report == "histogram":
        return (bins[:, None] == np.arange(queries.PVALUE_BINS)).astype(np.int64)
    return np.bincount(best[bins >= query.bins[best, 0]], minlength=len(pvalues))
