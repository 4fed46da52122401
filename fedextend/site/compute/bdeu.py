"""pgmpy's BDeu on the counting kernels. Importing this module imports pgmpy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BDeu

from fedextend.arrays import Integers
from fedextend.runtime import raise_if_halted
from fedextend.search.hill_climb import SkeletonSearch
from fedextend.search.scorer import scorer
from fedextend.search.tabu import Arc
from fedextend.site.compute.counting import SCRATCH, Coded
from fedextend.site.compute.family_scores import RowScore, bdeu_of, score_rows
from fedextend.site.table.sample import Sample
from fedextend.stats.bdeu import fedcsl_edge_prior

_DENSE_CELLS = 2**16


def orient(
    sample: Sample, arcs: list[Arc], required: list[Arc], ess: float, unmodified: bool
) -> set[Arc]:
    """The arcs that hill climbing keeps: this package's, or pgmpy's own classes unmodified."""
    coded = sample.coded_with_gaps
    if not unmodified:
        score = KernelBDeu(coded, sample.schema.levels, ess, fedcsl_edge_prior(ess))
        return set(SkeletonSearch(score, arcs, required).climb())
    # Columns are numbers: pgmpy breaks ties in set order, which for strings follows the hash seed.
    codes = pd.DataFrame(coded.codes.T)
    states = {column: list(range(size)) for column, size in enumerate(coded.levels)}
    search = HillClimbSearch(
        scoring_method=_HaltingBDeu(codes, ess, state_names=states),
        expert_knowledge=ExpertKnowledge(required_edges=required, search_space=arcs),
        return_type="dag",
        show_progress=False,
    )
    return set(search.fit(codes).causal_graph_.edges())


class _HaltingBDeu(BDeu):
    def local_score(self, variable: Any, parents: Sequence[Any]) -> float:
        raise_if_halted()
        return super().local_score(variable, parents)


class KernelBDeu(BDeu):
    """The numbers of pgmpy's BDeu, for variables named by their column index.

    A column that has more levels in `coded` than in `levels` has its gaps as the last one.
    """

    def __init__(
        self, coded: Coded, levels: Integers, equivalent_sample_size: float, edge_prior: float = 0
    ) -> None:
        # pgmpy's constructor is skipped: it would copy and recode the whole table.
        self.edge_prior = float(edge_prior)
        self.variables = list(range(len(levels)))
        level_keys = np.random.default_rng(0).integers(1, 2**62, coded.levels.sum())
        room = np.empty(_DENSE_CELLS, np.int64), np.empty(SCRATCH, np.int64)
        rows = RowScore(
            coded, levels, float(equivalent_sample_size), self.edge_prior, level_keys, *room
        )
        self.scorer = scorer(score_rows, rows)

    def structure_prior_ratio(self, operation: str) -> float:
        return {"+": self.edge_prior, "-": -self.edge_prior}.get(operation, 0.0)

    def structure_prior(self, model: Any) -> float:
        return self.edge_prior * model.number_of_edges()

    def local_score(self, variable: Any, parents: Sequence[Any]) -> float:
        return bdeu_of(self.scorer.data, np.array([variable, *parents], np.int32))
