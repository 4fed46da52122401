"""The centralised tools that fedextend is timed against."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import rankdata


class PeerRun(NamedTuple):
    """With no graph, `seconds` is the cap at which the peer was stopped."""

    seconds: float
    graph: nx.DiGraph | None


def bnlearn(method: str, table: pd.DataFrame, repeats: int, time_cap: float) -> PeerRun | None:
    """None if R or bnlearn is not installed. `$RSCRIPT` may name the Rscript to use."""
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    probe = [rscript or "", "-e", "library(bnlearn)"]
    if not rscript or subprocess.run(probe, capture_output=True, check=False).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        rows, arcs = Path(folder, "rows.csv"), Path(folder, "arcs.csv")
        table.to_csv(rows, index=False)
        command = [rscript, Path(__file__).with_name("bnlearn.R"), method, rows, arcs, str(repeats)]
        # Reading the file is not timed, and gets a minute beyond the cap.
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=time_cap + 60, check=True
            )
        except subprocess.TimeoutExpired:
            return PeerRun(time_cap, None)
        return PeerRun(float(done.stdout), nx.DiGraph(pd.read_csv(arcs).to_numpy().tolist()))


def codes_of(table: pd.DataFrame) -> np.ndarray:
    return np.column_stack([column.cat.codes for _, column in table.items()]).astype(np.int64)


def direct_fedit_cs(sites: list[np.ndarray], n_permutations: int, seed: int = 0) -> float:
    """FedIT-CS-S in plain NumPy, with the whole pipeline repeated for each permutation."""
    rng = np.random.default_rng(seed)
    frequencies, phases = rng.normal(size=(2, 10)), rng.uniform(-np.pi, np.pi, (2, 10))

    def second_copula(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        a, b = (
            np.cos(np.outer(rankdata(v) / len(v), w) + p)
            for v, w, p in zip((x, y), frequencies, phases, strict=True)
        )
        c = np.cov(a, b, rowvar=False) + 1e-10 * np.eye(20)
        to_y = np.linalg.solve(c[10:, 10:], c[10:, :10])
        values, vectors = np.linalg.eig(np.linalg.solve(c[:10, :10], c[:10, 10:]) @ to_y)
        u = vectors[:, values.real.argmax()].real
        return np.array([rankdata(a @ u), rankdata(b @ (to_y @ u))]) / len(x)

    def statistic(permute: bool) -> float:
        pairs = [
            second_copula(rng.permutation(s[:, 0]) if permute else s[:, 0], s[:, 1]) for s in sites
        ]
        return np.corrcoef(np.hstack(pairs))[0, 1]

    observed = statistic(False)
    return (1 + sum(statistic(True) >= observed for _ in range(n_permutations))) / (
        1 + n_permutations
    )
