"""Votes from the structure that a site learns on its own rows."""

import numpy as np
import pandas as pd

from fedextend.arrays import Flags, Integers
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.site.statistics import hiton
from fedextend.site.statistics.counts import own_pvalues
from fedextend.site.table import Table

WeightedVotes = queries.NeighbourVotes | queries.OrientationVotes

# Votes for a weight by size are in thousands of rows, which leaves room for billions.
_ROWS_PER_UNIT_WEIGHT = 1024


def _neighbourhoods(table: Table, query: WeightedVotes, threads: int) -> hiton.Neighbourhoods:
    depth = min(query.max_conditioning, len(table.schema.columns))
    return table.remember(
        ("neighbourhoods", query.alpha, depth),
        lambda: hiton.learn_neighbourhoods(table.coded, query.alpha, depth, threads),
    )


def _weight(table: Table, query: WeightedVotes, threads: int) -> int:
    if query.weighting == "pvalues":
        return int(to_fixed(_neighbourhoods(table, query, threads).weight))
    return int(to_fixed(table.rows / _ROWS_PER_UNIT_WEIGHT if query.weighting == "size" else 1))


def neighbour_votes(
    table: Table, query: queries.NeighbourVotes, size: int, threads: int
) -> Integers:
    neighbours = _neighbourhoods(table, query, threads).neighbours
    weight = _weight(table, query, threads)
    votes = np.zeros((len(query.columns), size // len(query.columns)), np.int64)
    for row, target in zip(votes, query.columns[:, 0].tolist(), strict=True):
        row[neighbours[target]] = weight
        row[len(neighbours) + min(len(neighbours[target]), queries.MAX_NEIGHBOURS)] = weight
    votes[:, -1] = table.rows
    return votes


def orientation_votes(table: Table, query: queries.OrientationVotes, threads: int) -> Integers:
    # Imported here, so that a site loads pgmpy only when it searches.
    from fedextend.search import hill_climb
    from fedextend.search.edge_prior import fedcsl_edge_prior
    from fedextend.site.statistics.bdeu import KernelBDeu

    arcs = [(parent, child) for parent, child in query.columns[:, :2].tolist()]
    required = [arc for arc, flag in zip(arcs, query.required[:, 0].tolist(), strict=True) if flag]
    coded, ess = table.coded_with_gaps, query.equivalent_sample_size
    if query.search == "pgmpy":
        kept = hill_climb.unmodified_search(
            pd.DataFrame(coded.codes.T), coded.levels, ess, arcs, required
        )
    else:
        score = KernelBDeu(coded, table.schema.levels, ess, fedcsl_edge_prior(ess))
        kept = hill_climb.SkeletonSearch(score, arcs, required).climb(score.variables)
    chosen = set(kept)
    return np.array([arc in chosen for arc in arcs]) * _weight(table, query, threads)


def separation_votes(table: Table, query: queries.SeparationVotes, allowed: Flags) -> Integers:
    """A test that the site's policy does not allow is not run, and so separates nothing."""
    pvalues = np.zeros(len(query.columns))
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
