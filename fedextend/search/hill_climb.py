"""The search as a pgmpy estimator. Importing this module imports pgmpy."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import pandas as pd
from pgmpy.base import DAG
from pgmpy.causal_discovery import HillClimbSearch

from fedextend.search.tabu import Arc, Climber

# How many moves may pass without a new best DAG.
_PATIENCE = 50


class SkeletonSearch(HillClimbSearch):
    """pgmpy's hill climbing, on the given arcs only and able to cross plateaus.

    Parameters
    ----------
    scoring_method : pgmpy structure score
        Its `variables` are 0, 1, 2…, and its `scorer` is the same score as a `Scorer`.
    arcs : sequence of (parent, child)
        The arcs that may be used. Unlike pgmpy's `search_space`, none means none.
    required : sequence of (parent, child)
        The arcs that must be used.
    """

    def __init__(
        self, scoring_method: Any, arcs: Sequence[Arc], required: Sequence[Arc] = ()
    ) -> None:
        super().__init__(scoring_method, return_type="dag")
        self.arcs = arcs
        self.required = required

    def climb(self) -> list[Arc]:
        """The arcs of the best DAG found. Ties go to the lower numbers."""
        score = self.scoring_method
        climber = Climber(score.scorer, len(score.variables), self.arcs, self.required)
        climber.climb(_PATIENCE)
        climber.centre()
        # An equivalent DAG can have other moves, and the result must have no better one.
        climber.climb(patience=0)
        return climber.dag()

    def _fit(self, X: pd.DataFrame) -> "SkeletonSearch":
        self.causal_graph_ = DAG(self.climb())
        self.causal_graph_.add_nodes_from(X.columns)
        self.adjacency_matrix_ = nx.to_pandas_adjacency(self.causal_graph_, weight=None, dtype=int)
        return self
