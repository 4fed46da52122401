"""What a rule or an answer knows of the round that it serves."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fedextend.arrays import Integers
from fedextend.site.gate.policy import Policy
from fedextend.site.table.sample import Sample


class Seat(NamedTuple):
    """A site's own place in a round."""

    position: int
    n_sites: int
    policy: Policy
    threads: int
    in_clear: bool

    @property
    def smallest_cell(self) -> int:
        """The smallest count that an answer may show. In a secure sum, any."""
        return self.policy.min_cell if self.in_clear else 0


# Each raises PolicyError: the first kind before anything is computed, the second on the answer.
Rule = Callable[[Sample, Any, Seat], None]
AnswerRule = Callable[[Sample, Any, Seat, Integers], None]
