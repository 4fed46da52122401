"""Which variables need their curved terms."""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph, csr_array

from fedextend.arrays import Array, Flags
from fedextend.discovery.boss.score import BlockScore, block_score, score_blocks
from fedextend.discovery.boss.task import Start, Task
from fedextend.stats.blocks import Scatter


def choose_curves(task: Task, start: Start, n_restarts: int, seed: int) -> tuple[Flags, Start]:
    """Start linear, and add the curved terms that the graph so far calls for, until none is.

    Returns the variables that need them, and where the next search should start.
    """
    size = task.white.n_variables
    # Any pair can call for curved terms, so each has a prior of one in size².
    apart = block_score(_halves(task.white), task.forms, task.penalty, 2 * math.log(size))
    curved = np.zeros(size, bool)
    while True:
        score = task.score(curved)
        order, parents, _ = task.search(score, start, n_restarts, seed)
        reversible = parents & ~task.compelled(parents, task.by_site(score, parents))
        gains = _gains(apart, parents, curved, task.allowed)
        paying = _best_for_each_child(gains, parents, reversible)
        if not paying.any():
            return curved, Start(order.tolist(), parents)
        curved, start = curved | paying, Start(order.tolist())


def _halves(white: Scatter) -> Scatter:
    """Twice the variables: first the linear part of each, then the curved terms of each."""
    size = white.n_variables
    owners = white.owners() + size * white.curved
    columns = np.argsort(owners, kind="stable")
    return replace(
        white,
        total=white.total[np.ix_(columns, columns)],
        within=white.within[np.ix_(columns, columns)],
        starts=np.searchsorted(owners[columns], range(2 * size + 1)),
        curved=white.curved[columns],
        pair_rows=np.tile(white.rows_of_pairs(), (2, 2)),
        sites_with=np.tile(white.sites_of_variables(), 2),
    )


def _gains(apart: BlockScore, parents: Flags, curved: Flags, allowed: Flags) -> Array:
    """At [y, x]: what unused curved terms of x add for the linear part of y, given its parents."""
    size = len(parents)
    families = np.hstack([parents, parents & curved])
    free = np.zeros((size, 2 * size), bool)
    free[:, size:] = allowed.T & ~curved & ~np.eye(size, dtype=bool)
    gains = np.zeros((size, 2 * size), np.float32)
    for child in range(size):
        score_blocks(apart, child, families[child], free[child], gains[child])
    return gains[:, size:]


def _best_for_each_child(gains: Array, parents: Flags, reversible: Flags) -> Flags:
    """The variables whose curved terms best explain one that cannot be their cause.

    Under noise that is not Gaussian, a linear effect looks curved when it is read backwards. So
    an edge without a direction counts only if it looks curved both ways.
    """
    both_ways = (gains.T > 0) & (reversible | reversible.T)
    may_cause = csr_array(parents.T | reversible)
    paying = np.zeros(len(gains), bool)
    for child in np.flatnonzero(gains.any(axis=1)):
        counted = np.ones(len(gains), bool)
        counted[csgraph.breadth_first_order(may_cause, child, return_predecessors=False)] = False
        own = gains[child] * (counted | both_ways[child])
        paying[own.argmax()] |= own.any()
    return paying
