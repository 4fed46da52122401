"""pgmpy's BDeu on the counting kernels. Importing this module imports pgmpy."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BDeu

from fedextend.arrays import Array, Indices, Integers, Reals
from fedextend.runtime import kernel
from fedextend.search.hill_climb import SkeletonSearch
from fedextend.search.tabu import Arc, gains_from
from fedextend.site.counting import SCRATCH, Coded, count_table, number_strata
from fedextend.site.table import Table
from fedextend.stats.bdeu import fedcsl_edge_prior, term_of_cells, term_of_table

_DENSE_CELLS = 2**16


def orient(
    table: Table, arcs: list[Arc], required: list[Arc], ess: float, unmodified: bool
) -> set[Arc]:
    """The arcs that hill climbing keeps: this package's, or pgmpy's own classes unmodified."""
    coded = table.coded_with_gaps
    if not unmodified:
        score = KernelBDeu(coded, table.schema.levels, ess, fedcsl_edge_prior(ess))
        return set(SkeletonSearch(score, arcs, required).climb(score.variables))
    # Columns are numbers: pgmpy breaks ties in set order, which for strings follows the hash seed.
    codes = pd.DataFrame(coded.codes.T)
    states = {column: list(range(size)) for column, size in enumerate(coded.levels)}
    search = HillClimbSearch(
        scoring_method=BDeu(codes, ess, state_names=states),
        expert_knowledge=ExpertKnowledge(required_edges=required, search_space=arcs),
        return_type="dag",
        show_progress=False,
    )
    return set(search.fit(codes).causal_graph_.edges())


class KernelBDeu(BDeu):
    """The numbers of pgmpy's BDeu, for variables named by their column index.

    A column that has more levels in `coded` than in `levels` has its gaps as the last one.
    """

    def __init__(
        self, coded: Coded, levels: Integers, equivalent_sample_size: float, edge_prior: float = 0
    ) -> None:
        # pgmpy's constructor is skipped: it would copy and recode the whole table.
        self.coded = coded
        self.levels = levels
        self.equivalent_sample_size = float(equivalent_sample_size)
        self.edge_prior = edge_prior
        self.variables = list(range(len(coded.levels)))
        self._counts, self._scratch = np.empty(_DENSE_CELLS, np.int64), np.empty(SCRATCH, np.int64)

    @cached_property
    def state_names(self) -> dict[Hashable, list[int]]:
        return {column: list(range(size)) for column, size in enumerate(self.levels)}

    def structure_prior(self, model: Any) -> float:
        return self.edge_prior * model.number_of_edges()

    def structure_prior_ratio(self, operation: str) -> float:
        return {"+": self.edge_prior, "-": -self.edge_prior}.get(operation, 0.0)

    def local_score(self, variable: Any, parents: Sequence[Any]) -> float:
        return self._term([variable, *parents]) - self._term(list(parents))

    def toggle_gains(self, child: int, parents: Sequence[int], candidates: Indices) -> Reals:
        """The change in the child's score if each candidate joined or left its parents."""
        gains = np.empty(len(candidates))
        family = np.array([child, *parents], np.int32)
        # Numba takes longer to read the type of a named tuple than to score a small family.
        if not _toggle_gains(
            *self.coded, self.levels, family, candidates, self.equivalent_sample_size,
            self._counts, self._scratch, gains,
        ):  # fmt: skip
            large = np.isnan(gains)
            gains[large] = gains_from(self.local_score)(child, tuple(parents), candidates[large])
        return gains

    def _term(self, columns: list[int]) -> float:
        codes, levels = self.coded.codes[columns], self.levels[columns]
        strata, _ = number_strata(codes, self.coded.levels[columns])
        complete = np.bincount(strata[(codes < levels[:, None]).all(axis=0)])
        cells = levels.prod(dtype=float)
        return term_of_cells(np.bincount(strata), complete, cells, self.equivalent_sample_size)


@kernel
def _toggle_gains(
    codes: Array,
    sizes: Integers,
    bits: Array,
    first_level: Integers,
    levels: Integers,
    family: Indices,
    candidates: Indices,
    ess: float,
    counts: Any,
    scratch: Any,
    gains: Reals,
) -> bool:
    """Fill `gains`, and say whether all tables fit in `counts`. One that does not gives NaN."""
    coded, all_fit = Coded(codes, sizes, bits, first_level), True
    scores = np.empty(len(candidates) + 1)
    columns = np.empty(len(family) + 1, np.int32)
    child_levels = coded.levels[family[0]]
    for item in range(len(scores)):
        toggled = candidates[item] if item < len(candidates) else -1
        width, cells = 0, 1.0
        for column in family:
            if column != toggled:
                columns[width] = column
                width += 1
        if toggled >= 0 and width == len(family):
            columns[width] = toggled
            width += 1
        for column in columns[:width]:
            cells *= coded.levels[column]
        if cells > len(counts):
            scores[item], all_fit = np.nan, False
            continue
        table = counts[: int(cells)]
        count_table(coded, columns[:width], table, scratch)
        scores[item] = term_of_table(table, columns[:width], coded.levels, levels, ess)
        strata = len(table) // child_levels
        for stratum in range(strata):
            total = 0
            for level in range(child_levels):
                total += table[stratum * child_levels + level]
            table[stratum] = total
        scores[item] -= term_of_table(table[:strata], columns[1:width], coded.levels, levels, ess)
    for item in range(len(candidates)):
        gains[item] = scores[item] - scores[-1]
    return all_fit
