"""pgmpy's BDeu on the counting kernels. Importing this module imports pgmpy."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BDeu

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.runtime import halt_flag, kernel, raise_if_halted
from fedextend.search.hill_climb import SkeletonSearch
from fedextend.search.moves import Board, Walk, take_step
from fedextend.search.tabu import Arc, gains_from
from fedextend.site.compute.counting import SCRATCH, Coded, count_table, number_strata
from fedextend.site.table.sample import Sample
from fedextend.stats.bdeu import fedcsl_edge_prior, term_of_cells, term_of_table

_DENSE_CELLS = 2**16


def orient(
    sample: Sample, arcs: list[Arc], required: list[Arc], ess: float, unmodified: bool
) -> set[Arc]:
    """The arcs that hill climbing keeps: this package's, or pgmpy's own classes unmodified."""
    coded = sample.coded_with_gaps
    if not unmodified:
        score = KernelBDeu(coded, sample.schema.levels, ess, fedcsl_edge_prior(ess))
        return set(SkeletonSearch(score, arcs, required).climb(score.variables))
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


class _Scorer(NamedTuple):
    coded: Coded
    levels: Integers
    ess: float
    counts: Integers
    scratch: Integers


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
        counts, scratch = np.empty(_DENSE_CELLS, np.int64), np.empty(SCRATCH, np.int64)
        self._scorer = _Scorer(coded, levels, self.equivalent_sample_size, counts, scratch)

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
        raise_if_halted()
        gains = np.empty(len(candidates))
        family = np.array([child, *parents], np.int32)
        if not _toggle_gains(self._scorer, family, candidates, gains):
            large = np.isnan(gains)
            gains[large] = gains_from(self.local_score)(child, tuple(parents), candidates[large])
        return gains

    def rescore_all(self, board: Board) -> list[int]:
        scored = np.empty(len(self.variables), bool)
        _rescore_all(self._scorer, board, scored)
        return np.flatnonzero(~scored).tolist()

    def take_steps(self, board: Board, walk: Walk) -> tuple[int, int]:
        stopped_at = _take_steps(self._scorer, board, walk, halt_flag())
        raise_if_halted()
        return stopped_at

    def _term(self, columns: list[int]) -> float:
        codes, levels = self.coded.codes[columns], self.levels[columns]
        raise_if_halted()
        strata, _ = number_strata(codes, self.coded.levels[columns])
        complete = np.bincount(strata[(codes < levels[:, None]).all(axis=0)])
        cells = levels.prod(dtype=float)
        return term_of_cells(np.bincount(strata), complete, cells, self.equivalent_sample_size)


@kernel
def _take_steps(scorer: _Scorer, board: Board, walk: Walk, halt: Flags) -> tuple[int, int]:
    while True:
        child, parent = take_step(board, walk)
        if child < 0 or halt[0] or not _rescore(scorer, board, child):
            return child, parent
        if parent >= 0 and not _rescore(scorer, board, parent):
            return child, parent


@kernel
def _rescore_all(scorer: _Scorer, board: Board, scored: Flags) -> None:
    for node in range(len(scored)):
        scored[node] = _rescore(scorer, board, node)


@kernel
def _rescore(scorer: _Scorer, board: Board, node: int) -> bool:
    """Renew the gains of a node's arcs, and say whether all its tables could be counted."""
    first, stop = board.starts[node], board.starts[node + 1]
    family = np.empty(stop - first + 1, np.int32)
    family[0], width = node, 1
    for arc in range(first, stop):
        if board.present[arc]:
            family[width] = board.parent[arc]
            width += 1
    gains = board.gains[first:stop]
    all_fit = _toggle_gains(scorer, family[:width], board.parent[first:stop], gains)
    for arc in range(first, stop):
        board.gains[arc] += -board.edge_prior if board.present[arc] else board.edge_prior
    return all_fit


@kernel
def _toggle_gains(scorer: _Scorer, family: Indices, candidates: Indices, gains: Reals) -> bool:
    """Fill `gains`, and say whether all tables fit in `counts`. One that does not gives NaN."""
    coded, levels, ess, counts, scratch = scorer
    all_fit = True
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
