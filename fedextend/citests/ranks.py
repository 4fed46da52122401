"""What the tests on ranks share."""

from fedextend.arrays import Array, Indices
from fedextend.errors import SchemaError, listed
from fedextend.federation.federation import Federation
from fedextend.protocol.queries import PAD


def require_rows(federation: Federation, items: Indices, rows: Array, method: str) -> None:
    """A site with too few rows sits a test out. If all do, there is no test."""
    if not rows.all():
        names = [
            federation.schema.names[column] for column in items[rows.argmin()] if column != PAD
        ]
        raise SchemaError(
            f"No site ({listed(federation.sites)}) has enough complete rows of {listed(names)} for "
            f"{method}: it needs 8, and more with a conditioning set or a split. Add rows, or "
            "exclude the columns with the most gaps."
        )
