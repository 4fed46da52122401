"""FedBOSS's errors on simulated studies."""

from typing import Any

import numpy as np

import fedextend as fx
from benchmarks.common import STRICT, Run
from fedextend.graphs.equivalence import compelled_arcs


def main(run: Run) -> None:
    header = ["Study", "Wrong, missing or undirected", "The true class leaves", "Site errors"]
    kinds = ("same", "shifted", "mixed", "curved")
    run.table("24 variables, 5 sites of 600 rows", header, [_accuracy(run, kind) for kind in kinds])
    header = ["Sites", "Wrong adjacencies", "At worst", "Rounds"]
    run.table("No complete row", header, [_gaps(run, "open", {}), _gaps(run, "strict", STRICT)])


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
