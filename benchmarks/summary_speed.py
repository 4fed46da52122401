"""FedBOSS's time: beside FLOP on the pooled rows, on hard input, and on the stroke trial."""

import time
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.common import STRICT, STROKE_TIERS, Run, seconds


def main(run: Run) -> None:
    _whole(fx.datasets.simulated_study("mixed", 8).sites)
    header = ["Work", "CPDAG SHD", "FLOP's", "FLOP, s", "Times faster: the graph", "With edges_"]
    rows = [_beside_flop(run, 60, 8, 20, 9), _beside_flop(run, 100 if run.quick else 500, 4, 0, 3)]
    run.table("Beside FLOP on 1,250 rows, set-up included", header, rows)
    header = ["Input", "Seconds", "Times the plain fit"]
    run.table("Hard input, with set-up and edges_", header, _cliffs(run))
    run.table("The stroke trial", ["Method", "Seconds", "Rounds"], _stroke(run))


def _fit(sites: Any) -> Any:
    return fx.FedBOSS(show_progress=False).fit(sites)


def _whole(sites: Any) -> pd.DataFrame:
    return _fit(sites).edges_


def _beside_flop(run: Run, width: int, degree: int, restarts: int, repeats: int) -> list[object]:
    title = f"{width} variables, degree {degree}; FLOP has {restarts} restarts"
    try:
        import flopsearch
    except ImportError:
        return [title, "", "", "flopsearch is not installed", "", ""]
    errors, times = [], []
    for seed in run.repeats(repeats):
        study = fx.datasets.simulated_study("same", width, 5, 250, degree, rng=seed)
        pooled = pd.concat(study.sites.values())
        started = time.perf_counter()
        marks = flopsearch.flop(pooled.to_numpy(), 2.0, restarts=restarts)
        after_peer = time.perf_counter()
        model = _fit(study.sites)
        assert len(model.adjacency_matrix_) == width
        after_graph = time.perf_counter()
        assert model.edges_.probability.notna().all()
        times.append(
            [after_peer - started, after_graph - after_peer, time.perf_counter() - after_peer]
        )
        peer = nx.from_pandas_adjacency(
            pd.DataFrame(marks != 0, pooled.columns, pooled.columns), nx.DiGraph
        )
        errors.append([fx.compare(graph, study.truth).cpdag_shd for graph in (model, peer)])
    theirs, graph, whole = np.mean(times, axis=0).tolist()
    return [title, *np.mean(errors, axis=0).tolist(), theirs, theirs / graph, theirs / whole]


def _cliffs(run: Run) -> list[list[object]]:
    rng, found = np.random.default_rng(run.seed), []

    def timed(sites: Any) -> float:
        return seconds(lambda: _whole(sites), 1 if run.quick else 3, warm=False)

    def with_levels(table: pd.DataFrame, shifts: np.ndarray) -> pd.DataFrame:
        """Each added column moves three of the others."""
        codes = rng.integers(shifts.shape[1], size=(len(shifts), len(table)))
        moved = np.take_along_axis(shifts, codes, axis=1).repeat(3, axis=0).T
        table = table + np.pad(moved, [(0, 0), (0, table.shape[1] - moved.shape[1])])
        return table.join(pd.DataFrame(codes.T).add_prefix("w").astype("category"))

    narrow = fx.datasets.simulated_study("same", 20, 3, 10_000).sites.values()
    plain = timed(narrow)
    for count, levels in ((1, 900), (4, 200)):
        shifts = rng.normal(size=(count, levels))
        took = timed([with_levels(table, shifts) for table in narrow])
        found.append(
            [f"20 columns, 30,000 rows, and {count} of {levels} levels", took, took / plain]
        )
    wide = fx.datasets.simulated_study("same", 30 if run.quick else 300, 4, 500, 2).sites.values()
    took = timed([table.mask(rng.random(table.shape) < 0.2) for table in wide])
    return [*found, ["300 columns, 2,000 rows, 20% missing", took, took / timed(wide)]]


def _stroke(run: Run) -> list[list[object]]:
    files, rows = sorted(run.shared_file("data/stroke").glob("*.csv")), []
    for estimator in (fx.FedBOSS, fx.FedPC)[: 1 if run.quick else 2]:
        federation = fx.federate(files, **STRICT)
        before, started = federation.traffic.rounds, time.perf_counter()
        model = estimator(expert_knowledge=STROKE_TIERS, show_progress=False).fit(federation)
        assert len(model.edges_)
        elapsed = time.perf_counter() - started
        rows.append([estimator.__name__, elapsed, federation.traffic.rounds - before])
    return rows
