"""What secure sums cost, on Alarm with 5 sites."""

import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

import fedextend as fx
from benchmarks.common import Run, seconds, shuffled_sample
from benchmarks.speed import drop_in_pc
from fedextend.federation.sender import Sender


def main(run: Run) -> None:
    sites = fx.datasets.split_uneven(shuffled_sample(run.network("Alarm"), run.seed)[0], 5)
    methods = {
        "FedCSL": fx.FedCSL(show_progress=False).fit,
        "FedPC": fx.FedPC(show_progress=False).fit,
        "causal-learn pc": drop_in_pc,
    }
    run.table(
        "Masked sums, set-up included",
        ["Method", "Plain, s", "Masked, s", "Ratio (quartiles)"],
        [[name, *_cost_of_masks(run, sites, work)] for name, work in methods.items()],
    )

    federation = fx.federate(sites, aggregation="paillier")
    summed, numbers = Sender.sum, []

    def counting_sum(*queries: Any, **settings: Any) -> object:
        totals = summed(*queries, **settings)
        numbers.extend(len(total) * len(sites) for total in totals)
        return totals

    started = time.perf_counter()
    with mock.patch.object(Sender, "sum", counting_sum):
        fx.FedCSL(show_progress=False).fit(federation)
    encryptions = federation.traffic.encryptions
    run.table(
        "Paillier, FedCSL, 2048 bits",
        ["Numbers", "Encryptions", "Times fewer", "Seconds"],
        [[sum(numbers), encryptions, sum(numbers) / encryptions, time.perf_counter() - started]],
    )


def _cost_of_masks(run: Run, sites: Any, work: Callable[[Any], object]) -> list[object]:
    """The two modes take turns, since a machine's speed drifts by more than masks cost."""

    def once(mode: str) -> float:
        return seconds(lambda: work(fx.federate(sites, aggregation=mode)), 1, warm=False)

    once("masked")
    plain, masked = np.array([[once("plain"), once("masked")] for _ in run.repeats(41)]).T
    low, middle, high = np.percentile(masked / plain, [25, 50, 75])
    return [np.median(plain), np.median(masked), f"{middle:.2f} ({low:.2f} to {high:.2f})"]
