import json
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from scipy import stats
from scipy.special import expit

import fedextend as fx
from benchmarks.effects import FIVE_COUNTRIES, covers_without_the_site, trial
from fedextend.adapters.flower_effect import asks_for_effect, write_effect
from fedextend.cli import main
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.summary.fetching import summary_of
from tests.effects.studies import AS_R, PLAIN, STRICT, hospitals, pooled

EFFECT_GRAPH = [("age", "treated"), ("age", "died"), ("treated", "level"), ("level", "died")]


def logit(formula, rows):
    """With HC1 errors, which are near those corrected for leverage."""
    model = smf.logit(formula, rows).fit(disp=False, tol=1e-12, cov_type="HC0")
    return model, math.sqrt(model.nobs / model.df_resid)


def delta(model, widening, quantity):
    """A function of all coefficients, the intercepts too, with its interval."""
    at = model.params.to_numpy()
    slope = np.array([quantity(at + h) - quantity(at - h) for h in 1e-6 * np.eye(len(at))]) / 2e-6
    reach = stats.norm.isf(0.025) * widening * math.sqrt(slope @ model.cov_params() @ slope)
    return quantity(at) + np.array([0, -reach, reach])


def risk_at(model, level):
    design = pd.DataFrame(model.model.exog.copy(), columns=model.params.index)
    for other in "bc":
        design[f"arm[T.{other}]"] = float(other == level)
    return lambda coefficients: expit(design.to_numpy() @ coefficients).mean()


def test_risks_equal_the_delta_method_on_the_pooled_rows():
    sites = hospitals()
    effect = fx.estimate_effect(
        fx.federate(sites, **STRICT), "arm", "died", adjust_for="age", **PLAIN
    )
    model, widening = logit("died ~ arm + age + site", pooled(sites))
    assert effect.contrasts.comparison.tolist() == ["'b' against 'a'", "'c' against 'a'"]
    for level, row in zip("bc", effect.contrasts.itertuples(), strict=True):
        one, base = risk_at(model, level), risk_at(model, "a")
        place = model.params.index.get_loc(f"arm[T.{level}]")
        expected = [
            delta(model, widening, lambda b, one=one, base=base: one(b) - base(b)),
            np.exp(delta(model, widening, lambda b, place=place: b[place])),
            np.exp(delta(model, widening, lambda b, one=one, base=base: np.log(one(b) / base(b)))),
        ]
        found = np.array([row[2:5], row[6:9], row[9:12]])
        np.testing.assert_allclose(found[:, 0], np.array(expected)[:, 0], atol=1e-6)
        np.testing.assert_allclose(found, expected, atol=5e-3)
    assert (effect.estimate, *effect.ci) == tuple(effect.contrasts.iloc[0, 1:4])
    assert effect.per_site.empty


def test_a_continuous_exposure_gives_the_average_marginal_effect():
    sites = hospitals()
    effect = fx.estimate_effect(sites, "dose", "died", adjust_for=["age"])
    model, widening = logit("died ~ dose + age + site", pooled(sites))
    peer = model.get_margeff().summary_frame().loc["dose"]
    assert effect.estimate == pytest.approx(peer["dy/dx"], rel=1e-6)
    assert effect.ci[1] - effect.estimate == pytest.approx(
        1.959964 * widening * peer["Std. Err."], rel=0.015
    )
    assert effect.odds_ratio == pytest.approx(np.exp(model.params["dose"]))
    assert "risk difference, per unit" in str(effect)
    assert math.isnan(effect.risk_ratio)


def test_a_mean_difference_equals_least_squares():
    sites = hospitals()
    effect = fx.estimate_effect(sites, "treated", "level", adjust_for=["age"], **PLAIN)
    peer = smf.ols("level ~ treated + age + site", pooled(sites)).fit(cov_type="HC2", use_t=True)
    name = "treated[T.yes]"
    expected = (peer.params[name], *peer.conf_int().loc[name])
    assert (effect.estimate, *effect.ci) == pytest.approx(expected, rel=1e-3)
    assert effect.estimate == pytest.approx(peer.params[name], rel=1e-6)
    assert effect.pvalue == pytest.approx(peer.pvalues[name], abs=1e-9)
    assert (effect.measure, effect.n, effect.adjusted_for) == ("mean difference", 670, ["age"])
    assert "'yes' against 'no'" in str(effect)


@pytest.mark.parametrize("exposure", ["arm", "dose"])
def test_heterogeneity_is_the_score_test_of_exposure_by_site(exposure):
    sites = hospitals(2)
    effect = fx.estimate_effect(sites, exposure, "died", adjust_for=["age"])
    formula, rows = f"died ~ {exposure} + age + site", pooled(sites)
    shared = smf.glm(formula, rows, family=sm.families.Binomial()).fit()
    wider = smf.glm(f"{formula} + {exposure}:site", rows).data.orig_exog
    extra = wider.filter(like=":").to_numpy()
    (statistic, pvalue), dof = shared.score_test(exog_extra=extra), extra.shape[1]
    assert effect.heterogeneity_pvalue == pytest.approx(pvalue.item(), rel=1e-4)
    assert effect.i_squared == pytest.approx(max(0, 1 - dof / statistic.item()), abs=1e-4)


def test_an_effect_that_differs_by_site_is_found():
    sites = hospitals()
    sites["s0"]["level"] += 6 * (sites["s0"].treated == "yes")
    effect = fx.estimate_effect(
        fx.federate(sites, **STRICT), "treated", "level", adjust_for=["age"]
    )
    assert effect.heterogeneity_pvalue < 1e-6 < 0.8 < effect.i_squared


@pytest.mark.parametrize("aggregation", ["plain", "masked"])
@pytest.mark.parametrize("outcome", ["died", "level"])
def test_a_site_s_own_estimate_is_that_of_the_site_alone(outcome, aggregation):
    sites = hospitals(sizes=(150, 220, 300, 80))
    sites["s3"]["treated"] = "no"
    sites["s0"]["arm"] = "b"
    question = {"exposure": "treated", "outcome": outcome, "adjust_for": ["age", "arm"]} | PLAIN
    shown = fx.estimate_effect(fx.federate(sites, aggregation=aggregation), **question).per_site
    assert shown.site.tolist() == ["s0", "s1", "s2"]
    alone = fx.estimate_effect([sites["s2"]], **question).contrasts
    np.testing.assert_allclose(
        shown.iloc[2, 3:].astype(float), alone.iloc[0, 1:].astype(float), rtol=0.01, atol=3e-3
    )


def test_intervals_cover_under_confounding_by_site():
    found = np.array([trial(seed, binary=seed % 2) for seed in range(40)])
    covered, heterogeneous = found[:, :2].mean(axis=0)
    assert covered > 0.85 > np.mean([covers_without_the_site(seed, False) for seed in range(8)])
    assert heterogeneous < 0.15
    assert found[:, 2].max() <= 11


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_the_stroke_trial(shared):
    folder, question = shared / "data/stroke", ("RATRIAL", "DEADDEP", None, ["AGE", "SEX"])
    five = fx.federate([folder / f"{country}.csv" for country in FIVE_COUNTRIES])
    effect, model = (
        fx.estimate_effect(five, *question, **PLAIN),
        fx.regress(five, "DEADDEP", ["RATRIAL", "AGE", "SEX"], errors="model", **AS_R),
    )
    figures = (math.log(effect.odds_ratio), model.bse.iloc[0], effect.estimate, effect.n)
    assert figures == pytest.approx((0.338, 0.061, 0.060, 11_995), abs=5e-4)
    everyone = fx.federate(sorted(folder.glob("*.csv")), **STRICT)
    summary_of(everyone)
    before = everyone.traffic.rounds
    effect = fx.estimate_effect(everyone, "RXASP", "ID14", adjust_for=["AGE", "RCONSC", "RATRIAL"])
    assert everyone.traffic.rounds - before <= 15
    assert effect.n > 19_000


def test_a_graph_gives_the_set_and_says_what_the_interval_leaves_out():
    with pytest.warns(fx.FedExtendWarning, match="uncertainty of the graph"):
        effect = fx.estimate_effect(hospitals(), "treated", "died", nx.DiGraph(EFFECT_GRAPH))
    assert (
        effect.estimates
        == fx.estimate_effect(hospitals(), "treated", "died", None, ["age"]).estimates
    )


def test_an_open_effect_has_no_single_figure():
    graph = [("age", "treated", "undirected"), ("age", "died"), ("treated", "died")]
    with pytest.warns(fx.FedExtendWarning):
        effect = fx.estimate_effect(hospitals(), "treated", "died", graph)
    assert np.isnan([effect.estimate, *effect.ci, effect.pvalue, effect.odds_ratio]).all()
    assert (effect.status, effect.possible.adjusted_for.tolist()) == ("open", [(), ("age",)])
    assert "If 'age' --> 'treated': adjusted for 'age'" in str(effect)
    assert effect.contrasts.empty


def test_without_a_set_the_result_is_called_an_association():
    with pytest.warns(fx.FedExtendWarning, match="an association"):
        assert fx.estimate_effect(hospitals(), "treated", "died").adjusted_for == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("treated", "died", EFFECT_GRAPH, ["age"]), "either graph or adjust_for"),
        (("treated", "treated"), "twice"),
        (("treated", "died", None, ["died"]), "twice"),
        (("dose", "died", EFFECT_GRAPH), "The graph has no variable 'dose'"),
        (("age", "died", [*EFFECT_GRAPH, ("died", "age")]), "two edges"),
        (("age", "died", [*EFFECT_GRAPH, ("died", "treated")]), "directed cycle"),
        (("treated", "arm"), "must have two"),
        (("beds", "died", None, ["age"]), "only between sites"),
    ],
)
def test_mistakes_are_named(arguments, message):
    sites = {name: rows.assign(beds=len(rows) + 0.5) for name, rows in hospitals().items()}
    with pytest.raises(fx.FedExtendError, match=message):
        fx.estimate_effect(fx.federate(sites, {"beds": "continuous"}), *arguments)


def test_names_stay_text_in_a_notebook():
    sites = {f"<i>{n}": r.rename(columns={"age": "<b>x</b>"}) for n, r in hospitals().items()}
    effect = fx.estimate_effect(sites, "treated", "died", adjust_for=["<b>x</b>"])
    for page in (effect._repr_html_(), fx.regress(sites, "died", "<b>x</b>")._repr_html_()):
        assert "&lt;b&gt;x" in page
        assert "<b>x" not in page
        assert "<i>" not in page


def files_of(sites, folder):
    for name, rows in sites.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return sorted(map(str, folder.glob("*.csv")))


def test_the_command_and_a_flower_run_write_the_library_s_effect(tmp_path):
    files = files_of(hospitals(), tmp_path)
    expected = fx.estimate_effect(files, "treated", "died", adjust_for=["age", "dose"])
    config = {"exposure": "treated", "outcome": "died", "adjust-for": "age, dose"}
    flags = [f"--{key}={value}" for key, value in config.items()]
    result = CliRunner().invoke(main, ["effect", *files, *flags, f"--out={tmp_path / 'command'}"])
    assert expected.sentences()[2] in result.stdout
    assert "At 's1' (220 rows)" in result.stdout
    assert asks_for_effect(config)
    assert not asks_for_effect({"exposure": ""})
    write_effect(fx.federate(files), config | {"out": tmp_path / "flower"})
    for folder in ("command", "flower"):
        assert fx.load_effect(tmp_path / folder / "effect.json") == expected
    saved = tmp_path / "flower/effect.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"version": 4}))
    with pytest.raises(fx.OptionError, match="Upgrade"):
        fx.load_effect(saved)


def test_the_command_takes_a_saved_graph(tmp_path):
    edges = tuple(EdgeRecord(*edge, compelled=True) for edge in EFFECT_GRAPH)
    names = ("age", "treated", "level", "died")
    learned = Learned(method="FedCSL", graph_type="dag", variables=names, edges=edges)
    fx.save(fx.Result(learned), tmp_path / "result.json")
    files = files_of(hospitals(), tmp_path)
    flags = ["--exposure=treated", "--outcome=died", f"--graph={tmp_path / 'result.json'}"]
    result = CliRunner().invoke(main, ["effect", *files, *flags])
    assert "Adjusted for 'age' and the site" in result.stdout
    assert "uncertainty of the graph" in result.stderr
