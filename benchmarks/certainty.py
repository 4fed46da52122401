"""Whether arrows are right as often as their probabilities say."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.common import Run, repeat_in_parallel, shuffled_sample
from benchmarks.generators import weak_linear_study
from benchmarks.published import categorical_networks

_BANDS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01)
_SURE = 0.9


class Arrows(NamedTuple):
    """For each ordered pair. In `shown`, an edge without a direction counts a half each way."""

    probability: np.ndarray
    shown: np.ndarray
    compelled: np.ndarray
    true: np.ndarray
    disagreed: bool


def _simulated(kind: str, seed: int, gaps: bool = False) -> tuple[Any, nx.DiGraph]:
    return fx.datasets.simulated_study(kind, gaps=gaps, rng=seed)[:2]


def _half_missing(seed: int) -> tuple[Any, nx.DiGraph]:
    sites, truth = weak_linear_study(1200, seed)
    generator = np.random.default_rng(seed)
    holes = (generator.random(site.shape) < 0.6 * (np.arange(16) % 2) for site in sites)
    return [site.mask(own) for site, own in zip(sites, holes, strict=True)], truth


STUDIES: dict[str, Callable[[int], tuple[Any, nx.DiGraph]]] = {
    **{f"Weak, {rows:,} rows": partial(weak_linear_study, rows) for rows in (300, 600, 3000)},
    "Weak, 1,200 rows, half the columns 60% missing": _half_missing,
    "Mixed": partial(_simulated, "mixed"),
    "Curved": partial(_simulated, "curved"),
}


def main(run: Run) -> None:
    bands = [f"{low:g} to {min(high, 1):g}" for low, high in pairwise(_BANDS)]
    run.table(
        "FedBOSS: mean probability, share right and number of the arrows in each band",
        ["Study", *bands, "Brier: one graph", "Brier: draws", "Runs disagree"],
        [[title, *calibration(study, run.repeats(40))] for title, study in STUDIES.items()],
    )
    wrong = np.mean(repeat_in_parallel(_wrong_when_skewed, run.repeats(40)), axis=0)
    run.table(
        "Wrong adjacencies at 3,000 rows, with weights from 0.25",
        ["As drawn", "Through exp(2x)", 'Through exp(2x), with scale = "linear"'],
        [[f"{figure:.2f}" for figure in wrong]],
    )
    title = "FedCSL on counts: published categorical networks, 3,000 rows"
    run.table(title, ["Arrows", "Number", "Right"], published(run))


def _wrong_when_skewed(seed: int) -> list[int]:
    sites, truth = weak_linear_study(3000, seed, weakest=0.25)
    skewed, linear = [np.exp(2 * own) for own in sites], {v: {"scale": "linear"} for v in truth}
    # Tails as long as these look like typos.
    of_skewed = [fx.federate(skewed, codebook=book, checked=list(truth)) for book in (None, linear)]
    studies = fx.federate(sites), *of_skewed
    found = (fx.FedBOSS(show_progress=False, n_jobs=1).fit(own).skeleton_ for own in studies)
    return [len(nx.symmetric_difference(own, truth.to_undirected()).edges) for own in found]


def arrows_of(model: Any, truth: nx.DiGraph) -> Arrows:
    names = model.variables_
    links = model.adjacency_matrix_.to_numpy()
    compelled = pd.DataFrame(False, names, names)
    for edge in model.edges_.query("compelled").itertuples():
        compelled.loc[edge.source, edge.target] = True
    matrices = (
        model.arrow_probabilities_.to_numpy(),
        links / (1 + links * links.T),
        compelled.to_numpy(),
        nx.to_numpy_array(truth, names, weight=None),
    )
    pairs = ~np.eye(len(names), dtype=bool)
    return Arrows(*(own[pairs] for own in matrices), "chains_disagree" in set(model.caveats_.kind))


def calibration(study: Callable[[int], tuple[Any, nx.DiGraph]], seeds: range) -> list[object]:
    def one(seed: int) -> Arrows:
        sites, truth = study(seed)
        return arrows_of(fx.FedBOSS(show_progress=False, n_jobs=1).fit(sites), truth)

    *columns, disagreed = zip(*repeat_in_parallel(one, seeds), strict=True)
    probability, shown, _, true = map(np.concatenate, columns)
    band = np.digitize(probability, _BANDS)
    within = [band == number for number in range(1, len(_BANDS))]
    cells = [
        f"{probability[own].mean():.2f}, {true[own].mean():.2f} of {own.sum():,}" * bool(own.any())
        for own in within
    ]
    briers = [float(((own - true) ** 2).sum() / len(seeds)) for own in (shown, probability)]
    return [*cells, *briers, f"{sum(disagreed)} of {len(seeds)}"]


def published(run: Run) -> list[list[object]]:
    networks = list(categorical_networks(run).values())[: 2 if run.quick else None]

    def one(number: int) -> Arrows:
        table, truth = shuffled_sample(networks[number], run.seed, 3000)
        sites = fx.datasets.split_uneven(table.loc[:, table.nunique() > 1], 3)
        return arrows_of(fx.FedCSL(evidence="counts", show_progress=False).fit(sites), truth)

    *columns, _ = zip(*repeat_in_parallel(one, range(len(networks))), strict=True)
    probability, _, compelled, true = map(np.concatenate, columns)
    chosen = {"Compelled": compelled, f"Probability {_SURE} or more": probability >= _SURE}
    return [[title, int(own.sum()), f"{true[own].mean():.1%}"] for title, own in chosen.items()]
