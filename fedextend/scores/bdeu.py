"""BDeu on summed counts, as a pgmpy score."""

from collections.abc import Iterable
from typing import Any, Self

from pgmpy.structure_score import BDeu

from fedextend import options
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation, require_federation
from fedextend.scores.terms import BDeuTerms


class FedBDeu(BDeu):
    """pgmpy's BDeu of the pooled rows, for its `HillClimbSearch` and `GES`.

    Each family that has not been seen costs one round. Rows with missing values are kept, so that
    all families are scored on the same rows, but a gap adds no parameter to the penalty.

    Parameters
    ----------
    federation : Federation
    equivalent_sample_size : float

    Examples
    --------
    >>> import fedextend as fx
    >>> score = FedBDeu(fx.federate(fx.datasets.example_study().sites))
    >>> score.local_score("cough", ("lung_disease",)) > score.local_score("cough", ())
    True
    """

    def __init__(self, federation: Federation, equivalent_sample_size: float = 10) -> None:
        # pgmpy's constructor is skipped: it takes rows.
        require_federation(federation, "FedBDeu")
        federation.suitability.require_categorical(range(len(federation.variables)), "FedBDeu")
        self.federation = federation
        self.equivalent_sample_size = equivalent_sample_size
        self.variables = federation.variables
        self.state_names = federation.levels
        ess = options.positive("equivalent_sample_size", equivalent_sample_size)
        self._terms = BDeuTerms(federation, ess)

    def local_score(self, variable: Any, parents: Iterable[Any]) -> float:
        """The score of one variable given its parents, whatever their order."""
        index_of = self.federation.index_of
        child, others = index_of(variable), {index_of(parent) for parent in parents}
        if child in others:
            raise OptionError(f"{variable!r} cannot be its own parent.")
        return self._terms.family_score(child, list(others))

    _local_score = local_score

    def __deepcopy__(self, memo: object) -> Self:
        # The scores never change, so copies can share what has been fetched.
        return self
