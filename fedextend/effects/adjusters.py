"""The best set to adjust for in a DAG: the outcome's other causes (Henckel et al., 2022)."""

from collections.abc import Collection, Sequence
from typing import Any

import networkx as nx
import numpy as np

from fedextend.federation.federation import Federation
from fedextend.federation.participation import sizes_of
from fedextend.graphs.knowledge import resolve_knowledge
from fedextend.graphs.marked import MarkedGraph

Names = tuple[str, ...]

# A column that fills less of the rows than this costs more of them than it is worth.
_WELL_FILLED = 0.8


class Adjusters:
    """What an effect may be adjusted for. The `shunned` columns serve only if they must."""

    def __init__(
        self,
        exposure: str,
        outcome: str,
        measured: Collection[str],
        shunned: Collection[str] = (),
        fixed: Collection[tuple[str, str]] = (),
    ) -> None:
        self.pair, self.measured = (exposure, outcome), set(measured)
        self._shunned, self._fixed = set(shunned), set(fixed)

    @classmethod
    def in_study(
        cls, federation: Federation, graph: Any, marked: MarkedGraph, exposure: str, outcome: str
    ) -> "Adjusters":
        """What comes after the exposure is shunned, since the search may have missed its edge."""
        names, shunned = marked.nodes, set()
        stated = (
            graph.learned.settings.get("expert_knowledge") if hasattr(graph, "learned") else None
        )
        knowledge = resolve_knowledge(stated, names)
        if knowledge.tiers is not None:
            later = knowledge.tiers > knowledge.tiers[names.index(exposure)]
            shunned |= {name for name, flag in zip(names, later, strict=True) if flag}
        sizes = sizes_of(federation)
        if sizes.rows.any():
            filled = np.average(sizes.filled, axis=0, weights=sizes.rows)
            shunned |= set(np.array(federation.schema.names)[filled < _WELL_FILLED].tolist())
        place = {name: index for index, name in enumerate(names)}
        timed = {own.name for own in federation.schema.roles.survival}
        fixed = [
            (a, b)
            for edge in marked.edges
            for a, b in (edge[:2], edge[1::-1])
            if b in timed or not knowledge.allowed[place[b], place[a]]
        ]
        measured = set(federation.variables) - marked.latents - (timed - {outcome})
        return cls(exposure, outcome, measured, shunned, fixed)

    def may_turn(self, source: str, target: str) -> bool:
        """Whether knowledge leaves the direction of this edge to the data."""
        return (source, target) not in self._fixed

    def best(self, dags: Sequence[nx.DiGraph], barred: Collection[str]) -> Names | None:
        """A set that is valid in all the DAGs, or None. `barred` may follow the exposure."""
        x, y = self.pair
        allowed = self.measured.difference(barred, self.pair) & set(dags[0])
        doors = [_back_doors(dag, x, y) for dag in dags]
        causes = _nearest_causes(dags[0], x, y, allowed - self._shunned)
        if all(nx.is_d_separator(door, x, y, causes) for door in doors):
            return tuple(sorted(causes))
        for offered in (allowed - self._shunned, allowed):
            least = nx.find_minimal_d_separator(doors[0], x, y, restricted=offered)
            for found in () if least is None else (least | causes, least):
                if all(nx.is_d_separator(door, x, y, found) for door in doors):
                    return tuple(sorted(found))
        return None


def _back_doors(dag: nx.DiGraph, x: str, y: str) -> nx.DiGraph:
    """Without the first arrow of any causal path."""
    causes, doors = nx.ancestors(dag, y) | {y}, nx.empty_graph(dag, nx.DiGraph)
    doors.add_edges_from((a, b) for a, b in dag.edges if a != x or b not in causes)
    return doors


def _nearest_causes(dag: nx.DiGraph, x: str, y: str, offered: set[str]) -> set[str]:
    """The first offered column on each way up from the outcome that does not pass the exposure."""
    seen, waiting = {x, y}, [y]
    for node in waiting:
        new = set(dag.pred[node]) - seen
        seen |= new
        waiting += new - offered
    return seen & offered
