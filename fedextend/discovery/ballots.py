"""What votes cannot see. Each site learns alone, so it is the size of the sites that counts."""

import itertools

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Reals
from fedextend.errors import sites_named
from fedextend.federation.federation import Federation
from fedextend.federation.participation import Sizes, sizes_of
from fedextend.graphs.knowledge import Arc
from fedextend.limits import ROWS_PER_CELL
from fedextend.protocol import queries

# Votes are poor when the middle voter has fewer rows than the first figure, or has fewer than the
# second while another site holds many times as many.
_SMALL_ROWS = 192
_MODEST_ROWS = 1000
_UNEVEN = 8


def note_what_votes_miss(
    federation: Federation, rows: int, remedy: str, by_size: bool = False
) -> list[Arc]:
    """Note the pairs that most voters cannot test, and voters that are too small."""
    pairs = beyond_most_sites(federation, rows, by_size)
    doubt = (
        "Most sites have too few complete rows to test some pairs, so the votes leave them without "
        f"an edge whatever the truth. {remedy} If a pair is never recorded together, no method can "
        "test it."
    )
    federation.notes.add(*catalogue.UNTESTED_PAIRS.of_pairs(pairs, federation.schema.names, doubt))
    sizes = _sizes(federation, rows).rows
    middle = _middle_voters_rows(sizes, by_size)
    if are_too_small(sizes, by_size):
        small = [federation.roster[at] for at in np.flatnonzero(sizes <= middle)]
        text = (
            f"{sites_named(small)} can decide every vote, and each has too few rows to see most "
            f"edges: at most about {middle:,.0f} of the study's {rows:,}. {remedy}"
        )
        federation.notes.add(catalogue.WEAK_VOTES(text, sites=small))
    return pairs


def are_too_small(sizes: Reals, by_size: bool = False) -> bool:
    middle = _middle_voters_rows(sizes, by_size)
    outvoted = middle < _MODEST_ROWS and sizes.max() >= _UNEVEN * middle
    return len(sizes) > 1 and bool(middle < _SMALL_ROWS or outvoted)


def beyond_most_sites(federation: Federation, rows: int, by_size: bool = False) -> list[Arc]:
    """The pairs whose table has too few rows for each cell at the middle voter."""
    sizes, levels = _sizes(federation, rows), federation.schema.levels
    middle = _middle_voters_rows(sizes.rows, by_size)
    filled = sizes.rows @ sizes.filled / sizes.rows.sum()
    needed = ROWS_PER_CELL * levels * (levels > 1)
    least = sizes.filled.min(axis=0)
    # Two columns overlap the least when their gaps never fall in the same row.
    pairs = [
        (a, b)
        for a in np.flatnonzero(needed * levels.max() > middle * (least + least.min() - 1)).tolist()
        for b in np.flatnonzero(needed[a] * levels > middle * (least[a] + least - 1)).tolist()
        if a < b and min(levels[a], levels[b]) > 1
    ]
    if not pairs:
        return []
    items = queries.padded(pairs)
    shares = filled[items].prod(axis=1)
    if (shares < 1).any() and federation.policies.offer("statistics"):
        shares = federation.sender.sum_rows(queries.Presence(items))[:, 0] / rows
    least_rows = ROWS_PER_CELL * levels[items].prod(axis=1)
    # Gaps may also gather at some sites, as when they lack a column.
    able = sizes.rows[:, None] * sizes.filled[:, items].min(axis=2) >= least_rows
    share_able = np.average(able, axis=0, weights=sizes.rows if by_size else None)
    too_few = (least_rows > middle * shares) | (share_able <= 0.5)
    return list(itertools.compress(pairs, too_few))


def _sizes(federation: Federation, rows: int) -> Sizes:
    """Sites that do not say are taken to be of one size."""
    shape = len(federation.roster), len(federation.schema.names)
    return sizes_of(federation) or Sizes(np.full(shape[0], rows / shape[0]), np.ones(shape))


def _middle_voters_rows(sizes: Reals, by_size: bool) -> float:
    """The rows of the largest site that, with those above it, holds more than half the vote."""
    descending = np.sort(sizes)[::-1]
    weights = np.cumsum(descending if by_size else np.ones(len(sizes)))
    return descending[np.searchsorted(weights, weights[-1] / 2, "right")]
