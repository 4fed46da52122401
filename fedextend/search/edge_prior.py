"""A structure prior that charges the same for every edge."""

import math
from typing import Any


def fedcsl_edge_prior(equivalent_sample_size: float) -> float:
    """The log prior of an edge in the code of FedCSL's authors."""
    return -math.log(equivalent_sample_size + 1)


class EdgePrior:
    """Gives a pgmpy score a log prior of `edge_prior` for each edge."""

    edge_prior: float

    def structure_prior(self, model: Any) -> float:
        return self.edge_prior * model.number_of_edges()

    def structure_prior_ratio(self, operation: str) -> float:
        return {"+": self.edge_prior, "-": -self.edge_prior}.get(operation, 0.0)
