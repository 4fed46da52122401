import itertools
import pickle
import types

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased.CDNOD import cdnod
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.PermutationBased.BOSS import boss
from causallearn.search.PermutationBased.GRaSP import grasp
from causallearn.search.ScoreBased.GES import ges
from causallearn.utils.cit import CIT, CIT_Base
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

import fedextend as fx
from tests.helpers import codes, discrete_table, marks


def run_pc(fed, test="fed_gsq", alpha=0.01, **settings):
    return pc(fx.placeholder(fed), alpha, test, federation=fed, show_progress=False, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"uc_rule": 0},
        {"uc_rule": 1},
        {"uc_rule": 2},
        {"uc_priority": -1},
        {"stable": False},
        {"max_k": 1},
    ],
)
def test_pc_gives_the_graph_of_the_pooled_rows(fed, pooled, settings):
    expected = pc(codes(pooled), 0.01, "gsq", show_progress=False, **settings)
    assert np.array_equal(run_pc(fed, **settings).G.graph, expected.G.graph)


def test_fci_gives_the_graph_of_the_pooled_rows(fed, pooled):
    found, _ = fci(fx.placeholder(fed), "fed_chisq", 0.05, federation=fed, show_progress=False)
    assert np.array_equal(
        found.graph, fci(codes(pooled), "chisq", 0.05, show_progress=False)[0].graph
    )


def test_pc_gives_the_published_matrix(shared):
    rows = np.loadtxt(shared / "data/causal-learn/data_discrete_10.txt", skiprows=1)
    published = np.loadtxt(shared / "data/causal-learn/discrete_10_pc_gsq_0.05_stable_0_-1.txt")
    fx.register()
    found = pc(
        rows,
        0.05,
        "fed_gsq",
        True,
        0,
        -1,
        show_progress=False,
        site_labels=np.arange(len(rows)) % 4,
    )
    assert np.array_equal(found.G.graph, published)


@pytest.mark.parametrize("whole", [int, np.int64, np.uint8])
def test_stable_pc_takes_a_round_for_each_depth(fed, whole):
    before = fed.traffic.rounds
    run_pc(fed, max_k=whole(2))
    assert fed.traffic.rounds - before == 3


def run_fci(fed, test="fed_gsq", alpha=0.01, **settings):
    return fci(fx.placeholder(fed), test, alpha, federation=fed, show_progress=False, **settings)


@pytest.mark.parametrize(("run", "depth"), [(run_pc, "max_k"), (run_fci, "depth")])
def test_the_guards_see_the_arguments_of_each_search(run, depth):
    fed = fx.federate([discrete_table(0, 3000, (3, 3, 3))])
    with pytest.raises(fx.OptionError, match=r"can reject at alpha=0\.002"):
        run(fed, "fedit_cs", 0.002, n_permutations=99)
    with pytest.raises(fx.SchemaError, match="another order"):
        run(fed, node_names=fed.variables[::-1])
    with pytest.warns(fx.FedExtendWarning, match="required edge"):
        run(fed, background_knowledge=knowing(required=["ac"]), node_names=fed.variables)
    unasked = fx.federate([discrete_table(0, 3000, (3, 3, 3))])
    before = unasked.traffic.rounds
    run(unasked, **{depth: 0})
    assert unasked.traffic.rounds - before == 1


def test_a_search_whose_arguments_were_renamed_is_warned_of(fed):
    def pc(level, background_knowledge=None, max_k=None, mvpc=False, node_names=None, stable=True):
        return CIT(fx.placeholder(fed), "fed_gsq", federation=fed)

    host = {"__name__": "causallearn.search.ConstraintBased.PC", "CIT": CIT, "fx": fx}
    renamed = types.FunctionType(pc.__code__, host, None, pc.__defaults__, pc.__closure__)
    with pytest.warns(fx.FedExtendWarning, match="no argument 'alpha'"):
        renamed(0.01)


def test_every_name_is_a_real_cit(fed):
    for name in fx.register():
        assert isinstance(CIT(fx.placeholder(fed), name, federation=fed), CIT_Base)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mvpc": True}, "mvpc"),
        ({"cache_path": "cache.json"}, "stale"),
        ({"site": "stratified"}, "Did you mean 'sites'"),
        ({"sites": "stratfied"}, "'pooled', 'stratified'"),
        ({"test": "fedit_cs", "n_permutations": 50}, "smallest possible p-value"),
        ({"site_labels": [0]}, "either federation= or site_labels="),
    ],
)
def test_what_cannot_work_is_refused(fed, settings, message):
    with pytest.raises(fx.OptionError, match=message):
        run_pc(fed, **settings)


def test_other_misuse_fails_loudly(fed, pooled):
    with pytest.raises(fx.OptionError, match="mvpc"):
        pc(codes(pooled), 0.01, "fed_gsq", mvpc=True, site_labels=np.arange(6000) % 2)
    with pytest.raises(fx.OptionError, match="mvpc"):
        cdnod(fx.placeholder(fed), np.zeros((11, 1)), 0.01, "fed_gsq", mvcdnod=True, federation=fed)
    with pytest.raises(fx.SchemaError, match="cdnod"):
        cdnod(fx.placeholder(fed), np.zeros((11, 1)), 0.01, "fed_gsq", federation=fed)
    with pytest.raises(fx.OptionError, match="Did you mean 'federation'"):
        pc(fx.placeholder(fed), 0.01, "fed_gsq", fedration=fed)
    with pytest.raises(fx.OptionError, match="no rows to split"):
        pc(fx.placeholder(fed), 0.01, "fed_gsq", site_labels=np.arange(11) % 2)


def test_a_pickled_result_carries_no_rows():
    def pickled(rows):
        table = codes(pd.concat(fx.datasets.example_study(rows).sites.values()))
        return pickle.dumps(
            pc(
                table,
                0.01,
                "fed_gsq",
                max_k=0,
                show_progress=False,
                site_labels=np.arange(rows) % 3,
            )
        )

    fx.register()
    assert len(pickled(60_000)) < len(pickled(6000)) + 1000
    with pytest.raises(fx.SiteError, match="pickled copy"):
        pickle.loads(pickled(600)).test(0, 1, [2, 3])


def opposite_sites(shape):
    rng, sites = np.random.default_rng(1), []
    for sign in (1, -1):
        a, noise, more = rng.normal(size=(3, 400))
        if shape == "chain":
            b = sign * 2 * np.tanh(a) + 0.6 * noise
            c = sign * (b**2 - 2) + more
        else:
            c, b = more, sign * (2 * np.tanh(a) + more**2 - 1) + 0.5 * noise
        sites.append(pd.DataFrame({"a": a, "b": b, "c": c}))
    return fx.federate(sites)


@pytest.mark.parametrize(
    ("test", "settings"), [("fed_copula", {}), ("fedit_cs", {"n_permutations": 199})]
)
@pytest.mark.parametrize(
    ("shape", "kinds"),
    [("chain", ("undirected", "nondirected")), ("collider", ("directed", "partially_directed"))],
)
def test_opposite_non_linear_effects_are_recovered(test, settings, shape, kinds):
    fed = opposite_sites(shape)
    settings = {**settings, "node_names": fed.variables}
    in_pc, in_fci = (marks([("a", "b", kind), ("c", "b", kind)]) for kind in kinds)
    assert marks(run_pc(fed, test, **settings)) == in_pc
    assert (
        marks(fci(fx.placeholder(fed), test, 0.01, federation=fed, show_progress=False, **settings))
        == in_fci
    )
    assert marks(run_pc(fed, "fed_fisherz", node_names=fed.variables)) != in_pc


@pytest.mark.parametrize(
    "search",
    [
        pc,
        lambda data: pc(data, 0.01, "gsq"),
        lambda data: fci(data, "chisq"),
        ges,
        lambda data: ges(data, "local_score_BDeu"),
        grasp,
        boss,
    ],
)
def test_the_placeholder_cannot_be_mistaken_for_data(fed, search):
    data = fx.placeholder(fed)
    assert (type(data), data.strides) == (np.ndarray, (0, 0))
    assert "no data" in repr(data)
    with pytest.raises(fx.OptionError, match=r"holds no data.*'fed_gsq'"):
        search(data)


def knowing(tiers=(), forbidden=(), required=()):
    knowledge = BackgroundKnowledge()
    for rank, name in enumerate(tiers):
        knowledge.add_node_to_tier(GraphNode(name), rank)
    for arc in forbidden:
        knowledge.add_forbidden_by_node(*map(GraphNode, arc))
    for arc in required:
        knowledge.add_required_by_node(*map(GraphNode, arc))
    return knowledge


def test_knowledge_that_the_host_mishandles_is_warned_of():
    fed = fx.federate([discrete_table(0, 3000, (3, 3, 3))])
    named = {"node_names": fed.variables}
    with pytest.warns(fx.FedExtendWarning, match="names 'a'.*Pass node_names.*FedPC"):
        run_pc(fed, background_knowledge=knowing("ab"))
    with pytest.warns(fx.FedExtendWarning, match="invents colliders"):
        run_pc(fed, background_knowledge=knowing(forbidden=["ac", "ca"]), **named)
    with pytest.warns(fx.FedExtendWarning, match="does not add a required edge"):
        found = run_pc(fed, background_knowledge=knowing(required=["ac"]), **named)
    assert found.G.get_num_edges() == 2
    settings = {"federation": fed, "background_knowledge": knowing("ab"), **named}
    with pytest.warns(fx.FedExtendWarning, match="b causes a.*FedFCI"):
        fci(fx.placeholder(fed), "fed_gsq", show_progress=False, **settings)
    # Warnings are errors here, and these two give none.
    assert marks(run_pc(fed, background_knowledge=knowing("ab"), **named)) == marks(["ab", "bc"])
    assert run_pc(fed, background_knowledge=knowing(["X1", "X2"])).G.get_num_edges() == 2


def test_ancestors_are_right_whatever_the_order_of_the_edges(study):
    truth = nx.DiGraph(study.truth.edges)
    for seed in range(5):
        arcs = np.random.default_rng(seed).permutation(list(truth.edges)).tolist()
        graph = fx.to_causallearn(list(map(tuple, arcs)))
        for a, b in itertools.product(graph.get_nodes(), repeat=2):
            assert graph.is_ancestor_of(a, b) == nx.has_path(truth, a.get_name(), b.get_name())


def test_the_tests_caveats_hold_all_that_the_search_warned_of():
    sites = [discrete_table(seed, rows) for seed, rows in enumerate((900, 900, 900, 25))]
    sites[0].iloc[:600, 0] = sites[0].iloc[0, 0]
    fed = fx.federate(sites, aggregation="masked", policy=fx.Policy.strict())
    settings = {"federation": fed, "sites": "pooled", "show_progress": False}
    with pytest.warns(fx.FedExtendWarning) as warned:
        found = pc(fx.placeholder(fed), 0.01, "fed_gsq", **settings)
    caveats = found.test.caveats_
    assert {"site_left_out", "sites_differ"} <= set(caveats.kind)
    assert {line for own in warned for line in str(own.message).split("\n")} <= set(caveats.message)
