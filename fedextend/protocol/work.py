"""The bounds on the work in one request."""

from collections.abc import Iterable

from fedextend import limits
from fedextend.errors import LimitError
from fedextend.protocol import queries


def check_work(asked: Iterable[queries.Query], rows: int) -> None:
    """The message holds no estimate, which would give the site's rows away."""
    if sum(len(query.columns) * rows * query.steps_per_row() for query in asked) > limits.MAX_WORK:
        raise LimitError(
            "the request would take more than about an hour. Ask for fewer tests at once, or for "
            "fewer permutations or features."
        )


def items_per_batch(query: queries.Query, rows: int) -> int:
    """How many of the query's items to send at once, to sites of up to about so many rows."""
    fitting = limits.BATCH_WORK / max(rows * query.steps_per_row(), 1)
    return min(max(int(fitting), 1), query.max_items)
