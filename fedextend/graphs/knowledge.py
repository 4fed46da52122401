"""Background knowledge, from either host library or from a file, in one form."""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import networkx as nx
import numpy as np

from fedextend import options, storage
from fedextend.arrays import Flags, Reals
from fedextend.errors import OptionError, listed
from fedextend.graphs.marked import ARROW, TAIL

Arc = tuple[int, int]
Name = str | int
NamedArcs = Sequence[tuple[Name, Name]]


class _Statement(msgspec.Struct, forbid_unknown_fields=True):
    """Knowledge by variable name. Also the format of the knowledge file."""

    tiers: Sequence[Sequence[Name]] = ()
    forbidden: NamedArcs = ()
    required: NamedArcs = ()
    search_space: NamedArcs = ()
    version: int = 1
    # Unset ones are not written, so saved knowledge names only what was stated.
    randomised: Sequence[Name] | msgspec.UnsetType = msgspec.UNSET
    randomized: Sequence[Name] | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if self.randomized:
            self.randomised = [*(self.randomised or ()), *self.randomized]
        self.randomized = msgspec.UNSET


@dataclass(frozen=True)
class Knowledge:
    """Which arcs may and must be present, by schema index."""

    allowed: Flags
    required: frozenset[Arc]
    # The rank of each variable's tier, and NaN for one in no tier. None if there are no tiers.
    tiers: Reals | None = None
    # These have no cause, measured or hidden, but the site: sites may allocate in other ratios.
    randomised: frozenset[int] = frozenset()

    def may_separate(self, a: Any, b: Any, others: Any = slice(None)) -> Flags:
        """Which of `others` are in no later tier than both a and b. Indices broadcast.

        A later variable is an ancestor of neither, so no separating set needs it.
        """
        tiers = np.zeros(len(self.allowed)) if self.tiers is None else self.tiers
        return ~(tiers[others] > np.maximum(tiers[a], tiers[b]))

    def arcs_among(self, pairs: Iterable[Arc]) -> list[Arc]:
        """The allowed directions of the pairs, and the required arcs."""
        both_ways = {arc for a, b in pairs for arc in ((a, b), (b, a)) if self.allowed[arc]}
        return sorted(both_ways | self.required)

    def marks_of(self, pairs: Iterable[Arc]) -> dict[Arc, int]:
        """The known marks of a PAG's edges, each keyed as in `MarkedGraph.with_marks`.

        With hidden causes allowed, "a does not cause b" is only an arrowhead at a. A randomised
        variable shares no hidden cause, so each of its edges has a tail there.
        """
        ends = [end for pair in pairs for end in (pair, pair[::-1])]
        known = {(b, a): ARROW for a, b in ends if not self.allowed[a, b]}
        return known | {
            (b, a): TAIL for a, b in ends if a in self.randomised or (a, b) in self.required
        }

    def directions(self, pairs: Iterable[Arc]) -> list[Arc]:
        """The pairs that can point only one way, in that direction."""
        return [arc for arc in self.arcs_among(pairs) if not self.allowed[arc[::-1]]]


def resolve_knowledge(
    source: Any, names: Sequence[str], outcomes: Collection[int] = ()
) -> Knowledge:
    """Check the knowledge against the variables and itself. The `outcomes` cause nothing."""
    statement = _statement(source, names)
    indices = {name: index for index, name in enumerate(names)}

    def index_of(name: object) -> int:
        if str(name) not in indices:
            raise OptionError(
                f"The background knowledge names {name!r}, which is not a variable."
                f"{options.suggestion(name, names)} The variables are {listed(names)}."
            )
        return indices[str(name)]

    def arcs(named: NamedArcs) -> list[Arc]:
        return [(index_of(parent), index_of(child)) for parent, child in named]

    tiers = np.full(len(names), np.nan)
    for rank, members in enumerate(statement.tiers):
        for member in members:
            if tiers[index_of(member)] < rank:
                raise OptionError(f"The background knowledge puts {member!r} in two tiers.")
            tiers[index_of(member)] = rank
    allowed = np.full((len(names), len(names)), not statement.search_space)
    for arc in arcs(statement.search_space):
        allowed[arc] = True
    for arc in arcs(statement.forbidden):
        allowed[arc] = False
    for index in np.flatnonzero(tiers > 0):
        allowed[index, tiers < tiers[index]] = False
    np.fill_diagonal(allowed, False)
    required = frozenset(arcs(statement.required))
    randomised = frozenset(map(index_of, statement.randomised or ()))
    allowed[:, sorted(randomised)] = False
    allowed[list(outcomes)] = False
    _check_required(required, allowed, tiers, randomised, outcomes, names)
    for parent, child in required:
        allowed[child, parent] = False
    return Knowledge(allowed, required, tiers if any(statement.tiers) else None, randomised)


def describe_knowledge(source: Any, names: Sequence[str]) -> dict[str, Any] | None:
    """The knowledge as plain data, to be saved with a result."""
    if source is None:
        return None
    return msgspec.json.decode(msgspec.json.encode(_statement(source, names), enc_hook=str))


def _check_required(
    required: frozenset[Arc],
    allowed: Flags,
    tiers: Reals,
    randomised: frozenset[int],
    outcomes: Collection[int],
    names: Sequence[str],
) -> None:
    graph = nx.DiGraph(sorted(required))
    if not nx.is_directed_acyclic_graph(graph):
        cycle = listed(names[parent] for parent, _ in nx.find_cycle(graph))
        raise OptionError(f"The required edges form a cycle through {cycle}. Drop one.")
    for parent, child in sorted(required):
        cause, effect = names[parent], names[child]
        if parent in outcomes:
            raise OptionError(
                f"{cause!r} is a time to an event, so no required edge can start there."
            )
        if child in randomised:
            raise OptionError(
                f"The edge {cause!r} --> {effect!r} is required, but {effect!r} is randomised, so "
                "nothing causes it. Drop one of the two."
            )
        if not allowed[parent, child]:
            raise OptionError(
                f"The edge {cause!r} --> {effect!r} is required, but is also forbidden, against "
                "the tiers or outside the search space. Drop one of the two."
            )
    for start in sorted(graph):
        for end in sorted(nx.descendants(graph, start)):
            if tiers[end] < tiers[start]:
                raise OptionError(
                    f"Required edges lead from {names[start]!r} to {names[end]!r}, which is in "
                    "an earlier tier. Drop an edge or change the tiers."
                )


def _statement(source: Any, names: Sequence[str]) -> _Statement:
    if source is None:
        return _Statement()
    if isinstance(source, str | os.PathLike):
        return storage.read_toml(source, _Statement, "knowledge file")
    if isinstance(source, Mapping):
        return storage.convert(_plain(source), _Statement, "background knowledge")
    if hasattr(source, "temporal_order"):
        edges = (source.forbidden_edges, source.required_edges, source.search_space)
        tiers = [list(tier) for tier in source.temporal_order]
        forbidden, required, search_space = (sorted(arcs, key=str) for arcs in edges)
        return _Statement(tiers, forbidden, required, search_space)
    if hasattr(source, "tier_map"):
        return _from_causallearn(source, names)
    raise OptionError(
        "expert_knowledge must be pgmpy's ExpertKnowledge, causal-learn's BackgroundKnowledge, "
        f"a dict or the path of a TOML file; got a {type(source).__name__}."
    )


def _plain(given: Any) -> Any:
    """NumPy's integers and a frame's `columns`, as Python's own."""
    if isinstance(given, Mapping):
        return {key: _plain(value) for key, value in given.items()}
    if isinstance(given, list | tuple | range):
        return [_plain(item) for item in given]
    return given.tolist() if hasattr(given, "tolist") else given


def _from_causallearn(source: Any, names: Sequence[str]) -> _Statement:
    def matching(pattern: str) -> list[str]:
        if found := [name for name in names if re.match(pattern, name)]:
            return found
        raise OptionError(f"The background knowledge's pattern {pattern!r} matches no variable.")

    def arcs(by_node: Any, by_pattern: Any) -> list[tuple[str, str]]:
        found = {(parent.get_name(), child.get_name()) for parent, child in by_node}
        for parents, children in by_pattern:
            found |= {(a, b) for a in matching(parents) for b in matching(children) if a != b}
        return sorted(found)

    tiers = {
        rank: sorted(node.get_name() for node in nodes) for rank, nodes in source.tier_map.items()
    }
    forbidden = arcs(source.forbidden_rules_specs, source.forbidden_pattern_rules_specs)
    for rank in sorted(getattr(source, "forbidden_within_tiers", ())):
        forbidden += itertools.permutations(tiers[rank], 2)
    required = arcs(source.required_rules_specs, source.required_pattern_rules_specs)
    return _Statement([tiers[rank] for rank in sorted(tiers)], forbidden, required)
