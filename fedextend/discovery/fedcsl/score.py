"""BDeu on the known terms, as the order search sees it."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.discovery.fedcsl.known_terms import EMPTY_SET, MOST_COLUMNS, KnownTerms, slot_of
from fedextend.protocol.queries import PAD
from fedextend.search.scorer import scoring_kernel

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
def score_known(score: KnownScore, child: int, parents: Flags, free: Flags, gains: Array) -> float:
    keys, terms, codes, edge_prior, stuck, barred = score
    given, count = EMPTY_SET, 0
    for other in range(len(parents)):
        given ^= codes[other] * parents[other]
        count += parents[other]
    family = given ^ codes[child]
    own = terms[slot_of(keys, family)] - terms[slot_of(keys, given)]
    if np.isnan(own):
        # In a search only required parents lead here, and then the family cannot change.
        return barred
    is_stuck = False
    for other in range(len(parents)):
        if free[other]:
            gain = terms[slot_of(keys, family ^ codes[other])] - own
            if np.isnan(gain):
                is_stuck = True
            else:
                gain -= terms[slot_of(keys, given ^ codes[other])]
                gains[other] = max(gain + (-edge_prior if parents[other] else edge_prior), 0.0)
    if is_stuck:
        note, width = stuck[(given + codes[child] // 2) % len(stuck)], 1
        for position in range(len(note)):
            note[position] = PAD
        note[0] = child
        for other in range(len(parents)):
            if parents[other]:
                note[width] = other
                width += 1
    return own + edge_prior * count
