"""The rules of orientation on their own, with no test and no search."""

import itertools

import networkx as nx
import numpy as np
import pytest
from causallearn.search.ConstraintBased.FCI import fci

from fedextend.graphs.equivalence import by_meeks_rules, with_arrows
from fedextend.graphs.fci_rules import by_fci_rules
from fedextend.graphs.marked import MarkedGraph
from tests.helpers import marks


@pytest.mark.parametrize("seed", range(12))
def test_fci_rules_give_the_pag_of_a_dag_with_hidden_causes(seed):
    rng, seen = np.random.default_rng(seed), range(7)
    dag = nx.empty_graph(9, nx.DiGraph)
    order = rng.permutation(9).tolist()
    dag.add_edges_from(arc for arc in itertools.combinations(order, 2) if rng.random() < 0.35)

    def ancestors(a, b):
        return (nx.ancestors(dag, a) | nx.ancestors(dag, b)).intersection(seen) - {a, b}

    pairs = itertools.combinations(seen, 2)
    joined = [(a, b) for a, b in pairs if not nx.is_d_separator(dag, a, b, ancestors(a, b))]
    blank = MarkedGraph.skeleton(joined, is_pag=True)
    colliders = [
        (a, middle, b)
        for middle, beside in blank.marks.items()
        for a, b in itertools.combinations(beside, 2)
        if blank.apart(a, b) and middle not in ancestors(a, b)
    ]
    pag = by_fci_rules(
        blank, colliders, lambda paths: [p[-2] not in ancestors(p[0], p[-1]) for p in paths]
    )
    oracle = {"true_dag": dag, "node_names": list(map(str, seen)), "show_progress": False}
    expected = fci(np.zeros((50, len(seen))), "d_separation", **oracle)
    assert marks([(str(a), str(b), kind) for a, b, kind in pag.edges]) == marks(expected)


@pytest.mark.parametrize(
    ("arrows", "conflicts"), [(["ab", "ba"], ["ab"]), (["ab", "bc", "ca"], ["ab", "bc", "ac"])]
)
def test_arrows_that_clash_or_close_a_cycle_stay_undirected(arrows, conflicts):
    skeleton = MarkedGraph.skeleton(["ab", "bc", "ac", "cd"])
    graph = by_meeks_rules(with_arrows(skeleton, arrows))
    assert (graph.arcs(), graph.conflicts) == ([], set(map(frozenset, conflicts)))


def test_a_pair_that_was_never_tested_implies_no_arrow():
    def arcs(unsure):
        return by_meeks_rules(
            with_arrows(MarkedGraph.skeleton(["ab", "bc"], unsure), ["ab"])
        ).arcs()

    assert (arcs([]), arcs(["ac"])) == ([("a", "b"), ("b", "c")], [("a", "b")])
