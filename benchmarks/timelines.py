"""Directions on real tables whose order in time is known, and what caution costs in simulations."""

import json
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.certainty import STUDIES
from benchmarks.common import Run, shuffled_sample
from benchmarks.published import categorical_networks

_SURE = 0.9
_TRUSTS = {"Plain posterior": 1, "Default": None}


def main(run: Run) -> None:
    run.table(
        "Real tables without knowledge: the links between tiers",
        ["Table", "Fit", "Trust", "Sure: forwards", "Backwards", "Links", "Brier of directions"],
        real(run),
    )
    header = ["Study", "Fit", "Mean trust", "Sure arrows", "Right", "Brier", "Calibration error"]
    try:
        run.table("FedBOSS on simulated studies", header, simulated(run.repeats(10)))
    finally:
        run.table("FedCSL on counts, published networks", header, published(run))


def real(run: Run) -> list[list[object]]:
    rows, everything = [], {title: np.empty((0, 2)) for title in _TRUSTS}
    orders = json.loads(run.shared_file("data/timelines/tiers.json").read_text())
    for name, tiers in list(orders.items())[: 1 if run.quick else None]:
        table = pd.read_csv(run.shared_file(f"data/timelines/{name}.csv"))
        federation = fx.federate([table[start::3] for start in range(3)])
        rank = {column: place for place, tier in enumerate(tiers) for column in tier}
        for title, trust in _TRUSTS.items():
            model = fx.FedBOSS(show_progress=False, trust=trust).fit(federation)
            chances = model.arrow_probabilities_
            links = [sorted(e, key=rank.get) for e in model.skeleton_.edges]
            both = [(chances[b][a], chances[a][b]) for a, b in links if rank[a] < rank[b]]
            everything[title] = np.vstack([everything[title], both])
            rows.append([name, title, model.trust_, *_directions(np.array(both))])
    return rows + [["All", title, "", *_directions(both)] for title, both in everything.items()]


def _directions(both: np.ndarray) -> list[object]:
    """Each row has a link's probabilities forwards and backwards."""
    backwards = both[:, 1] / np.maximum(both.sum(axis=1), 1e-9)
    return [*(both >= _SURE).sum(axis=0).tolist(), len(both), float((backwards**2).mean())]


def simulated(seeds: range) -> list[list[object]]:
    return [
        row
        for name, study in STUDIES.items()
        for row in _compared(name, [study(seed) for seed in seeds], fx.FedBOSS)
    ]


def published(run: Run, step: int = 1) -> list[list[object]]:
    studies = []
    for network in list(categorical_networks(run).values())[: 2 if run.quick else None : step]:
        table, truth = shuffled_sample(network, run.seed, 3000)
        studies.append((fx.datasets.split_uneven(table.loc[:, table.nunique() > 1], 3), truth))
    return _compared(f"{len(studies)} networks", studies, fx.FedCSL, evidence="counts")


def _compared(name: str, studies: list[Any], method: Any, **settings: Any) -> list[list[object]]:
    rows = []
    federations = [(fx.federate(sites), truth) for sites, truth in studies]
    for title, trust in _TRUSTS.items():
        trusts, pairs = [], []
        for federation, truth in federations:
            model = method(show_progress=False, trust=trust, **settings).fit(federation)
            is_true = nx.to_numpy_array(truth, model.variables_, weight=None)
            pairs.append([model.arrow_probabilities_.to_numpy().ravel(), is_true.ravel()])
            trusts.append(model.trust_)
        chances, right = np.hstack(pairs)
        sure, bands = chances >= _SURE, np.digitize(chances, (0.1, 0.3, 0.5, 0.7, _SURE))
        # Over the bands from 0.1 on, how far the share right lies from the mean probability.
        error = np.abs(np.bincount(bands, chances - right)[1:]).sum() / (bands > 0).sum()
        brier = ((chances - right) ** 2).sum() / len(studies)
        figures = sure.sum(), int(right[sure].sum()), brier, error
        rows.append([name, title, float(np.mean(trusts)), *figures])
    return rows
