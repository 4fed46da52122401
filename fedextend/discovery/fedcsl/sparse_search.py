"""A pass of the search for thousands of variables, by tabu moves on the candidate arcs alone.

The order search keeps a table of all pairs, which at this size would take minutes a pass.
"""

from collections.abc import Iterable

import networkx as nx
import numpy as np

from fedextend.arrays import Indices, Reals
from fedextend.discovery.fedcsl.known_terms import KnownTerms
from fedextend.graphs.knowledge import Arc
from fedextend.protocol.queries import PAD, padded
from fedextend.search.tabu import Climber

_TABU_LENGTH = 100
_PATIENCE = 10
_RESTARTS = 200
_LONGEST_WALK = 12


def arcs_of(families: Indices) -> list[Arc]:
    return [(a, child) for child, *row in families.tolist() for a in row if a != PAD]


def climb_families(
    known: KnownTerms,
    families: Indices,
    arcs: Iterable[Arc],
    required: Iterable[Arc],
    edge_prior: float,
    seed: int,
) -> tuple[Indices, Indices]:
    """The families that it ends at, and those that could have grown into an unknown one."""
    stuck: list[list[int]] = []

    def gains(child: int, parents: tuple[int, ...], candidates: Indices) -> Reals:
        own = known.keys_of(np.array([parents], np.int32))
        given = np.append(own ^ known.codes[candidates], own)
        scores = known.at(given ^ known.codes[child]) - known.at(given)
        changes = scores[:-1] - scores[-1]
        if (unknown := np.isnan(changes)).any():
            stuck.append([child, *parents])
            changes[unknown] = -np.inf
        return changes

    size, generator = len(families), np.random.default_rng(seed)
    climber = Climber(size, arcs, required, gains, edge_prior, arcs_of(families))
    climber.climb(_TABU_LENGTH, _PATIENCE)
    for start in _starts(climber.dag(), size, generator)[: _RESTARTS if seed else 0]:
        climber.restart(_walk(climber, start, generator), _TABU_LENGTH, _PATIENCE)
    rows = [[child] for child in range(size)]
    for parent, child in climber.dag():
        rows[child].append(parent)
    return padded(rows), padded(stuck, None if stuck else 1)


def _starts(dag: list[Arc], size: int, generator: np.random.Generator) -> list[int]:
    """First the corners of triangles: a wrong direction is often paid for by a third edge."""
    corners = {node for node, count in nx.triangles(nx.Graph(dag)).items() if count}
    return sorted(generator.permutation(size).tolist(), key=lambda node: node not in corners)


def _walk(climber: Climber, start: int, generator: np.random.Generator) -> list[int]:
    walk = [start]
    for _ in range(generator.integers(_LONGEST_WALK)):
        if neighbours := climber.neighbours(walk[-1]):
            walk.append(neighbours[generator.integers(len(neighbours))])
    return walk
