"""The parent adjustment distance of Henckel et al. (2024). Between DAGs it is the SID."""

import math
from typing import Any

import numpy as np

from fedextend.graphs.marked import as_marked


def adjustment_distance(learned: Any, truth: Any) -> float:
    """The ordered pairs whose effect the learned graph gets wrong. NaN without `gadjid`."""
    try:
        from gadjid import parent_aid
    except ImportError:
        return math.nan
    graphs = as_marked(truth), as_marked(learned)
    place = {node: at for at, node in enumerate(graphs[0].nodes)}
    matrices = np.zeros((2, len(place), len(place)), np.int8)
    for matrix, graph in zip(matrices, graphs, strict=True):
        for source, target, kind in graph.edges:
            matrix[place[source], place[target]] = {"directed": 1, "undirected": 2}[kind]
    return parent_aid(*matrices, edge_direction="from row to column")[1]
