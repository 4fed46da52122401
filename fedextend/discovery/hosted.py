"""What causal-learn's `pc` or `fci` returned, as a result that can be saved and reported."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from fedextend.citests.hosted import HostedTest
from fedextend.discovery.constraint.base import ConstraintEstimator
from fedextend.discovery.estimator import Account, FederatedEstimator, as_saved, too_few_rows
from fedextend.discovery.result import EdgeRecord, GraphViews, Learned, Result
from fedextend.discovery.study_record import budget_spent, record_of
from fedextend.errors import OptionError
from fedextend.graphs.knowledge import resolve_knowledge
from fedextend.graphs.marked import as_marked, general_graph_in

# The key of a search's record among the attributes of its GeneralGraph.
RECORD_KEY = "fedextend"


@dataclass
class HostedSearch:
    """What a federated test knows of the search that used it. It rides on that search's graph."""

    method: str
    settings: dict[str, Any]
    hosted: HostedTest
    # Whether the search was given names. If not, its nodes are X1, X2 and so on.
    has_names: bool

    @staticmethod
    def describe(learned: Learned) -> Account:
        if learned.is_bare:
            return Account("How the graph was learned, and from what data, was not recorded.")
        if "ci_test" not in learned.settings:
            return FederatedEstimator.describe(learned)
        lead = f"The graph was learned by {learned.method}, with"
        return ConstraintEstimator.with_test(lead, learned)

    def added_to(self, bare: Learned) -> Learned:
        """The graph with its settings, caveats and study. It asks the sites nothing."""
        federation, nodes = self.hosted.federation, bare.variables
        stated = self.settings["expert_knowledge"]
        allowed = resolve_knowledge(stated, nodes).allowed

        def with_origin(edge: EdgeRecord) -> EdgeRecord:
            source, target = nodes.index(edge.source), nodes.index(edge.target)
            is_arrow = edge.kind == "directed"
            return replace(
                edge,
                # With knowledge, the search does not say which arrows the data alone would give.
                compelled=is_arrow and stated is None,
                by_knowledge=is_arrow and not allowed[target, source],
                conflict=edge.kind == "bidirected" and bare.graph_type != "pag",
            )

        edges = tuple(map(with_origin, bare.edges))
        learned = replace(bare, method=self.method, settings=self.settings, edges=edges)
        if not self.has_names:
            learned = learned.renamed(dict(zip(nodes, federation.variables, strict=True)))
        study = replace(record_of(federation, None), asked=self.hosted.asked)
        settings = learned.settings | self.hosted.running.choices
        return replace(
            learned,
            settings=as_saved(settings | federation.settings | budget_spent(federation)),
            caveats=(*self.hosted.caveats(), *too_few_rows(study)),
            study=study,
        )

    def __deepcopy__(self, memo: object) -> "HostedSearch":
        # pc copies its graph, and goes on testing.
        return self


def as_result(model: Any, taker: str) -> GraphViews:
    """A fitted estimator or a Result as it is, or a Result made of a graph of causal-learn's."""
    if isinstance(model, GraphViews):
        return model
    graph = general_graph_in(model)
    if graph is None:
        raise OptionError(
            f"{taker}() takes a fitted estimator of this package, a Result from load(), or what "
            f"causal-learn's pc or fci returned; got a {type(model).__name__}."
        )
    marked = as_marked(graph)
    is_pag = graph.is_pag() or marked.has_circles
    learned = Learned(
        method="causal-learn",
        graph_type="pag" if is_pag else "pdag",
        variables=tuple(map(str, marked.nodes)),
        edges=tuple(EdgeRecord(str(a), str(b), kind) for a, b, kind in marked.edges),
    )
    search = graph.get_all_attributes().get(RECORD_KEY)
    # The record goes by position, so it no longer fits once nodes were added or removed.
    if search and len(marked.nodes) == len(search.hosted.federation.variables):
        learned = search.added_to(learned)
    return Result(learned)
