import json
from pathlib import Path

import numpy as np
import pytest
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteMLE

import fedextend as fx
from tests.helpers import cut, discrete_table, fedcsl, fedpc, marks


@pytest.mark.parametrize("ess", [None, 5])
def test_parameters_equal_pgmpys(ess):
    table = discrete_table(0, 60, (2, 3, 4, 5, 3)).assign(a=lambda t: t.a.map({0: "no", 1: "yes"}))
    arcs = [("c", "a"), ("b", "a"), ("d", "a"), ("a", "e")]
    ours = fx.fit_parameters(arcs, fx.federate(cut(table, 2), tolerant=True), ess)
    estimator = (
        DiscreteBayesianEstimator(prior_type="BDeu", equivalent_sample_size=ess)
        if ess
        else DiscreteMLE()
    )
    theirs = DiscreteBayesianNetwork(arcs).fit(table, estimator=estimator)
    for cpd in theirs.get_cpds():
        own = ours.get_cpds(cpd.variable)
        assert (own.variables, own.state_names) == (cpd.variables, cpd.state_names)
        assert np.allclose(own.values, cpd.values)


def test_a_fitted_network_answers_queries(fed, pooled):
    network = fx.fit_parameters(fedcsl().fit(fed), fed)
    answer = VariableElimination(network).query(["cough"], {"lung_disease": "yes"})
    assert answer.get_value(cough="yes") == pytest.approx(
        (pooled[pooled.lung_disease == "yes"].cough == "yes").mean()
    )
    with pytest.raises(fx.OptionError, match="cannot hold 'age' --- 'cough'"):
        fx.fit_parameters([("age", "cough", "undirected")], fed)


@pytest.mark.parametrize("make", [fedcsl, fedpc])
def test_a_saved_result_loads_whole(study, tmp_path, make):
    odd = {"age": '=âge "x"', "cough": "dry cough"}
    model = make(alpha=np.float64(0.02), n_resamples=2, expert_knowledge={"tiers": [[odd["age"]]]})
    model.fit([site.rename(columns=odd) for site in study.sites.values()])
    fx.save(model, tmp_path / "result.json")
    loaded = fx.load(tmp_path / "result.json")
    assert loaded.edges_.equals(model.edges_)
    assert (loaded.causal_graph_, loaded.separating_sets_) == (
        model.causal_graph_,
        model.separating_sets_,
    )
    assert (loaded.settings_["alpha"], loaded.package_version) == (0.02, fx.__version__)
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


def test_a_version_1_result_still_opens():
    loaded = fx.load(Path(__file__).parent / "result_v1.json")
    assert marks(loaded) == marks([("a", "b", "undirected"), ("b", "c", "undirected")])
    assert loaded.separating_sets_ == {frozenset("ac"): ("b",)}


def test_a_failed_save_keeps_the_old_file(fed, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    old = (Path(__file__).parent / "result_v1.json").read_text()
    (tmp_path / "result.json").write_text(old)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(fx.OptionError, match="No space left"):
        fx.save(fedpc().fit(fed), tmp_path / "result.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == [old]


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not valid JSON"), (json.dumps({"version": 9}), "Upgrade"), ("[]", "not valid")],
)
def test_a_bad_result_file_is_refused(tmp_path, text, message):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(fx.OptionError, match=message):
        fx.load(tmp_path / "result.json")


def test_notebook_display_escapes_names(study):
    model = fedpc()
    assert "FedPC" in model._repr_html_()
    with pytest.raises(fx.OptionError, match="Call fit"):
        _ = model.edges_
    page = model.fit(
        [site.rename(columns={"age": "<script>"}) for site in study.sites.values()]
    )._repr_html_()
    assert "<img" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_site_that_refuses_a_later_batch_of_tables_is_left_out_of_all(monkeypatch):
    *large, small = cut(discrete_table(0, 3000, (2, 2, 4, 4)), 3)
    dag = [("a", "b"), ("b", "d"), ("c", "d")]
    fed = fx.federate([*large, small[:40]], policy=fx.Policy(max_cells_per_row=0.5))
    expected = fx.fit_parameters(dag, large).get_cpds()
    monkeypatch.setattr("fedextend.federation.sums.OpenSums.capacity", 32)
    with pytest.warns(fx.FedExtendWarning, match="'site3' is left out"):
        assert fx.fit_parameters(dag, fed).get_cpds() == expected
