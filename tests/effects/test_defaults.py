"""The default effect: propensity weights, imputation, leverage and random effects."""

import msgspec
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats.meta_analysis import combine_effects

import fedextend as fx
from benchmarks.defaults import study
from fedextend.federation.rounds import alone
from fedextend.models.design import design_of
from fedextend.models.imputation import imputing
from fedextend.models.model import model_of
from fedextend.protocol import queries
from fedextend.summary.fetching import summary_of
from tests.effects.studies import PLAIN, STRICT, hospitals, pooled
from tests.helpers import record_messages

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

QUESTION = {"exposure": "x", "outcome": "y", "adjust_for": ["z", "group"]}


@pytest.fixture
def settled_summary(monkeypatch):
    """So that imputation is tested apart from how fast the summary's EM is."""
    monkeypatch.setattr("fedextend.summary.fetching.MOST_EM_ROUNDS", 100)


def gappy():
    sites, rng = hospitals(), np.random.default_rng(1)
    for rows in sites.values():
        for name in ("age", "arm", "died"):
            rows[name] = rows[name].mask(rng.random(len(rows)) < 0.15)
    return sites


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("target", ["all", "exposed", "overlap"])
def test_an_effect_is_the_weighted_regression_averaged_over_its_target(target, binary):
    sites, _ = study("group", 0, binary)
    effect = fx.estimate_effect(fx.federate(sites, **STRICT), **QUESTION, target=target)
    rows, terms = pooled(dict(zip("abc", sites, strict=True))), "z + group + site"
    chance = smf.logit(f"x ~ {terms}", rows).fit(disp=0).predict()
    tilt = {"all": 1 + 0 * chance, "exposed": chance, "overlap": chance * (1 - chance)}[target]
    weights = tilt / np.where(rows.x, chance, 1 - chance)
    family = sm.families.Binomial() if binary else sm.families.Gaussian()
    peer = smf.glm(f"y ~ x + {terms}", rows, family=family, var_weights=weights).fit(cov_type="HC0")
    changes = peer.predict(rows.assign(x=1)) - peer.predict(rows.assign(x=0))
    expected = np.average(changes, weights=rows.x if target == "exposed" else tilt)
    assert (effect.target, effect.estimate) == (target, pytest.approx(expected, rel=0.01))
    if not binary:
        assert effect.ci[1] - effect.estimate == pytest.approx(1.96 * peer.bse.x, rel=0.04)
    elif target == "all":
        assert effect.odds_ratio_ci == fx.estimate_effect(sites, **QUESTION, **PLAIN).odds_ratio_ci
    arms, z = rows.groupby("x").z, effect.balance.set_index("term").loc["z"]
    after = [np.average(rows.z, weights=weights * (rows.x == level)) for level in (0, 1)]
    gaps = np.diff([arms.mean(), after]).ravel() / np.sqrt(arms.var(ddof=0).mean())
    assert [z.before, z.after] == pytest.approx(gaps, abs=0.005)


@pytest.mark.parametrize("name", ["group", "site", "curve", "overlap", "confounder", "dropout"])
def test_the_default_is_right_where_the_plain_model_is_not(name, settled_summary):
    sites, truth = study(name, 1, False, rows=3600)
    federation = fx.federate(sites, **STRICT)
    default, plain = (fx.estimate_effect(federation, **QUESTION, **more) for more in ({}, PLAIN))
    assert abs(default.estimate - truth) < 0.7 * np.ptp(default.ci) < abs(plain.estimate - truth)
    assert (
        ("overlap" in default.sentences()[0])
        == (default.target == "overlap")
        == (name == "overlap")
    )


def test_a_hazard_ratio_is_not_extrapolated():
    sites, rng = study("overlap", 0, False, rows=6000)[0], np.random.default_rng(0)
    for place, rows in enumerate(sites):
        hazard = np.exp(0.5 * rows.x + 0.5 * np.where(rows.group, -rows.z, rows.z))
        sites[place] = rows.drop(columns="y").assign(
            time=rng.exponential(1 / hazard), event=1 * (rng.random(len(rows)) < 0.9)
        )
    federation = fx.federate(sites, survival={"y": ("time", "event")})
    default, plain = (fx.estimate_effect(federation, **QUESTION, **more) for more in ({}, PLAIN))
    assert default.ci[0] < np.exp(0.5) < default.ci[1] < plain.estimate


@pytest.mark.parametrize(
    ("name", "binary", "slope", "error"),
    [
        ("confounder", False, 1.085, 0.05922),
        ("dropout", False, 0.7975, 0.07696),
        ("confounder", True, 0.7342, 0.1185),
    ],
)
def test_imputation_agrees_with_mice(name, binary, slope, error, settled_summary):
    """R's mice, with 200 imputations by its method "norm", and the site as a factor.

    Our model has curved terms too, and so its errors are up to a sixth larger.
    """
    fit = fx.regress(study(name, 0, binary)[0], "y", ["x", "z", "group"])
    assert fit.params.iloc[0] == pytest.approx(slope, abs=0.4 * error)
    assert (fit.n, fit.bse.iloc[0]) == (1800, pytest.approx(1.05 * error, rel=0.12))


def test_imputation_is_the_same_in_any_order_and_mode():
    sites = gappy()
    turned = {name: rows.iloc[:, ::-1] for name, rows in reversed(sites.items())}
    first, *others = (
        fx.estimate_effect(
            fx.federate(tables, aggregation=mode), "treated", "died", None, ["age", "arm"]
        )
        for tables, mode in ((sites, "plain"), (sites, "masked"), (turned, "plain"))
    )
    assert [other.estimates[0].contrasts for other in others] == [first.estimates[0].contrasts] * 2
    assert first.n == 670
    assert "with imputed values" in str(first)


def test_a_site_that_lacks_a_covariate_counts_and_one_that_lacks_the_outcome_does_not():
    sites = hospitals(sizes=(150, 220, 300, 100))
    sites["s0"]["age"], sites["s3"]["level"] = np.nan, np.nan
    effect = fx.estimate_effect(fx.federate(sites, **STRICT), "treated", "level", None, "age")
    assert (effect.estimates[0].sites, effect.estimates[0].imputed) == (("s0", "s1", "s2"), 150)
    assert effect.ci[0] < 2.5 < effect.ci[1]


def test_without_a_summary_many_missing_values_stop_the_fit():
    federation = fx.federate(gappy(), policy=fx.Policy(statistics=["regression"]))
    with pytest.raises(fx.SchemaError, match=r"needs the sites' summary.*complete_rows=True"):
        fx.regress(federation, "level", "age")
    assert fx.regress(federation, "level", "age", complete_rows=True).n < 600


def test_an_effect_with_a_graph_and_missing_values_takes_few_rounds_and_weightings(monkeypatch):
    federation = fx.federate(gappy(), **STRICT)
    summary_of(federation)
    graph = [("age", "treated"), ("age", "died"), ("arm", "died"), ("treated", "died")]
    log = record_messages(monkeypatch)
    before = federation.traffic.rounds
    fx.estimate_effect(federation, "treated", "died", graph)
    assert federation.traffic.rounds - before <= 15
    asked = [query for _, request, *_ in log for query in getattr(request, "queries", ())]
    assert sum(query.weightings for query in asked) <= 30 * 3


@pytest.mark.parametrize(("lacking", "moves"), [(3, False), (40, True)])
def test_a_query_s_imputation_moves_no_small_group_of_rows(lacking, moves):
    sites = {name: rows.assign(age=rows.age[lacking:]) for name, rows in hospitals().items()}
    federation = fx.federate(sites, **STRICT)
    (model,) = imputing(federation, [model_of(federation, "level", ["age"])])
    query = alone(design_of(federation, model)).query(queries.Scores, np.zeros(1), products=True)
    replace, imputation = msgspec.structs.replace, model.imputation
    filling = imputation.model.filling
    filling = filling._replace(covariance=np.eye(len(filling.means)))
    other = replace(
        imputation,
        model=replace(imputation.model, filling=filling),
        shares=dict.fromkeys(imputation.shares, 0.5),
    )
    first, second = federation.sender.sum(
        query, replace(query, rows=replace(query.rows, imputation=other))
    )
    assert (first != second).any() == moves


def test_a_propensity_that_rests_on_few_rows_is_refused():
    sites = {name: rows.assign(treated=rows.age > 60) for name, rows in hospitals().items()}
    federation = fx.federate(sites, **STRICT)
    model = model_of(federation, "level", ["treated", "age"], has_exposure=True)
    query = alone(design_of(federation, model)).query(queries.Scores, np.zeros(2))

    def ask(slopes):
        propensity = queries.Propensity((0, 1), np.array([slopes]), "overlap", 0)
        rows = msgspec.structs.replace(query.rows, propensity=propensity)
        federation.sender.sum(msgspec.structs.replace(query, rows=rows))

    with pytest.raises(fx.SiteError, match="malformed"):
        ask([1.0])
    with pytest.raises(fx.PolicyError, match="propensity weights rest on fewer"):
        ask([0, 50.0])


def test_random_effects_equal_paule_and_mandel_s():
    sites = hospitals(sizes=[300] * 6)
    for shift, rows in enumerate(sites.values()):
        rows["level"] += shift * (rows.treated == "yes")
    effect = fx.estimate_effect(fx.federate(sites, **STRICT), "treated", "level", None, "age")
    fits = [smf.ols("level ~ treated + age", rows).fit(cov_type="HC1") for rows in sites.values()]
    slopes, errors = np.array([(fit.params.iloc[1], fit.bse.iloc[1]) for fit in fits]).T
    peer, found = combine_effects(slopes, errors**2, method_re="pm"), effect.random_effects
    expected = peer.mean_effect_re, *peer.conf_int()[1], np.sqrt(peer.tau2)
    assert (found.estimate, *found.ci, found.tau) == pytest.approx(expected, rel=1e-3)
    assert effect.sentences()[1].startswith("The effect clearly differs by site")


def test_the_vaccine_trials(shared):
    rows = pd.read_csv(shared / "data/questions/vaccine.csv")
    rows = rows.loc[rows.index.repeat(rows.pop("people"))]
    found = fx.estimate_effect(
        fx.federate(rows, site_column="site"), "bcg", "tb", None, []
    ).random_effects
    assert (found.estimate, *found.ci, *found.prediction) == pytest.approx(
        (0.4745, 0.329, 0.684, 0.143, 1.58), rel=3e-3
    )


def test_the_training_programme(shared):
    federation = fx.federate(shared / "data/questions/training.csv.gz", site_column="site")
    others = [name for name in federation.variables if name not in ("treat", "re78")]
    effect = fx.estimate_effect(federation, "treat", "re78", adjust_for=others)
    assert (effect.target, effect.ci[0] < 1794 < effect.ci[1]) == ("overlap", True)


def test_a_level_of_one_row_is_no_reference_and_has_an_honest_interval():
    sites = hospitals()
    sites["s0"].loc[0, "arm"] = "A1"
    federation = fx.federate(sites, codebook={"arm": {"levels": ["A1", "a", "b", "c"]}})
    fit = fx.regress(federation, "level", "arm")
    peer = smf.ols("level ~ C(arm, Treatment('a')) + site", pooled(sites)).fit()
    assert fit.references == {"arm": "a"}
    assert fit.bse.iloc[0] == pytest.approx(peer.bse.iloc[1], rel=0.1)
    effect = fx.estimate_effect(federation, "arm", "level", None, [], reference="A1")
    assert np.ptp(effect.ci) == pytest.approx(3.92 * peer.bse.iloc[1], rel=0.15)
