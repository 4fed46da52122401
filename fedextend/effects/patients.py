"""The table of patients that goes with an effect."""

import math

from fedextend.effects.parts import PatientLine
from fedextend.effects.plan import Plan
from fedextend.effects.question import MOST_SUBGROUPS, Question
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import if_granted
from fedextend.federation.rounds import Task
from fedextend.models.describing import lines_of

_MOST_VARIABLES = 40
_FIGURES = "n", "missing", "mean", "sd", "share"


def patients_of(
    federation: Federation, question: Question, plan: Plan
) -> Task[tuple[PatientLine, ...]]:
    """By the exposure's levels. It shares the first rounds of the fits, and stops none of them."""
    policies, schema = federation.policies, federation.schema
    if not (plan.models and policies.offer("summary")) or policies.bar_small_cells:
        return ()
    names = {*question.pair, question.by}.union(*plan.identification.sets)
    graph = question.graph
    # A search with probabilities has read and checked all its columns already.
    if graph and graph.draws and len(graph.marked.nodes) <= _MOST_VARIABLES:
        names.update(graph.marked.nodes)
    exposure = federation.index_of(question.exposure)
    by = exposure if 0 < schema.levels[exposure] <= MOST_SUBGROUPS else None
    indices = (federation.index_of(name) for name in federation.variables if name in names)
    columns = [c for c in indices if c != by and schema.levels[c] <= MOST_SUBGROUPS]
    lines = yield from if_granted(lines_of(federation, columns, by))
    return tuple(
        PatientLine(
            line["variable"],
            line.get("level"),
            None if by is None else line["group"],
            **{k: float(v) for k, v in line.items() if k in _FIGURES and math.isfinite(v)},
        )
        for line in lines or ()
    )
