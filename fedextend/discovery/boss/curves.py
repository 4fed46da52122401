"""Which variables need their curved terms.

`basis="auto"` starts with straight terms. A variable gets its curved terms when they best explain a
variable that cannot be its cause, or when an undirected edge looks curved both ways. Skewed noise
makes a straight effect look curved only backwards, so it seldom passes. A curved effect has a
`sign` if its straight term carries 90% of it.
"""

import math

import numpy as np
from scipy.sparse import csgraph, csr_array

from fedextend.arrays import Flags, Reals
from fedextend.discovery.boss.problem import Problem, Start
from fedextend.scores.gaussian import BlockScore, score_blocks


def choose_curves(
    problem: Problem, start: Start, n_restarts: int, seed: int
) -> tuple[Flags, Start]:
    """Start linear, and add the curved terms that the graph so far calls for, until none is.

    Returns the variables that need them, and where the next search should start.
    """
    size = problem.white.n_variables
    # Any pair can call for curved terms, so each has a prior of one in size².
    apart = problem.score_of(problem.white.halves(), 2 * math.log(size))
    curved = np.zeros(size, bool)
    while True:
        score = problem.score(curved)
        order, parents, _ = problem.search(score, start, n_restarts, seed)
        reversible = problem.reversible(parents, problem.by_site(score, parents))
        gains = _gains(apart, parents, curved, problem.allowed)
        paying = _best_for_each_child(gains, parents, reversible)
        if not paying.any():
            return curved, Start(order, parents)
        curved, start = curved | paying, Start(order)


def _gains(apart: BlockScore, parents: Flags, curved: Flags, allowed: Flags) -> Reals:
    """At [y, x]: what unused curved terms of x add for the linear part of y, given its parents."""
    size = len(parents)
    gains, curves = np.zeros((size, size)), np.arange(size, 2 * size, dtype=np.int32)
    for child, family in enumerate(np.hstack([parents, parents & curved])):
        score_blocks(apart, child, np.flatnonzero(family).astype(np.int32), curves, gains[child])
    return gains.clip(0) * (allowed.T & ~curved & ~np.eye(size, dtype=bool))


def _best_for_each_child(gains: Reals, parents: Flags, reversible: Flags) -> Flags:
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
        counted_gains = gains[child] * (counted | both_ways[child])
        paying[counted_gains.argmax()] |= counted_gains.any()
    return paying
