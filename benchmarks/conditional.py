"""Level and power of the conditional tests on ranks, under five kinds of confounding."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import combine_pvalues

from benchmarks.common import Run, repeat_in_parallel
from benchmarks.generators import CONFOUNDING, confounded_sites
from benchmarks.independence import ALPHA, make_test, side_by_side

Draw = Callable[[int], list[pd.DataFrame]]

BASELINE = "RCIT + Fisher"
_RUNS_A_BLOCK = 25


def main(run: Run) -> None:
    cases = list(itertools.product(CONFOUNDING, ((3, 300), (10, 200)), (1, 2, 3)))
    groups = {kind: [case[0] == kind for case in cases] for kind in CONFOUNDING}
    groups["all"] = [True] * len(cases)
    for title, effect, worst, runs in (
        ("Type I error", 0.0, np.max, {"FedCopula": 200, "S": 100, "ML": 25, BASELINE: 10}),
        ("power", 0.12, np.min, {"FedCopula": 50, "S": 50, "ML": 10, BASELINE: 10}),
    ):
        draws = [partial(confounded_sites, *case, effect) for case in cases]
        rates = [
            (pvalues(name, draws, run.repeats(count)) <= ALPHA).mean(axis=1)
            for name, count in runs.items()
        ]
        run.table(
            f"Conditional {title}, mean (worst) of the cases",
            ["Confounding", *(f"{name}, {count} runs a case" for name, count in runs.items())],
            [
                [kind, *(f"{own[chosen].mean():.3f} ({worst(own[chosen]):.2f})" for own in rates)]
                for kind, chosen in groups.items()
            ],
        )


def pvalues(name: str, draws: Sequence[Draw], seeds: range) -> np.ndarray:
    """Of x against y given the other columns, for each draw and seed."""
    blocks = [
        (draw, seeds[first : first + _RUNS_A_BLOCK])
        for draw in draws
        for first in range(0, len(seeds), _RUNS_A_BLOCK)
    ]
    found = repeat_in_parallel(
        lambda index: side_by_side_pvalues(name, *blocks[index]), range(len(blocks))
    )
    return np.concatenate(found).reshape(len(draws), -1)


def side_by_side_pvalues(name: str, draw: Draw, seeds: range) -> list[float]:
    studies = [draw(seed) for seed in seeds]
    if name == BASELINE:
        return list(map(_per_site_rcit, studies, seeds))
    width = studies[0][0].shape[1]
    federation = side_by_side(studies)
    runs = np.arange(len(seeds) * width).reshape(-1, width).astype(str).tolist()
    results = make_test(name, federation, seeds[0]).test_many((x, y, z) for x, y, *z in runs)
    return [result.pvalue for result in results]


def _per_site_rcit(sites: list[pd.DataFrame], seed: int) -> float:
    from causallearn.utils.cit import CIT

    np.random.seed(seed % 2**32)  # noqa: NPY002 - RCIT draws from the global state.
    found = [CIT(site.to_numpy(), "rcit")(0, 1, range(2, site.shape[1])) for site in sites]
    return float(combine_pvalues(np.clip(np.nan_to_num(found, nan=1), 1e-300, 1)).pvalue)
