"""Which variables need their curved terms."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csgraph, csr_array

from fedextend.arrays import Flags
from fedextend.discovery.boss.score import BlockScore, block_score, score_blocks
from fedextend.discovery.boss.task import Task


def choose_curves(
    task: Task, start: Sequence[int] | None, n_restarts: int, seed: int
) -> tuple[Flags, list[int]]:
    """Start linear, and add the curved terms that the graph so far calls for, until none is.

    Returns the variables that need them, and the best order so far.
    """
    white, size = task.white, task.white.n_variables
    # Variable v is the linear part of v, and variable size + v its curved terms. These have the
    # prior of one in size² because any pair can call for them.
    halves = white.of([*range(size)] * 2).keeping(np.append(~white.curved, white.curved))
    apart = block_score(halves, task.forms, task.penalty, 2 * math.log(size))
    curved = np.zeros(size, bool)
    while True:
        score = task.score(curved)
        order, parents, _ = task.search(score, start, n_restarts, seed)
        start = order.tolist()
        reversible = parents & ~task.compelled(parents, task.by_site(score, parents))
        paying = _in_causal_direction(
            _pays(apart, parents, curved, task.allowed), parents, reversible
        )
        if not paying.any():
            return curved, order.tolist()
        curved |= paying


def _pays(apart: BlockScore, parents: Flags, curved: Flags, allowed: Flags) -> Flags:
    """At [y, x]: do unused curved terms of x explain the linear part of y, given its parents?"""
    size = len(parents)
    families = np.hstack([parents, parents & curved])
    free = np.ascontiguousarray(np.hstack([np.zeros_like(parents), allowed.T & ~curved]))
    gains = np.zeros((size, 2 * size), np.float32)
    for child in range(size):
        score_blocks(apart, child, families[child], free[child], gains[child])
    return (gains[:, size:] > 0) & ~np.eye(size, dtype=bool)


def _in_causal_direction(pays: Flags, parents: Flags, reversible: Flags) -> Flags:
    """The variables whose curved terms explain one that cannot be their cause.

    Under noise that is not Gaussian, a linear effect looks curved when it is read backwards. So
    an edge without a direction counts only if it looks curved both ways.
    """
    paying = (pays & pays.T & (reversible | reversible.T)).any(axis=0)
    may_cause = csr_array(parents.T | reversible)
    for child in np.flatnonzero(pays.any(axis=1)):
        others = pays[child].copy()
        others[csgraph.breadth_first_order(may_cause, child, return_predecessors=False)] = False
        paying |= others
    return paying
