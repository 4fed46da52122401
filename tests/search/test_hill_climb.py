import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BDeu

import fedextend as fx
from fedextend.search.hill_climb import SkeletonSearch
from fedextend.site.compute.bdeu import KernelBDeu
from fedextend.site.compute.counting import coded_from
from fedextend.site.compute.family_scores import score_rows
from tests.helpers import codes, discrete_table


def kernel_score(table, equivalent_sample_size=10, edge_prior=0):
    levels = table.max().to_numpy() + 1
    coded = coded_from(table.to_numpy(np.int16).T.copy(), levels)
    return KernelBDeu(coded, levels, equivalent_sample_size, edge_prior)


@pytest.mark.parametrize("parents", [(), (1,), (2, 5), (1, 2, 3, 4, 5, 6)])
def test_kernel_bdeu_equals_pgmpy(parents):
    table = pd.DataFrame(discrete_table(0, 9000, (3, 2, 4, 9, 9, 7, 8, 6)).to_numpy())
    ours, theirs = kernel_score(table), BDeu(table)
    base = theirs.local_score(0, parents)
    assert ours.local_score(0, parents) == pytest.approx(base)
    expected = [
        theirs.local_score(0, tuple(set(parents) ^ {other})) - base for other in range(1, 8)
    ]
    gains, others = np.zeros(7), np.arange(1, 8, dtype=np.int32)
    score_rows(ours.scorer.data, 0, np.array(parents, np.int32), others, gains)
    assert gains == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("edge_prior", [0, -2.4])
def test_pgmpy_finds_no_better_move(seed, edge_prior):
    network = fx.datasets.random_network(10, mean_degree=3, rng=seed)
    table = pd.DataFrame(codes(fx.datasets.sample(network, 800, seed)))
    arcs = [(a, b) for a, b in itertools.permutations(range(10), 2) if (a + b + seed) % 4]
    score = kernel_score(table, edge_prior=edge_prior)
    found = SkeletonSearch(score, arcs).fit(table).causal_graph_
    assert set(found.edges) < set(arcs)
    assert nx.is_directed_acyclic_graph(found)
    knowledge = ExpertKnowledge(search_space=arcs)
    theirs = HillClimbSearch(
        score if edge_prior else BDeu(table),
        found,
        expert_knowledge=knowledge,
        return_type="dag",
        show_progress=False,
    )
    assert set(theirs.fit(table).causal_graph_.edges) == set(found.edges)


@pytest.mark.parametrize("seed", range(3))
def test_tables_too_large_to_hold_whole_give_the_same_climb(seed, monkeypatch):
    network = fx.datasets.random_network(8, mean_degree=3, rng=seed)
    table = pd.DataFrame(codes(fx.datasets.sample(network, 800, seed)))
    arcs = [(a, b) for a, b in itertools.permutations(range(8), 2) if (a + 2 * b + seed) % 5]
    found = SkeletonSearch(kernel_score(table, 10, -2.4), arcs, arcs[:1]).climb()
    assert len(found) > 3
    assert arcs[0] in found
    monkeypatch.setattr("fedextend.site.compute.bdeu._DENSE_CELLS", 5)
    assert found == SkeletonSearch(kernel_score(table, 10, -2.4), arcs, arcs[:1]).climb()


def test_it_reaches_the_brute_force_optimum_of_pgmpys_score():
    table = pd.DataFrame(discrete_table(3, 2000, (2, 3, 2)).to_numpy())
    arcs, score = list(itertools.permutations(range(3), 2)), BDeu(table)
    subsets = (
        nx.DiGraph(chosen) for size in range(4) for chosen in itertools.combinations(arcs, size)
    )
    dags = [DAG(graph.edges) for graph in subsets if nx.is_directed_acyclic_graph(graph)]
    for dag in dags:
        dag.add_nodes_from(range(3))
    found = SkeletonSearch(kernel_score(table), arcs).fit(table).causal_graph_
    assert score.score(found) == pytest.approx(max(map(score.score, dags)))
    assert not SkeletonSearch(kernel_score(table), []).fit(table).causal_graph_.edges
