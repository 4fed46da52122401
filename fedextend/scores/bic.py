"""The BIC of the summary, as a pgmpy score."""

import functools

from pgmpy.structure_score import BaseStructureScore

from fedextend import options
from fedextend.federation.federation import Federation
from fedextend.federation.quality.stops import check_before_search
from fedextend.scores.family import FederatedScore
from fedextend.scores.gaussian import BlockScore, block_score, family_score
from fedextend.stats.blocks import FORMS, whitened
from fedextend.summary.fetching import check_settings, scatter_for


class FedBIC(FederatedScore, BaseStructureScore):
    """The BIC of columns of any type, for pgmpy's `HillClimbSearch` and `GES`.

    It is computed from the summary, and costs no further round. A family's score is given above
    that of its child alone, which changes no comparison between graphs.

    Parameters
    ----------
    federation : Federation
    penalty : float
        Each parameter costs this many times (log n) / 2.
    sites : "auto", "pooled" or "stratified"
        Whether each site has its own intercepts. "auto" takes the better form for each family.
    basis : 1 or 3
        With 3, each continuous column also has two curved terms.

    Examples
    --------
    >>> import fedextend as fx
    >>> score = FedBIC(fx.federate(fx.datasets.example_study().sites))
    >>> score.local_score("cough", ("lung_disease",)) > score.local_score("cough", ())
    True
    """

    def __init__(
        self, federation: Federation, penalty: float = 1.0, sites: str = "auto", basis: int = 1
    ) -> None:
        super().__init__(federation, "FedBIC")
        self.penalty = options.positive("penalty", penalty)
        check_settings(sites, basis)
        self.sites = sites
        self.basis = basis

    @functools.cached_property
    def _score(self) -> BlockScore:
        check_before_search(self.federation, "values")
        scatter = scatter_for(self.federation, self.sites, self.basis)
        return block_score(whitened(scatter), FORMS[self.sites], self.penalty)

    def _family_score(self, child: int, parents: list[int]) -> float:
        return family_score(self._score, child, parents)
