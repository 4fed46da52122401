"""The skeleton phase of PC-stable: one batch of tests for each depth.

At depth d, an edge a – b goes if a ⊥ b given some d neighbours of a or of b. The neighbours are
those at the start of that depth, so the order of the variables has no say.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import networkx as nx
import numpy as np

from fedextend import catalogue
from fedextend.arrays import Array, Flags, Indices, Reals
from fedextend.caveats import Caveat
from fedextend.citests.base import PVALUE, ROWS
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.protocol.queries import PAD

# The search ends before a depth that would need more conditional tests than this.
MOST_TESTS_AT_A_DEPTH = 20_000_000
_BLOCK_TESTS = 2**20
_MOST_CHOICES_KEPT = 2**12

UNTESTED = "they have no edge, though they may be dependent"
BY_POLICY = "The sites allow no larger set, under their rule max_conditioning. Ask their stewards."

# A conditioning set, in ascending order.
Given = tuple[int, ...]


@dataclass
class Skeleton:
    adjacent: Flags
    # For pairs (a < b) that a non-empty set separated, that set.
    separators: dict[Arc, Given] = field(default_factory=dict)
    # For pairs (a < b) that have an edge, the fields of its record.
    evidence: dict[Arc, dict[str, Any]] = field(default_factory=dict)
    depth: int = -1
    # Pairs (a < b) that have no edge because no test of them could be run.
    untested: set[Arc] = field(default_factory=set)
    # Whether the next depth was left out for the number of its tests.
    gave_up: bool = False
    # Whether it was left out for the limit on the size of a set.
    bounded: bool = False
    # The conditional tests that passed, in blocks, with their p-values.
    passes: list[tuple[Indices, Reals]] = field(default_factory=list)

    def pairs(self) -> list[Arc]:
        return [(a, b) for a, b in np.argwhere(np.triu(self.adjacent)).tolist()]

    def remove(self, pairs: Indices) -> None:
        first, second = pairs.T
        self.adjacent[first, second] = self.adjacent[second, first] = False

    def edges_under(self, knowledge: Knowledge) -> tuple[list[Arc], list[Arc]]:
        """The edges, and the pairs that no test separated but that are forbidden or untested.

        Such a pair has no separating set, so it implies neither a collider nor the lack of one.
        """
        found = self.pairs()
        pairs = [(a, b) for a, b in found if knowledge.allowed[a, b] or knowledge.allowed[b, a]]
        return pairs, sorted((set(found) | self.untested) - set(pairs))

    def neighbour_sets(
        self, pair: Arc, knowledge: Knowledge, sizes: range, most: float = math.inf
    ) -> list[Given]:
        """The sets of either end's neighbours, but no size of which an end has over `most`."""
        usable = knowledge.may_separate(*pair)
        sets: set[Given] = set()
        for end in pair:
            neighbours = np.flatnonzero(self.adjacent[end] & usable).tolist()
            for size in sizes:
                if math.comb(len(neighbours), size) <= most:
                    sets.update(itertools.combinations(neighbours, size))
        return sorted(sets)

    def caveats(self, names: list[str], by_policy: bool) -> list[Caveat]:
        """Of a search that ended early, unless at a depth that its user chose."""
        if self.gave_up:
            cause = f"The next would need over {MOST_TESTS_AT_A_DEPTH:,} tests. Use FedCSL."
        elif self.bounded and by_policy:
            cause = BY_POLICY
        else:
            return []
        return cut_short(self.pairs(), self.depth, names, cause)

    def sets_that_passed(self, pairs: Iterable[Arc]) -> dict[Arc, dict[Given, float]]:
        """For each pair, the sets of its separator's size that passed, with their p-values."""
        found: dict[Arc, dict[Given, float]] = {pair: {} for pair in pairs}
        keys = [a << 32 | b for a, b in found]
        for tests, pvalues in self.passes:
            wanted = np.isin(_pair_keys(tests), keys)
            rows = zip(tests[wanted].tolist(), pvalues[wanted].tolist(), strict=True)
            for (a, b, *given), pvalue in rows:
                members = _unpadded(given)
                if len(members) == len(self.separators[a, b]):
                    found[a, b][members] = pvalue
        return found


class Judge(Protocol):
    def separated(self, skeleton: Skeleton, tests: Iterator[Indices]) -> Indices:
        """The pairs that the tests of one depth separate. Notes its evidence in the skeleton."""


def learn_skeleton(
    judge: Judge,
    knowledge: Knowledge,
    max_depth: int | None,
    announce: Callable[[str, int], object] = lambda stage, tests: None,
    start: Flags | None = None,
) -> Skeleton:
    """Thin `start`, by default the complete graph.

    Forbidden pairs are tested like any other, so that each gets its true separating set.
    """
    skeleton = Skeleton(~np.eye(len(knowledge.allowed), dtype=bool) if start is None else start)
    for depth in itertools.count():
        count = _count_tests(skeleton.adjacent, depth, knowledge)
        if not count:
            break
        skeleton.bounded = max_depth is not None and depth > max_depth
        degrees = skeleton.adjacent.sum(axis=1).tolist()
        drawn = sum(d * math.comb(d - 1, depth) for d in degrees if d)
        skeleton.gave_up = not skeleton.bounded and depth > 0 and drawn > MOST_TESTS_AT_A_DEPTH
        if skeleton.bounded or skeleton.gave_up:
            break
        announce(f"depth {depth}", count)
        skeleton.remove(judge.separated(skeleton, tests_at(skeleton.adjacent, depth, knowledge)))
        for a, b in knowledge.required:
            skeleton.adjacent[a, b] = skeleton.adjacent[b, a] = True
        skeleton.depth = depth
    return skeleton


def cut_short(pairs: Iterable[Arc], depth: int, names: list[str], cause: str) -> list[Caveat]:
    """The edges that a set of more than `depth` variables might have removed.

    A separating set needs only those neighbours that lie on another path between the pair.
    """
    doubtful: list[Arc] = []
    for block in map(nx.Graph, nx.biconnected_component_edges(nx.Graph(list(pairs)))):
        crowded = [node for node, degree in block.degree if degree - 1 > depth]
        doubtful += [(min(edge), max(edge)) for edge in block.edges(crowded)]
    doubt = f"The search stopped after depth {depth}, so some edges may be indirect. {cause}"
    return catalogue.SKIPPED_TESTS.of_pairs(doubtful, names, doubt)


def _count_tests(adjacent: Flags, depth: int, knowledge: Knowledge) -> int:
    """How many rows `tests_at` will give."""
    if depth == 0:
        return int(adjacent.sum()) // 2
    total = 0
    for node in np.flatnonzero(adjacent.sum(axis=1) > depth).tolist():
        near = np.flatnonzero(adjacent[node])
        usable = knowledge.may_separate(node, near[:, None], near) & (near[:, None] != near)
        shared = (usable & adjacent[near[:, None], near])[near < node]
        for sign, sets in (1, usable), (-1, shared):
            total += sign * sum(math.comb(size, depth) for size in sets.sum(axis=1).tolist())
    return total


def tests_at(adjacent: Flags, depth: int, knowledge: Knowledge) -> Iterator[Indices]:
    """Blocks of rows (a, b, *set), with a < b and a set of `depth` neighbours of either."""
    block: list[Indices] = []
    size = 0
    for node, row in enumerate(adjacent):
        neighbours = np.flatnonzero(row).astype(np.int32)
        if len(neighbours) <= depth:
            continue
        is_small = math.comb(len(neighbours), depth + 1) < _MOST_CHOICES_KEPT
        choices = _kept_choices if is_small else _choices
        chosen = neighbours[choices(len(neighbours), depth)]
        other, given = chosen[:, :1], chosen[:, 1:]
        # A set that lies beside both ends is taken from the lower end only.
        fresh = (other[:, 0] > node) | ~adjacent[other, given].all(axis=1)
        fresh &= knowledge.may_separate(node, other, given).all(axis=1)
        block.append(np.hstack([np.minimum(other, node), np.maximum(other, node), given])[fresh])
        size += len(block[-1])
        if size >= _BLOCK_TESTS:
            yield np.concatenate(block)
            block, size = [], 0
    if size:
        yield np.concatenate(block)


def _choices(count: int, depth: int) -> Indices:
    """Every way to choose one of `count` things and `depth` of the rest."""
    subsets = np.fromiter(itertools.combinations(range(count), depth + 1), (np.int32, (depth + 1,)))
    orders = [[one, *range(one), *range(one + 1, depth + 1)] for one in range(depth + 1)]
    return subsets[:, orders].reshape(-1, depth + 1)


_kept_choices = functools.lru_cache(maxsize=256)(_choices)


class PValueJudge:
    """Separates a pair when a federated test passes, by the best of its smallest sets."""

    def __init__(
        self, evaluate: Callable[[Indices], Reals], alpha: float, required: Iterable[Arc]
    ) -> None:
        self._required = [min(arc) << 32 | max(arc) for arc in required]
        self._evaluate = evaluate
        self._alpha = alpha

    def separated(self, skeleton: Skeleton, tests: Iterator[Indices]) -> Indices:
        leaders, untested = [], [np.empty((0, 2), np.int32)]
        for block in tests:
            outcomes = self._evaluate(block)
            answered = ~np.isnan(outcomes[:, PVALUE])
            passing = outcomes[:, PVALUE] > self._alpha
            if block.shape[1] == 2:
                untested.append(block[~answered])
            elif passing.any():
                skeleton.passes.append((block[passing], outcomes[passing, PVALUE]))
            leaders.append(self._best_of_each_pair(block[answered], outcomes[answered]))
        best, outcomes = leaders[0]
        if len(leaders) > 1:
            best, outcomes = self._best_of_each_pair(
                *map(np.concatenate, zip(*leaders, strict=True))
            )
        passed = outcomes[:, PVALUE] > self._alpha
        if best.shape[1] > 2:
            skeleton.separators.update(
                {(a, b): _unpadded(given) for a, b, *given in best[passed].tolist()}
            )
        stays = ~passed | np.isin(_pair_keys(best), self._required)
        for (a, b), outcome in zip(best[stays, :2].tolist(), outcomes[stays].tolist(), strict=True):
            if outcome[PVALUE] > skeleton.evidence.get((a, b), {}).get("pvalue", -1):
                rows = 0 if math.isnan(outcome[ROWS]) else int(outcome[ROWS])
                skeleton.evidence[a, b] = {"pvalue": outcome[PVALUE], "n": rows}
        skeleton.untested.update(map(tuple, np.concatenate(untested).tolist()))
        return np.concatenate([best[passed, :2], *untested])

    def _best_of_each_pair(self, tests: Indices, outcomes: Reals) -> tuple[Indices, Array]:
        """Among equal p-values the earlier test wins, and tests come in the order of the names."""
        pairs, pvalues = _pair_keys(tests), outcomes[:, PVALUE]
        spare = np.where(pvalues > self._alpha, (tests == PAD).sum(axis=1), -1)
        order = np.lexsort((-pvalues, -spare, pairs))
        best = order[np.flatnonzero(np.diff(pairs[order], prepend=-1))]
        return tests[best], outcomes[best]


def _unpadded(given: list[int]) -> Given:
    return tuple(node for node in given if node != PAD)


def _pair_keys(tests: Indices) -> Array:
    return tests[:, 0].astype(np.int64) << 32 | tests[:, 1]
