"""What an effect owes to its graph, and to the absence of hidden causes."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pgmpy.base import ADMG, DAG

import fedextend as fx
from benchmarks.common import STRICT, STROKE_TIERS
from benchmarks.generators import weak_linear_study
from fedextend.effects.over_graphs import _quantile
from fedextend.effects.parts import Contrast, Interval
from fedextend.effects.saving import save_effect
from fedextend.effects.sensitivity import e_values
from tests.helpers import cut

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")


def linear_rows(arcs, rows=3000, weight=0.6):
    graph, rng, columns = nx.DiGraph(list(map(tuple, arcs))), np.random.default_rng(0), {}
    for node in nx.topological_sort(graph):
        columns[node] = rng.normal(size=rows) + weight * sum(columns[p] for p in graph.pred[node])
    return pd.DataFrame(columns)


def learned(federation, **settings):
    return fx.FedBOSS(show_progress=False, **settings).fit(federation)


ROWS = linear_rows(["ax", "zx", "zy", "xy", "by"])


def test_an_effect_names_the_arrows_that_it_leans_on_and_what_would_follow(tmp_path):
    federation = fx.federate(cut(ROWS, 3), **STRICT)
    fx.save(model := learned(federation, trust=1), tmp_path / "result.json")
    before = federation.traffic.rounds
    alone = fx.estimate_effect(federation, "x", "y", adjust_for=["b", "z"])
    between = federation.traffic.rounds
    effect = fx.estimate_effect(federation, "x", "y", graph=fx.load(tmp_path / "result.json"))
    assert federation.traffic.rounds - between <= between - before + 1
    assert (effect.adjusted_for, effect.ci) == (["b", "z"], alone.ci)
    assert effect.ci_over_graphs[0] == pytest.approx(effect.ci[0], abs=0.01)
    assert effect.ci_over_graphs[1] >= effect.ci[1]
    otherwise = effect.leans_on.set_index(["source", "target"])
    mediated = fx.estimate_effect(federation, "x", "y", adjust_for=["b"])
    assert otherwise.estimate_otherwise["z", "x"] == pytest.approx(mediated.estimate)
    assert ("x", "y") not in otherwise.index
    assert otherwise.probability["z", "x"] == model.arrow_probabilities_.loc["z", "x"] > 0.9
    assert 'forbidden = [["z", "x"]]' in str(effect)
    save_effect(effect, tmp_path)
    assert fx.load_effect(tmp_path / "effect.json") == effect
    settled = learned(federation, expert_knowledge={"tiers": [[*"abz"], ["x"], ["y"]]})
    assert fx.estimate_effect(federation, "x", "y", graph=settled).leans_on.empty
    assert np.isnan(alone.ci_over_graphs).all()


def test_the_mixture_s_quantiles_are_those_of_its_draws():
    parts, rng = (
        np.array([[0.2, 0, 0.1], [0.5, 1, 0.3], [0.3, -0.5, 0.2]]),
        np.random.default_rng(0),
    )
    drawn = rng.normal(*parts[rng.choice(3, 400_000, p=parts[:, 0]), 1:].T)
    for share in (0.025, 0.4, 0.975):
        assert _quantile(parts, share) == pytest.approx(np.quantile(drawn, share), abs=0.01)


def test_guarded_sites_give_several_such_effects_within_their_cap():
    sites, _ = weak_linear_study(600, 0)
    sites = [(own > 0).astype(int) for own in sites]
    book = {name: {"levels": [0, 1]} for name in sites[0]}
    federation = fx.federate(sites, None, "masked", fx.Policy.guarded(book, methods=["effects"]))
    model = learned(federation)
    for edge in model.edges_.head(5).itertuples():
        assert fx.estimate_effect(federation, edge.source, edge.target, model).over_graphs


def test_a_later_column_is_not_adjusted_for_where_its_edge_may_have_been_missed():
    federation = fx.federate(cut(linear_rows(["xy", "my", "bm"]), 3))
    model = learned(federation, expert_knowledge={"tiers": [["b"], ["x"], ["m"], ["y"]]})
    assert fx.estimate_effect(federation, "x", "y", graph=model).adjusted_for == ["b"]


def test_a_zero_from_the_graph_alone_has_its_own_status():
    effect = fx.estimate_effect(cut(ROWS, 3), "y", "x", graph=[("x", "y")])
    assert (effect.status, effect.estimate) == ("no path", 0)
    assert np.isnan([*effect.ci, effect.pvalue, effect.robustness_value]).all()
    assert effect.possible.estimate.tolist() == [0]


def test_latents_are_not_adjusted_for_and_reach_the_exports():
    graph = DAG([("z", "x"), ("z", "y"), ("x", "y")], latents={"z"})
    assert fx.estimate_effect(cut(ROWS, 3), "x", "y", graph=graph).status == "not identified"
    assert DAG.from_dagitty(fx.to_dagitty(graph)).latents == fx.to_pgmpy(graph).latents == {"z"}
    assert fx.to_networkx(graph).nodes["z"] == {"observed": "no"}
    assert '"z" [style=dashed]' in fx.to_dot(graph)
    assert fx.to_pgmpy(fx.to_causallearn(graph)).latents == {"z"}


def test_an_admg_is_read_as_one():
    arcs = [("z", "x"), ("x", "y")]
    for graph in (ADMG(arcs, [("z", "y")]), [*arcs, ("z", "y", "bidirected")]):
        assert fx.estimate_effect(cut(ROWS, 3), "x", "y", graph=graph).adjusted_for == ["z"]
    bow = ADMG(arcs, [("x", "y")])
    assert fx.estimate_effect(cut(ROWS, 3), "x", "y", graph=bow).status == "not identified"
    assert '"x" -> "y"\n"x" <-> "y"' in fx.to_dagitty(bow)


def test_the_e_value_is_that_of_the_paper():
    """VanderWeele and Ding's example of infant feeding."""
    found = Contrast("", risk_ratio=Interval(3.9, 1.8, 8.7, 0))
    assert e_values(found, "risk difference", None) == pytest.approx((7.26, 3), 1e-3)
    rows = ROWS.assign(x=ROWS.x > 0, y=ROWS.y > 0)
    effect = fx.estimate_effect(cut(rows, 3), "x", "y", adjust_for=["z"])
    ratio = effect.risk_ratio
    assert effect.e_value == pytest.approx(ratio + math.sqrt(ratio * (ratio - 1)))
    assert "E-value" in str(effect)
    trial = learned(cut(rows, 3), expert_knowledge={"randomised": ["b"]})
    assert "hidden common cause" not in str(fx.estimate_effect(cut(rows, 3), "b", "y", trial))


def test_a_cause_as_strong_as_the_robustness_value_explains_the_effect_away():
    effect = fx.estimate_effect([ROWS], "x", "y", adjust_for=["z"])
    fit, share = smf.ols("y ~ x + z", ROWS).fit(), effect.robustness_value
    bias = fit.bse["x"] * math.sqrt(share * share / (1 - share) * fit.df_resid)
    assert bias == pytest.approx(effect.estimate, rel=1e-5)


def test_atrial_fibrillation_in_the_stroke_trial(shared):
    federation = fx.federate(sorted(shared.glob("data/stroke/*.csv")), **STRICT)
    effect = fx.estimate_effect(
        federation, "RATRIAL", "DEADDEP", learned(federation, expert_knowledge=STROKE_TIERS)
    )
    assert {"RCONSC", "STYPE"} <= set(effect.leans_on.query("target == 'RATRIAL'").source)
    turned = {"forbidden": [[name, "RATRIAL"] for name in ("RCONSC", "STYPE")]}
    model = learned(federation, expert_knowledge=STROKE_TIERS | turned)
    settled = fx.estimate_effect(federation, "RATRIAL", "DEADDEP", model)
    assert not {"RCONSC", "STYPE"} & set(settled.adjusted_for)
    assert effect.status == "open"
    assert effect.possible.odds_ratio.min() < 1.4 < 1.6 < effect.possible.odds_ratio.max()
    assert settled.odds_ratio > 1.6
