"""BDeu on summed counts, as a pgmpy score."""

from functools import cached_property

from pgmpy.structure_score import BDeu

from fedextend import catalogue, options
from fedextend.callers import frames_in
from fedextend.errors import PolicyError, listed
from fedextend.federation.federation import Federation
from fedextend.federation.participation import for_search
from fedextend.federation.quality.stops import require_settled
from fedextend.scores.family import FederatedScore
from fedextend.scores.terms import BDeuTerms

# For each parent of a refused family. It is finite, since a search subtracts such scores.
_BARRED = -1e15


class FedBDeu(FederatedScore, BDeu):
    """pgmpy's BDeu of the pooled rows, for its `HillClimbSearch` and `GES`.

    Each family that has not been seen costs one round. Rows with missing values are kept, so that
    all families are scored on the same rows, but missing values add nothing to the penalty. In a
    search, small sites may be left out and families that a site refuses are barred, with a warning.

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
        super().__init__(federation, "FedBDeu")
        federation.suitability.require_categorical(range(len(federation.variables)), "FedBDeu")
        self.equivalent_sample_size = equivalent_sample_size
        self._ess = options.positive("equivalent_sample_size", equivalent_sample_size)
        self._terms = BDeuTerms(federation, self._ess)
        self._settled: set[int] = set()
        self._refused: set[frozenset[int]] = set()

    @cached_property
    def _terms_in_search(self) -> BDeuTerms:
        federation = for_search(self.federation, for_tables=True)
        return self._terms if federation is self.federation else BDeuTerms(federation, self._ess)

    def _family_score(self, child: int, parents: list[int]) -> float:
        if not self._settled.issuperset([child, *parents]):
            require_settled(self.federation, "tables", [child, *parents])
            self._settled.update([child, *parents])
        # A search must go on past a refusal, and anyone else should see it. pgmpy calls both
        # through this one method, so only the stack tells them apart.
        if not any(frames_in("pgmpy.causal_discovery")):
            return self._terms.family_score(child, parents)
        family = frozenset([child, *parents])
        if family not in self._refused:
            try:
                return self._terms_in_search.family_score(child, parents)
            except PolicyError as refusal:
                self._bar(family, refusal)
        return _BARRED * len(parents)

    def _bar(self, family: frozenset[int], refusal: PolicyError) -> None:
        if len(family) == 1 or not (refusal.refused or refusal.rule == "max_conditioning"):
            raise refusal
        if not self._refused:
            names = tuple(self.federation.schema.names[column] for column in sorted(family))
            text = (
                f"The family of {listed(names)} is too fine for the policy of site "
                f"{listed(refusal.by_site)}. The search goes without it and any others like it, so "
                'edges may be missing. FedCSL(evidence="counts") lists them all.'
            )
            self.federation.notes.add(catalogue.SKIPPED_FAMILIES(text, names, refusal.by_site))
        self._refused.add(family)
