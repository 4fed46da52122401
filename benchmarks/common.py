"""What the benchmarks share: settings, samples, timing and tables."""

import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import fedextend as fx

STRICT: dict[str, Any] = {"aggregation": "masked", "policy": fx.Policy.strict()}
STROKE_TIERS = {
    "tiers": [
        ["AGE", "SEX"],
        ["RSBP", "RATRIAL", "RASP3", "RCONSC", "STYPE", "RVISINF", "RDELAY"],
        ["RXASP", "RXHEP"],
        ["H14", "ISC14", "NCB14"],
        ["ID14"],
        ["DEADDEP"],
    ]
}


class SharedDataMissing(Exception):
    """A file that is not part of the project was not found."""


@dataclass
class Run:
    name: str
    shared: Path
    out: Path
    quick: bool
    seed: int
    time_cap: int
    _said: list[str] = field(default_factory=list)

    def repeats(self, full: int, quick: int = 1) -> range:
        """The seeds of the repeats."""
        first = 1_000_000 * self.seed
        return range(first, first + (quick if self.quick else full))

    def shared_file(self, relative: str) -> Path:
        if not (self.shared / relative).exists():
            raise SharedDataMissing(self.shared / relative)
        return self.shared / relative

    def network(self, name: str) -> Any:
        if name.isdigit():
            return fx.datasets.random_network(int(name), rng=self.seed)
        return fx.datasets.read_bif(self.shared_file(f"networks/{name.lower()}.bif.gz"))

    def say(self, text: str) -> None:
        print(text + "\n", flush=True)
        self._said.append(text)
        (self.out / f"{self.name}.md").write_text("\n\n".join(self._said) + "\n")

    def table(self, title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        lines = [header, ["---"] * len(header), *rows]
        self.say(
            f"{title}\n\n" + "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)
        )


def _cell(value: object) -> str:
    if isinstance(value, float):
        decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 1 else 3
        return f"{value:,.{decimals}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def shuffled_sample(network: Any, seed: int, rows: int = 5000) -> tuple[pd.DataFrame, nx.DiGraph]:
    """A sample and its true graph under random names, since ties are broken by name."""
    table = fx.datasets.sample(network, rows, seed)
    numbers = np.random.default_rng([seed, 1]).permutation(table.shape[1])
    names = {name: f"v{number:04}" for name, number in zip(table.columns, numbers, strict=True)}
    return table.rename(columns=names), nx.relabel_nodes(network.graph, names)


def seconds(work: Callable[[], object], repeats: int = 5, warm: bool = True) -> float:
    """The median wall time, after one run that warms the caches."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def repeat_in_parallel(work: Callable[[int], Any], seeds: Iterable[int]) -> list[Any]:
    """`work` for each seed, on all cores. Not for anything that is timed."""

    def quietly(seed: int) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return work(seed)

    return Parallel(n_jobs=-1)(delayed(quietly)(seed) for seed in seeds)


def timed_on_fresh_sites(
    sites: Any, work: Callable[[Any], object], repeats: int
) -> tuple[float, float]:
    """Median seconds to federate, and to do the work. No site keeps anything from a past run."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        federation = fx.federate(sites)
        ready = time.perf_counter()
        work(federation)
        times.append((ready - started, time.perf_counter() - ready))
    set_up, fit = np.median(times[1:], axis=0)
    return float(set_up), float(fit)
