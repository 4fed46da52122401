"""The default effect in six studies where the plain regression is wrong, and two where not."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

import fedextend as fx
from benchmarks.common import STRICT, Run

STUDIES = {
    "group": "The effect is larger in the group that is more often exposed",
    "site": "It is larger at the site that exposes most",
    "curve": "A confounder acts along a U",
    "overlap": "One group is never exposed, and has another slope",
    "confounder": "A confounder is recorded less often where the outcome is high",
    "dropout": "Patients leave a trial after a poor early visit",
    "plain": "The plain model is right",
    "trial": "The same, in a trial",
}
PLAIN = {"doubly_robust": False, "complete_rows": True, "curved": []}


def main(run: Run) -> None:
    header = ["Study", "Truth", "Mean", "Coverage", "Plain: mean", "Coverage", "Width over plain"]
    for binary in (False, True):
        rows = [summarised(name, binary, run.repeats(500, 5)) for name in STUDIES]
        outcome = "binary" if binary else "continuous"
        run.table(
            f"A {outcome} outcome: 3 strict sites of 600 rows", [*header, "Most rounds"], rows
        )


def study(name: str, seed: int, binary: bool, rows: int = 1800) -> tuple[list[pd.DataFrame], float]:
    """The sites, and the mean effect over those who could have been exposed."""
    rng = np.random.default_rng(seed)
    site, group = np.arange(rows) % 3, rng.integers(0, 2, rows)
    z, early_noise = rng.normal(size=(2, rows))
    odds, base, effect = 0.8 * z + 0.3 * (site - 1), 0.8 * z + 0.3 * site, np.full(rows, 0.5)
    if name == "group":
        odds, effect = 0.4 * z + np.where(group, 0, -2.2), 2.0 * group
    elif name == "site":
        odds, effect = 0.4 * z + np.where(site == 2, 0, -2.2), 1.2 * (site == 2)
    elif name == "curve":
        odds, base = 0.5 * (z**2 - 1), 0.6 * (z**2 - 1)
    elif name == "overlap":
        odds, base = np.where(group, -np.inf, 1.2 * z), np.where(group, -z, z)
    elif name == "confounder":
        effect = 2 * effect
    elif name in ("dropout", "trial"):
        odds, effect = 0 * z, 1.6 * effect
    x = rng.random(rows) < expit(odds)
    if name == "dropout":
        base = 0.3 * z + early_noise
    if binary:
        y = 1.0 * (rng.random(rows) < expit(base + effect * x - 0.5))
        effects = expit(base + effect - 0.5) - expit(base - 0.5)
    else:
        y, effects = base + effect * x + rng.normal(size=rows), effect
    table = pd.DataFrame({"x": 1 * x, "y": y, "z": z, "group": group})
    if name == "confounder":
        table.loc[rng.random(rows) < expit(2.5 * y - 2 if binary else 1.5 * y - 2), "z"] = np.nan
    if name == "dropout":
        table["early"] = early_noise + effect * x
        table.loc[rng.random(rows) < expit(-2 * table.early - 0.5), "y"] = np.nan
    overlap = expit(odds) * expit(-odds) if name == "overlap" else None
    truth = np.average(effects, weights=overlap)
    return [table[site == each] for each in range(3)], float(truth)


def trial(name: str, seed: int, binary: bool) -> list[float]:
    """The truth; the estimate, its cover and its width, by default and plain; and the rounds."""
    sites, truth = study(name, seed, binary)
    found, rounds = [truth], []
    with warnings.catch_warnings(action="ignore", category=fx.FedExtendWarning):
        federation = fx.federate(sites, **STRICT)
        for options in ({}, PLAIN):
            before = federation.traffic.rounds
            effect = fx.estimate_effect(federation, "x", "y", adjust_for=["z", "group"], **options)
            low, high = effect.ci
            found += [effect.estimate, low < truth < high, high - low]
            rounds.append(federation.traffic.rounds - before)
    return [*found, rounds[0]]


def summarised(name: str, binary: bool, seeds: range, jobs: int = 2) -> list[object]:
    found = np.array(Parallel(jobs)(delayed(trial)(name, seed, binary) for seed in seeds))
    truth, mean, cover, width, plain, plain_cover, plain_width, _ = found.mean(axis=0)
    figures = [f"{truth:.3f}", f"{mean:.3f}", f"{cover:.1%}", f"{plain:.3f}", f"{plain_cover:.1%}"]
    return [STUDIES[name], *figures, f"{width / plain_width:.2f}", int(found[:, -1].max())]
