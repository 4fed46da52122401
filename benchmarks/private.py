"""What differential privacy costs. Noise takes no seed, so these figures move between runs."""

import contextlib
import io
from typing import Any

import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.common import STROKE_TIERS, Run, repeat_in_parallel

EPSILONS = (0.5, 1, 3, 10)
STROKE_RANGES = {"AGE": [16, 100], "RSBP": [60, 300], "RDELAY": [0, 48]}


def main(run: Run) -> None:
    header = ["Study", "Rows", *(f"ε = {epsilon}" for epsilon in EPSILONS), "Without noise"]
    cases = [("shifted", rows) for rows in (3000, 10_200, 30_000)] + [("mixed", 30_000)]
    rows = [[kind, n, *_curve(run, kind, n)] for kind, n in cases]
    run.table("Wrong or reversed edges of 40: 20 variables, 6 sites, δ = 1e-6", header, rows)
    run.table("The same, of 12 variables at 3 sites", header[1:], small_studies(run))
    header = ["ε", "Edges", "Of the exact graph's, found", "Not in it", "Into the arms"]
    run.table("The stroke trial", [*header, "Known effects found, of 5"], _stroke(run))


def _codebook(tables: list[pd.DataFrame], ranges: dict[str, Any]) -> dict[str, Any]:
    pooled = pd.concat(tables)
    return {
        name: {"range": ranges[name]}
        if name in ranges
        else {"levels": sorted(pooled[name].dropna().unique().tolist())}
        for name in pooled
    }


def _fit(sites: Any, book: dict[str, Any], epsilon: float | None, knowledge: Any = None) -> Any:
    policy = fx.Policy.guarded(book, epsilon, epsilon and 1e-6) if epsilon else None
    federation = fx.federate(sites, codebook=book, aggregation="masked", policy=policy)
    model = fx.FedBOSS(expert_knowledge=knowledge, show_progress=False, force=True, n_jobs=1)
    with contextlib.redirect_stderr(io.StringIO()):
        return model.fit(federation)


def small_studies(run: Run) -> list[list[object]]:
    return [[rows, *_curve(run, "shifted", rows, 12, 3)] for rows in (300, 900, 3000)]


def _curve(run: Run, kind: str, rows: int, columns: int = 20, sites: int = 6) -> list[float]:
    def errors(seed: int) -> list[int]:
        study = fx.datasets.simulated_study(kind, columns, sites, rows // sites, rng=seed)
        tables = list(study.sites.values())
        book = _codebook(tables, dict.fromkeys(tables[0].select_dtypes("number"), (-20, 20)))
        found = (fx.compare(_fit(tables, book, e), study.truth) for e in (*EPSILONS, None))
        return [each.missing + each.extra + each.reversed for each in found]

    return np.mean(repeat_in_parallel(errors, run.repeats(10)), axis=0).tolist()


def _stroke(run: Run) -> list[list[object]]:
    tables = [pd.read_csv(path) for path in sorted(run.shared_file("data/stroke").glob("*.csv"))]
    book = _codebook(tables, STROKE_RANGES)
    known = [("RXHEP", "H14"), ("RXHEP", "NCB14")]
    known += [(cause, "DEADDEP") for cause in ("AGE", "STYPE", "RCONSC")]
    exact = _fit(tables, book, None, STROKE_TIERS)

    def beside_exact(model: Any) -> list[int]:
        found, edges = fx.compare(model, exact), model.edges_
        into_arms = edges.target.isin(["RXASP", "RXHEP"]).sum()
        effects = sum(model.skeleton_.has_edge(*pair) for pair in known)
        return [len(edges), len(exact.edges_) - found.missing, found.extra, into_arms, effects]

    rows: list[list[object]] = []
    for epsilon in (1, 3, 10):
        fits = [beside_exact(_fit(tables, book, epsilon, STROKE_TIERS)) for _ in run.repeats(5)]
        rows.append([epsilon, *np.mean(fits, axis=0).tolist()])
    return [*rows, ["without noise", *map(int, beside_exact(exact))]]
