"""Adjustment sets against linear models, in which a valid set gives exactly the true effect."""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from causallearn.search.ConstraintBased.FCI import fci

from fedextend.discovery.result import EdgeRecord, Learned, Result
from fedextend.effects.covariates import Covariates
from fedextend.effects.identification import identify
from fedextend.graphs.claims import class_of
from fedextend.graphs.marked import Edge, MarkedGraph


def random_arcs(rng, nodes, density):
    order = rng.permutation(list(nodes)).tolist()
    return [pair for pair in itertools.combinations(order, 2) if rng.random() < density]


class Model:
    def __init__(self, rng, nodes, arcs):
        self.at = {node: place for place, node in enumerate(nodes)}
        weights = np.zeros((len(nodes), len(nodes)))
        for parent, child in arcs:
            weights[self.at[child], self.at[parent]] = rng.uniform(0.5, 1.5)
        self.effects = np.linalg.inv(np.eye(len(nodes)) - weights)
        self.covariance = self.effects * rng.uniform(0.5, 1.5, len(nodes)) @ self.effects.T

    def is_right(self, x, y, given):
        truth = self.effects[self.at[y], self.at[x]]
        if given is None:
            return abs(truth) < 1e-9
        used = [self.at[node] for node in (x, *given)]
        slopes = np.linalg.solve(
            self.covariance[np.ix_(used, used)], self.covariance[used, self.at[y]]
        )
        return abs(slopes[0] - truth) < 1e-9


def colliders(arcs):
    linked = set(map(frozenset, arcs))
    pairs = itertools.permutations(arcs, 2)
    return {(a, b, c) for (a, c), (b, d) in pairs if c == d and frozenset((a, b)) not in linked}


def members(nodes, arcs, known):
    orders = itertools.permutations(nodes)
    dags = {frozenset(tuple(sorted(arc, key=order.index)) for arc in arcs) for order in orders}
    return sorted((d for d in dags if known <= d and colliders(d) == colliders(arcs)), key=sorted)


def subsets(nodes):
    return (
        s for size in range(len(nodes) + 1) for s in itertools.combinations(sorted(nodes), size)
    )


def check_class(seed, nodes="abcde"):
    rng = np.random.default_rng(seed)
    arcs = random_arcs(rng, nodes, rng.uniform(0.3, 0.8))
    dags = members(nodes, arcs, {arc for arc in arcs if rng.random() < 0.3 * (seed % 2)})
    edges = (Edge(*a, "directed" if all(a in d for d in dags) else "undirected") for a in arcs)
    graph = class_of(MarkedGraph(tuple(nodes), tuple(edges)))
    models = [Model(rng, nodes, sorted(dag)) for dag in dags]
    for x, y in itertools.permutations(nodes[:3], 2):
        adjustment = identify(graph, Covariates(x, y, set(nodes)))
        right = np.array(
            [[m.is_right(x, y, o.adjust_for) for o in adjustment.options] for m in models]
        )
        assert right.any(axis=1).all(), "a member's effect is not among the estimates"
        assert right.any(axis=0).all(), "an estimate is the effect in no member"
        sets = [None, *subsets(set(nodes) - {x, y})]
        one_will_do = any(all(m.is_right(x, y, given) for m in models) for given in sets)
        assert adjustment.status.replace("no path", "estimated") == (
            "estimated" if one_will_do else "open"
        )
        yield adjustment.status


def check_hidden(seed, nodes="abcdefghi", hidden="hi"):
    rng, seen = np.random.default_rng(seed), set(nodes) - set(hidden)
    arcs = random_arcs(rng, nodes, 0.35)
    model = Model(rng, nodes, arcs)
    dag = nx.empty_graph(len(nodes), nx.DiGraph)
    dag.add_edges_from(tuple(map(nodes.index, arc)) for arc in arcs)
    oracle = {"true_dag": dag, "node_names": sorted(seen), "show_progress": False}
    pag = class_of(fci(np.zeros((50, len(seen))), "d_separation", **oracle))
    drawn = class_of(MarkedGraph(tuple(nodes), tuple(Edge(*arc) for arc in arcs)))
    for x, y in itertools.permutations(sorted(seen), 2):
        adjustments = [identify(graph, Covariates(x, y, set(seen))) for graph in (drawn, pag)]
        assert all(
            model.is_right(x, y, o.adjust_for)
            for adjustment in adjustments
            for o in adjustment.options
        )
        one_will_do = any(model.is_right(x, y, s) for s in [None, *subsets(seen - {x, y})])
        assert adjustments[0].status.replace("no path", "estimated") == (
            "estimated" if one_will_do else "not identified"
        )
        yield adjustments[1].status, model.is_right(x, y, None)


def test_classes_against_all_their_members():
    found = Counter(status for seed in range(40) for status in check_class(seed))
    assert min(found["open"], found["estimated"]) > 50


def test_dags_and_pags_with_hidden_causes():
    found = Counter(outcome for seed in range(10) for outcome in check_hidden(seed))
    assert found["estimated", False] > 1
    assert found["not identified", False] > 3


def adjustment(edges, x="x", y="y"):
    graph = class_of(edges)
    return identify(graph, Covariates(x, y, set(graph.marks)))


def test_no_mediator_or_collider_is_adjusted_for():
    arcs = ["zx", "zy", "xm", "my", "xc", "yc", "ax", "ak", "bk", "by"]
    assert [o.adjust_for for o in adjustment(nx.DiGraph(map(tuple, arcs))).options] == [("b", "z")]


def test_a_pag_needs_a_visible_arrow():
    refused = adjustment([("x", "y", "partially_directed"), ("w", "y", "partially_directed")])
    assert (refused.status, refused.options) == ("not identified", ())
    assert "Knowing that 'x' --> 'y' holds" in refused.reason
    assert adjustment([("w", "x", "partially_directed"), ("x", "y")]).status == "estimated"
    through_colliders = [("w", "v", "partially_directed"), ("v", "x", "bidirected"), ("v", "y")]
    assert adjustment([*through_colliders, ("x", "y")]).options[0].adjust_for == ("v",)


@pytest.mark.parametrize(("compelled", "status"), [(False, "open"), (True, "estimated")])
def test_a_learned_dag_stands_for_its_class(compelled, status):
    edges = (EdgeRecord("x", "y", compelled=compelled),)
    learned = Learned(method="FedCSL", graph_type="dag", variables=("x", "y"), edges=edges)
    assert adjustment(Result(learned)).status == status


def test_an_edge_that_conflicting_tests_left_open_stays_open():
    found = adjustment([("w", "x"), ("x", "y", "undirected")])
    assert (found.status, [o.adjust_for for o in found.options]) == ("open", [("w",), None])


def test_a_missing_edge_is_still_estimated_and_a_reversed_one_is_zero():
    assert adjustment([("z", "x"), ("z", "y")]).options[0].adjust_for == ("z",)
    assert adjustment([("y", "m"), ("m", "x")]).options[0].adjust_for is None
