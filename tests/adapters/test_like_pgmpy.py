"""The estimators answer the calls that users make of pgmpy's."""

import pickle
import subprocess
import sys
import warnings
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.base import DAG, PDAG
from pgmpy.causal_discovery import PC
from pgmpy.metrics import CorrelationScore
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import fedextend as fx
from fedextend.discovery.result import EdgeRecord, Learned, Result
from tests.helpers import cut, discrete_table, fedpc, marks

CHAIN = discrete_table(0, 3000, (3, 3, 3, 3))


@pytest.mark.filterwarnings("ignore:(?s).*(too sparse|rows each)")
@pytest.mark.parametrize("estimator", [fx.FedPC, fx.FedFCI, fx.FedCSL])
def test_the_level_has_two_names(estimator):
    fed, make = fx.federate(cut(CHAIN, 2)), partial(estimator, show_progress=False)
    expected = make(alpha=0.9).fit(fed)
    assert len(expected.skeleton_.edges) > len(make().fit(fed).skeleton_.edges)
    named = make(significance_level=0.9)
    for model in (
        named,
        clone(named),
        pickle.loads(pickle.dumps(clone(named))),
        make().set_params(significance_level=0.9),
        make(alpha=0.9, significance_level=0.9),
    ):
        assert model.fit(fed).edges_.equals(expected.edges_)
        assert model.settings_ == expected.settings_
    assert named.get_params()["significance_level"] == 0.9
    for alpha in (0.01, 0.2):
        with pytest.raises(fx.OptionError, match="two names for one level"):
            clone(make(alpha=alpha, significance_level=0.05)).fit(fed)
    with pytest.raises(fx.OptionError, match="significance_level must be"):
        make(significance_level=5).fit(fed)


@pytest.mark.parametrize("estimator", [fx.FedPC, fx.FedCSL, fx.FedBOSS])
@pytest.mark.parametrize("return_type", ["dag", "pdag", "cpdag"])
def test_return_type_gives_the_class_or_a_member_of_it(estimator, return_type, tmp_path):
    fed = fx.federate(cut(CHAIN, 2))
    model = clone(estimator(return_type=return_type, show_progress=False)).fit(fed)
    fx.save(model, tmp_path / "result.json")
    expected = PC(ci_test="chi_square", n_jobs=1, show_progress=False).fit(CHAIN)
    for result in (model, fx.load(tmp_path / "result.json")):
        graph = result.causal_graph_
        assert type(graph) is (DAG if return_type == "dag" else PDAG)
        assert marks(graph.to_pdag() if return_type == "dag" else graph) == marks(expected)
        assert marks(graph) == marks(model.causal_graph_)
        assert result.adjacency_matrix_.equals(
            nx.to_pandas_adjacency(graph, weight=None, dtype=int)
        )
        assert result.n_features_in_ == expected.n_features_in_
        np.testing.assert_array_equal(
            result.feature_names_in_, expected.feature_names_in_, strict=True
        )
    assert model.edges_.equals(estimator(show_progress=False).fit(fed).edges_)
    if return_type == "dag":
        assert set(fx.fit_parameters(model, fed).edges) == set(model.causal_graph_.edges)


def test_a_return_type_that_cannot_be_had_is_refused(fed):
    with pytest.raises(fx.OptionError, match="return_type must be one of"):
        fedpc(return_type="skeleton").fit(fed)
    with pytest.raises(fx.OptionError, match="cannot show hidden causes"):
        fx.FedBOSS(hidden_causes=True, return_type="dag").fit(fed)


def as_dag(edges):
    records = tuple(EdgeRecord(*edge) for edge in edges)
    settings = {"return_type": "dag"}
    learned = Learned(
        method="FedPC", settings=settings, graph_type="pdag", variables=(*"abcdef",), edges=records
    )
    return Result(learned).causal_graph_


@given(
    st.permutations("abcdef"),
    st.lists(st.sampled_from([None, "directed", "undirected"]), min_size=15, max_size=15),
)
def test_any_graph_gives_a_dag_with_its_edges_and_arrows(order, kinds):
    pairs = nx.complete_graph(order).edges
    edges = [(*pair, kind) for pair, kind in zip(pairs, kinds, strict=True) if kind]
    with warnings.catch_warnings(action="ignore"):
        dag = as_dag(edges)
    assert nx.is_directed_acyclic_graph(dag)
    assert set(map(frozenset, dag.edges)) == {frozenset(edge[:2]) for edge in edges}
    assert all(dag.has_edge(a, b) for a, b, kind in edges if kind == "directed")


def test_a_collider_that_was_not_learned_is_warned_of():
    with pytest.warns(fx.FedExtendWarning, match="further colliders"):
        ring = as_dag([(*pair, "undirected") for pair in ("ab", "bc", "cd", "da")])
    assert len(list(nx.dag.v_structures(ring))) == 1


def test_score_is_pgmpys(fed, study, pooled):
    ours = fedpc(return_type="dag").fit(fed)
    theirs = PC(ci_test="chi_square", return_type="dag", n_jobs=1, show_progress=False).fit(pooled)
    wrong = DAG([*list(study.truth.edges)[1:], ("age", "cough")])
    wrong.add_nodes_from(pooled)
    assert ours.score(true_graph=wrong) == theirs.score(true_graph=wrong) > 0
    expected = theirs.score(pooled)
    assert ours.score(pooled) == expected
    with pytest.raises(fx.OptionError, match=r"Call score\(placeholder_frame"):
        ours.score(fed)
    metric = CorrelationScore(ci_test=fx.pgmpy_test(fx.FedChiSq(fed, yates=True)))
    assert ours.score(fx.placeholder_frame(fed), metric=metric) == expected


def test_what_a_fit_cannot_give_names_the_remedy(fed, study):
    model = fedpc().fit(fed)
    with pytest.raises(ValueError, match='return_type="dag"'):
        model.score(true_graph=DAG(study.truth.edges))
    with pytest.raises(AttributeError, match="make it anew"):
        _ = model.ci_test_
    with pytest.raises(fx.OptionError, match="Call fit"):
        fedpc().score(pd.DataFrame())


def test_scikit_learn_takes_the_estimators(fed):
    model = fx.FedPC(alpha=0.05, show_progress=False)
    assert repr(model) == "FedPC(alpha=0.05, show_progress=False)"
    with pytest.raises(ValueError, match="got 'alpah'"):
        model.set_params(alpah=0.1)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    check_is_fitted(model.fit(fed))


def test_an_estimator_imports_neither_scikit_learn_nor_its_registry():
    code = "import sys, fedextend as fx; fx.FedPC, fx.FedCSL, fx.FedBOSS; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "fedextend.discovery.registry"} & set(loaded)
