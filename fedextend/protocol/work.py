"""Roughly how long a query takes a site, in steps of about a nanosecond of one core.

The estimates err low, since a site refuses on them.
"""

import functools
from collections.abc import Iterable

from fedextend import limits
from fedextend.errors import LimitError
from fedextend.protocol import queries


def check_work(asked: Iterable[queries.Query], rows: int) -> None:
    """The message holds no estimate, which would give the site's rows away."""
    if sum(len(query.columns) * rows * steps_per_row(query) for query in asked) > limits.MAX_WORK:
        raise LimitError(
            "the request would take more than about an hour. Ask for fewer tests at once, or for "
            "fewer permutations or features."
        )


def items_per_batch(query: queries.Query, rows: int) -> int:
    """How many of the query's items to send at once, to sites of up to about so many rows."""
    fitting = limits.BATCH_WORK / max(rows * steps_per_row(query), 1)
    return min(max(int(fitting), 1), query.max_items)


@functools.singledispatch
def steps_per_row(query: queries.Query) -> float:
    """For one item. A kind of query that is far from the default registers its own."""
    return 1


@steps_per_row.register
def _on_bit_sets(query: queries.Tables | queries.Overlaps) -> float:
    return 0.25


@steps_per_row.register
def _on_numbers(query: queries.Moments | queries.CorrelationTests) -> float:
    return 2 * query.columns.shape[1]


@steps_per_row.register
def _on_ranks(query: queries.CopulaTests) -> float:
    return 25


@steps_per_row.register
def _on_features(query: queries.RandomFeatures) -> float:
    return 20 * query.n_features


@steps_per_row.register
def _on_permutations(query: queries.CanonicalMoments) -> float:
    share = query.train_fraction if query.part == "train" else 1 - query.train_fraction
    return share * (_on_features(query) + 30 * query.n_permutations)
