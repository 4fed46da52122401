"""What secure sums cost, on Alarm with 5 sites."""

import time

import fedextend as fx
from benchmarks.common import Run, shuffled_sample, timed_on_fresh_sites
from benchmarks.speed import drop_in_pc


def main(run: Run) -> None:
    sites = fx.datasets.split_uneven(shuffled_sample(run.network("Alarm"), run.seed)[0], 5)
    methods = {
        "FedCSL": (fx.FedCSL(show_progress=False).fit, 11),
        "FedPC": (fx.FedPC(show_progress=False).fit, 11),
        "causal-learn pc": (drop_in_pc, 3),
    }
    rows = []
    for name, (work, repeats) in methods.items():
        plain, masked = (
            sum(timed_on_fresh_sites(sites, work, repeats, aggregation=mode))
            for mode in ("plain", "masked")
        )
        rows.append([name, plain, masked, f"{masked / plain:.2f}"])
    run.table("Masked sums, set-up included", ["Method", "Plain, s", "Masked, s", "Ratio"], rows)

    federation = fx.federate(sites, aggregation="paillier")
    summed, numbers = federation.sum, []

    def counting_sum(*queries: object, **settings: object) -> object:
        totals = summed(*queries, **settings)
        numbers.extend(len(total) * len(sites) for total in totals)
        return totals

    federation.sum = counting_sum
    started = time.perf_counter()
    fx.FedCSL(show_progress=False).fit(federation)
    encryptions = federation.traffic.encryptions
    run.table(
        "Paillier, FedCSL, 2048 bits",
        ["Numbers", "Encryptions", "Times fewer", "Seconds"],
        [[sum(numbers), encryptions, sum(numbers) / encryptions, time.perf_counter() - started]],
    )
