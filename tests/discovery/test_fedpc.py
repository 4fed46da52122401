import itertools
from types import SimpleNamespace

import msgspec
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT
from pgmpy.base import DAG, PDAG

import fedextend as fx
from fedextend.discovery.progress import Progress
from tests.helpers import caveats, codes, cut, discrete_table, fedpc, marks, normal_sites


class Oracle:
    def __init__(self, independent):
        self.independent = independent

    def test_many(self, hypotheses):
        return [SimpleNamespace(pvalue=float(self.independent(*h))) for h in hypotheses]


def separation_in(dag):
    return Oracle(lambda x, y, given: nx.is_d_separator(dag, {x}, {y}, set(given)))


def sites_over(names, policy=None):
    return fx.federate(
        [
            pd.DataFrame(
                np.random.default_rng(0).integers(3, size=(30, len(names))), columns=list(names)
            )
        ],
        policy=policy,
    )


def random_dag(rng, names="abcdefg"):
    dag, density = nx.empty_graph(names, nx.DiGraph), rng.uniform(0.1, 0.6)
    dag.add_edges_from(
        arc
        for arc in itertools.combinations(rng.permutation(list(names)).tolist(), 2)
        if rng.random() < density
    )
    return dag


@pytest.mark.slow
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
    assert federation.traffic.rounds == model.settings_["depth"] + 4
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
    # The record of the study counts the rounds, and smaller blocks take more.
    found = msgspec.structs.replace(fedpc().fit(fed).learned, study=expected.learned.study)
    assert found == expected.learned


def test_a_test_object_is_moved_to_each_resample(fed):
    model = fedpc(fx.FedChiSq(fed, "stratified"), n_resamples=3).fit(fed)
    assert (model.edges_.stability == 1).all()


def asking(oracle, asked):
    return Oracle(lambda *test: asked.append(test) or oracle.independent(*test))


@pytest.mark.parametrize("estimator", [fx.FedPC, fx.FedFCI])
def test_no_pair_is_tested_given_a_later_tier(estimator, monkeypatch):
    rng, federation, announced = np.random.default_rng(0), sites_over("abcdefg"), []
    monkeypatch.setattr(Progress, "begin_batch", lambda _, stage, tests: announced.append(tests))
    asked, tier = [], {"a": 0, "b": 0, "c": 1, "d": 1, "e": 2, "f": 2}
    knowledge = {"tiers": [["a", "b"], ["c", "d"], ["e", "f"]]}
    for _ in range(10):
        oracle = asking(separation_in(random_dag(rng)), asked)
        estimator(oracle, expert_knowledge=knowledge, show_progress=False).fit(federation)
    assert sum(announced) == len(asked)
    for x, y, given in asked:
        assert all(tier.get(z, 0) <= max(tier.get(x, 2), tier.get(y, 2)) for z in given)
    assert any({x, y} == {"a", "b"} and "g" in given for x, y, given in asked)
    assert any({x, y} == {"a", "g"} and "f" in given for x, y, given in asked)


def test_tiers_settle_a_direction_and_only_a_test_can_contradict_them():
    def flags(tiers):
        oracle = separation_in(nx.DiGraph(["ac", "bc", "cd"]))
        edges = fedpc(oracle, expert_knowledge={"tiers": tiers}).fit(sites_over("abcd")).edges_
        return {e.source + e.target: (e.by_knowledge, e.conflict) for e in edges.itertuples()}

    assert flags([["a"], ["c"]]) == {
        "ac": (True, False),
        "bc": (False, False),
        "cd": (False, False),
    }
    # Only Meek's rule says c --> d.
    assert flags([["d"], ["c"]])["dc"] == (True, False)
    assert flags([["c"], ["a"]])["ca"] == (True, True)


def test_the_stronger_of_two_clashing_colliders_is_believed():
    pvalues = {frozenset("ac"): 0.9, frozenset("bd"): 0.02, frozenset("ad"): 0.5}
    oracle = Oracle(lambda x, y, given: 0 if given else pvalues.get(frozenset((x, y)), 0))
    model = fedpc(oracle).fit(sites_over("abcd"))
    assert marks(model) == marks(["ab", "cb", ("c", "d", "undirected")])
    assert model.edges_.conflict.tolist() == [False, True, False]
    assert marks(fedpc(oracle, collider_rule="separating_set").fit(sites_over("abcd"))) == marks(
        ["ab", ("b", "c", "undirected"), "dc"]
    )


def test_most_sets_outvote_the_first_and_skipped_votes_are_a_caveat():
    def weak_chain(when_given_b):
        def pvalue(x, y, given):
            if {x, y} == {"a", "c"}:
                return when_given_b if "b" in given else 0.02
            return "d" in (x, y) and "a" not in (x, y)

        return Oracle(pvalue)

    federation = sites_over("abcd")
    assert set(fedpc(weak_chain(0.5)).fit(federation).edges_.kind) == {"undirected"}
    by_first = fedpc(weak_chain(0.5), collider_rule="separating_set").fit(federation)
    assert ("c", "b") in by_first.causal_graph_.directed_edges
    assert caveats(fedpc(weak_chain(np.nan)), federation)["skipped_tests"].variables == ("a", "c")


def test_a_bad_collider_rule_is_refused(fed):
    with pytest.raises(fx.OptionError, match="'majority', 'separating_set'"):
        fedpc(collider_rule="max").fit(fed)
    with pytest.raises(fx.OptionError, match="drop collider_rule"):
        fedpc(collider_rule="causal-learn", evidence="votes").fit(fed)
