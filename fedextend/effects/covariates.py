"""The best set to adjust for in a DAG: the outcome's other causes (Henckel et al., 2022)."""

from collections.abc import Collection, Iterator, Sequence, Set
from itertools import compress
from typing import NamedTuple

import networkx as nx
import numpy as np

from fedextend.effects.parts import Names
from fedextend.effects.question import GivenGraph
from fedextend.federation.federation import Federation
from fedextend.federation.participation import sizes_of
from fedextend.graphs.knowledge import resolve_knowledge
from fedextend.graphs.marked import Arc

# A column that fills less of the rows than this costs more of them than it is worth.
_WELL_FILLED = 0.8


class Covariates(NamedTuple):
    """The columns that the effect of `x` on `y` may be adjusted for."""

    x: str
    y: str
    measured: Set[str]
    # They serve only if they must.
    shunned: Set[str] = frozenset()
    # The arrows whose direction knowledge settles.
    fixed: Set[Arc] = frozenset()
    # Columns that repeat the exposure. The data cannot direct their edge to it.
    recodings: Set[str] = frozenset()

    def best(self, dags: Sequence[nx.DiGraph], barred: Collection[str]) -> Names | None:
        """A set that is valid in all the DAGs, or None. `barred` may follow the exposure."""
        x, y = self.x, self.y
        allowed = (self.measured - {x, y, *barred}) & set(dags[0])
        doors = [_back_doors(dag, x, y) for dag in dags]
        causes = _nearest_causes(dags[0], x, y, allowed - self.shunned)

        def separator(offered: Set[str]) -> set[str] | None:
            return nx.find_minimal_d_separator(doors[0], x, y, restricted=offered)

        def offers() -> Iterator[Set[str]]:
            yield allowed - self.shunned
            # To need one shunned column is no reason to take another.
            needed = allowed
            for name in sorted(allowed & self.shunned):
                if separator(needed - {name}) is not None:
                    needed = needed - {name}
            yield from (needed, allowed)

        # The outcome's other causes give the smallest error, so as many are kept as is valid.
        def candidates() -> Iterator[set[str]]:
            yield causes
            for offered in offers():
                least = separator(offered)
                if least is not None:
                    yield from (least | causes, least)

        for chosen in candidates():
            if all(nx.is_d_separator(door, x, y, chosen) for door in doors):
                return tuple(sorted(chosen))
        return None


def covariates_of(
    federation: Federation, graph: GivenGraph, exposure: str, outcome: str
) -> Covariates:
    """What comes after the exposure is shunned, since the search may have missed its edge.

    So is a column that is poorly filled, or that a site lacks.
    """
    names, shunned = graph.marked.nodes, set[str]()
    place = {name: index for index, name in enumerate(names)}
    knowledge = resolve_knowledge(graph.knowledge, names)
    if knowledge.tiers is not None:
        shunned.update(compress(names, knowledge.tiers > knowledge.tiers[place[exposure]]))
    sizes = sizes_of(federation)
    if sizes.rows.any():
        filled = np.average(sizes.filled, axis=0, weights=sizes.rows)
        shunned.update(compress(federation.schema.names, filled < _WELL_FILLED))
    # A site that lacks the exposure or the outcome takes no part anyway.
    lacks = sizes.filled == 0
    takes_part = ~lacks[:, list(map(federation.index_of, (exposure, outcome)))].any(axis=1)
    shunned.update(compress(federation.schema.names, lacks[takes_part].any(axis=0)))
    timed = {survival.name for survival in federation.schema.roles.survival}
    fixed = {
        (a, b)
        for a, neighbours in graph.marked.marks.items()
        for b in neighbours
        if b in timed or not knowledge.allowed[place[b], place[a]]
    }
    measured = set(federation.variables) - graph.marked.latents - (timed - {outcome})
    return Covariates(exposure, outcome, measured, shunned, fixed)


def _back_doors(dag: nx.DiGraph, x: str, y: str) -> nx.DiGraph:
    """Without the first arrow of any causal path."""
    causes, doors = nx.ancestors(dag, y) | {y}, nx.empty_graph(dag, nx.DiGraph)
    doors.add_edges_from((a, b) for a, b in dag.edges if a != x or b not in causes)
    return doors


def _nearest_causes(dag: nx.DiGraph, x: str, y: str, offered: Set[str]) -> set[str]:
    """The first offered column on each way up from the outcome that does not pass the exposure."""
    seen, waiting = {x, y}, [y]
    for node in waiting:
        new = set(dag.pred[node]) - seen
        seen |= new
        waiting += new.difference(offered)
    return seen & offered
