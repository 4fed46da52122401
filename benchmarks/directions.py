"""What each collider rule makes of PC's directions, and the rounds that FCI takes."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from causallearn.utils.cit import CIT

import fedextend as fx
from benchmarks.common import Run, shuffled_sample
from fedextend.discovery.constraint.colliders import RULES
from fedextend.graphs.equivalence import compelled_arcs


class _FisherZ:
    """FedFisherZ's p-values, from the pooled rows, so that many studies take little time."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._test = CIT(rows.to_numpy(), "fisherz")
        self._at = {name: position for position, name in enumerate(rows)}

    def test_many(self, hypotheses: Any) -> list[SimpleNamespace]:
        at = self._at
        pvalues = (self._test(at[x], at[y], [at[z] for z in given]) for x, y, given in hypotheses)
        return [SimpleNamespace(pvalue=pvalue) for pvalue in pvalues]


def main(run: Run) -> None:
    errors = np.array([_errors_beyond_the_class(seed) for seed in run.repeats(12)])
    means, worst = errors.mean(axis=0).tolist(), errors.max(axis=0).tolist()
    run.table(
        "FedPC with Fisher's z: errors beyond the true class's. 24 variables, 5 sites of 600",
        ["Errors", "Mean", "Worst"],
        zip(
            [*(f'All, with "{rule}"' for rule in RULES), "In the skeleton"],
            means,
            worst,
            strict=True,
        ),
    )
    rows = [_rounds("The example study", fx.datasets.example_study().sites)]
    try:
        table, _ = shuffled_sample(run.network("alarm"), run.seed)
        rows.append(_rounds("Alarm, 5,000 rows", fx.datasets.split_uneven(table, 5)))
    finally:
        run.table("FedFCI's rounds, set-up included", ["Study", *RULES], rows)


def _errors_beyond_the_class(seed: int) -> list[int]:
    study = fx.datasets.simulated_study(rng=seed)
    federation, test = fx.federate(study.sites), _FisherZ(pd.concat(study.sites.values()))
    undirected = study.truth.number_of_edges() - len(compelled_arcs(study.truth.edges))
    models = (fx.FedPC(test, show_progress=False, collider_rule=rule) for rule in RULES)
    found = [fx.compare(model.fit(federation), study.truth) for model in models]
    return [*(each.shd - undirected for each in found), found[0].missing + found[0].extra]


def _rounds(title: str, sites: object) -> list[object]:
    row: list[object] = [title]
    for rule in RULES:
        federation = fx.federate(sites)
        fx.FedFCI(show_progress=False, collider_rule=rule).fit(federation)
        row.append(federation.traffic.rounds)
    return row
