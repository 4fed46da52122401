"""What was asked of `estimate_effect`, checked and typed before any site hears of it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from fedextend import options
from fedextend.errors import OptionError, SchemaError, listed
from fedextend.federation.federation import Federation
from fedextend.graphs.claims import class_of
from fedextend.graphs.draws import Draws
from fedextend.graphs.marked import MarkedGraph
from fedextend.models.model import Model, as_names, columns_named, model_of

MOST_SUBGROUPS = 12


class GivenGraph(NamedTuple):
    """All that an effect takes from a graph. One that comes from no search has only `marked`."""

    marked: MarkedGraph
    # What the search was told, and the columns that it found to act along a curve.
    knowledge: Mapping[str, Any] | None = None
    curved: Collection[str] = ()
    # Other DAGs that fit the data.
    draws: Draws | None = None
    # The fitted estimator or loaded result.
    result: Any = None


class Question(NamedTuple):
    exposure: str
    outcome: str
    # Of the outcome on the exposure alone.
    model: Model
    graph: GivenGraph | None
    by: str | None
    # The columns that act along a curve, where a model has them.
    curved: frozenset[int]
    # As it was asked for, so perhaps "auto".
    target: str
    doubly_robust: bool
    complete_rows: bool

    @property
    def pair(self) -> tuple[str, str]:
        return self.exposure, self.outcome

    @property
    def is_randomised(self) -> bool:
        knowledge = self.graph and self.graph.knowledge
        return self.exposure in map(str, (knowledge or {}).get("randomised", ()))

    @property
    def aim(self) -> str | None:
        """The target of the propensity weights, or None if there are to be none."""
        is_needless = self.is_randomised and self.target in ("auto", "all")
        return self.target if self.doubly_robust and not is_needless else None


def question_of(
    federation: Federation,
    exposure: str,
    outcome: str,
    graph: Any,
    *,
    reference: object,
    by: str | None,
    curved: object,
    person_time: str | None,
    family: str,
    target: str,
    doubly_robust: bool,
    complete_rows: bool,
) -> Question:
    schema = federation.schema
    cause, result = columns_named(federation, [exposure, outcome])
    exposure, outcome = schema.names[cause], schema.names[result]
    options.one_of("target", target, ("auto", "all", "exposed", "overlap"))
    options.one_of("doubly_robust", doubly_robust, (True, False))
    options.one_of("complete_rows", complete_rows, (True, False))
    narrower = None if target in ("auto", "all") else target
    if narrower and not (doubly_robust and schema.levels[cause]):
        raise OptionError(
            f"The target {target!r} needs a propensity, and so an exposure with levels and "
            "doubly_robust left on."
        )
    if federation.policies.are_private and (by is not None or narrower):
        raise OptionError(
            f"A privacy budget pays for one effect for all, so it cannot take "
            f"{'target' if narrower else 'by'}. Leave it out."
        )
    model = model_of(
        federation,
        outcome,
        [exposure],
        family,
        has_exposure=True,
        reference=None if reference is None else {exposure: reference},
        person_time=person_time,
    )
    given = None if graph is None else read_graph(graph, exposure, outcome)
    model = replace(model, seeks_curves=curved is None or bool(as_names("curved", curved)))
    if curved is None:
        found = given.curved if given else ()
        curved = [c.name for c in schema.columns if c.name in found and not c.levels]
    bent = frozenset(map(federation.index_of, as_names("curved", curved)))
    by = None if by is None else _subgroup_column(federation, by, model)
    return Question(exposure, outcome, model, given, by, bent, target, doubly_robust, complete_rows)


def read_graph(graph: Any, *needed: str) -> GivenGraph:
    marked = class_of(graph)
    for name in needed:
        if name not in marked.marks:
            raise OptionError(
                f"The graph has no variable {name!r}.{options.suggestion(name, marked.marks)} "
                f"It has {listed(marked.marks)}."
            )
    if not hasattr(graph, "learned"):
        return GivenGraph(marked)
    learned = graph.learned
    return GivenGraph(
        marked,
        learned.settings.get("expert_knowledge"),
        learned.settings.get("curved") or (),
        learned.draws,
        graph,
    )


def _subgroup_column(federation: Federation, by: str, model: Model) -> str:
    index = federation.index_of(by)
    column = federation.schema.columns[index]
    if index in model.columns:
        raise OptionError(f"The model names {column.name!r} twice. Give each column one role.")
    if not 1 < len(column.levels) <= MOST_SUBGROUPS:
        has = f"has {len(column.levels)}" if column.levels else "is continuous"
        raise SchemaError(
            f"by needs a column of 2 to {MOST_SUBGROUPS} levels, and {column.name!r} {has}. Cut "
            "or merge it in a codebook."
        )
    return column.name
