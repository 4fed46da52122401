"""The BIC of the summary, as a pgmpy score."""

import functools
from collections.abc import Iterable
from typing import Any, Self

from pgmpy.structure_score import BaseStructureScore

from fedextend import options
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation, require_federation
from fedextend.stats.blocks import FORMS, Scatter, local_score
from fedextend.summary.fetching import check_settings, scatter_for


class FedBIC(BaseStructureScore):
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
        # pgmpy's constructor is skipped: it takes rows.
        self.federation = require_federation(federation, "FedBIC")
        self.penalty = options.positive("penalty", penalty)
        check_settings(sites, basis)
        self.sites = sites
        self.basis = basis
        self.variables = federation.variables
        self.state_names = federation.levels
        self._known: dict[tuple[int, ...], float] = {}

    @functools.cached_property
    def _scatter(self) -> Scatter:
        self.federation.check_before_search()
        return scatter_for(self.federation, self.sites, self.basis)

    def local_score(self, variable: Any, parents: Iterable[Any]) -> float:
        """The score of one variable given its parents, whatever their order."""
        index_of = self.federation.index_of
        child, others = index_of(variable), sorted({index_of(parent) for parent in parents})
        if child in others:
            raise OptionError(f"{variable!r} cannot be its own parent.")
        if (child, *others) not in self._known:
            self._known[child, *others] = max(
                local_score(self._scatter, child, others, by_site=by_site, penalty=self.penalty)
                for by_site in FORMS[self.sites]
            )
        return self._known[child, *others]

    _local_score = local_score

    def __deepcopy__(self, memo: object) -> Self:
        # The scores never change, so copies can share them.
        return self
