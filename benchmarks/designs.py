"""Study designs: how often an effect's interval holds the truth, and a Cox model beside lifelines.

lifelines needs an older pandas, so it runs in the interpreter that $LIFELINES_PYTHON names.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

import fedextend as fx
from benchmarks.common import Run, repeat_in_parallel

_SLOPE = 0.5
_SIZES = (60, 100, 160, 250, 400)
_SURVIVAL = {"survival": {"y": ("time", "event")}}
_LIFELINES = """
import sys, time, pandas, lifelines
rows = pandas.read_csv(sys.argv[1])
started = time.perf_counter()
fit = lifelines.CoxPHFitter().fit(rows, "time", "event", strata=["site"])
print(time.perf_counter() - started, fit.params_["x0"], fit.standard_errors_["x0"])
"""


class Study(NamedTuple):
    """The effect of x on y, given z, is `_SLOPE` on the model's own scale."""

    sites: list[pd.DataFrame]
    roles: dict[str, Any]


def main(run: Run) -> None:
    coverage(run)
    graphs(run)
    cox_speed(run)


def visits(rng: np.random.Generator) -> Study:
    """Patients with 1 to 7 visits. Half the noise is the patient's own, as is the treatment."""
    sites = []
    for people, shift in zip((15, 25, 40, 60, 100), rng.normal(size=5), strict=True):
        who = np.repeat(np.arange(people), rng.integers(1, 8, people))
        x, z = (rng.random(people) < expit(shift / 2))[who], rng.normal(size=len(who))
        noise = rng.normal(size=people)[who] + rng.normal(size=len(who))
        y = shift + _SLOPE * x + 0.6 * z + noise
        sites.append(pd.DataFrame({"id": who, "x": x * 1, "z": z, "y": y}))
    return Study(sites, {"cluster": "id"})


def classes(rng: np.random.Generator) -> Study:
    """Four classes of 10 to 30 at each of 6 sites, treated as a whole."""
    sites = []
    for shift in rng.normal(size=6):
        who = np.repeat(np.arange(4), rng.integers(10, 31, 4))
        x, z = who % 2, rng.normal(size=len(who))
        noise = rng.normal(0, 0.5, 4)[who] + rng.normal(size=len(who))
        sites.append(pd.DataFrame({"id": who, "x": x, "z": z, "y": shift + _SLOPE * x + z + noise}))
    return Study(sites, {"cluster": "id"})


def survey(rng: np.random.Generator) -> Study:
    """The chance of being sampled depends on the outcome and the exposure, so weights matter."""
    sites = []
    for rows, shift in zip(_SIZES, rng.normal(0, 0.5, 5), strict=True):
        z = rng.normal(size=4 * rows)
        x = rng.random(len(z)) < expit(shift + 0.7 * z)
        y = rng.random(len(z)) < expit(shift + _SLOPE * x + 0.6 * z - 0.5)
        chance = expit(-1.6 + 1.5 * (x & y) + rng.normal(0, 0.6, len(z)))
        everyone = pd.DataFrame({"x": x * 1, "z": z, "y": y * 1, "w": 1 / chance})
        sites.append(everyone[rng.random(len(z)) < chance])
    return Study(sites, {"weights": "w"})


def follow_up(rng: np.random.Generator) -> Study:
    """Each site has a Weibull baseline of its own. Times are whole days, so some are tied."""
    sites = []
    for rows, shift in zip(_SIZES, rng.normal(0, 0.5, 5), strict=True):
        z = rng.normal(size=rows)
        x = rng.random(rows) < expit(shift + 0.7 * z)
        hazards = np.exp(shift + _SLOPE * x + 0.6 * z)
        ends = 300 * (rng.exponential(size=rows) / hazards) ** rng.uniform(0.6, 1.4)
        lost = rng.uniform(0, 600, rows)
        seen = {"time": np.ceil(np.minimum(ends, lost)), "event": (ends < lost) * 1}
        sites.append(pd.DataFrame({"x": x * 1, "z": z, **seen}))
    return Study(sites, _SURVIVAL)


def exposed_sites(rng: np.random.Generator, n_sites: int = 12) -> Study:
    """Half of the sites, of 30 to 120 rows, are exposed. Sites also differ by chance."""
    sites = []
    for site in range(n_sites):
        x, z = site % 2, rng.normal(size=rng.integers(30, 121))
        y = rng.normal(0, 0.5) + _SLOPE * x + 0.6 * z + rng.normal(size=len(z))
        sites.append(pd.DataFrame({"x": x, "z": z, "y": y}))
    return Study(sites, {})


STUDIES: dict[str, Callable[[np.random.Generator], Study]] = {
    "Repeated visits of 240 patients": visits,
    "24 classes, treated as a whole": classes,
    "A weighted survey": survey,
    "Time to an event": follow_up,
    "Exposure by site, at 12 sites": exposed_sites,
}


def trial(make: Callable[[np.random.Generator], Study], seed: int) -> list[float]:
    """Whether the interval covers; the p-value of heterogeneity; whether the model is doubted."""
    sites, roles = make(np.random.default_rng(seed))
    federation = fx.federate(sites, n_jobs=1, **roles)
    effect = fx.estimate_effect(federation, "x", "y", adjust_for=["z"], per_site=False)
    ends = effect.odds_ratio_ci if effect.measure == "risk difference" else effect.ci
    low, high = ends if effect.measure == "mean difference" else np.log(ends)
    doubted = {"misfit", "not_proportional"} & set(effect.caveats_.kind)
    return [low < _SLOPE < high, effect.heterogeneity_pvalue, bool(doubted)]


def coverage(run: Run) -> None:
    rows = []
    for title, make in STUDIES.items():
        found = np.array(repeat_in_parallel(partial(trial, make), run.repeats(1000, 5)))
        covers, pvalues, doubted = found.T
        differs = "" if np.isnan(pvalues).all() else f"{np.mean(pvalues < 0.05):.1%}"
        rows.append([title, f"{covers.mean():.1%}", differs, f"{doubted.mean():.1%}"])
    header = ["Design", "Coverage", "Heterogeneity at 5%", "Misfit or hazards not proportional"]
    run.table("95% intervals in simulated studies", header, rows)


def visits_graph(seed: int) -> tuple[list[pd.DataFrame], nx.DiGraph]:
    """12 variables, 450 people with 1 to 7 visits, and noise that is 10% to 100% their own."""
    rng, names = np.random.default_rng(seed), [f"x{number:02}" for number in range(12)]
    weights = np.zeros((12, 12))
    for a, b in rng.permutation(np.column_stack(np.triu_indices(12, 1)))[:12]:
        weights[a, b] = rng.choice([-1, 1]) * rng.uniform(0.2, 0.6)
    who, own = np.repeat(np.arange(450), rng.integers(1, 8, 450)), rng.uniform(0.1, 1, 12)
    noise = rng.normal(size=(450, 12))[who] * own**0.5
    noise += rng.normal(size=noise.shape) * (1 - own) ** 0.5
    names = rng.permutation(names).tolist()
    table = pd.DataFrame(noise @ np.linalg.inv(np.eye(12) - weights), columns=names).assign(id=who)
    truth = nx.from_pandas_adjacency(pd.DataFrame(weights, names, names), nx.DiGraph)
    return [table[who % 3 == site] for site in range(3)], truth


def wrong_adjacencies(seed: int, **options: Any) -> int:
    sites, truth = visits_graph(seed)
    found = fx.FedBOSS(show_progress=False, n_jobs=1).fit(fx.federate(sites, **options))
    return len(nx.symmetric_difference(found.skeleton_, truth.to_undirected()).edges)


def wrong_parents(seed: int, declared: bool = True) -> int:
    """Of an outcome with 3 causes, beside 2 columns that only shorten follow-up."""
    rng, sites = np.random.default_rng(seed), []
    for shift in rng.normal(0, 0.4, 3):
        x = pd.DataFrame(rng.normal(size=(500, 8)), columns=list("abcdefgh"))
        x["f"] += 0.5 * x.a
        ends = rng.exponential(size=500) / np.exp(shift + 0.5 * x.a - 0.4 * x.b + 0.3 * x.c)
        lost = 1.5 * rng.exponential(size=500) / np.exp(0.7 * x.d + 0.7 * x.e)
        sites.append(x.assign(time=np.minimum(ends, lost), event=(ends < lost) * 1))
    undeclared = {"exclude": "time", "checked": ["event"]}
    federation = fx.federate(sites, **(_SURVIVAL if declared else undeclared))
    found = fx.FedBOSS(show_progress=False, n_jobs=1).fit(federation)
    return len(set(found.skeleton_["y" if declared else "event"]) ^ set("abc"))


def graphs(run: Run) -> None:
    def mean(work: Callable[..., int], **options: Any) -> str:
        return f"{np.mean(repeat_in_parallel(partial(work, **options), run.repeats(60))):.2f}"

    undeclared = {"exclude": "id", "checked": ["id"]}
    visits = mean(wrong_adjacencies, cluster="id"), mean(wrong_adjacencies, **undeclared)
    survival = mean(wrong_parents), mean(wrong_parents, declared=False)
    rows = [["Visits: wrong adjacencies", *visits], ["Survival: wrong parents", *survival]]
    run.table("FedBOSS in simulated studies", ["Study", "Declared", "Not declared"], rows)


def cox_speed(run: Run) -> None:
    rng, rows = np.random.default_rng(run.seed), 10_000 if run.quick else 1_000_000
    terms = [f"x{number}" for number in range(10)]
    pooled = pd.DataFrame(rng.normal(size=(rows, 10)).round(3), columns=terms)
    site = np.arange(rows) % 5
    ends = rng.exponential(1000 / np.exp(site / 5 + pooled @ np.linspace(0.5, -0.3, 10)))
    lost = rng.uniform(0, 2000, rows)
    pooled = pooled.assign(time=np.ceil(np.minimum(ends, lost)), event=(ends < lost) * 1)
    sites = [pooled[site == number] for number in range(5)]
    fx.regress(fx.federate([own[:500] for own in sites], **_SURVIVAL), "y", terms)
    started = time.perf_counter()
    federation = fx.federate(sites, **_SURVIVAL)
    ready, before = time.perf_counter(), federation.traffic.rounds
    fit = fx.regress(federation, "y", terms)
    ended, rounds = time.perf_counter(), federation.traffic.rounds - before
    figures = [f"{figure['x0']:.6f}" for figure in (fit.params, fit.bse)]
    table = [
        ["fedextend, with reading the tables", ended - started, rounds, *figures],
        ["fedextend, the fit and its tests", ended - ready, rounds, *figures],
        ["lifelines, pooled", *_lifelines(pooled.assign(site=site), run.time_cap)],
    ]
    header = ["Fit", "Seconds", "Rounds", "First coefficient", "Its error"]
    run.table(f"Cox on {rows:,} rows and 10 terms at 5 sites", header, table)


def _lifelines(pooled: pd.DataFrame, time_cap: int) -> list[object]:
    python = os.environ.get("LIFELINES_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        pooled.to_csv(path := Path(folder, "rows.csv"), index=False)
        command = [python, "-c", _LIFELINES, str(path)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=time_cap)
    if done.returncode:
        return [done.stderr.strip().splitlines()[-1], "", "", ""]
    seconds, *figures = map(float, done.stdout.split())
    return [seconds, "", *(f"{figure:.6f}" for figure in figures)]
