"""FedBOSS gives its graph at once, and the evidence for it when that is first read."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.discovery.boss import compiling, evidence
from fedextend.search.order.moves import greedy_order, settle
from fedextend.search.posterior.chains import advance

SITES = fx.datasets.simulated_study("shifted", 8, 3, 200, 2).sites


def fitted(**settings):
    return fx.FedBOSS(show_progress=False, **settings).fit(SITES)


def test_the_graph_needs_no_draws_and_the_evidence_is_worked_out_once(monkeypatch):
    calls, sample_dags = [], evidence.sample_dags
    monkeypatch.setattr(
        evidence, "sample_dags", lambda *a, **k: calls.append(1) or sample_dags(*a, **k)
    )
    model = fx.discover(SITES, show_progress=False)
    views = model.causal_graph_, model.general_graph_, model.site_effects_, model.settings_
    assert all(view is not None for view in views)
    before = model.adjacency_matrix_.copy(), len(model.skeleton_.edges)
    assert not calls
    assert model.edges_.probability.notna().all()
    assert (model.trust_, model.caveats_, model.arrow_probabilities_)[0] is not None
    assert len(calls) == 1
    whole = copy.copy(model)
    whole._set_learned(model.learned)
    pd.testing.assert_frame_equal(whole.adjacency_matrix_, before[0])
    assert len(model.edges_) == before[1]


@pytest.mark.parametrize("way", ["save", "pickle", "deepcopy"])
def test_a_result_that_was_never_read_is_stored_whole(tmp_path, way):
    model = fitted()
    if way == "save":
        fx.save(model, tmp_path / "result.json")
        kept = fx.load(tmp_path / "result.json")
    else:
        kept = pickle.loads(pickle.dumps(model)) if way == "pickle" else copy.deepcopy(model)
    assert kept._finish is None
    assert kept.learned == fitted().learned
    assert kept.edges_.if_hidden.notna().all()


def test_nothing_that_happens_after_the_fit_changes_its_evidence():
    generator, federation = np.random.default_rng(5), fx.federate(SITES)
    late = fx.FedBOSS(show_progress=False, rng=generator).fit(federation)
    rounds = federation.traffic.rounds
    federation.close()
    generator.random(9)
    late.set_params(trust=0, penalty=9, hidden_causes=True)
    pd.testing.assert_frame_equal(late.edges_, fitted(rng=np.random.default_rng(5)).edges_)
    assert federation.traffic.rounds == rounds


def test_a_second_fit_drops_the_unread_evidence_of_the_first():
    model = fitted()
    fewer = {site: table.iloc[:, :4] for site, table in SITES.items()}
    assert len(model.fit(fewer).arrow_probabilities_) == 4


def test_the_other_process_compiles_the_very_kernels_that_a_fit_calls(capsys):
    assert len(fitted().edges_)
    known = [list(kernel.signatures) for kernel in (greedy_order, settle, advance)]
    compiling._compile()
    assert [kernel.signatures for kernel in (greedy_order, settle, advance)] == known
    assert capsys.readouterr().out.split() == ["search", "sampler"]


def test_a_column_of_many_levels_leaves_the_hidden_cause_to_be_found():
    rng = np.random.default_rng(0)
    a, d, hidden, noise, other = rng.normal(size=(5, 12_000))
    ward = rng.integers(250, size=12_000)
    b = a + hidden + noise + rng.normal(size=250)[ward]
    table = pd.DataFrame({"a": a, "b": b, "c": d + hidden + other, "d": d})
    table["ward"] = pd.Categorical([f"w{code}" for code in ward])
    model = fx.FedBOSS(show_progress=False, hidden_causes=True, basis=1).fit([table])
    kinds = {frozenset(row[:2]): row[2] for row in model.edges_.itertuples(index=False)}
    assert kinds[frozenset("bc")] == "bidirected"
    assert kinds.keys() == set(map(frozenset, ["ab", "bc", "cd", ("b", "ward")]))
