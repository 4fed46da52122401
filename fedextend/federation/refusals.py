"""Keeps a batch within the sites' policies."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fedextend.arrays import Flags, Indices
from fedextend.errors import PolicyError
from fedextend.protocol import queries

Outcome = TypeVar("Outcome")


def without_refused(
    items: Indices, attempt: Callable[[Indices], Outcome], refusers: set[str]
) -> tuple[Flags, Outcome | None]:
    """Which items are not too fine for any site, and the outcome of an attempt on those.

    The sites that refused are added to `refusers`.
    """
    kept = np.ones(len(items), bool)
    while kept.any():
        try:
            return kept, attempt(items[kept])
        except PolicyError as error:
            sets = (frozenset(row) - {queries.PAD} for row in items.tolist())
            refused = np.array([columns in error.refused for columns in sets])
            if not (refused & kept).any():
                raise
            kept &= ~refused
            refusers.update(error.by_site)
    return kept, None
