"""FedCSL's accuracy on benchmark networks: 5,000 rows, shuffled names, uneven sites."""

import time

import numpy as np

import fedextend as fx
from benchmarks.common import Run, shuffled_sample

SITES = (2, 5, 12)


def main(run: Run) -> None:
    header = ["Network", *(f"{count} sites" for count in SITES), "Most rounds", "Seconds a fit"]
    rows = [_row(run, name, "votes", "f1") for name in ("Child", "Insurance", "Alarm")]
    run.table("Votes: mean F1 of directed edges", header, rows)
    rows = [
        _row(run, name, "counts", "cpdag_shd") for name in ("Child", "Insurance", "Alarm", "Hepar2")
    ]
    rows.append(_row(run, "Pigs", "counts", "cpdag_shd", samples=1))
    run.table("Counts: mean CPDAG SHD", header, rows)


def _row(run: Run, name: str, evidence: str, metric: str, samples: int = 10) -> list[object]:
    network = run.network(name)
    scores, rounds, times = [], [], []
    for seed in run.repeats(samples):
        table, truth = shuffled_sample(network, seed)
        for count in SITES:
            started = time.perf_counter()
            federation = fx.federate(fx.datasets.split_uneven(table, count))
            before = federation.traffic.rounds
            model = fx.FedCSL(evidence=evidence, show_progress=False).fit(federation)
            times.append(time.perf_counter() - started)
            rounds.append(federation.traffic.rounds - before)
            scores.append(getattr(fx.compare(model, truth), metric))
    means = np.reshape(scores, (-1, len(SITES))).mean(axis=0)
    return [name, *means.tolist(), max(rounds), float(np.median(times))]
