"""BDeu on the known terms, as a search sees it."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Indices, Integers, Reals
from fedextend.discovery.fedcsl.known_terms import EMPTY_SET, MOST_COLUMNS, KnownTerms
from fedextend.protocol.queries import PAD
from fedextend.search.scorer import scoring_kernel
from fedextend.stats.bdeu import slot_of

_NOTES_PER_NODE = 256
_MOST_NOTES = 2**17


class KnownScore(NamedTuple):
    """An unknown family is barred. A family that could have grown into one is noted in `stuck`,
    child first, where it may overwrite another. So a search on this score takes one thread.
    Asked for one all the same, it gives `barred`.
    """

    keys: Integers
    terms: Reals
    codes: Integers
    edge_prior: float
    stuck: Indices
    barred: float = 0.0


def known_score(known: KnownTerms, edge_prior: float) -> KnownScore:
    notes = min(_NOTES_PER_NODE * len(known.codes), _MOST_NOTES)
    stuck = np.full((notes, MOST_COLUMNS), PAD, np.int32)
    return KnownScore(known.keys, known.terms, known.codes, edge_prior, stuck)


@scoring_kernel
def score_known(
    score: KnownScore, child: int, parents: Indices, candidates: Indices, gains: Reals
) -> float:
    """The `family` of a `Scorer`."""
    keys, terms, codes, edge_prior, stuck, barred = score
    given = EMPTY_SET
    for parent in parents:
        given ^= codes[parent]
    family = given ^ codes[child]
    current = terms[slot_of(keys, family)] - terms[slot_of(keys, given)]
    if np.isnan(current):
        # In a search only required parents lead here, and then the family cannot change.
        return barred
    is_stuck = False
    for place, other in enumerate(candidates):
        gain = terms[slot_of(keys, family ^ codes[other])] - current
        if np.isnan(gain):
            is_stuck = True
            continue
        prior = edge_prior
        for parent in parents:
            if parent == other:
                prior = -edge_prior
        gains[place] = gain - terms[slot_of(keys, given ^ codes[other])] + prior
    if is_stuck:
        note = stuck[(given + codes[child] // 2) % len(stuck)]
        note[0] = child
        for place in range(len(note) - 1):
            note[1 + place] = parents[place] if place < len(parents) else PAD
    return current + edge_prior * len(parents)
