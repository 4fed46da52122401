"""Time and memory on one site with millions of rows, read from Parquet."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.common import Run
from benchmarks.footprint import in_own_process, peak_mib

_PEER_RUNS = 3


def main(run: Run) -> None:
    lines = []
    for millions, width, gaps in ((2, 20, 0.0), (1, 20, 0.02), (10, 30, 0.0)):
        rows = millions * (10**4 if run.quick else 10**6)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "registry.parquet")
            in_own_process(_write, path, rows, width, gaps, run.seed)
            peer = in_own_process(_peer_seconds, path)
            cpu, graph_mib, seconds, peak = in_own_process(_search, path)
        table_mib = rows * width * 8 / 2**20
        lines.append(
            [rows, width, f"{gaps:.0%}", cpu / peer, graph_mib / table_mib, seconds, peak / 1024]
        )
    header = [
        "Rows",
        "Columns",
        "Missing",
        "Graph: CPU over read_parquet and cov",
        "Memory over the table",
    ]
    run.table("A registry", [*header, "With an effect: CPU seconds", "Peak GiB"], lines)


def _write(path: Path, rows: int, width: int, gaps: float, seed: int) -> None:
    """A treatment with four confounders, its outcome, and a chain of other columns."""
    rng = np.random.default_rng(seed)
    columns = {f"x{k}": rng.normal(size=rows) for k in range(width - 2)}
    for k in range(4, width - 2):
        columns[f"x{k}"] += 0.6 * columns[f"x{k - 1}"]
    risk = 0.4 * sum(columns[f"x{k}"] for k in range(4))
    columns["treated"] = (risk + rng.logistic(size=rows) > 0) * 1
    columns["outcome"] = risk + 0.5 * columns["treated"] + rng.normal(size=rows)
    for k in range(width - 2) if gaps else ():
        columns[f"x{k}"][rng.random(rows) < gaps] = np.nan
    pd.DataFrame(columns, copy=False).to_parquet(path)


def _peer_seconds(path: Path) -> float:
    times = []
    for _ in range(_PEER_RUNS):
        started = time.process_time()
        np.cov(pd.read_parquet(path).to_numpy(), rowvar=False)
        times.append(time.process_time() - started)
    return float(np.median(times))


def _search(path: Path) -> tuple[float, float, float, float]:
    """CPU seconds and added memory for the graph; then seconds and the peak with an effect."""
    warnings.simplefilter("ignore", fx.FedExtendWarning)
    model = fx.FedBOSS(show_progress=False)
    assert len(model.fit(fx.datasets.example_study().sites).edges_)
    before, started = peak_mib(), time.process_time()
    federation = fx.federate([path])
    model.fit(federation)
    cpu, added = time.process_time() - started, peak_mib() - before
    effect = fx.estimate_effect(federation, "treated", "outcome", graph=model)
    assert abs(effect.estimate - 0.5) < 0.1
    return cpu, added, time.process_time() - started, peak_mib()
