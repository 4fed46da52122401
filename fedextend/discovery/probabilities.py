"""How sure each arrow is: from the sampler's graphs to the draws that a result keeps.

With missing values, clusters or noise, a pair is worth only a share of the rows, and its edge's log
odds are multiplied by that share.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.discovery.result import EdgeRecord
from fedextend.discovery.trust import Trust
from fedextend.graphs.draws import DrawnArrow, Draws
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.search.posterior.sampling import MOST_VARIABLES, Sampled

_KEPT_DRAWS = 500
# Two runs that put a probability further apart than this have stayed among different graphs.
_FAR_APART = 0.5


def kept_draws(names: list[str], sampled: Sampled, knowledge: Knowledge, trust: Trust) -> Draws:
    """An arrow that knowledge leaves free to turn gets w p + (1 − w) (its link's probability) / 2,
    for the trust's weight w. The graphs themselves are those of the plain posterior.
    """
    runs, draws, n_arcs = sampled.held.shape
    kept = sampled.held.reshape(runs * draws, n_arcs)[:: max(runs * draws // _KEPT_DRAWS, 1)]
    arcs = list(map(tuple, sampled.arcs.tolist()))
    chances: defaultdict[Arc, float] = defaultdict(float)
    for arc, chance in zip(arcs, sampled.probabilities().round(4).tolist(), strict=True):
        turned = round(chance * (1 - trust.weight) / 2, 4) if knowledge.allowed[arc[::-1]] else 0
        chances[arc] += chance - turned
        if turned:
            chances[arc[::-1]] += turned
    held, never = dict(zip(arcs, kept.T, strict=True)), np.zeros(len(kept), bool)
    arrows = (
        DrawnArrow(
            names[a], names[b], round(chance, 4), np.packbits(held.get((a, b), never)).tobytes()
        )
        for (a, b), chance in sorted(chances.items())
    )
    return Draws(len(kept), tuple(arrows))


def with_probabilities(edges: Iterable[EdgeRecord], draws: Draws) -> Iterator[EdgeRecord]:
    known = draws.probabilities()
    for edge in edges:
        forth = known.get((edge.source, edge.target), 0.0)
        either = min(round(forth + known.get((edge.target, edge.source), 0.0), 4), 1.0)
        yield msgspec.structs.replace(edge, probability=either, direction_probability=forth)


def about_size(names: list[str]) -> list[Caveat]:
    text = (
        f"With over {MOST_VARIABLES} variables, probabilities come only from small changes to "
        "the learned graph, so they are rough, and those of directions may be too high. For "
        "better ones, fit again with the variables that matter."
    )
    return [catalogue.ROUGH_PROBABILITIES(text)] if len(names) > MOST_VARIABLES else []


def about_runs(names: list[str], sampled: Sampled) -> list[Caveat]:
    if len(names) > MOST_VARIABLES:
        return []
    apart = np.sort(sampled.arcs[sampled.disagreements() > _FAR_APART]).tolist()
    text = (
        "Two runs of the sampler disagree on some arrows: quite different graphs fit about as "
        "well, so do not rely on their probabilities. Settle a few with expert_knowledge."
    )
    return catalogue.CHAINS_DISAGREE.of_pairs(map(tuple, apart), names, text)
