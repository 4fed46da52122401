import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import fedextend as fx
from tests.effects.studies import AS_R, STRICT, hospitals, pooled

PREDICTORS = ["treated", "arm", "age", "dose"]
PEERS = {"linear": ("level", smf.ols), "logistic": ("died", smf.logit)}
PEERS["poisson"] = ("visits", smf.poisson)


def peer_of(rows, family, predictors=(*PREDICTORS, "site"), errors="model"):
    outcome, model = PEERS[family]
    options = {} if family == "linear" else {"disp": False, "tol": 1e-12}
    covariance = "HC0" if errors == "sandwich" else "nonrobust"
    return model(f"{outcome} ~ {' + '.join(predictors)}", rows).fit(cov_type=covariance, **options)


def assert_alike(ours, peer, names=None):
    names = ours.params.index if names is None else names
    np.testing.assert_allclose(ours.params[names], peer.params[names], rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(ours.bse[names], peer.bse[names], rtol=1e-6)


@pytest.mark.parametrize("errors", ["model", "sandwich"])
@pytest.mark.parametrize("by_site", [True, False])
@pytest.mark.parametrize("family", PEERS)
def test_equals_statsmodels(family, by_site, errors):
    sites = hospitals()
    sites["s1"].loc[:9, "age"] = np.nan
    federation = fx.federate(sites, **STRICT)
    ours = fx.regress(
        federation,
        PEERS[family][0],
        PREDICTORS,
        family,
        site_intercepts=by_site,
        errors=errors,
        **AS_R,
    )
    peer = peer_of(pooled(sites), family, PREDICTORS + ["site"] * by_site, errors)
    names = ours.params.index
    assert_alike(ours, peer)
    np.testing.assert_allclose(ours.pvalues, peer.pvalues[names], rtol=1e-3)
    np.testing.assert_allclose(ours.conf_int(0.1), peer.conf_int(0.1).loc[names], atol=1e-5)
    np.testing.assert_allclose(ours.cov_params(), peer.cov_params().loc[names, names], atol=1e-6)
    assert (ours.n, ours.n_dropped, ours.df_resid) == (peer.nobs, 10, peer.df_resid)
    assert "arm[T.c]" in repr(ours)


@settings(max_examples=8)
@given(st.integers(-200, 200), st.integers(-80, 80), st.sampled_from([0, 1e6]))
def test_columns_may_have_any_scale(of_age, of_outcome, offset):
    sites = hospitals()
    plain = fx.regress(sites, "level", ["age"])
    for number, rows in enumerate(sites.values()):
        rows["age"] = (rows.age + offset * number) * 10.0**of_age
        rows["level"] = (rows.level - offset * number) * 10.0**of_outcome
    types = {"age": "continuous", "level": "continuous"}
    scaled = fx.regress(fx.federate(sites, types), "level", ["age"])
    unit = 10.0 ** (of_outcome - of_age)
    np.testing.assert_allclose(
        [scaled.params / unit, scaled.bse / unit], [plain.params, plain.bse], rtol=1e-6
    )


def test_a_nearly_exact_fit_keeps_its_errors_and_an_exact_one_is_refused():
    sites = hospitals()
    for rows in sites.values():
        rows["level"] = 3 * rows.age + 1e-6 * rows.level
        rows["sum"] = rows.age + rows.dose
    assert_alike(
        fx.regress(sites, "level", PREDICTORS, errors="model"), peer_of(pooled(sites), "linear")
    )
    with pytest.raises(fx.SchemaError, match="give 'sum' exactly"):
        fx.regress(sites, "sum", ["age", "dose"])
    with pytest.raises(fx.SchemaError, match="'age', 'dose', 'sum' are constant or collinear"):
        fx.regress(sites, "died", ["arm", "age", "dose", "sum"])


@pytest.mark.parametrize(("family", "alike"), [("logistic", 0), ("logistic", 1), ("poisson", 0)])
def test_a_site_whose_outcomes_are_alike_adds_nothing(family, alike):
    sites, outcome = hospitals(sizes=(150, 220, 300, 40)), PEERS[family][0]
    sites["s3"][outcome] = alike
    ours = fx.regress(fx.federate(sites, **STRICT), outcome, PREDICTORS, family, errors="model")
    assert_alike(ours, peer_of(pooled(sites).query("site != 's3'"), family))
    assert ours.n == 710


def test_a_level_that_determines_the_outcome_has_no_estimate():
    sites = hospitals()
    for rows in sites.values():
        rows.loc[rows.arm == "c", "died"] = 1
    with pytest.warns(fx.FedExtendWarning, match=r"Separation: 'arm\[T.c\]'"):
        ours = fx.regress(sites, "died", PREDICTORS, errors="model")
    assert np.isnan([ours.params["arm[T.c]"], ours.bse["arm[T.c]"]]).all()
    peer = peer_of(pooled(sites).query("arm != 'c'"), "logistic")
    assert_alike(ours, peer, ours.params.dropna().index)


@pytest.mark.parametrize("options", [{}, STRICT])
def test_complete_separation_is_an_error(options):
    sites = {name: rows.assign(died=(rows.age > 60) * 1) for name, rows in hospitals().items()}
    with pytest.raises(fx.FedExtendError, match=r"Separation: .*'age'|all but determine"):
        fx.regress(fx.federate(sites, **options), "died", ["age", "dose"])


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr("fedextend.stats.newton.MOST_STEPS", 1)
    with pytest.raises(fx.SchemaError, match="did not converge"):
        fx.regress(hospitals(), "died", PREDICTORS)


@pytest.mark.parametrize("by_site", [True, False])
def test_steep_and_large_counts_converge(by_site):
    sites, rng = hospitals(), np.random.default_rng(0)
    for rows in sites.values():
        rows["visits"] = rng.poisson(1e3 * np.exp(0.8 * rows.dose + 4 * (rows.arm == "b")))
    with pytest.warns(fx.FedExtendWarning, match="few rows hold most of the spread"):
        ours = fx.regress(sites, "visits", ["dose", "arm"], "poisson", site_intercepts=by_site)
    assert ours.params[["dose", "arm[T.b]"]].tolist() == pytest.approx([0.8, 4], abs=5e-3)


def test_counts_that_vary_too_much_get_honest_errors():
    sites = hospitals()
    plain = fx.regress(sites, "visits", ["age"], "poisson", errors="model")
    for rows in sites.values():
        rows["visits"] *= 30
    assert fx.regress(sites, "visits", ["age"], "poisson").bse.age > 0.9 * plain.bse.age


def test_leaving_out_many_rows_is_a_caveat():
    sites = {name: rows.assign(age=rows.age[30:]) for name, rows in hospitals().items()}
    with pytest.warns(fx.FedExtendWarning, match="90 of 670 rows"):
        assert fx.regress(sites, "level", ["age"], complete_rows=True).n == 580


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("arm", ["age"]), "must have two or be a number"),
        (("level", ["age"], "logistic"), "is continuous"),
        (("level", ["age", "level"]), "'level' twice"),
        (("level", []), "at least one"),
        (("level", 3), "list of column names"),
        (("level", ["agee"]), "Did you mean 'age'"),
        (("level", ["age"], "gamma"), "family must be"),
        (("change", ["age"], "poisson"), "Site 's0'.*negative values"),
        (("level", ["country"]), "'country' are constant or collinear within sites"),
    ],
)
@pytest.mark.filterwarnings("ignore:In column 'country'")
def test_mistakes_are_named(arguments, message):
    sites = {n: r.assign(change=r.level - 100, country=n == "s0") for n, r in hospitals().items()}
    with pytest.raises(fx.FedExtendError, match=message):
        fx.regress(sites, *arguments)


def test_the_order_of_sites_and_columns_does_not_matter():
    sites = hospitals()
    turned = {name: rows.iloc[:, ::-1] for name, rows in reversed(sites.items())}
    first, second = (fx.regress(s, "died", PREDICTORS).summary() for s in (sites, turned))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_a_measurement_that_is_constant_at_a_site_stops_its_models():
    sites = hospitals()
    sites["s1"]["dose"] = 0
    with pytest.raises(fx.SchemaError, match="'s1' has 0 in column 'dose'"):
        fx.regress(sites, "level", ["age", "dose"])
    assert fx.regress(sites, "level", ["age"]).caveats_.empty
