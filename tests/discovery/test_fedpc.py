import itertools
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT
from pgmpy.base import DAG, PDAG

import fedextend as fx
from tests.helpers import codes, cut, discrete_table, fedpc, marks, normal_sites


class Oracle:
    def __init__(self, independent):
        self.independent = independent

    def test_many(self, hypotheses):
        return [SimpleNamespace(pvalue=float(self.independent(*h))) for h in hypotheses]


def separation_in(dag):
    return Oracle(lambda x, y, given: nx.is_d_separator(dag, {x}, {y}, set(given)))


def sites_over(names):
    return fx.federate(
        [
            pd.DataFrame(
                np.random.default_rng(0).integers(3, size=(30, len(names))), columns=list(names)
            )
        ]
    )


def random_dag(rng, names="abcdefg"):
    dag, density = nx.empty_graph(names, nx.DiGraph), rng.uniform(0.1, 0.6)
    dag.add_edges_from(
        arc
        for arc in itertools.combinations(rng.permutation(list(names)).tolist(), 2)
        if rng.random() < density
    )
    return dag


def test_an_oracle_gives_the_true_class_and_knowledge_adds_nothing_false():
    rng, federation = np.random.default_rng(0), sites_over("abcdefg")
    for _ in range(200):
        dag = random_dag(rng)
        model = fedpc(separation_in(dag)).fit(federation)
        assert marks(model) == marks(DAG(dag.edges).to_pdag())
        assert not model.edges_.conflict.any()

        order = [node for node in nx.topological_sort(dag) if rng.random() < 0.5]
        absent = [arc for arc in itertools.permutations(dag, 2) if arc not in dag.edges]
        knowledge = {
            "tiers": [order[:2], order[2:]],
            "required": [arc for arc in dag.edges if rng.random() < 0.15],
            "forbidden": [arc for arc in absent if rng.random() < 0.2],
        }
        informed = fedpc(separation_in(dag), expert_knowledge=knowledge).fit(federation)
        assert marks(informed.skeleton_) == marks(dag.to_undirected())
        directed = informed.causal_graph_.directed_edges
        assert (
            model.causal_graph_.directed_edges | set(knowledge["required"])
            <= directed
            <= set(dag.edges)
        )
        assert not set(informed.causal_graph_.edges) & set(knowledge["forbidden"])


@pytest.mark.parametrize("seed", range(4))
def test_skeleton_equals_causal_learn_in_few_rounds(seed):
    table = fx.datasets.sample(fx.datasets.random_network(14, mean_degree=3, rng=seed), 1500, seed)
    federation = fx.federate(fx.datasets.split_uneven(table, 4))
    model = fedpc(alpha=0.05).fit(federation)
    expected = pc(codes(table), 0.05, "gsq", show_progress=False).G.graph != 0
    assert np.array_equal(nx.to_numpy_array(model.skeleton_) != 0, expected)
    assert federation.traffic.rounds == model.settings_["depth"] + 3
    shuffled = fedpc(alpha=0.05).fit([site.iloc[:, ::-1] for site in cut(table, 3)])
    assert shuffled.edges_.equals(model.edges_)


def test_evidence_is_the_largest_pvalue_and_the_separating_sets(fed, study):
    model, test = fedpc().fit(fed), fx.FedGSq(fed)
    assert isinstance(model.causal_graph_, PDAG)
    assert marks(model.causal_graph_) == marks(model.general_graph_) == marks(study.truth)
    assert len(model.separating_sets_) == 45 - 10
    assert all(
        test.test(*pair, given).pvalue > 0.01 for pair, given in model.separating_sets_.items()
    )
    edge = model.edges_.set_index(["source", "target"]).loc["smoking", "heart_disease"]
    assert test.test("smoking", "heart_disease").pvalue <= edge.pvalue <= 0.01
    assert edge.n == 6000


def test_contradicting_colliders_are_marked_and_left_undirected():
    apart = {frozenset(pair) for pair in ("ac", "bd", "ad")}
    oracle = Oracle(lambda x, y, given: not given and frozenset((x, y)) in apart)
    edges = fedpc(oracle).fit(sites_over("abcd")).edges_
    assert edges[["source", "target", "kind", "conflict"]].to_numpy().tolist() == [
        ["a", "b", "directed", False],
        ["b", "c", "undirected", True],
        ["d", "c", "directed", False],
    ]


def test_the_test_follows_the_column_types():
    sites = [
        s.assign(y=s.y + s.x**2, w=np.where(s.w + s.y + s.x**2 > 1, "hi", "lo"))
        for s in normal_sites(sizes=(400, 400))
    ]
    model = fedpc().fit(sites)
    assert model.settings_["ci_test"] == "FedCopula()"
    assert marks(model.skeleton_) == marks(nx.Graph(["xy", "yw"]))


def test_votes_at_one_site_are_pc_to_depth_three(pooled):
    by_votes, by_tests = fedpc(evidence="votes").fit([pooled]), fedpc(max_cond_vars=3).fit([pooled])
    assert marks(by_votes.skeleton_) == marks(by_tests.skeleton_)


@pytest.mark.parametrize(("dependent", "kept"), [(2, False), (3, True)])
@pytest.mark.filterwarnings("ignore:.*can decide every vote")
def test_an_edge_needs_three_sites_in_ten(dependent, kept):
    apart = pd.DataFrame({"a": [0, 0, 1, 1] * 10, "b": [0, 1, 0, 1] * 10})
    model = fedpc(evidence="votes").fit(
        [apart.assign(b=apart.a)] * dependent + [apart] * (10 - dependent)
    )
    assert model.skeleton_.has_edge("a", "b") == kept


def test_a_voted_separating_set_has_the_largest_pvalue_at_any_site():
    sites = [discrete_table(seed, 1500, (3, 3, 3)) for seed in range(4)]
    best = {
        given: max(CIT(s.to_numpy(), "gsq")(0, 2, [1] * len(given)) for s in sites)
        for given in [(), ("b",)]
    }
    assert fedpc(evidence="votes").fit(sites).separating_sets_ == {
        frozenset("ac"): max(best, key=best.get)
    }


@pytest.mark.parametrize("evidence", ["tests", "votes"])
def test_keeps_to_the_policy_without_being_told(study, evidence):
    limited = fx.federate(study.sites, policy={"south": fx.Policy(max_conditioning=1)})
    expected = fedpc(max_cond_vars=1, evidence=evidence).fit(study.sites)
    with pytest.warns(fx.FedExtendWarning, match="depth 1.*max_conditioning.*'smoking'"):
        model = fedpc(evidence=evidence).fit(limited)
    assert model.edges_.equals(expected.edges_)


def test_tests_too_fine_for_a_site_are_skipped_with_a_warning(study):
    federation = fx.federate(study.sites, policy=fx.Policy(max_cells_per_row=0.0125, min_sites=3))
    with pytest.warns(fx.FedExtendWarning, match="were skipped"):
        model = fedpc().fit(federation)
    assert marks(model.skeleton_) == marks(fedpc(max_cond_vars=1).fit(study.sites).skeleton_)


def test_a_hopeless_depth_ends_the_search_with_a_warning(fed, monkeypatch):
    monkeypatch.setattr("fedextend.discovery.constraint.skeleton.MOST_TESTS_AT_A_DEPTH", 10)
    with pytest.warns(fx.FedExtendWarning, match="stopped after depth 0"):
        fedpc().fit(fed)


def test_blocks_of_tests_give_the_same_result(fed, monkeypatch):
    expected = fedpc().fit(fed)
    monkeypatch.setattr("fedextend.discovery.constraint.skeleton._BLOCK_TESTS", 7)
    assert fedpc().fit(fed).learned == expected.learned


def test_a_test_object_is_moved_to_each_resample(fed):
    model = fedpc(fx.FedChiSq(fed, "stratified"), n_resamples=3).fit(fed)
    assert (model.edges_.stability == 1).all()
