"""How long and where the chains run, and what their draws add up to.

Two independent runs, each of five tempered chains, set out from the learned graph. They go on while
they put any arrow's probability over 0.15 apart, up to a fixed effort; over 0.5 apart gives a
caveat. The result keeps 500 draws. Past 100 variables, short chains try only changes near the
learned graph. On counts, only families whose tables the search fetched can be drawn.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.runtime import map_in_threads, until_halted
from fedextend.search.posterior.chains import Cache, Ladder, Menu, advance, room_for
from fedextend.search.scorer import Scorer

# With more variables than this, short chains try only changes near the graph that they start from.
MOST_VARIABLES = 100
_RUNS = 2
# How often an arc is tried, against 1 for any other: in a graph, and between two steps apart.
_ARC_WEIGHT = 32
_NEAR_WEIGHT = 4
# A family may grow so far beyond the largest at the start.
_SPARE_PARENTS = 6
# Ctrl-C is heard between the parts of a stretch.
_PARTS = 5
# Runs go on, as far as their effort allows, while they put any probability further apart.
_CLOSE = 0.15
# About the most steps that a chain then takes between two draws, over all stretches.
_MOST_STEPS = 200
_MOST_STRETCHES = 6


class Effort(NamedTuple):
    """For each run: its chains, the draws of each part, and a chain's steps between two draws."""

    chains: int
    draws: int
    steps: int
    most_stretches: int = 1


class Sampled(NamedTuple):
    """`held[run, draw, arc]` says whether a draw has each of `arcs`, rows of parent and child."""

    arcs: Integers
    held: Flags

    def probabilities(self) -> Reals:
        return self.held.mean(axis=(0, 1))

    def disagreements(self) -> Reals:
        """For each arc, how far apart the independent runs put its probability."""
        return np.ptp(self.held.mean(axis=1), axis=0)


def effort_for(size: int) -> Effort:
    if size > MOST_VARIABLES:
        return Effort(1, 20, min(8 * size, 8000))
    steps = max(min(size**2 // 8, 2 * size), 4)
    return Effort(5, 250, steps, min(_MOST_STEPS // steps, _MOST_STRETCHES))


def sample_dags(
    score: Scorer,
    start: Collection[tuple[int, int]],
    allowed: Flags,
    required: Collection[tuple[int, int]] = (),
    *,
    trust: Reals | None = None,
    seed: int = 0,
    threads: int = 1,
    effort: Effort | None = None,
) -> Sampled:
    """DAGs in proportion to `exp(score)`.

    The chains set out from the arcs of `start`, which holds the `required` ones. Those stay, and
    only arcs of `allowed[parent, child]` join them. A family that scores minus infinity is barred.
    The log odds of each edge are multiplied by its pair's `trust`.
    """
    size = len(allowed)
    effort = effort or effort_for(size)
    free = allowed & ~np.eye(size, dtype=bool)
    for parent, child in required:
        free[parent, child] = free[child, parent] = False
    first = _families(start, size)
    menu = _menu(first[None], free, np.broadcast_to(1.0, free.shape) if trust is None else trust)
    if not len(menu.arcs):
        return _sampled(np.tile(first, (_RUNS, 1, 1, 1)))
    generators = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(_RUNS))
    runs = [_stretches(score, first, free, menu, effort, generator) for generator in generators]
    for _ in range(effort.most_stretches):
        sampled = _sampled(np.array(list(map_in_threads(next, runs, min(threads, _RUNS)))))
        if sampled.disagreements().max(initial=0) < _CLOSE:
            break
    return sampled


def _stretches(
    score: Scorer,
    first: Indices,
    free: Flags,
    menu: Menu,
    effort: Effort,
    generator: np.random.Generator,
) -> Iterator[Indices]:
    """One ladder of chains, which knows nothing of the others.

    After each stretch, gives a stretch's worth of draws, spread over all so far.
    """
    size, chains = len(first), effort.chains
    # The scores of larger graphs vary more, so their chains must be closer in heat to swap.
    powers = np.exp(-min(0.6 / math.sqrt(size), 0.25) * np.arange(chains))
    families = np.tile(first, (chains, 1, 1))
    ladder = Ladder(families, np.empty((chains, size)), np.arange(chains), powers)
    slots = 2 ** min(round(math.log2(64 * size**2)), 19)
    codes = np.random.default_rng(0).integers(1, 2**63, (2, size))
    cache = Cache(codes, np.full(slots, -1), np.empty(slots))

    def part(menu: Menu) -> Indices:
        drawn = np.empty((effort.draws, *first.shape), np.int32)
        advance(score, ladder, menu, cache, room_for(*first.shape), generator, effort.steps, drawn)
        return drawn

    warm_up = part(menu)
    menu = _menu(warm_up, free, menu.trust, menu.weights)
    parts: list[Indices] = []
    while True:
        parts += [part(menu) for _ in until_halted(range(_PARTS))]
        yield np.concatenate(parts)[:: len(parts) // _PARTS]


def _families(arcs: Collection[tuple[int, int]], size: int) -> Indices:
    widest = np.bincount([child for _, child in arcs], minlength=size).max()
    families = np.zeros((size, min(1 + widest + _SPARE_PARENTS, size)), np.int32)
    for parent, child in sorted(arcs):
        families[child, 0] += 1
        families[child, families[child, 0]] = parent
    return families


def _arcs_in(drawn: Indices) -> tuple[Integers, Integers, Integers]:
    """The draw, the parent and the child of each."""
    draw, children, places = np.nonzero(np.arange(drawn.shape[2] - 1) < drawn[:, :, :1])
    return draw, drawn[draw, children, places + 1].astype(np.int64), children


def _sampled(by_run: Indices) -> Sampled:
    runs, draws, size, width = by_run.shape
    draw, parents, children = _arcs_in(by_run.reshape(-1, size, width))
    is_drawn = np.zeros((size, size), bool)
    is_drawn[parents, children] = True
    arcs, number = np.argwhere(is_drawn), np.zeros((size, size), np.int32)
    number[*arcs.T] = np.arange(len(arcs))
    held = np.zeros((runs * draws, len(arcs)), bool)
    held[draw, number[parents, children]] = True
    return Sampled(arcs, held.reshape(runs, draws, len(arcs)))


def _menu(drawn: Indices, free: Flags, trust: Reals, least: Array | int = 0) -> Menu:
    """Most tries go to pairs that these draws join, and to those two steps apart in the last."""
    draw, parents, children = _arcs_in(drawn)

    def joined(chosen: Flags) -> csr_array:
        arcs = csr_array((np.ones(chosen.sum()), (parents[chosen], children[chosen])), free.shape)
        return arcs + arcs.T

    weights = np.full(free.shape, len(free) <= MOST_VARIABLES, np.int8)
    last, times = joined(draw == len(drawn) - 1), joined(draw >= 0).tocoo()
    weights[(last @ last).nonzero()] = _NEAR_WEIGHT
    often = _NEAR_WEIGHT + (_ARC_WEIGHT - _NEAR_WEIGHT) * np.sqrt(times.data / len(drawn))
    weights[times.row, times.col] = often
    weights = np.maximum(weights, least) * free
    listed = np.argwhere(weights)
    arcs = np.repeat(listed, weights[*listed.T], axis=0)
    return Menu(arcs, weights, trust, float(trust[*arcs.T].mean()) if len(arcs) else 1.0)
