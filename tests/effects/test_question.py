"""The question as knowledge, open arrows at the exposure, and sets that the sites can fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fedextend as fx
from fedextend.effects.saving import save_effect
from tests.effects.test_over_graphs import learned, linear_rows
from tests.helpers import cut

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

# The data compel y --> x, and a triangle has no direction that they can tell.
REVERSED = linear_rows(["ay", "by", "yx"])
TRIANGLE = linear_rows(["zx", "zy", "xy"])


def slope(formula, rows):
    return pytest.approx(smf.ols(formula, rows).fit().params["x"], abs=0.005)


@pytest.mark.parametrize("method", [fx.FedBOSS, fx.FedPC])
def test_the_question_directs_an_edge_that_the_data_cannot(method):
    rows = linear_rows(["yx"])
    federation = fx.federate(cut(rows, 3))
    effect = fx.estimate_effect(federation, "x", "y", method(show_progress=False).fit(federation))
    assert effect.estimate == slope("y ~ x", rows)
    assert "assumed that 'x' comes before 'y'" in effect.reason


def test_a_reverse_that_is_not_sure_is_searched_again(monkeypatch):
    federation = fx.federate(cut(REVERSED, 3))
    model, fit, refitted = learned(federation, trust=0), fx.FedBOSS.fit, []
    monkeypatch.setattr(fx.FedBOSS, "fit", lambda *both: refitted.append(both[0]) or fit(*both))
    assert fx.estimate_effect(federation, "x", "y", model).estimate == slope("y ~ x", REVERSED)
    assert ("y", "x") in model.learned.directed_by_data()
    assert [again.arrow_probabilities_.loc["y", "x"] for again in refitted] == [0]


@pytest.mark.parametrize("settings", [{}, {"hidden_causes": True}])
def test_a_sure_reverse_is_open_and_only_knowledge_gives_no_path(settings, tmp_path):
    federation = fx.federate(cut(REVERSED, 3))
    effect = fx.estimate_effect(federation, "x", "y", learned(federation, trust=1, **settings))
    assert effect.status == ("not identified" if settings else "open")
    if not settings:
        assert effect.possible.set_index("assuming").estimate["'y' came before 'x'"] == 0
        assert effect.ci_over_graphs[0] <= 0 < effect.ci_over_graphs[1]
    save_effect(effect, tmp_path)
    assert fx.load_effect(tmp_path / "effect.json") == effect
    for knowledge in ({"tiers": [["y"], ["x"]]}, {"required": [["y", "x"]]}):
        told = learned(federation, expert_knowledge=knowledge, **settings)
        assert fx.estimate_effect(federation, "x", "y", told).status == "no path"


def test_an_unsure_arrow_that_matters_gives_the_extreme_cases():
    federation = fx.federate(cut(TRIANGLE, 3))
    effect = fx.estimate_effect(federation, "x", "y", learned(federation))
    assert effect.status == "open"
    assert dict(effect.possible[["assuming", "estimate"]].to_numpy()) == {
        "'x' came before 'z'": slope("y ~ x", TRIANGLE),
        "'z' came before 'x'": slope("y ~ x + z", TRIANGLE),
    }
    low, high = effect.ci_over_graphs
    assert low < effect.possible.estimate.min() < effect.possible.estimate.max() < high
    told = learned(federation, expert_knowledge={"tiers": [["z"], ["x"], ["y"]]})
    settled = fx.estimate_effect(federation, "x", "y", told)
    assert (settled.estimate, settled.reason) == (slope("y ~ x + z", TRIANGLE), "")


def test_an_unsure_arrow_that_moves_nothing_leaves_the_effect_settled():
    rows = linear_rows(["ax", "xy"])
    federation = fx.federate(cut(rows, 3))
    effect = fx.estimate_effect(federation, "x", "y", learned(federation))
    assert effect.estimate == slope("y ~ x", rows)


def test_counts_are_searched_again_too():
    rows = (linear_rows(["yx"]) > 0).astype(int)
    federation = fx.federate(cut(rows, 3))
    model = fx.FedCSL(evidence="counts", show_progress=False).fit(federation)
    assert fx.estimate_effect(federation, "x", "y", model).estimate == slope("y ~ x", rows)


def test_a_saved_result_costs_private_sites_nothing_more(tmp_path):
    book = {name: {"range": [-10, 10]} for name in "xyz"}
    sites = cut(linear_rows(["zx", "zy", "xy"], rows=9000), 3)

    def connected():
        policy = fx.Policy.guarded(book, epsilon=10, delta=1e-6)
        return fx.federate(sites, None, "masked", policy, codebook=book, audit_dir=tmp_path)

    fx.save(learned(connected(), epsilon=5), tmp_path / "result.json")
    left = connected().budget.left.tolist()
    effect = fx.estimate_effect(connected(), "x", "y", fx.load(tmp_path / "result.json"))
    assert (effect.status, len(effect.estimates)) == ("open", 2)
    assert connected().budget.left.tolist() == left > [1]


def test_a_chosen_set_does_without_a_column_that_repeats_the_exposure():
    rows = linear_rows(["ay", "by"]).assign(x=lambda rows: rows.a - rows.b)
    graph = [("a", "y"), ("b", "y"), ("x", "y")]
    sites = fx.federate(cut(rows, 3), checked=list(rows))
    assert fx.estimate_effect(sites, "x", "y", graph).estimate == slope("y ~ x", rows)
    needed = fx.estimate_effect(sites, "x", "y", [*graph, ("a", "x"), ("b", "x")])
    assert needed.status == "not identified"
    assert "'a', 'b'" in needed.reason


def test_a_learned_edge_to_a_recoding_of_the_exposure_is_not_open():
    rng = np.random.default_rng(0)
    grade = rng.integers(4, size=2000)
    rows = pd.DataFrame({"grade": grade, "x": (grade > 1) * 1, "y": grade + rng.normal(size=2000)})
    federation = fx.federate(cut(rows, 3))
    effect = fx.estimate_effect(federation, "x", "y", learned(federation))
    assert effect.estimate == slope("y ~ x", rows)
    assert "'grade' repeats the exposure" in effect.reason


def test_a_chosen_set_keeps_a_site_that_lacks_a_needless_column():
    sites = cut(linear_rows(["zx", "zw", "wy", "xy", "by"]), 10)
    sites[0] = sites[0].drop(columns=["b", "w"])
    graph = list(map(tuple, ["zx", "zw", "wy", "xy", "by"]))
    effect = fx.estimate_effect(fx.federate(sites, all_columns=True), "x", "y", graph)
    assert (effect.adjusted_for, effect.n, effect.estimates[0].imputed) == (["z"], 3000, 0)
