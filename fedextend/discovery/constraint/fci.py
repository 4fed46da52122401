"""causal-learn's FCI with a federated test, kept within policy and background knowledge."""

import contextlib
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.utils.cit import CIT_Base, register_ci_test

from fedextend import options
from fedextend.citests.base import CITestResult
from fedextend.citests.hosted import HostedTest
from fedextend.discovery.constraint.pc import FedPC
from fedextend.discovery.estimator import Progress
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.federation.federation import Federation
from fedextend.graphs.marked import ARROW, CIRCLE, TAIL, Edge, as_marked


class _Referee(CIT_Base):
    """Works in schema order, so that the result does not depend on the order of the columns."""

    method = "fedextend_referee"

    def __init__(self, data: Any, ask: Any) -> None:
        super().__init__(data)
        self._ask = ask

    def __call__(self, X: int, Y: int, condition_set: Iterable[int] | None = None) -> float:
        return self._ask(
            (min(X, Y), max(X, Y)), [] if condition_set is None else list(condition_set)
        )


class FedFCI(FedPC):
    """Learn a PAG. A test that is too deep or too fine for some site counts as dependent."""

    def _validate(self) -> None:
        options.one_of("FCI's evidence", self.evidence, ("tests", "counts"))
        super()._validate()

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Learned:
        names, test = federation.schema.names, self._test_on(federation)
        hosted = HostedTest(test, self.alpha)
        limit = self._max_depth(federation)
        depth = len(names) if limit is None else limit
        weakest: dict[Arc, CITestResult] = {}

        def ask(pair: Arc, given: list[int]) -> float:
            if len(given) > depth:
                return 0.0
            result = hosted.result(*pair, given)
            if pair not in weakest or result.pvalue > weakest[pair].pvalue:
                weakest[pair] = result
            return 0.0 if {pair, pair[::-1]} & knowledge.required else result.pvalue

        register_ci_test(_Referee.method, _Referee)
        # FCI prints some of its edges, which would spoil the table on standard output.
        with contextlib.redirect_stdout(io.StringIO()):
            graph, _ = fci(
                np.zeros((len(names) + 1, len(names))), _Referee.method, self.alpha, depth,
                node_names=names, show_progress=self.show_progress, ask=ask,
            )  # fmt: skip
        federation.note(*hosted.caveats())
        records = (_record(edge, names, knowledge, weakest) for edge in as_marked(graph).edges)
        return Learned(
            method="FCI",
            settings={"ci_test": repr(test), "max_cond_vars": limit},
            graph_type="pag",
            variables=tuple(federation.variables),
            edges=tuple(record for record in records if record),
        )


def _record(
    edge: Edge, names: list[str], knowledge: Knowledge, weakest: dict[Arc, CITestResult]
) -> EdgeRecord | None:
    """The edge after the knowledge is applied to its marks.

    causal-learn would turn "a does not cause b" into b --> a. With hidden causes allowed, it only
    puts an arrowhead at a.
    """
    a, b = names.index(edge.source), names.index(edge.target)
    if not (knowledge.allowed[a, b] or knowledge.allowed[b, a]):
        return None
    found = list(edge.marks().values())
    marks = [
        TAIL if arc in knowledge.required else mark if knowledge.allowed[arc] else ARROW
        for arc, mark in zip(((a, b), (b, a)), found, strict=True)
    ]
    changed = np.not_equal(marks, found)
    result = weakest.get((min(a, b), max(a, b)))
    return EdgeRecord(
        *Edge.with_marks(edge.source, edge.target, *marks),
        pvalue=result.pvalue if result else None,
        n=result.n if result else None,
        compelled=edge.kind == "directed" and not changed.any(),
        by_knowledge=bool(changed.any() or {(a, b), (b, a)} & knowledge.required),
        conflict=bool((changed & np.not_equal(found, CIRCLE)).any()),
    )
