"""Rates, curves, references, subgroups and ordered outcomes, and models that share their rounds."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import fedextend as fx
from fedextend.cli import main
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.effects.regression import by_regression
from fedextend.federation.rounds import alone, together
from fedextend.models.design import design_of
from fedextend.models.model import model_of
from fedextend.protocol import queries
from tests.effects.studies import PLAIN, STRICT, hospitals, pooled, with_terms

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

GRADES = ["none", "mild", "moderate", "severe"]


def bent():
    sites = hospitals()
    for rows in sites.values():
        rows["level"] += (rows.age - 60) ** 2 / 30
    return sites


@pytest.mark.parametrize("by_site", [True, False])
def test_a_rate_equals_statsmodels(by_site):
    sites = hospitals()
    federation = fx.federate(sites, **STRICT)
    ours = fx.regress(
        federation,
        "visits",
        "age",
        person_time="dose",
        site_intercepts=by_site,
        errors="model",
        curved=[],
    )
    rows = pooled(sites)
    peer = smf.poisson("visits ~ age" + " + site" * by_site, rows, exposure=rows.dose).fit(disp=0)
    names = ours.params.index
    np.testing.assert_allclose([ours.params, ours.bse], [peer.params[names], peer.bse[names]], 1e-5)


def test_arms_have_their_observed_and_adjusted_figures():
    rows = pooled(sites := hospitals())
    arms = rows.groupby("treated")
    rate = fx.estimate_effect(sites, "treated", "visits", None, "age", person_time="dose")
    assert rate.measure == "rate ratio"
    np.testing.assert_allclose(rate.arms.observed, arms.visits.sum() / arms.dose.sum(), 1e-6)
    assert rate.arms.adjusted[1] / rate.arms.adjusted[0] == pytest.approx(rate.estimate, 1e-5)
    for outcome in ("died", "level"):
        effect = fx.estimate_effect(fx.federate(sites, **STRICT), "treated", outcome, None, "age")
        np.testing.assert_allclose(effect.arms.observed, arms[outcome].mean(), 1e-6)
        assert np.diff(effect.arms.adjusted) == pytest.approx(effect.estimate, 1e-5)
        assert (effect.reference, effect.arms.n.tolist()) == ("no", arms.size().tolist())


def test_the_reference_is_chosen():
    first = fx.estimate_effect(hospitals(), "arm", "level", None, "age").contrasts.estimate
    effect = fx.estimate_effect(hospitals(), "arm", "level", None, "age", reference="c")
    assert effect.contrasts.comparison.tolist() == ["'a' against 'c'", "'b' against 'c'"]
    np.testing.assert_allclose(effect.contrasts.estimate, [-first[1], first[0] - first[1]], 1e-5)


@pytest.mark.parametrize("by_site", [True, False])
def test_proportional_odds_equal_statsmodels(by_site):
    sites = hospitals()
    for rows in sites.values():
        rows["code"] = np.searchsorted([97, 101, 105], rows.level)
        rows["grade"] = np.array(GRADES)[rows.code]
    book = {"grade": {"type": "ordinal", "levels": GRADES}}
    federation, rows = fx.federate(sites, codebook=book, **STRICT), pooled(sites)
    ours = fx.regress(
        federation, "grade", ["treated", "dose"], site_intercepts=by_site, errors="model"
    )
    formula = "code ~ treated + dose" + " + site" * by_site
    peer = OrderedModel.from_formula(formula, rows, distr="logit").fit(method="newton", disp=0)
    names = ["treated[T.yes]", "dose"]
    np.testing.assert_allclose(
        ours.summary().loc[names].iloc[:, :2].T, [peer.params[names], peer.bse[names]], 2e-4
    )
    effect = fx.estimate_effect(federation, "treated", "grade", adjust_for="dose")
    assert (effect.measure, effect.event) == ("odds ratio", "'moderate' or above")
    np.testing.assert_allclose(
        effect.arms.observed, (rows.code >= 2).groupby(rows.treated).mean(), 1e-6
    )


def test_a_curved_exposure_gives_its_mean_slope_and_points_on_the_curve():
    rows = pooled(sites := bent())
    effect = fx.estimate_effect(
        fx.federate(sites, **STRICT), "age", "level", None, [], curved="age"
    )
    curve = "age + I(t(age) ** 2) + I(2.5 * t(age) ** 3 - 1.5 * t(age))"
    mean, spread = rows.age.mean(), rows.age.std(ddof=0)

    def t(age):
        return np.tanh((age - mean) / spread / 2)

    peer = smf.ols(f"level ~ {curve} + site", rows).fit()
    slope = (peer.predict(rows.eval("age = age + 1e-4")) - peer.predict(rows)).mean() / 1e-4
    assert effect.estimate == pytest.approx(slope, 5e-3)
    for contrast in effect.estimates[0].along_curve:
        ends = [rows.assign(age=float(age)) for age in contrast.comparison.split(" against ")]
        rise = (peer.predict(ends[0]) - peer.predict(ends[1])).mean()
        assert contrast.difference.estimate == pytest.approx(rise, abs=0.02)
    assert len(effect.estimates[0].along_curve) == 2


def test_a_straight_line_that_misfits_is_curved_and_a_graph_brings_its_curves():
    curves = [
        fx.estimate_effect(bent(), "treated", "level", None, ["age", "dose"], curved=curved)
        .estimates[0]
        .curved
        for curved in (None, [], ["dose"])
    ]
    assert curves == [("age",), (), ("age", "dose")]
    pairs = [("age", "treated"), ("age", "level"), ("treated", "level")]
    learned = Learned(
        method="FedBOSS",
        settings={"curved": ["age", "level"]},
        graph_type="dag",
        variables=("age", "treated", "level"),
        edges=tuple(EdgeRecord(*pair, compelled=True) for pair in pairs),
    )
    found = fx.estimate_effect(bent(), "treated", "level", fx.Result(learned))
    assert found.ci == fx.estimate_effect(bent(), "treated", "level", None, "age", curved="age").ci
    assert "'age' (curved)" in str(found)


def test_a_narrow_curve_is_refused():
    federation = fx.federate(hospitals(), **STRICT)
    design = alone(design_of(federation, model_of(federation, "level", ["age"], curved="age")))
    query = design.query(queries.Scores, design.start())
    with pytest.raises(fx.PolicyError, match="single out a row"):
        federation.sender.sum(
            with_terms(query, [t._replace(scale=t.scale / 100) for t in query.rows.terms])
        )


def test_subgroups_are_the_effects_of_their_own_rows():
    sites = hospitals()
    for rows in sites.values():
        rows["level"] += 2 * ((rows.treated == "yes") & (rows.arm == "b"))
    federation = fx.federate(sites, **STRICT)
    effect = fx.estimate_effect(
        federation, "treated", "level", None, ["age", "arm"], by="arm", **PLAIN
    )
    peers = [
        smf.ols("level ~ treated + age + site", rows).fit(cov_type="HC2")
        for _, rows in pooled(sites).groupby("arm")
    ]
    slopes, errors = np.array([(p.params.iloc[1], p.bse.iloc[1]) for p in peers]).T
    np.testing.assert_allclose(effect.subgroups.estimate, slopes, 1e-5)
    statistic = (((slopes - np.average(slopes, weights=errors**-2)) / errors) ** 2).sum()
    dof = sum(peer.df_resid for peer in peers)
    assert effect.subgroup_pvalue == pytest.approx(stats.f.sf(statistic / 2, 2, dof), 0.1)


def test_a_subgroup_that_is_too_small_gets_a_caveat():
    sites = {n: r.assign(arm=r.arm.where(r.index > 4, "d")) for n, r in hospitals().items()}
    effect = fx.estimate_effect(fx.federate(sites, **STRICT), "treated", "died", None, [], by="arm")
    assert effect.subgroups.level.tolist() == ["a", "b", "c"]
    assert "Where 'arm' is 'd' there is no estimate" in str(effect)


def test_models_share_their_rounds():
    federation = fx.federate(hospitals(sizes=(150, 220, 300, 14)), **STRICT)
    sets = [["age", "arm", "dose"], ["age"], ["arm"], ["dose"], []] * 3

    def estimates(sets, federation):
        models = [model_of(federation, "died", ["treated", *s], has_exposure=True) for s in sets]
        before = federation.traffic.rounds
        fits = together(
            [by_regression(federation, model, None) for model in models], same_sites=True
        )
        return [fit.estimate for fit in fits], federation.traffic.rounds - before

    (many, rounds), (_, of_one) = estimates(sets, federation), estimates(sets[:1], federation)
    assert rounds <= of_one + 1
    assert many[1:2] == estimates(sets[1:2], federation.among(["s0", "s1", "s2"]))[0]


def test_an_effect_carries_only_the_caveats_of_its_own_columns():
    sites = hospitals()
    sites["s0"]["arm"] = sites["s0"].arm.str.upper()
    federation = fx.federate(sites)
    of_arm, of_age = (fx.estimate_effect(federation, x, "died", None, []) for x in ("arm", "age"))
    assert (set(of_arm.caveats_.kind), set(of_age.caveats_.kind)) == ({"reading"}, set())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "maybe"}, "no level of 'treated'"),
        ({"by": "dose"}, "'dose' is continuous"),
        ({"by": "treated"}, "twice"),
        ({"curved": ["dose"]}, "not a continuous predictor"),
        ({"curved": ["treated"]}, "not a continuous predictor"),
        ({"person_time": "dose", "family": "linear"}, "is for rates"),
        ({"person_time": "arm"}, "must be a number"),
        ({"person_time": "change"}, "Site 's0'.*person-time of zero or less"),
    ],
)
def test_mistakes_are_named(options, message):
    sites = {name: rows.assign(change=rows.level - 100) for name, rows in hospitals().items()}
    with pytest.raises(fx.FedExtendError, match=message):
        fx.estimate_effect(sites, "treated", "visits", adjust_for=["age"], **options)


def test_the_command_takes_the_options(tmp_path):
    pooled(hospitals()).to_csv(file := tmp_path / "rows.csv", index=False)
    options = {"reference": "yes", "by": "arm", "curved": "age", "person_time": "dose"}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    flags += ["--exposure=treated", "--outcome=visits", "--adjust-for=age", "--site-column=site"]
    result = CliRunner().invoke(main, ["effect", str(file), *flags, f"--out={tmp_path}"])
    federation = fx.federate(file, site_column="site")
    expected = fx.estimate_effect(federation, "treated", "visits", None, "age", **options)
    assert fx.load_effect(tmp_path / "effect.json") == expected
    assert "Where 'arm' is 'b'" in result.stdout
