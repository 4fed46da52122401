"""Which unshielded triples are colliders.

By majority, the middle of a – m – b is a collider if most sets that separate a and b lack it. One
more batch tries the sets of up to 3 neighbours of either, but no size that gives a hub over 300
sets. A tie goes to the largest p-value.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags
from fedextend.discovery.constraint.skeleton import Given, Skeleton
from fedextend.graphs.knowledge import Arc, Knowledge

RULES = ("majority", "separating_set", "causal-learn")
# The vote asks for no larger sets: they multiplied the tests, and the directions were no better.
LARGEST_VOTING_SET = 3
# Of one size and from one end. A hub would otherwise cost millions of tests.
_MOST_SETS = 300

Triple = tuple[int, int, int]
# For each test (a, b, *set) its p-value, which is NaN if it could not tell.
Ask = Callable[[list[tuple[int, ...]]], list[float]]


class Verdict(NamedTuple):
    """What the tests say of a triple."""

    collider: bool
    # Of two colliders that cannot both hold, the stronger is believed.
    strength: tuple[float, ...] = ()
    # No separating set says otherwise.
    firm: bool = True
    # The tests that were skipped could have turned the vote.
    doubtful: bool = False


Verdicts = Mapping[Triple, Verdict]


def unshielded_triples(adjacent: Flags) -> Iterator[Triple]:
    """Each (a, middle, b) with a < b, where only the middle joins the two."""
    for middle, row in enumerate(adjacent):
        for a, b in itertools.combinations(np.flatnonzero(row).tolist(), 2):
            if not adjacent[a, b]:
                yield a, middle, b


def separated_triples(skeleton: Skeleton) -> list[Triple]:
    """The unshielded triples, but for those whose ends were never tested."""
    return [t for t in unshielded_triples(skeleton.adjacent) if t[::2] not in skeleton.untested]


def by_separators(skeleton: Skeleton, separators: Mapping[Arc, Iterable[int]]) -> Verdicts:
    """A collider wherever the middle is not among what separated the ends."""
    return {
        (a, middle, b): Verdict(middle not in separators.get((a, b), ()))
        for a, middle, b in separated_triples(skeleton)
    }


def united_separators(skeleton: Skeleton) -> dict[Arc, set[int]]:
    """For each pair, all that is in any set that passed at the depth that separated it."""
    passed = skeleton.sets_that_passed(skeleton.separators)
    return {pair: set().union(*sets) for pair, sets in passed.items()}


def by_majority(
    skeleton: Skeleton, knowledge: Knowledge, max_depth: int | None, ask: Ask, alpha: float
) -> Verdicts:
    """Each set of neighbours that separates the ends has a vote (Colombo and Maathuis 2014)."""
    triples = separated_triples(skeleton)
    pairs = sorted({(a, b) for a, _, b in triples})
    largest = LARGEST_VOTING_SET if max_depth is None else min(max_depth, LARGEST_VOTING_SET)
    tests = [
        pair + given for pair in pairs for given in _untried(skeleton, knowledge, pair, largest)
    ]
    passed = skeleton.sets_that_passed(pairs)
    skipped: dict[Arc, list[Given]] = defaultdict(list)
    for (a, b, *given), pvalue in zip(tests, ask(tests), strict=True):
        if pvalue > alpha:
            passed[a, b][tuple(given)] = pvalue
        elif np.isnan(pvalue):
            skipped[a, b].append(tuple(given))
    return {(a, m, b): _count_votes(m, passed[a, b], skipped[a, b]) for a, m, b in triples}


def _untried(skeleton: Skeleton, knowledge: Knowledge, pair: Arc, largest: int) -> list[Given]:
    """The skeleton has tried every size up to its separator's, but keeps no marginal p-value."""
    tried = len(skeleton.separators.get(pair, ()))
    sizes = range(tried + 1 if tried else 0, largest + 1)
    return skeleton.neighbour_sets(pair, knowledge, sizes, _MOST_SETS)


def _count_votes(middle: int, passed: Mapping[Given, float], skipped: list[Given]) -> Verdict:
    """A collider if most sets that passed lack the middle. A tie goes to the largest p-value."""
    holding = [pvalue for given, pvalue in passed.items() if middle in given]
    lacking = [pvalue for given, pvalue in passed.items() if middle not in given]
    margin = len(lacking) - len(holding)
    lead = max(lacking, default=0) - max(holding, default=0)
    collider = (margin, lead) > (0, 0)
    against = sum((middle in given) == collider for given in skipped)
    return Verdict(
        collider,
        strength=((len(lacking) + 1) / (len(holding) + 1), lead),
        firm=not (holding and lacking),
        doubtful=against >= max(abs(margin), 1),
    )
