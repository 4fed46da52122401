"""Effects at the default private plan: their coverage, and their width beside the exact ones."""

import contextlib
import io
import warnings
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

import fedextend as fx
from benchmarks.common import Run

FAMILIES = ("linear", "logistic", "poisson", "hazard")
SLOPE = 0.5
# With the exposure they have eight terms.
COVARIATES = ["age", "bmi", "crp", "sex", "stage", "smoker"]
PLAIN: dict[str, Any] = {"doubly_robust": False, "complete_rows": True, "curved": []}
_SITE_LEVELS = np.array([0.3, -0.3, 0, 0.4, -0.4])
_STROKE_EFFECTS = {
    "Heparin, medium dose, on bleeding": ("RXHEP", "NCB14", [], "N"),
    "Fibrillation on death or dependence": ("RATRIAL", "DEADDEP", ["AGE", "SEX", "RSBP"], None),
}


def main(run: Run) -> None:
    designs = [(family, 1) for family in FAMILIES] + [("linear", 4), ("logistic", 4)]
    rows = [
        [family, visits, size, *_summarised(run, family, size, visits)]
        for size in (10_000, 3_000)
        for family, visits in designs
    ]
    header = ["Model", "Visits", "Rows", "Mean, of 0.5", "Coverage", "Width over exact"]
    run.table("One effect with eight terms, at 5 private sites", header, rows)
    header = ["Effect", "ε", "Exact", "Private: mean", "Its error", "Within two errors"]
    run.table("Real studies. The error of an odds ratio is of its logarithm", header, _real(run))


def study(
    seed: int, family: str, rows: int, visits: int = 1
) -> tuple[list[pd.DataFrame], dict[str, Any]]:
    """Five sites, and their codebook. On the model's own scale, the drug has the effect `SLOPE`."""
    rng, people = np.random.default_rng(seed), rows // visits
    site = np.arange(people) % 5
    age, noise, crp = rng.normal(size=(3, people))
    age, bmi = age + 0.2 * (site - 2), 0.4 * age + 0.9 * noise
    sex, smoker = rng.random(people) < 0.5, rng.random(people) < 0.3
    stage = rng.choice(3, people, p=[0.5, 0.3, 0.2])
    drug = rng.random(people) < expit(0.6 * age + 0.4 * sex - 0.3 * crp + 0.2 * site - 0.6)
    level = SLOPE * drug + 0.4 * age + 0.2 * bmi + 0.3 * (crp + sex - smoker) + 0.25 * stage
    level += _SITE_LEVELS[site] - 0.6
    numbers = {"age": 60 + 10 * age, "bmi": 26 + 4 * bmi, "crp": 5 + crp}
    levels = {"sex": 1 * sex, "smoker": 1 * smoker, "stage": stage, "drug": 1 * drug}
    book: dict[str, Any] = {name: {"range": [0, 120]} for name in numbers}
    book |= {name: {"levels": np.unique(codes)} for name, codes in levels.items()}
    person = np.repeat(np.arange(people), visits)
    table, level = pd.DataFrame(numbers | levels).iloc[person], level[person]
    if visits > 1:
        table, book["patient"] = table.assign(patient=person), {"role": "cluster"}
    columns, entries = _outcome(rng, family, level, rng.normal(size=people)[person] * (visits > 1))
    table = table.assign(**columns)
    return [table[site[person] == each] for each in range(5)], book | entries


def _outcome(
    rng: np.random.Generator, family: str, level: np.ndarray, of_person: np.ndarray
) -> tuple[dict[str, Any], dict[str, Any]]:
    rows, flag = len(level), {"levels": [0, 1]}
    if family == "linear":
        return {"y": level + 0.8 * of_person + rng.normal(size=rows)}, {"y": {"range": [-15, 15]}}
    if family == "logistic":
        # A person's visits are alike, and each still has the model's risk.
        luck = rng.logistic(size=rows)
        _, first, person = np.unique(of_person, return_index=True, return_inverse=True)
        luck = np.where((of_person != 0) & (rng.random(rows) < 0.6), luck[first][person], luck)
        return {"y": 1 * (luck < level - 0.5)}, {"y": flag}
    if family == "poisson":
        years = rng.uniform(0.3, 2, rows)
        counts = rng.poisson(np.exp(level) * years * rng.gamma(3, 1 / 3, rows))
        return {"y": counts, "years": years}, {"y": {"range": [0, 100]}, "years": {"range": [0, 5]}}
    death = 400 * (rng.exponential(size=rows) / np.exp(level)) ** (1 / 1.3)
    loss = rng.uniform(100, 900, rows)
    book = {"days": {"range": [0, 2000]}, "died": flag, "y": {"survival": ["days", "died"]}}
    return {"days": np.minimum(death, loss), "died": 1 * (death < loss)}, book


def on_model_scale(effect: fx.Effect) -> np.ndarray:
    """The estimate and its interval: a difference, or the logarithm of the model's ratio."""
    if effect.measure == "mean difference":
        return np.array([effect.estimate, *effect.ci])
    if effect.measure == "risk difference":
        return np.log([effect.odds_ratio, *effect.odds_ratio_ci])
    return np.log([effect.estimate, *effect.ci])


def _effect(
    sites: Any, book: dict[str, Any], epsilon: float | None, *pair: str, **more: Any
) -> fx.Effect:
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        if epsilon:
            federation = fx.federate(sites, policy=fx.Policy.private(book, epsilon), n_jobs=1)
        else:
            federation, more = fx.federate(sites, codebook=book, checked=list(book)), more | PLAIN
        return fx.estimate_effect(federation, *pair, **more)


def _trial(seed: int, family: str, rows: int, visits: int, epsilon: float | None) -> np.ndarray:
    timed = {"person_time": "years"} if family == "poisson" else {}
    sites, book = study(seed, family, rows, visits)
    return on_model_scale(
        _effect(sites, book, epsilon, "drug", "y", adjust_for=COVARIATES, **timed)
    )


def _summarised(run: Run, family: str, rows: int, visits: int) -> list[object]:
    """A model's share of the budget is fixed, so a study's tenth effect is as good as its first."""
    seeds = run.repeats(100, 2)
    trials = (delayed(_trial)(seed, family, rows, visits, 10) for seed in seeds)
    estimate, low, high = np.transpose(Parallel(2)(trials))
    exact = np.mean([np.ptp(_trial(seed, family, rows, visits, None)) for seed in seeds[:5]])
    covered = np.mean((low < SLOPE) & (high > SLOPE))
    return [float(estimate.mean()), f"{covered:.0%}", f"{np.mean(high - low) / exact:.2f}"]


def _codebook(table: pd.DataFrame) -> dict[str, Any]:
    """Ranges that reach well past the values, as a steward would set them."""
    book: dict[str, Any] = {}
    for name, column in table.items():
        if column.nunique() < 10:
            book[str(name)] = {"levels": sorted(column.dropna().unique())}
        else:
            book[str(name)] = {"range": [min(0, 1.5 * column.min()), 1.5 * column.max()]}
    return book


def _real(run: Run) -> list[list[object]]:
    stroke = {
        path.stem: pd.read_csv(path)
        for path in sorted(run.shared_file("data/stroke").glob("*.csv"))
    }
    table = pd.read_csv(run.shared_file("data/questions/smoking.csv"))
    smoking = {site: rows.drop(columns="site") for site, rows in table.groupby("site")}
    given = [name for name in table if name not in ("site", "qsmk", "wt82_71")]
    cases = [(name, stroke, 10, *case) for name, case in _STROKE_EFFECTS.items()]
    cases += [
        ("Quitting smoking on weight, kg", smoking, e, "qsmk", "wt82_71", given, None)
        for e in (10, 3)
    ]
    rows: list[list[object]] = []
    for name, sites, epsilon, exposure, outcome, covariates, reference in cases:
        book, found = _codebook(pd.concat(sites)), []
        for budget in (None, *(epsilon for _ in run.repeats(5 if sites is stroke else 60))):
            effect = _effect(
                sites, book, budget, exposure, outcome, adjust_for=covariates, reference=reference
            )
            last = effect.contrasts.iloc[-1]
            ratio = "odds_ratio" in last
            names = (
                ["odds_ratio", "odds_ratio_low", "odds_ratio_high"]
                if ratio
                else ["estimate", "low", "high"]
            )
            found.append((np.log if ratio else np.array)(last[names].to_numpy(float)))
        (exact, *_), private = found[0], np.array(found[1:])
        errors = np.ptp(private, axis=1) / 3.92
        shown = np.exp if ratio else float
        near = np.mean(np.abs(private[:, 0] - exact) < 2 * errors)
        rows.append(
            [
                name,
                epsilon,
                f"{shown(exact):.2f}",
                f"{shown(private[:, 0].mean()):.2f}",
                f"{errors.mean():.2f}",
                f"{near:.0%}",
            ]
        )
    return rows
