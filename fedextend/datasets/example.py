"""A small invented study of heart and lung health. Its numbers are not medical facts."""

from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from fedextend import options
from fedextend.datasets.networks import Network, sample
from fedextend.datasets.splitting import split_uneven

_NO_YES = ["no", "yes"]
_SITES = ("north", "south", "west")

# Each yes-or-no variable with its parents, and the chance of "yes" for each of their states.
_CHANCES: dict[str, tuple[list[str], Any]] = {
    "smoking": ([], 0.35),
    "pollution": ([], 0.4),
    "exercise": ([], 0.5),
    "lung_disease": (["smoking", "pollution"], [[0.06, 0.3], [0.42, 0.72]]),
    "hypertension": (["age", "exercise"], [[0.25, 0.06], [0.5, 0.22], [0.78, 0.45]]),
    "heart_disease": (["smoking", "hypertension"], [[0.05, 0.36], [0.27, 0.7]]),
    "cough": (["lung_disease"], [0.15, 0.75]),
    "breathless": (["lung_disease", "heart_disease"], [[0.07, 0.5], [0.55, 0.88]]),
    "admitted": (["breathless"], [0.08, 0.55]),
}


class Study(NamedTuple):
    """The table of each site, and the graph that made them."""

    sites: dict[str, pd.DataFrame]
    truth: nx.DiGraph


def example_study(n: int = 6000, rng: options.Seed = 0) -> Study:
    """Ten categorical variables at three hospitals of uneven size, `n` rows in all."""
    network = Network(
        {"age": ["young", "middle", "old"]}, {"age": []}, {"age": np.array([0.3, 0.4, 0.3])}
    )
    for name, (parents, chances) in _CHANCES.items():
        network.states[name], network.parents[name] = _NO_YES, parents
        network.tables[name] = np.stack([1 - np.array(chances), np.array(chances)], axis=-1)
    rows = sample(network, n, rng)
    # As a text file would give them, so that the demo's files have the very same results.
    rows["age"] = rows.age.cat.reorder_categories(sorted(network.states["age"]))
    tables = split_uneven(rows, len(_SITES))
    sites = {name: table.reset_index(drop=True) for name, table in zip(_SITES, tables, strict=True)}
    return Study(sites, network.graph)
