"""The search as a pgmpy estimator. Importing this module imports pgmpy."""

from collections.abc import Hashable, Sequence
from typing import Any

import networkx as nx
import pandas as pd
from pgmpy.base import DAG
from pgmpy.causal_discovery import HillClimbSearch
from pgmpy.structure_score import get_scoring_method

from fedextend.search.tabu import Climber, gains_from

NamedArc = tuple[Any, Any]


class SkeletonSearch(HillClimbSearch):
    """pgmpy's hill climbing, on the given arcs only and able to cross plateaus.

    Parameters
    ----------
    scoring_method : pgmpy structure score
        A score whose variables are 0, 1, 2… may offer `toggle_gains` to score moves in bulk,
        and may be a `CompiledScore` too.
    arcs : sequence of (parent, child)
        The arcs that may be used. Unlike pgmpy's `search_space`, none means none.
    required : sequence of (parent, child)
        The arcs that must be used.
    tabu_length : int
        How many of the last DAGs may not be visited again.
    patience : int
        How many moves may pass without a new best DAG.
    """

    def __init__(
        self,
        scoring_method: Any,
        arcs: Sequence[NamedArc],
        required: Sequence[NamedArc] = (),
        tabu_length: int = 100,
        patience: int = 50,
    ) -> None:
        super().__init__(scoring_method, tabu_length=tabu_length, return_type="dag")
        self.arcs = arcs
        self.required = required
        self.patience = patience

    def climb(self, variables: Sequence[Hashable], score: Any = None) -> list[NamedArc]:
        """The arcs of the best DAG found. Ties go to the earlier of `variables`."""
        score = self.scoring_method if score is None else score
        number = {variable: position for position, variable in enumerate(variables)}

        def local_score(child: int, parents: list[int]) -> float:
            return score.local_score(variables[child], tuple(variables[p] for p in parents))

        climber = Climber(
            len(variables),
            [(number[parent], number[child]) for parent, child in self.arcs],
            [(number[parent], number[child]) for parent, child in self.required],
            getattr(score, "toggle_gains", gains_from(local_score)),
            score.structure_prior_ratio("+"),
            compiled=score if hasattr(score, "take_steps") else None,
        )
        climber.climb(self.tabu_length, self.patience, self.epsilon)
        climber.centre()
        # An equivalent DAG can have other moves, and the result must have no better one.
        climber.climb(0, 0, self.epsilon)
        return [(variables[parent], variables[child]) for parent, child in climber.dag()]

    def _fit(self, X: pd.DataFrame) -> "SkeletonSearch":
        self.variables_ = sorted(X.columns)
        self.causal_graph_ = DAG()
        self.causal_graph_.add_nodes_from(X.columns)
        score = get_scoring_method(self.scoring_method, X)
        self.causal_graph_.add_edges_from(self.climb(self.variables_, score))
        self.adjacency_matrix_ = nx.to_pandas_adjacency(self.causal_graph_, weight=None, dtype=int)
        return self
