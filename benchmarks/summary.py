"""FedBOSS on simulated studies, beside FLOP on the pooled rows, and on the stroke trial."""

import time
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.common import STRICT, STROKE_TIERS, Run, seconds
from fedextend.graphs.equivalence import compelled_arcs


def main(run: Run) -> None:
    header = ["Study", "Wrong, missing or undirected", "The true class leaves", "Site errors"]
    kinds = ("same", "shifted", "mixed", "curved")
    run.table("24 variables, 5 sites of 600 rows", header, [_accuracy(run, kind) for kind in kinds])
    header = ["Sites", "Wrong adjacencies", "At worst", "Rounds"]
    run.table("No complete row", header, [_gaps(run, "open", {}), _gaps(run, "strict", STRICT)])
    header = ["Work", "Ours: CPDAG SHD", "Seconds", "FLOP: CPDAG SHD", "Seconds"]
    rows = [_beside_flop(run, 60, 8, 250, 20, 5), _beside_flop(run, 500, 4, 250, 0, 1)]
    run.table("Beside FLOP, set-up included", header, rows)
    run.table(
        "Hard input, set-up included", ["Input", "Seconds", "Times the plain fit"], _cliffs(run)
    )
    run.table("Rows", ["Rows", "Seconds", "Bytes"], [_scale(rows) for rows in (20_000, 200_000)])
    run.table("The stroke trial", ["Method", "Seconds", "Rounds"], _stroke(run))


def _fit(sites: Any, **options: Any) -> Any:
    return fx.FedBOSS(show_progress=False).fit(fx.federate(sites, **options))


def _accuracy(run: Run, kind: str) -> list[object]:
    found = []
    for seed in run.repeats(20):
        study = fx.datasets.simulated_study(kind, rng=seed)
        model = _fit(study.sites)
        arcs = [*study.truth.edges, *(("(site)", name) for name in study.site_effects)]
        open_arcs = set(study.truth.edges) - compelled_arcs(arcs, arcs[len(study.truth.edges) :])
        errors = set(model.site_effects_.query("differs").variable) ^ set(study.site_effects)
        found.append((fx.compare(model, study.truth).shd, len(open_arcs), len(errors)))
    return [kind, *np.mean(found, axis=0).tolist()]


def _gaps(run: Run, title: str, options: dict[str, Any]) -> list[object]:
    wrong = []
    for seed in run.repeats(10):
        study = fx.datasets.simulated_study("shifted", 20, 6, gaps=True, rng=seed)
        federation = fx.federate(study.sites, all_columns=True, **options)
        before = federation.traffic.rounds
        found = fx.compare(fx.FedBOSS(show_progress=False).fit(federation), study.truth)
        wrong.append(found.missing + found.extra)
    return [title, float(np.mean(wrong)), max(wrong), federation.traffic.rounds - before]


def _beside_flop(
    run: Run, width: int, degree: int, rows: int, restarts: int, repeats: int
) -> list[object]:
    title = f"{width} variables, degree {degree}, {5 * rows:,} rows"
    try:
        import flopsearch
    except ImportError:
        return [title, "", "", "flopsearch is not installed", ""]
    found = []
    for seed in run.repeats(repeats):
        study = fx.datasets.simulated_study("same", width, 5, rows, degree, rng=seed)
        pooled = pd.concat(study.sites.values())
        started = time.perf_counter()
        model = _fit(study.sites)
        between = time.perf_counter()
        marks = flopsearch.flop(pooled.to_numpy(), 2.0, restarts=restarts)
        ended = time.perf_counter()
        peer = nx.from_pandas_adjacency(
            pd.DataFrame(marks != 0, pooled.columns, pooled.columns), nx.DiGraph
        )
        ours, theirs = (fx.compare(graph, study.truth).cpdag_shd for graph in (model, peer))
        found.append((ours, between - started, theirs, ended - between))
    return [f"{title}; FLOP has {restarts} restarts", *np.mean(found, axis=0).tolist()]


def _cliffs(run: Run) -> list[list[object]]:
    rng, found = np.random.default_rng(run.seed), []

    def timed(sites: Any) -> float:
        return seconds(lambda: _fit(sites), 1 if run.quick else 3)

    narrow = fx.datasets.simulated_study("same", 30, 5, 2000).sites.values()
    plain = timed(narrow)
    for count, levels in ((1, 100), (4, 200)):
        labels = (
            pd.DataFrame(rng.integers(levels, size=(2000, count)))
            .add_prefix("w")
            .astype("category")
        )
        took = timed(
            [own.join(labels.sample(frac=1, random_state=rng, ignore_index=True)) for own in narrow]
        )
        found.append([f"30 columns, and {count} of {levels} levels", took, took / plain])
    wide = fx.datasets.simulated_study("same", 30 if run.quick else 300, 4, 500, 2).sites.values()
    took = timed([own.mask(rng.random(own.shape) < 0.2) for own in wide])
    return [*found, ["300 columns, 2,000 rows, 20% missing", took, took / timed(wide)]]


def _scale(rows: int) -> list[object]:
    sites = fx.datasets.simulated_study("mixed", n_rows=rows // 5).sites
    federation = fx.federate(sites, aggregation="masked")
    fx.FedBOSS(show_progress=False).fit(federation)
    return [rows, seconds(lambda: _fit(sites, aggregation="masked"), 3), federation.traffic.bytes]


def _stroke(run: Run) -> list[list[object]]:
    files, rows = sorted(run.shared_file("data/stroke").glob("*.csv")), []
    for estimator in (fx.FedBOSS, fx.FedPC)[: 1 if run.quick else 2]:
        federation = fx.federate(files, **STRICT)
        before, started = federation.traffic.rounds, time.perf_counter()
        estimator(expert_knowledge=STROKE_TIERS, show_progress=False).fit(federation)
        elapsed = time.perf_counter() - started
        rows.append([estimator.__name__, elapsed, federation.traffic.rounds - before])
    return rows
