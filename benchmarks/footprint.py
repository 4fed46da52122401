"""Time and peak memory of one fit, in a process of its own."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import fedextend as fx
from benchmarks.common import shuffled_sample


class Footprint(NamedTuple):
    seconds: float
    peak_mib: float
    f1: float
    rounds: int


def measure(
    network: Any, estimator: str, rows: int, n_sites: int, seed: int, **settings: Any
) -> Footprint:
    """The time includes loading the tables; the memory includes the libraries and the sample."""
    return in_own_process(_fit, network, estimator, rows, n_sites, seed, **settings)


def in_own_process(work: Callable[..., Any], *arguments: Any, **settings: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments, **settings).result()


def _fit(
    network: Any, estimator: str, rows: int, n_sites: int, seed: int, **settings: Any
) -> Footprint:
    model = getattr(fx, estimator)(show_progress=False, **settings)
    model.fit(fx.datasets.example_study().sites)
    table, truth = shuffled_sample(network, seed, rows)
    sites = fx.datasets.split_uneven(table, n_sites)
    started = time.perf_counter()
    federation = fx.federate(sites)
    model.fit(federation)
    elapsed = time.perf_counter() - started
    return Footprint(elapsed, peak_mib(), fx.compare(model, truth).f1, federation.traffic.rounds)


def peak_mib() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, getrusage would include the peak of the parent process.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10
