"""Votes from the structure that a site learns on its own rows."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.site.answers.registry import answers
from fedextend.site.compute import hiton, tables
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS, allowed_tables, bounded_search
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample

WeightedVotes = queries.NeighbourVotes | queries.OrientationVotes
# Votes for a weight by size are in thousands of rows, which leaves room for billions.
_ROWS_PER_UNIT_WEIGHT = 1024


def _neighbourhoods(sample: Sample, query: WeightedVotes, threads: int) -> hiton.Neighbourhoods:
    depth = min(query.max_conditioning, len(sample.schema.columns))
    return sample.remember(
        ("neighbourhoods", query.alpha, depth),
        lambda: hiton.learn_neighbourhoods(sample.coded, query.alpha, depth, threads),
    )


def _weight(sample: Sample, query: WeightedVotes, seat: Seat) -> int:
    if query.weighting == "pvalues":
        weight = _neighbourhoods(sample, query, seat.threads).weight
    else:
        weight = sample.rows / _ROWS_PER_UNIT_WEIGHT if query.weighting == "size" else 1
    return rounding.vote_weight(weight, seat)


@answers(queries.NeighbourVotes, "votes", bounded_search)
def neighbour_votes(sample: Sample, query: queries.NeighbourVotes, seat: Seat) -> Integers:
    neighbours = _neighbourhoods(sample, query, seat.threads).neighbours
    weight = _weight(sample, query, seat)
    votes = np.zeros((len(query.columns), int(query.item_sizes(sample.schema, 1)[0])), np.int64)
    for row, target in zip(votes, query.columns[:, 0].tolist(), strict=True):
        row[neighbours[target]] = weight
        row[len(neighbours) + min(len(neighbours[target]), queries.MAX_NEIGHBOURS)] = weight
    votes[:, -1] = sample.rows
    return votes


@answers(queries.OrientationVotes, "votes", bounded_search)
def orientation_votes(sample: Sample, query: queries.OrientationVotes, seat: Seat) -> Integers:
    # Imported here, so that a site loads pgmpy only when it searches.
    from fedextend.site.compute.bdeu import orient

    arcs = [(parent, child) for parent, child in query.columns[:, :2].tolist()]
    required = [arc for arc, flag in zip(arcs, query.required[:, 0].tolist(), strict=True) if flag]
    kept = orient(sample, arcs, required, query.equivalent_sample_size, query.search == "pgmpy")
    return np.array([arc in kept for arc in arcs]) * _weight(sample, query, seat)


@answers(queries.SeparationVotes, "votes", *ON_COLUMNS)
def separation_votes(sample: Sample, query: queries.SeparationVotes, seat: Seat) -> Integers:
    """A test that the site's policy does not allow is not run, and so separates nothing."""
    allowed = allowed_tables(sample, query, seat.policy)
    pvalues = np.zeros(len(query.columns))
    pvalues[allowed] = tables.local_pvalues(sample, query.columns[allowed])
    groups = query.groups[:, 0]
    order = np.lexsort((-pvalues.round(12), groups))
    best = order[np.flatnonzero(np.diff(groups[order], prepend=-1))]
    if query.report == "kept":
        return np.append(pvalues[best] <= query.alpha, sample.rows)
    bins = np.minimum(pvalues[best] * queries.PVALUE_BINS, queries.PVALUE_BINS - 1).astype(int)
    if query.report == "histogram":
        return (bins[:, None] == np.arange(queries.PVALUE_BINS)).astype(np.int64)
    return np.bincount(best[bins >= query.bins[best, 0]], minlength=len(pvalues))
