"""Rounds, bytes and time over gRPC, with real processes, mutual TLS and masks, on Alarm."""

import tempfile
import time
from functools import partial
from pathlib import Path

import fedextend as fx
from benchmarks.common import Run, seconds, shuffled_sample
from benchmarks.speed import drop_in_pc
from fedextend.protocol.queries import Counts, padded
from tests.served_study import ServedStudy


def main(run: Run) -> None:
    table, _ = shuffled_sample(run.network("Alarm"), run.seed)
    methods = {
        "FedCSL, votes": fx.FedCSL(show_progress=False).fit,
        "FedCSL, counts": fx.FedCSL(evidence="counts", show_progress=False).fit,
        "FedPC": fx.FedPC(show_progress=False).fit,
        "FedPC, votes": fx.FedPC(evidence="votes", show_progress=False).fit,
        "causal-learn pc": drop_in_pc,
    }
    latencies, rows = [], []
    for count in (3,) if run.quick else (3, 12):
        sites = {
            f"site{i:02}": rows for i, rows in enumerate(fx.datasets.split_uneven(table, count))
        }
        with (
            tempfile.TemporaryDirectory() as folder,
            ServedStudy(Path(folder), sites, "--policy", "open") as study,
            fx.connect(study.path) as federation,
        ):
            # The sites import pgmpy on their first search, which is not what is measured.
            fx.FedCSL(alpha=0.02, show_progress=False).fit(federation)
            one_round = seconds(
                partial(federation.sender.sum, Counts(padded([[0, 1]]), False)), 301
            )
            latencies.append([count, 1000 * one_round])
            for name, work in methods.items():
                traffic = federation.traffic
                rounds, sent, started = traffic.rounds, traffic.bytes, time.perf_counter()
                work(federation)
                elapsed = time.perf_counter() - started
                rows.append(
                    [
                        name,
                        count,
                        traffic.rounds - rounds,
                        (traffic.bytes - sent) / 1e6,
                        elapsed,
                    ]
                )
    run.table("One small round", ["Sites", "Milliseconds"], latencies)
    run.table("Traffic after the schema", ["Method", "Sites", "Rounds", "MB", "Seconds"], rows)
