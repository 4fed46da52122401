"""BOSS (Andrews et al., 2023), with the speed-ups of FLOP (Wienöbst et al., 2025).

The search is over orders. Each variable takes its parents from those before it, by adding and then
removing, and moves in turn to the farthest of its best places. Restarts shuffle the best order a
little, four at a time, so that threads change nothing.
"""

import math
import queue
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.runtime import map_in_threads
from fedextend.search.order.moves import (
    LEAST_GAIN,
    Constraints,
    Families,
    Memo,
    greedy_order,
    settle,
)
from fedextend.search.order.patching import (
    dealt,
    patches,
    shaken_locally,
    sorted_near,
    with_proposals,
)
from fedextend.search.scorer import Scorer

# So many restarts set out from the same best order. It is fixed, so that threads change nothing.
_RESTARTS_AT_ONCE = 4
_MEMO_BYTES = 2**26
_NODES_PER_PROPOSAL = 25


class Ordered(NamedTuple):
    """An order, its DAG as `parents[child, parent]`, and each child's local score."""

    order: Integers
    parents: Flags
    scores: Reals

    @property
    def score(self) -> float:
        return math.fsum(self.scores)


def search_orders(
    score: Scorer,
    allowed: Flags,
    required: Iterable[tuple[int, int]] = (),
    *,
    n_restarts: int = 0,
    n_patchings: int = 0,
    proposals: Indices | None = None,
    seed: int = 0,
    threads: int = 1,
    start_order: Integers | None = None,
    start_parents: Flags | None = None,
    turns: Integers | None = None,
    on_descent: Callable[[], object] = lambda: None,
) -> Ordered:
    """The best DAG found.

    `allowed[parent, child]` marks the arcs that may be present. The `required` ones, which must
    form no cycle, always are. Each restart swaps a few variables of the best order so far.
    Each patching shakes many neighbourhoods, tries some of the `proposals`, and keeps each part
    that gains. A proposal is a row of a child, its parents and negative padding, the best first.
    `start_parents`, as `[child, parent]`, go with `start_order` and hold the required arcs.
    `turns` says in which order variables move and win ties, if not by number.
    """
    size = len(allowed)
    needed = np.zeros((size, size), bool)
    for arc in required:
        needed[arc] = True
    allowed = (allowed | needed) & ~needed.T & ~np.eye(size, dtype=bool)
    turns = np.arange(size) if turns is None else turns
    rules = Constraints(
        np.ascontiguousarray((allowed & ~needed).T), needed | _layers(allowed), turns
    )
    must_follow = np.ascontiguousarray(rules.before.T)
    codes = np.random.default_rng(0).integers(1, 2**63, (2, size))
    threads = min(threads, _RESTARTS_AT_ONCE)
    memos: queue.SimpleQueue[Memo] = queue.SimpleQueue()
    for _ in range(threads):
        memos.put(_empty_memo(codes))

    def descend(start: tuple[Integers | None, Flags]) -> Ordered:
        order, parents = start
        memo = memos.get()
        try:
            if order is None:
                one_way = rules.before | (allowed & ~allowed.T)
                order = greedy_order(score, rules, memo, _families(parents, codes), one_way)
            order = sorted_near(order, must_follow)
            ranks = np.argsort(order)
            families = _families(parents & (ranks < ranks[:, None]), codes)
            settle(score, rules, memo, families, order)
        finally:
            memos.put(memo)
        return Ordered(order, families.parents[:size], families.scores[:size])

    best = descend((start_order, needed.T if start_parents is None else start_parents))
    on_descent()
    generator = np.random.default_rng(seed)
    for done in range(0, n_restarts if size > 1 else 0, _RESTARTS_AT_ONCE):
        count = min(_RESTARTS_AT_ONCE, n_restarts - done)
        starts = [(_shaken(best.order, generator), best.parents) for _ in range(count)]
        for found in map_in_threads(descend, starts, threads):
            on_descent()
            if found.score > best.score + LEAST_GAIN:
                best = found
    for hand in dealt(proposals, n_patchings, 1 + size // _NODES_PER_PROPOSAL, generator):
        parents = with_proposals(best.parents, hand, rules)
        order = shaken_locally(sorted_near(best.order, parents), parents, generator)
        found = descend((order, parents))
        taken = patches(best.parents, found.parents, found.scores - best.scores)
        parents = np.where(taken[:, None], found.parents, best.parents)
        scores = np.where(taken, found.scores, best.scores)
        best = Ordered(sorted_near(found.order, parents), parents, scores)
    return best


def _layers(allowed: Flags) -> Flags:
    """The allowed arcs that lie on no cycle, as between tiers. Some order of any DAG keeps all."""
    _, component = csgraph.connected_components(csr_array(allowed), connection="strong")
    return allowed & (component[:, None] != component)


def _shaken(order: Integers, generator: np.random.Generator) -> Integers:
    order = order.copy()
    for a, b in generator.integers(len(order), size=(max(round(math.log(len(order))), 2), 2)):
        order[a], order[b] = order[b], order[a]
    return order


def _families(parents: Flags, codes: Integers) -> Families:
    size = len(parents)
    families = Families(
        np.zeros((size + 2, size), bool),
        np.zeros(size + 2, np.int64),
        np.zeros(size + 2),
        np.zeros((size + 2, size), np.float32),
    )
    families.parents[:size] = parents
    families.keys[:size] = codes[0]
    children, others = np.divmod(np.flatnonzero(parents), size)
    np.bitwise_xor.at(families.keys, children, codes[1, others])
    return families


def _empty_memo(codes: Integers) -> Memo:
    size = max(codes.shape[1], 1)
    slots = 2 ** int(math.log2(min(32 * size**2, _MEMO_BYTES / (4 * size))))
    gains, listed = np.empty((slots, size), np.float32), np.empty((2, size), np.int32)
    return Memo(codes, np.full(slots, -1), np.empty(slots), gains, listed, np.empty(size))
