import itertools
import json
import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.base import DAG
from sklearn.base import clone

import fedextend as fx
from benchmarks.common import shuffled_sample
from fedextend.discovery.fedcsl.votes import place_arcs
from fedextend.site.compute.hiton import learn_neighbourhoods
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.sample import Sample
from tests.helpers import cut, discrete_table, fedcsl, marks


@pytest.mark.parametrize("case", range(3))
def test_matches_the_authors_code(shared, case):
    expected = json.loads((shared / "data/fedcsl-child/expected.json").read_text())[case]
    rows, ends = (
        pd.read_csv(shared / "data/fedcsl-child/rows.csv"),
        np.cumsum([0, *expected["site_sizes"]]),
    )
    sites = [rows[start:stop] for start, stop in itertools.pairwise(ends)]
    federation = fx.federate(sites)
    names = federation.schema.names
    for site, weight, neighbours in zip(
        sites, expected["weights"], expected["neighbours"], strict=True
    ):
        found = learn_neighbourhoods(Sample(RawTable(site), federation.schema).coded, 0.01, 3)
        assert found.weight == pytest.approx(weight, abs=1e-6)
        assert {
            names[i]: [names[j] for j in own] for i, own in enumerate(found.neighbours)
        } == neighbours
    assert sorted(map(sorted, fedcsl().fit(federation).skeleton_.edges)) == expected["skeleton"]


@pytest.mark.parametrize(("name", "f1", "cpdag_shd"), [("child", 0.8, 2), ("alarm", 0.75, 6)])
def test_accuracy_on_published_networks(shared, name, f1, cpdag_shd):
    network = fx.datasets.read_bif(shared / f"networks/{name}.bif.gz")
    by_votes, by_counts = [], []
    for seed in range(10):
        table, truth = shuffled_sample(network, seed)
        federation = fx.federate(fx.datasets.split_uneven(table, 5))
        by_votes.append(fx.compare(fedcsl().fit(federation), truth).f1)
        if seed < 2:
            by_counts.append(fx.compare(fedcsl(evidence="counts").fit(federation), truth).cpdag_shd)
            assert federation.traffic.rounds <= 30
    assert np.mean(by_votes) >= f1
    assert np.mean(by_counts) <= cpdag_shd


@pytest.mark.parametrize(
    "settings", [{}, {"weighting": "size"}, {"weighting": "equal"}, {"evidence": "counts"}]
)
def test_recovers_the_example(study, settings):
    model = clone(fedcsl(**settings)).fit(study.sites)
    assert isinstance(model.causal_graph_, DAG)
    assert marks(model.causal_graph_) == marks(model.general_graph_) == marks(study.truth)
    assert model.adjacency_matrix_.equals(nx.to_pandas_adjacency(study.truth, dtype=int))
    assert model.edges_.compelled.all()
    assert model.edges_.support.between(0.5, 1).all()
    assert (model.edges_.n == 6000).all()


@pytest.mark.parametrize("search", ["tabu", "pgmpy"])
def test_votes_take_two_rounds(fed, study, search):
    before = fed.traffic.rounds
    model = fedcsl(search=search).fit(fed)
    assert fed.traffic.rounds - before == 2
    assert marks(model.causal_graph_.to_undirected()) == marks(study.truth.to_undirected())


def test_votes_on_wide_data_can_be_split(fed, monkeypatch):
    expected = fedcsl().fit(fed).edges_
    monkeypatch.setattr("fedextend.federation.sums.OpenSums.capacity", 70)
    assert fedcsl().fit(fed).edges_.equals(expected)


@pytest.mark.parametrize("evidence", ["votes", "counts"])
def test_order_of_sites_and_columns_and_threads_do_not_matter(evidence):
    sites = fx.datasets.split_uneven(fx.datasets.sample(fx.datasets.random_network(14), 1200), 4)
    shuffled = [site.sample(frac=1, axis=1, random_state=i) for i, site in enumerate(sites[::-1])]
    first, second = (
        fedcsl(evidence=evidence).fit(fx.federate(s, n_jobs=j))
        for s, j in ((sites, 1), (shuffled, 8))
    )
    assert len(first.edges_) > 5
    assert first.edges_.equals(second.edges_)


@pytest.mark.slow
def test_the_hash_seed_does_not_matter():
    script = """
import fedextend as fx
sites = fx.datasets.split_uneven(fx.datasets.sample(fx.datasets.random_network(12), 900), 3)
for model in (fx.FedCSL(), fx.FedCSL(search="pgmpy"), fx.FedCSL(evidence="counts"), fx.FedPC()):
    print(model.fit(sites).edges_.to_csv())
"""
    outputs = {
        subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": seed},
            capture_output=True,
            check=True,
        ).stdout
        for seed in ("1", "2")
    }
    assert len(outputs) == 1


@given(st.dictionaries(st.permutations(range(6)).map(lambda p: (p[0], p[1])), st.integers(0, 5)))
def test_any_vote_gives_an_acyclic_graph_with_every_voted_edge(votes):
    votes = {arc[::-1]: 0 for arc in votes} | votes
    dag, turned = place_arcs(votes, ())
    assert nx.is_directed_acyclic_graph(nx.DiGraph(dag))
    assert {frozenset(arc) for arc in dag} == {frozenset(arc) for arc in votes if votes[arc]}
    assert all(votes[arc] >= votes[arc[::-1]] for arc in set(dag) - turned)


def test_the_weakest_arc_of_a_cycle_is_turned():
    votes = {(0, 1): 5, (1, 2): 4, (2, 0): 3, (1, 0): 0, (2, 1): 0, (0, 2): 1}
    assert place_arcs(votes, ()) == ([(0, 1), (0, 2), (1, 2)], {(0, 2)})


@pytest.mark.parametrize("settings", [{}, {"search": "pgmpy"}, {"evidence": "counts"}])
@pytest.mark.parametrize("columns", [1, 3])
def test_an_empty_skeleton_gives_isolated_nodes(settings, columns):
    table = pd.DataFrame(np.indices([2, 2, 2, 20]).reshape(4, -1).T[:, :columns])
    model = fedcsl(**settings).fit([table])
    assert (len(model.causal_graph_), len(model.causal_graph_.edges), len(model.edges_)) == (
        columns,
        0,
        0,
    )


def test_constant_and_duplicated_columns_are_named_first():
    table = discrete_table(0, 2000).assign(k=1, twin=lambda t: "level " + t.e.astype(str))
    with pytest.warns(fx.FedExtendWarning, match="(?s)'k' is constant.*'twin' duplicates 'e'"):
        model = fedcsl().fit(cut(table, 2))
    assert model.skeleton_.degree("k") == 0


@pytest.mark.parametrize("evidence", ["votes", "counts"])
def test_missing_values_neither_invent_nor_turn_an_edge(study, evidence):
    rng = np.random.default_rng(0)
    model = fedcsl(evidence=evidence).fit(
        [s.mask(rng.random(s.shape) < 0.1) for s in study.sites.values()]
    )
    assert marks(model) == marks(study.truth)


def test_a_chain_has_no_compelled_direction():
    edges = fedcsl().fit(cut(discrete_table(0, 4000, (3, 3, 3)), 2)).edges_
    assert list(edges.compelled) == [False, False]


@pytest.mark.filterwarnings("ignore:.*can decide every vote")
def test_stability_tells_weak_edges_from_strong():
    sites = fx.datasets.example_study(500, rng=1).sites
    edges = fedcsl(n_resamples=10).fit(sites).edges_
    assert edges.stability.max() == 1 > edges.stability.min()
    assert (edges.direction_stability <= edges.stability).all()
    assert edges.equals(fedcsl(n_resamples=10).fit(sites).edges_)


def test_a_refit_forgets_the_last_graph(study):
    model = fedcsl().fit(study.sites)
    assert len(model.causal_graph_) == 10
    assert len(model.fit([discrete_table(0)]).causal_graph_) == 5


@pytest.mark.parametrize(
    "settings", [{"alpha": 2}, {"evidence": "vote"}, {"weighting": 1}, {"max_cond_vars": -1}]
)
def test_bad_settings_name_the_parameter(fed, settings):
    with pytest.raises(fx.OptionError, match=f"^{next(iter(settings))} must be"):
        fedcsl(**settings).fit(fed)
