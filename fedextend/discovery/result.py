"""A learned graph with its evidence, and the forms in which it can be had."""

import html
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import msgspec
import networkx as nx
import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedextend import figures
from fedextend.arrays import Array
from fedextend.caveats import Caveat, caveat_table
from fedextend.citests.registry import parameters_of
from fedextend.discovery.study_record import StudyRecord
from fedextend.errors import OptionError, counted
from fedextend.federation.federation import Federation
from fedextend.graphs.claims import in_form
from fedextend.graphs.convert import pgmpy_graph, to_causallearn
from fedextend.graphs.draws import SURE, Draws
from fedextend.graphs.marked import Arc, Edge, MarkedGraph
from fedextend.protocol.spelling import name_key
from fedextend.version import VERSION

RESULT_VERSION = 2
_MOST_NODES_INLINE = 120
_NAMING_SETTINGS = ("expert_knowledge", "curved", "bins", "log_scale")

GraphType = Literal["dag", "pdag", "pag"]


class EdgeRecord(msgspec.Struct, frozen=True):
    """One row of `edges_`. A figure that the method does not give is None."""

    source: str
    target: str
    kind: str = "directed"
    support: float | None = None
    direction_support: float | None = None
    pvalue: float | None = None
    n: int | None = None
    compelled: bool = False
    by_knowledge: bool = False
    conflict: bool = False
    turned: bool = False
    stability: float | None = None
    direction_stability: float | None = None
    gain: float | None = None
    sign: int | None = None
    probability: float | None = None
    direction_probability: float | None = None
    # Its kind if hidden causes are allowed, or "absent".
    if_hidden: str | None = None
    # Whether its slope does. None where the sites gave no cause to test that.
    differs_by_site: bool | None = None

    @property
    def edge(self) -> Edge:
        return Edge(self.source, self.target, self.kind)


def in_order(edges: Iterable[EdgeRecord]) -> tuple[EdgeRecord, ...]:
    return tuple(sorted(edges, key=lambda edge: (name_key(edge.source), name_key(edge.target))))


class SiteEffect(msgspec.Struct, frozen=True):
    """One row of `site_effects_`."""

    variable: str
    differs: bool
    gain: float


class Learned(msgspec.Struct, frozen=True, kw_only=True):
    """All that a fit found. Also the format of a saved result."""

    format: Literal["fedextend result"] = "fedextend result"
    version: int = RESULT_VERSION
    package_version: str = VERSION
    method: str
    settings: dict[str, Any] = msgspec.field(default_factory=dict)
    graph_type: GraphType
    variables: tuple[str, ...]
    edges: tuple[EdgeRecord, ...]
    # Pairs in FedCSL's skeleton that no site's search kept.
    unused_pairs: tuple[tuple[str, str], ...] = ()
    # Each as x, y and the set; the set is None for a pair that knowledge alone keeps apart.
    separating_sets: tuple[tuple[str, str, tuple[str, ...] | None], ...] = ()
    # Whether the pairs that are not listed there, and have no edge, are marginally independent.
    rest_independent: bool = False
    # From version 2 on.
    caveats: tuple[Caveat, ...] = ()
    site_effects: tuple[SiteEffect, ...] = ()
    # Columns that `edges_` has even if they are empty.
    kept_columns: tuple[str, ...] = ()
    study: StudyRecord | None = None
    draws: Draws | None = None
    # The probability that the model holds. Earlier releases did not judge it.
    trust: float | None = None

    def summary(self) -> str:
        edges = counted(len(self.edges), "edge")
        return f"{self.method}: {len(self.variables)} variables, {edges}"

    @property
    def is_bare(self) -> bool:
        """Whether this is a graph from elsewhere, with no record of how it was learned."""
        return "sites" not in self.settings

    @property
    def has_knowledge(self) -> bool:
        stated = self.settings.get("expert_knowledge") or {}
        return any(value for key, value in stated.items() if key != "version")

    def directed_by_data(self) -> list[tuple[str, str]]:
        """The arrows that no knowledge settles."""
        arrows = (e for e in self.edges if e.kind == "directed" and not e.by_knowledge)
        return [(edge.source, edge.target) for edge in arrows]

    def gain_from_knowledge(self) -> str:
        """A line on what an order in time would add, or nothing if knowledge was given."""
        unsure = sum((edge.direction_probability or 0) < SURE for edge in self.edges)
        if self.has_knowledge or not unsure:
            return ""
        return (
            f"The data alone give no sure direction for {counted(unsure, 'edge')}. "
            "An order in time directs every edge between its tiers: draft one with `fedextend "
            "check --write-knowledge FILE`, and give it as --knowledge (expert_knowledge=)."
        )

    def shaky_arrows(self) -> set[tuple[str, str]]:
        """The arrows that are in doubt even if no cause is hidden."""
        if self.draws is None:
            return set()
        chances = self.draws.probabilities()
        arrows = ((edge.source, edge.target) for edge in self.edges if edge.kind == "directed")
        return {arrow for arrow in arrows if chances.get(arrow, 0) < SURE}

    def under_own_names(self) -> "Learned":
        """The tables' own names may be integers, and so this is never saved."""
        integers = self.settings.get("integer_names")
        if not integers:
            return self
        names: dict[str, Any] = {name: name for name in self.variables}
        names |= {str(name): name for name in integers}
        return replace(self, caveats=()).renamed(names)

    def renamed(self, names: Mapping[str, str]) -> "Learned":
        def each(group: Iterable[str]) -> tuple[str, ...]:
            return tuple(names[name] for name in group)

        return replace(
            self,
            settings=_renamed_settings(self.settings, names),
            variables=each(self.variables),
            edges=tuple(
                replace(e, source=names[e.source], target=names[e.target]) for e in self.edges
            ),
            caveats=tuple(caveat.renamed(names) for caveat in self.caveats),
            site_effects=tuple(replace(e, variable=names[e.variable]) for e in self.site_effects),
            draws=self.draws and self.draws.renamed(names),
            unused_pairs=tuple(map(each, self.unused_pairs)),
            separating_sets=tuple(
                (*each((x, y)), z and each(z)) for x, y, z in self.separating_sets
            ),
        )


def _renamed_settings(settings: dict[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    def within(value: Any) -> Any:
        if isinstance(value, dict):
            return {names.get(key, key): within(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return list(map(within, value))
        return names.get(value, value) if isinstance(value, str) else value

    return settings | {key: within(settings[key]) for key in _NAMING_SETTINGS if key in settings}


Finish = Callable[[Learned], Learned]


class GraphViews:
    """The attributes of a fitted estimator or a loaded result. Each is built on first use."""

    def _set_learned(self, learned: Learned, finish: Finish | None = None) -> None:
        """`finish` adds the evidence for the graph, once any of that is read."""
        for name, attribute in vars(GraphViews).items():
            if isinstance(attribute, cached_property):
                vars(self).pop(name, None)
        self._learned, self._finish = learned, finish
        self.variables_ = list(self._graph.variables)
        self.n_features_in_ = len(self.variables_)
        self.feature_names_in_ = np.array(self.variables_, object)
        self.settings_ = learned.settings

    def _annotate(self, settings: Mapping[str, Any], kept_columns: Sequence[str] = ()) -> None:
        """Add to the settings that are saved, and to the columns that `edges_` always has."""
        learned = self._so_far
        columns = (*learned.kept_columns, *kept_columns)
        learned = replace(learned, settings=learned.settings | dict(settings), kept_columns=columns)
        self._set_learned(learned, self._finish)

    @property
    def _so_far(self) -> Learned:
        if "_learned" not in vars(self):
            raise NotFitted(f"This {type(self).__name__} has no graph yet. Call fit() first.")
        return self._learned

    @property
    def learned(self) -> Learned:
        """The whole result."""
        so_far = self._so_far
        if self._finish:
            self._learned, self._finish = self._finish(so_far), None
        return self._learned

    @cached_property
    def named(self) -> Learned:
        return self.learned.under_own_names()

    @cached_property
    def _graph(self) -> Learned:
        """As `named`, for the views that need none of the evidence."""
        return self._so_far.under_own_names()

    def __getstate__(self) -> dict[str, Any]:
        """A copy is whole."""
        if "_learned" not in vars(self):
            return vars(self)
        return {"_learned": self.learned} | vars(self)

    @cached_property
    def edges_(self) -> pd.DataFrame:
        """Source, target, kind and the evidence for each edge."""
        return _edge_table(self.named.edges, self.learned.kept_columns)

    @cached_property
    def caveats_(self) -> pd.DataFrame:
        """All that the fit skipped, left out or doubts. A clean study has none."""
        return caveat_table(self.learned.caveats)

    @cached_property
    def site_effects_(self) -> pd.DataFrame:
        """From FedBOSS: whether each variable `differs` by site, and the score's `gain`."""
        effects = self._graph.site_effects
        rows, index = map(msgspec.structs.astuple, effects), [effect.variable for effect in effects]
        return pd.DataFrame(list(rows), index, SiteEffect.__struct_fields__)

    @property
    def trust_(self) -> float | None:
        """The probability that the model holds. None if the method gives no probabilities."""
        return self.learned.trust

    @cached_property
    def causal_graph_(self) -> Any:
        """A pgmpy DAG or PDAG, as `return_type` asks, with every variable as a node."""
        return pgmpy_graph(self._returned, partial=self._return_type != "dag")

    @property
    def _return_type(self) -> str:
        return self._so_far.settings.get("return_type", self._so_far.graph_type)

    @cached_property
    def _returned(self) -> MarkedGraph:
        """All other views keep what was learned, so that none rests on an arbitrary direction."""
        if self._return_type == self._so_far.graph_type:
            return self._marked()
        return in_form(self, self._return_type)

    @cached_property
    def general_graph_(self) -> Any:
        """A causal-learn GeneralGraph."""
        return to_causallearn(self._marked())

    @cached_property
    def skeleton_(self) -> nx.Graph:
        skeleton = nx.empty_graph(self.variables_)
        skeleton.add_edges_from((edge.source, edge.target) for edge in self._graph.edges)
        skeleton.add_edges_from(self._graph.unused_pairs)
        return skeleton

    @cached_property
    def adjacency_matrix_(self) -> pd.DataFrame:
        """1 from parent (row) to child (column), and both ways for an edge with no direction."""
        cells = {}
        for source, target, kind in self._returned.edges:
            cells[source, target] = True
            cells[target, source] = kind not in ("directed", "partially_directed")
        return self._square(cells, int)

    @cached_property
    def arrow_probabilities_(self) -> pd.DataFrame:
        """For every pair, the probability that the row is a direct cause of the column."""
        if self.named.draws is None:
            raise NotFitted(
                f"This result of {self.learned.method} has no probabilities. Fit FedBOSS, or "
                'FedCSL with evidence="counts".'
            )
        return self._square(self.named.draws.probabilities(), float)

    def _square(self, cells: Mapping[Arc, float], dtype: type) -> pd.DataFrame:
        """A row and a column for each variable, with zero outside these cells."""
        position = {name: index for index, name in enumerate(self.variables_)}
        matrix: Array = np.zeros((self.n_features_in_, self.n_features_in_), dtype)
        for (row, column), value in cells.items():
            matrix[position[row], position[column]] = value
        return pd.DataFrame(matrix, self.variables_, self.variables_, copy=False)

    @cached_property
    def separating_sets_(self) -> dict[frozenset[str], tuple[str, ...]]:
        """FedPC's separating set for each pair that has one, keyed as in pgmpy."""
        sets: dict[frozenset[str], tuple[str, ...] | None] = {}
        if self.learned.rest_independent:
            pairs = itertools.combinations(self.variables_, 2)
            sets = {frozenset(pair): () for pair in pairs if not self.skeleton_.has_edge(*pair)}
        sets |= {frozenset((x, y)): given for x, y, given in self.named.separating_sets}
        return {pair: given for pair, given in sets.items() if given is not None}

    def _searched_again(self, federation: Federation, knowledge: Any) -> "GraphViews":
        """A result with probabilities, learned anew with its settings under other knowledge."""
        # Imported here because the registry names the estimators, which import this module.
        from fedextend.discovery.registry import method_of

        method, settings = method_of(self.learned.method), self.learned.settings
        assert method
        kept = {name: settings[name] for name in parameters_of(method) if name in settings}
        if "sites" in kept:
            kept["sites"] = settings["site_intercepts"]
        # A stored generator is only its name.
        seed = kept["rng"] if isinstance(kept.get("rng"), int) else 0
        # The private summary in hand serves, so nothing is spent.
        kept.pop("epsilon", None)
        kept |= {"expert_knowledge": knowledge, "n_resamples": 0, "rng": seed}
        return method(**kept, show_progress=False).fit(federation)

    def _marked(self) -> MarkedGraph:
        return MarkedGraph(
            self._graph.variables, tuple(record.edge for record in self._graph.edges)
        )

    def _repr_html_(self) -> str:
        # Imported here because matplotlib is slow to load.
        from fedextend.plotting.figure import inline_image

        if "_learned" not in vars(self):
            return html.escape(repr(self))
        learned = self.learned
        picture = inline_image(self) if len(learned.variables) <= _MOST_NODES_INLINE else ""
        table = self.edges_.to_html(index=False, max_rows=30, float_format=figures.number)
        caveats = "".join(f"<p>Caveat: {html.escape(c.message)}</p>" for c in learned.caveats)
        if learned.trust is not None and (gain := learned.gain_from_knowledge()):
            caveats += f"<p>{html.escape(gain)}</p>"
        return f"<div><p><b>{html.escape(learned.summary())}</b></p>{picture}{caveats}{table}</div>"


class NotFitted(OptionError, AttributeError):
    """A result was asked of an estimator that has not been fitted, or that does not give it."""


class Result(GraphViews):
    """A graph apart from its estimator, as :func:`load` gives it.

    It has the attributes of a fitted estimator, and `method`, `settings_` and `package_version`.
    """

    def __init__(self, learned: Learned) -> None:
        self._set_learned(learned)
        self.method = learned.method
        self.package_version = learned.package_version

    def __repr__(self) -> str:
        return f"<{self.learned.summary()}>"


def _edge_table(edges: Sequence[EdgeRecord], kept: Sequence[str]) -> pd.DataFrame:
    """Columns that the method leaves empty are left out, unless they are `kept`."""
    table = {}
    for name in EdgeRecord.__struct_fields__:
        values = [getattr(edge, name) for edge in edges]
        filled = any(value is not None for value in values)
        if filled or not values or name in kept:
            dtype = None if filled else float if values else object
            table[name] = pd.Series(values, dtype="Int64" if name in ("n", "sign") else dtype)
    return pd.DataFrame(table)
