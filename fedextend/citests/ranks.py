"""What the tests on ranks share."""

from fedextend.arrays import Indices, Reals
from fedextend.citests.base import ROWS, FederatedTest
from fedextend.errors import SchemaError, listed
from fedextend.protocol.queries import PAD


class RankTest(FederatedTest):
    def _note_blank(self, items: Indices, outcomes: Reals, side: int) -> None:
        """A site with too few rows sits a test out. If all do, there is no test."""
        if not outcomes[:, ROWS].all():
            item = items[outcomes[:, ROWS].argmin()]
            names = [self.federation.schema.names[column] for column in item if column != PAD]
            raise SchemaError(
                f"No site ({listed(self.federation.sites)}) has enough complete rows of "
                f"{listed(names)} for {type(self).__name__}: it needs 8, and more with a "
                "conditioning set or a split. Add rows, or exclude the columns with the most gaps."
            )
        super()._note_blank(items, outcomes, side)
