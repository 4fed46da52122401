"""The experiments of the FedCSL paper, with its metrics and its tests of rank."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import friedmanchisquare, studentized_range

import fedextend as fx
from benchmarks.adjustment import adjustment_distance
from benchmarks.common import Run, repeat_in_parallel, shuffled_sample

SITES = (2, 3, 5, 8, 12)
SAMPLES = {"Child": 3, "Insurance": 3, "Alarm": 3, "Pigs": 1, "5000": 1}
METRICS = ["shd", "cpdag_shd", "sid", "f1", "fdr", "tpr", "reversed", "missing", "extra"]


def main(run: Run) -> None:
    records = []
    for name, samples in list(SAMPLES.items())[: 1 if run.quick else None]:
        network = run.network(name)
        cases = [(seed, count) for seed in run.repeats(samples) for count in (1, *SITES)]
        for found in repeat_in_parallel(lambda case, n=network: _scores(n, *case), cases):
            records += [{"network": name, **record} for record in found]
    means = (
        pd.DataFrame(records).groupby(["network", "method", "sites"], sort=False)[METRICS].mean()
    )
    means.round(3).to_csv(run.out / "paper.csv")
    overall = means.groupby(["network", "method"], sort=False).mean()
    rows = [
        [
            *key,
            *(f"{v:.2f}" if m in ("f1", "fdr", "tpr") else f"{v:.1f}" for m, v in values.items()),
        ]
        for key, values in overall.iterrows()
    ]
    run.table("Means over 2, 3, 5, 8 and 12 sites", ["Network", "Method", *METRICS], rows)
    if means["sid"].isna().all():
        run.say("The column sid needs gadjid, which is not installed.")
    _rank(run, means)
    _draw(run, means)


def _scores(network: Any, seed: int, count: int) -> list[dict[str, Any]]:
    table, truth = shuffled_sample(network, seed)
    sites = fx.datasets.split_uneven(table, count)

    def score(model: Any, data: Any) -> dict[str, Any]:
        model.set_params(show_progress=False)
        scores = dataclasses.asdict(fx.compare(model.fit(data), truth))
        return scores | {"sid": adjustment_distance(model, truth)}

    federation = fx.federate(sites, n_jobs=1)
    if count == 1:
        pooled = score(fx.FedCSL(), federation)
        return [{"method": "pooled rows", "sites": m, **pooled} for m in SITES]
    models = {
        "votes": fx.FedCSL(),
        "counts": fx.FedCSL(evidence="counts"),
        "equal weights": fx.FedCSL(weighting="equal"),
        # At depth 3 at most, as in the published FedPC.
        "FedPC": fx.FedPC(max_cond_vars=3),
        "FedPC, votes": fx.FedPC(evidence="votes"),
    }
    if table.shape[1] > 1000:
        # As in the paper, PC is not run on the widest graph.
        del models["FedPC"], models["FedPC, votes"]
    found = {name: score(model, federation) for name, model in models.items()}
    alone = (score(fx.FedCSL(), fx.federate([site], n_jobs=1)) for site in sites)
    found["best site"] = max(alone, key=lambda scores: scores["f1"])
    return [{"method": name, "sites": count, **scores} for name, scores in found.items()]


def _rank(run: Run, means: pd.DataFrame) -> None:
    rows = []
    for metric, ascending in (("shd", True), ("cpdag_shd", True), ("f1", False)):
        cases = means[metric].unstack("method").dropna()
        n, k = cases.shape
        critical = (
            studentized_range.ppf(0.95, k, np.inf) / np.sqrt(2) * np.sqrt(k * (k + 1) / (6 * n))
        )
        ranks = cases.rank(axis=1, ascending=ascending).mean()
        friedman = friedmanchisquare(*cases.to_numpy().T).pvalue
        rows.append(
            [metric, *(f"{rank:.2f}" for rank in ranks), f"{friedman:.0e}", f"{critical:.2f}"]
        )
    run.table(
        f"Mean ranks over the {n} cases that all methods ran",
        ["Metric", *cases.columns, "Friedman p", "Nemenyi CD"],
        rows,
    )


def _draw(run: Run, means: pd.DataFrame) -> None:
    networks, methods = (means.index.unique(level) for level in ("network", "method"))
    figure = Figure(figsize=(15, 5.5), layout="constrained")
    grid = figure.subplots(2, len(networks), sharex=True, squeeze=False)
    for row, metric in zip(grid, ("f1", "shd"), strict=True):
        for axes, network in zip(row, networks, strict=True):
            curves = means[metric][network].unstack("method").reindex(columns=methods).sort_index()
            axes.plot(curves.index, curves, marker="o", label=list(methods))
            axes.set(
                title=network if metric == "f1" else "",
                xticks=SITES,
                xlabel="sites" * (metric == "shd"),
            )
        row[0].set_ylabel(metric.upper())
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(run.out / "paper.png", dpi=90)
