"""How long a site takes to read its CSV file, against pandas alone."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Run
from fedextend.site.table.raw_table import RawTable


def cpu_seconds(read: Callable[[Path], object], path: Path) -> float:
    """The least of three."""
    times = []
    for _ in range(3):
        started = time.process_time()
        read(path)
        times.append(time.process_time() - started)
    return min(times)


def main(run: Run) -> None:
    rng = np.random.default_rng(run.seed)
    rows = 5_000 if run.quick else 50_000
    measured = pd.DataFrame(rng.normal(50, 10, (rows, 20)))
    words = pd.DataFrame(rng.choice(["never", "former", "current"], (rows, 10)))
    tables = {
        "full precision": measured,
        "two decimals": measured.round(2),
        "two decimals, 10% missing": measured.round(2).mask(rng.random(measured.shape) < 0.1),
        "small whole numbers": pd.DataFrame(rng.integers(4, size=(rows, 20))),
        "narrow": pd.DataFrame(rng.normal(size=(5 * rows, 3)).round(3)),
        "wide": pd.DataFrame(rng.normal(size=(rows // 50, 1000)).round(3)),
        "half words": pd.concat([measured.round(2).iloc[:, :10], words], axis=1, ignore_index=True),
    }
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "site.csv")
        for name, table in tables.items():
            table.add_prefix("v").to_csv(path, index=False)
            peer, own = cpu_seconds(pd.read_csv, path), cpu_seconds(RawTable, path)
            lines.append([name, *table.shape, peer, own, own / peer])
    header = ["Table", "Rows", "Columns", "pd.read_csv", "fedextend", "Ratio"]
    run.table("Reading a CSV file, in CPU seconds", header, lines)
