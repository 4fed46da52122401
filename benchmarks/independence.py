"""Level and power of the marginal tests for continuous and mixed data, at alpha 0.05."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import fedextend as fx
from benchmarks.common import Run, repeat_in_parallel
from benchmarks.generators import NULLS, null_sites

ALPHA = 0.05
PERMUTATIONS = 99
SIZES = {
    "covariance": (100, 200, 300, 400),
    "frequency": (100, 200, 300, 400),
    "functional": (400, 800, 1200, 1600),
    "linear": (200, 300, 400),
    "nonlinear": (200, 300, 400),
}
SACHS_PAPER = {
    "FUIT": "0.101 / 0.697",
    "S": "0.019 / 0.697",
    "M": "0.059 / 0.684",
    "ML": "0.033 / 0.669",
}


def main(run: Run) -> None:
    for part in (level, power, sachs):
        part(run)


def make_test(name: str, federation: Any, seed: int, training: Any = None) -> Any:
    if name == "FedCopula":
        return fx.FedCopula(federation)
    if name == "FUIT":
        return fx.FUIT(federation, rng=seed)
    variant, _, separate = name.partition("-")
    return fx.FedITCS(
        federation, variant, PERMUTATIONS, seed, training=training if separate else None
    )


def half_of_scenario(
    scenario: str, n: int, which: int, seed: int, **settings: Any
) -> list[pd.DataFrame]:
    """Test and training rows come from one draw, since sites may draw their own effects."""
    tables = fx.datasets.scenario(scenario, 2 * n, rng=seed, **settings)
    return [table[which::2] for table in tables]


def side_by_side(studies: Iterable[list[pd.DataFrame]]) -> Any:
    """One federation with the columns of every study, so that the runs share rounds."""
    tables = [
        pd.concat(own, axis=1, ignore_index=True).rename(columns=str)
        for own in zip(*studies, strict=True)
    ]
    types = dict.fromkeys(tables[0].select_dtypes("number"), "continuous")
    # Simulated margins differ by site on purpose, as far as another unit would.
    return fx.federate(tables, types, n_jobs=1, checked=list(tables[0]))


def rejection_rates(
    names: tuple[str, ...], draw: Any, seeds: range, draw_training: Any = None
) -> list[float]:
    def block(first: int) -> list[float]:
        own = range(first, min(first + 50, seeds.stop))
        federation = side_by_side(map(draw, own))
        training = draw_training and side_by_side(map(draw_training, own))
        pairs = [(2 * run, 2 * run + 1) for run in range(len(own))]
        results = (make_test(name, federation, first, training).test_many(pairs) for name in names)
        return [np.mean([result.pvalue <= ALPHA for result in found]) for found in results]

    return _rates(block, seeds[::50])


def _rates(work: Callable[[int], Any], seeds: range) -> list[float]:
    return np.mean(repeat_in_parallel(work, seeds), axis=0).tolist()


def level(run: Run) -> None:
    rows = []
    for case in NULLS:
        names = ("S", "ML", "FedCopula") if case == "64 sites" else ("S", "M", "ML", "FedCopula")
        rates = rejection_rates(names, partial(null_sites, case), run.repeats(2000, 4))
        by_name = dict(zip(names, rates, strict=True))
        rows.append(
            [case, *(by_name.get(name, "refused") for name in ("S", "M", "ML", "FedCopula"))]
        )
    run.table("Type I error, 2,000 runs", ["Null", "S", "M", "ML", "FedCopula"], rows)


def power(run: Run) -> None:
    names = ("FUIT", "S", "M", "ML", "MB", "M-F", "ML-F", "FedCopula")

    figure = Figure(figsize=(15, 3.2), layout="constrained")
    rows = []
    for axes, (scenario, sizes) in zip(
        figure.subplots(1, len(SIZES), sharey=True), SIZES.items(), strict=True
    ):
        curves = [
            rejection_rates(
                names,
                partial(half_of_scenario, scenario, n, 0),
                run.repeats(1000 if n == sizes[0] else 100, 2),
                partial(half_of_scenario, scenario, n, 1),
            )
            for n in sizes
        ]
        rows.append([f"{scenario}, {sizes[0]}", *curves[0]])
        axes.plot(sizes, curves, marker="o", label=names)
        axes.set(title=scenario, xlabel="rows at the first site", ylim=(0, 1.02))
    figure.axes[0].set_ylabel("power")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(run.out / "power.png", dpi=90)
    run.table("Power, 1,000 runs", ["Scenario, n₁", *names], rows)


def sachs(run: Run) -> None:
    tables = [pd.read_csv(path) for path in sorted(run.shared_file("data/sachs").glob("*.csv"))]
    truth = nx.from_pandas_edgelist(
        pd.read_csv(run.shared_file("data/sachs_true_edges.csv")), create_using=nx.DiGraph
    )
    pairs = list(itertools.combinations(tables[0].columns, 2))
    independent = np.array([nx.is_d_separator(truth, {x}, {y}, set()) for x, y in pairs])
    names = ("FUIT", "S", "M", "ML", "FedCopula")

    def once(seed: int) -> list[list[float]]:
        chosen = np.random.default_rng(seed).choice(len(tables), 3, replace=False)
        # The interventions move some proteins as far as another unit would.
        federation = fx.federate([tables[index] for index in chosen], n_jobs=1, checked=list(truth))
        results = (make_test(name, federation, seed).test_many(pairs) for name in names)
        rejected = np.array([[result.pvalue <= ALPHA for result in own] for own in results])
        return [[own[independent].mean(), 1 - own[~independent].mean()] for own in rejected]

    errors = _rates(once, run.repeats(50))
    run.table(
        f"Sachs, 50 draws of 3 conditions: {independent.sum()} independent pairs "
        "(the paper counts 18)",
        ["Test", "Type I", "Type II", "Paper's Table 4"],
        [[name, *own, SACHS_PAPER.get(name, "")] for name, own in zip(names, errors, strict=True)],
    )
