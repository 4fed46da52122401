import csv
import io
import itertools

import networkx as nx
import pandas as pd
import pydot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.base import DAG, PDAG

import fedextend as fx
from fedextend.graphs.equivalence import central_member, compelled_arcs
from fedextend.graphs.export import to_csv
from fedextend.graphs.marked import MARKS
from tests.helpers import marks

ODD = ['say "hi"', "two words", "âge", "=SUM(A1)", "back\\", "<b>&", "a -> b"]


def colliders(arcs):
    linked = {frozenset(arc) for arc in arcs}
    return {
        (a, c, b)
        for a, c in arcs
        for b, d in arcs
        if c == d and a < b and frozenset((a, b)) not in linked
    }


@given(st.sets(st.sampled_from(list(itertools.combinations(range(5), 2)))), st.data())
def test_compelled_arcs_equal_brute_force(arcs, data):
    known = {arc for arc in sorted(arcs) if data.draw(st.integers(0, 4)) == 0}
    variants = (
        {tuple(sorted(arc, key=order.index)) for arc in arcs}
        for order in itertools.permutations(range(5))
    )
    equivalent = [other for other in variants if colliders(other) == colliders(arcs)]
    assert compelled_arcs(arcs) == set.intersection(*equivalent)
    assert compelled_arcs(arcs, known) == set.intersection(*(o for o in equivalent if known <= o))


def test_conversions_keep_names_marks_and_isolated_nodes():
    pdag = PDAG([("a", "b"), ("c", "b")], [("c", "d")])
    pdag.add_node("alone")
    general = fx.to_causallearn(pdag)
    node = general.get_node
    assert general.is_directed_from_to(node("a"), node("b"))
    assert general.is_undirected_from_to(node("c"), node("d"))
    back = fx.to_pgmpy(general)
    assert (set(back), back.directed_edges, back.has_undirected_edge("c", "d")) == (
        set(pdag),
        pdag.directed_edges,
        True,
    )
    assert type(fx.to_pgmpy(fx.to_causallearn(DAG([("a", "b")])))) is DAG


@pytest.mark.parametrize("kind", MARKS)
def test_causal_learn_holds_every_mark(kind):
    assert marks(fx.to_causallearn([("b", "a", kind)])) == marks([("b", "a", kind)])


@pytest.mark.parametrize(
    "edges", [[("a", "b", "bidirected")], [("a", "b", "partially_directed")], ["ab", "bc", "ca"]]
)
def test_what_pgmpy_cannot_hold_is_refused(edges):
    with pytest.raises(fx.OptionError, match="cannot hold"):
        fx.to_pgmpy(fx.to_causallearn(edges))


def test_compare_counts_each_kind_of_error():
    found = fx.compare(
        ["ab", "cb", ("c", "d", "undirected"), "ae"], nx.DiGraph(["ab", "bc", "cd", "de", "be"])
    )
    assert (found.reversed, found.unoriented, found.extra, found.missing, found.shd) == (
        1,
        1,
        1,
        2,
        5,
    )
    assert (found.tpr, found.fdr, found.f1) == pytest.approx((1 / 5, 3 / 4, 2 / 9))
    assert fx.compare(["ab", "bc"], ["cb", "ba"]).cpdag_shd == 0
    with pytest.raises(fx.OptionError, match="node_names"):
        fx.compare([("X1", "X2")], ["ab"])


def test_odd_names_stay_names():
    graph = nx.DiGraph(itertools.pairwise(ODD))
    assert set(nx.parse_graphml(fx.to_graphml(graph)).edges) == set(graph.edges)
    (dot,) = pydot.graph_from_dot_data(fx.to_dot(graph))
    assert (len(dot.get_nodes()), len(dot.get_edges())) == (7, 6)
    assert '"say \\"hi\\"" -> "two words"\n' in fx.to_dagitty([ODD[:2]])
    cells = [row[0] for row in csv.reader(io.StringIO(to_csv(pd.DataFrame({"name": ODD}))))]
    assert cells == ["name", *(name.replace("=", "'=") for name in ODD)]
    assert type(fx.to_networkx(graph)) is nx.DiGraph


def test_pgmpy_reads_the_dagitty_text():
    assert set(DAG.from_dagitty(fx.to_dagitty([("a b", "c"), ("d", "c")])).edges) == {
        ("a b", "c"),
        ("d", "c"),
    }


@given(st.integers(0, 9999), st.sampled_from([1.5, 2, 4]))
def test_the_central_member_is_equivalent_and_keeps_what_may_not_turn(seed, degree):
    dag = sorted(fx.datasets.random_network(12, mean_degree=degree, rng=seed).graph.edges)
    central = central_member(dag, lambda arc: arc not in dag[:2])
    assert set(dag[:2]) <= set(central)
    assert DAG(central).get_immoralities() == DAG(dag).get_immoralities()
    assert sorted(map(sorted, central)) == sorted(map(sorted, dag))


@given(st.integers(0, 9999))
def test_in_a_tree_the_central_member_agrees_most_with_the_others(seed):
    tree = nx.random_labeled_tree(9, seed=seed)
    members = [set(nx.bfs_edges(tree, root)) for root in tree]

    def agreement(dag):
        return sum(len(set(dag) & member) for member in members)

    assert agreement(central_member(members[0], lambda _: True)) == max(map(agreement, members))
