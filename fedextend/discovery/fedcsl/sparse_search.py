"""A pass of the search for thousands of variables, by tabu moves on the candidate arcs alone.

The order search keeps a table of all pairs, which at this size would take minutes a pass.
"""

from collections.abc import Collection, Iterable

import networkx as nx
import numpy as np

from fedextend.graphs.knowledge import Arc
from fedextend.search.scorer import Scorer
from fedextend.search.tabu import Climber

_PATIENCE = 10
_RESTARTS = 200
_LONGEST_WALK = 12


def climb_arcs(
    score: Scorer,
    size: int,
    arcs: Iterable[Arc],
    required: Collection[Arc],
    start: Iterable[Arc],
    seed: int,
) -> list[Arc]:
    """The DAG that it ends at. The first pass, whose seed is 0, makes no restart."""
    generator = np.random.default_rng(seed)
    climber = Climber(score, size, arcs, required, start)
    climber.climb(_PATIENCE)
    for node in _starts(climber.dag(), size, generator)[: _RESTARTS if seed else 0]:
        climber.restart(_walk(climber, node, generator), _PATIENCE)
    return climber.dag()


def _starts(dag: list[Arc], size: int, generator: np.random.Generator) -> list[int]:
    """First the corners of triangles: a wrong direction is often paid for by a third edge."""
    corners = {node for node, count in nx.triangles(nx.Graph(dag)).items() if count}
    return sorted(generator.permutation(size).tolist(), key=lambda node: node not in corners)


def _walk(climber: Climber, start: int, generator: np.random.Generator) -> list[int]:
    walk = [start]
    for _ in range(generator.integers(_LONGEST_WALK)):
        neighbours = climber.neighbours(walk[-1])
        if neighbours:
            walk.append(neighbours[generator.integers(len(neighbours))])
    return walk
