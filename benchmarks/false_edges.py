"""How often the defaults join x and y, which share only a cause or a site."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import fedextend as fx
from benchmarks.common import Run

Sites = list[pd.DataFrame]


def shifted(seed: int, binary: bool = False) -> Sites:
    """Both x and y are higher at some sites."""
    rng = np.random.default_rng(seed)
    sites = [rng.normal(size=(600, 3)) + shift * np.array([1, 1, 0]) for shift in (-0.7, 0, 0.7)]
    return [pd.DataFrame(site > 0 if binary else site, columns=list("xyz")) for site in sites]


def unequal_slopes(seed: int, slopes: tuple[float, ...] = (0.2, 0.8, 1.6)) -> Sites:
    """z causes x and y, more strongly at some sites. All means are equal."""
    rng, sites = np.random.default_rng(seed), []
    for slope in slopes:
        z, x, y, w = rng.normal(size=(4, 800))
        x, y = x + slope * z, y + slope * z
        sites.append(pd.DataFrame({"z": z, "x": x, "y": y, "w": w + 0.6 * x}))
    return sites


def missing_at_random(seed: int, steepness: float = 4, gone: str = "x") -> Sites:
    """x → z → y. One column is missing in 36% of the rows, the more often the higher the next."""
    rng = np.random.default_rng(seed)
    x, z, y, w = rng.normal(size=(4, 3000))
    z = 0.8 * x + 0.6 * z
    y = 0.8 * z + 0.6 * y
    table = pd.DataFrame({"x": x, "z": z, "y": y, "w": w})
    driver = table[{"x": "z", "z": "y"}[gone]]
    edge = 0.36 * np.hypot(1, 1.7 / steepness)
    table[gone] = table[gone].mask(rng.random(len(x)) < expit(steepness * (driver - edge)))
    return [table[start::3] for start in range(3)]


def _pc(test: Any, sites: Sites) -> Any:
    federation = fx.federate(sites)
    return fx.FedPC(ci_test=test(federation), show_progress=False).fit(federation)


_DISCOVER = {
    "discover": partial(fx.discover, show_progress=False),
    "FedLRT": partial(_pc, fx.FedLRT),
}
CASES: dict[str, tuple[Callable[[int], Sites], dict[str, Any]]] = {
    "Shares differ by site": (
        partial(shifted, binary=True),
        {"FedGSq": partial(_pc, fx.FedGSq), "FedChiSq": partial(_pc, fx.FedChiSq)},
    ),
    "Means differ by site": (shifted, {"FedFisherZ": partial(_pc, fx.FedFisherZ)}),
    "Slopes differ by site": (unequal_slopes, _DISCOVER),
    "Slopes cancel over the sites": (partial(unequal_slopes, slopes=(-1, 0, 1)), _DISCOVER),
    "An end is 36% missing": (missing_at_random, _DISCOVER),
    "An end is missing above a limit": (partial(missing_at_random, steepness=100), _DISCOVER),
    "The mediator is 36% missing": (partial(missing_at_random, gone="z"), _DISCOVER),
    "The mediator is missing above a limit": (
        partial(missing_at_random, steepness=100, gone="z"),
        _DISCOVER,
    ),
}


def main(run: Run) -> None:
    seeds, rows = run.repeats(30), []
    for title, (study, methods) in CASES.items():
        for name, fit in methods.items():
            joined = sum(fit(study(seed)).skeleton_.has_edge("x", "y") for seed in seeds)
            rows.append([title, name, f"{joined} of {len(seeds)}"])
    run.table("Runs with the false edge", ["Study", "Method", "False edge"], rows)
