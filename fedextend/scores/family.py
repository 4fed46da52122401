"""What the scores for pgmpy share."""

from collections.abc import Iterable
from typing import Any, Self

from fedextend.errors import OptionError
from fedextend.federation.federation import Federation, require_federation


class FederatedScore:
    """Comes before a pgmpy score among the bases, whose constructor is skipped: it takes rows."""

    def __init__(self, federation: Federation, name: str) -> None:
        self.federation = require_federation(federation, name)
        self.variables = federation.variables
        self.state_names = federation.levels

    def local_score(self, variable: Any, parents: Iterable[Any]) -> float:
        """The score of one variable given its parents, whatever their order."""
        index_of = self.federation.index_of
        child, others = index_of(variable), sorted(set(map(index_of, parents)))
        if child in others:
            raise OptionError(f"{variable!r} cannot be its own parent.")
        return self._family_score(child, others)

    _local_score = local_score

    def _family_score(self, child: int, parents: list[int]) -> float:
        raise NotImplementedError

    def __deepcopy__(self, memo: object) -> Self:
        # The scores never change, so copies can share what has been fetched.
        return self
