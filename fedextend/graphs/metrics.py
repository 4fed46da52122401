"""How far a learned graph is from the truth."""

from dataclasses import dataclass
from typing import Any

from fedextend.errors import OptionError, listed
from fedextend.graphs.equivalence import cpdag_of
from fedextend.graphs.marked import Edge, MarkedGraph, as_marked


@dataclass(frozen=True)
class Comparison:
    """The result of :func:`compare`.

    Attributes
    ----------
    shd : int
        Structural Hamming distance: `missing + extra + reversed + unoriented`.
    cpdag_shd : int
        The same, after each DAG is replaced by its equivalence class.
    f1, fdr, tpr : float
        An edge counts as true only if its marks are right too.
    reversed, missing, extra : int
    unoriented : int
        Edges in both graphs whose marks differ in some way other than a reversal.
    """

    shd: int
    cpdag_shd: int
    f1: float
    fdr: float
    tpr: float
    reversed: int
    missing: int
    extra: int
    unoriented: int


def compare(learned: Any, truth: Any) -> Comparison:
    """Compare two graphs: fitted estimators, graphs of either library, or lists of edges.

    Examples
    --------
    >>> result = compare([("a", "b"), ("c", "b")], [("a", "b"), ("b", "c")])
    >>> result.shd, result.cpdag_shd, result.f1
    (1, 2, 0.5)
    """
    ours, theirs = as_marked(learned), as_marked(truth)
    verdicts = list(edge_verdicts(ours, theirs).values())
    right, classes = verdicts.count("right"), edge_verdicts(cpdag_of(ours), cpdag_of(theirs))
    n_edges = len(ours.edges) + len(theirs.edges)
    return Comparison(
        shd=len(verdicts) - right,
        cpdag_shd=sum(verdict != "right" for verdict in classes.values()),
        f1=2 * right / n_edges if n_edges else 1.0,
        fdr=1 - right / len(ours.edges) if ours.edges else 0.0,
        tpr=right / len(theirs.edges) if theirs.edges else 1.0,
        **{name: verdicts.count(name) for name in ("reversed", "missing", "extra", "unoriented")},
    )


def edge_verdicts(learned: MarkedGraph, truth: MarkedGraph) -> dict[Edge, str]:
    """Each learned edge as right, reversed, unoriented or extra; each other true one as missing."""
    ours, theirs = (sorted(graph.nodes, key=str) for graph in (learned, truth))
    # A list of edges leaves out isolated nodes, so one graph may lack some of the other's.
    if ours and theirs and set(ours).isdisjoint(theirs):
        raise OptionError(
            f"The graphs name their nodes differently: {listed(ours, 4)} against "
            f"{listed(theirs, 4)}. With causal-learn, pass node_names=fed.variables."
        )
    unmatched = {edge.pair: edge for edge in truth.edges}
    verdicts = {}
    for edge in learned.edges:
        true = unmatched.pop(edge.pair, None)
        if true is None:
            verdicts[edge] = "extra"
        elif true.marks() == edge.marks():
            verdicts[edge] = "right"
        else:
            verdicts[edge] = "reversed" if true.kind == edge.kind == "directed" else "unoriented"
    return verdicts | dict.fromkeys(unmatched.values(), "missing")
