"""Effects: beside statsmodels on the stroke trial, and how often intervals hold the truth."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

import fedextend as fx
from benchmarks.common import STRICT, Run

FIVE_COUNTRIES = ("uk", "ital", "swit", "pola", "neth")
_SLOPE = 0.5
# The regression that statsmodels fits.
_PLAIN = {"complete_rows": True, "curved": []}


def main(run: Run) -> None:
    header = ["Outcome", "Coverage", "Heterogeneity at 5%", "Coverage without the site (50)"]
    rows = [_coverage(run, binary) for binary in (False, True)]
    run.table("Confounding by site: 5 sites of 60 to 400 rows", [*header, "Most rounds"], rows)
    header = ["Fit", "Rows", "Log odds ratio", "Model error", "Risk difference", "Rounds"]
    run.table("Atrial fibrillation on death or dependence, given age and sex", header, _stroke(run))


def confounded_study(seed: int, binary: bool) -> tuple[list[pd.DataFrame], float]:
    """The sites, and the true mean effect. The site and z each raise both x and y."""
    rng = np.random.default_rng(seed)
    sites, effects = [], []
    for rows, shift in zip((60, 100, 160, 250, 400), rng.normal(size=5), strict=True):
        z = rng.normal(shift / 2, 1, rows)
        x = rng.random(rows) < expit(shift + 0.7 * z)
        untreated = 0.8 * shift + 0.6 * z - 0.5
        if binary:
            y = rng.random(rows) < expit(untreated + _SLOPE * x)
            effects += list(expit(untreated + _SLOPE) - expit(untreated))
        else:
            y = untreated + _SLOPE * x + rng.normal(0, rng.uniform(0.6, 1.5), rows)
        sites.append(pd.DataFrame({"x": x * 1, "y": y * 1, "z": z}))
    return sites, float(np.mean(effects or _SLOPE))


def trial(seed: int, binary: bool) -> tuple[bool, bool, int]:
    """Whether the interval covers; whether heterogeneity is falsely found; the rounds."""
    sites, truth = confounded_study(seed, binary)
    with warnings.catch_warnings(action="ignore", category=fx.FedExtendWarning):
        federation = fx.federate(sites)
        before = federation.traffic.rounds
        effect = fx.estimate_effect(federation, "x", "y", adjust_for=["z"], per_site=False)
    covers = effect.ci[0] < truth < effect.ci[1]
    return covers, effect.heterogeneity_pvalue < 0.05, federation.traffic.rounds - before


def covers_without_the_site(seed: int, binary: bool) -> bool:
    sites, _ = confounded_study(seed, binary)
    with warnings.catch_warnings(action="ignore", category=fx.FedExtendWarning):
        low, high = fx.regress(sites, "y", ["x", "z"], site_intercepts=False).conf_int().iloc[1]
    return low < _SLOPE < high


def _coverage(run: Run, binary: bool) -> list[object]:
    found = np.array(Parallel(2)(delayed(trial)(seed, binary) for seed in run.repeats(1000, 5)))
    blind = np.mean([covers_without_the_site(seed, binary) for seed in run.repeats(50)])
    shares = [f"{share:.1%}" for share in (*found[:, :2].mean(axis=0), blind)]
    return ["Binary" if binary else "Continuous", *shares, int(found[:, 2].max())]


def _stroke(run: Run) -> list[list[object]]:
    import statsmodels.formula.api as smf

    folder = run.shared_file("data/stroke")
    five = [folder / f"{country}.csv" for country in FIVE_COUNTRIES]
    pooled = pd.concat([pd.read_csv(file).assign(site=file.stem) for file in five])
    pooled = pooled.dropna(subset=["DEADDEP", "RATRIAL"]).eval("y = (DEADDEP == 'Y') * 1")
    peer = smf.logit("y ~ RATRIAL + AGE + SEX + site", pooled).fit(disp=False)
    exposed, spared = (peer.predict(pooled.assign(RATRIAL=level)).mean() for level in "YN")
    return [
        _row("statsmodels, five countries pooled", peer, exposed - spared, ""),
        _ours("Five countries", fx.federate(five)),
        _ours(
            "All countries, strict and masked", fx.federate(sorted(folder.glob("*.csv")), **STRICT)
        ),
    ]


def _ours(title: str, federation: fx.Federation) -> list[object]:
    before = federation.traffic.rounds
    effect = fx.estimate_effect(
        federation, "RATRIAL", "DEADDEP", adjust_for=["AGE", "SEX"], doubly_robust=False, **_PLAIN
    )
    rounds = federation.traffic.rounds - before
    model = fx.regress(federation, "DEADDEP", ["RATRIAL", "AGE", "SEX"], errors="model", **_PLAIN)
    return _row(title, model, effect.estimate, rounds)


def _row(title: str, model: Any, difference: float, rounds: object) -> list[object]:
    figures = (model.params["RATRIAL[T.Y]"], model.bse["RATRIAL[T.Y]"], difference)
    return [title, int(model.nobs), *(f"{figure:.6f}" for figure in figures), rounds]
