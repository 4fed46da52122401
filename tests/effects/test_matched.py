"""Matched sets against statsmodels' conditional logistic regression, and subgroups' differences."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.discrete.conditional_models import ConditionalLogit

import fedextend as fx
from fedextend.effects.saving import save_effect
from tests.effects.studies import AS_R, STRICT, hospitals

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")


def sets_of_many_shapes():
    rng = np.random.default_rng(0)
    sets = np.repeat(np.arange(120), rng.integers(2, 7, 120))
    shared, dose = rng.normal(size=120)[sets], rng.normal(size=len(sets))
    x = (rng.logistic(size=len(sets)) < shared) * 1
    case = rng.logistic(size=len(sets)) < x + dose / 2 + shared - 1
    columns = {"set": [f"S{k}" for k in sets], "x": x, "dose": dose, "age": 50 + shared}
    return pd.DataFrame(columns).assign(case=np.where(case, "case", "control"), site=sets % 3)


@pytest.mark.parametrize("policy", [{}, STRICT], ids=["open", "strict"])
def test_it_is_the_exact_conditional_likelihood(policy, tmp_path):
    rows = sets_of_many_shapes()
    model = ConditionalLogit((rows.case == "case") * 1, rows[["x", "dose"]], groups=rows.set)
    peer = model.fit(method="newton")
    fed = fx.federate(rows, site_column="site", matched="set", **policy)
    fit = fx.regress(fed, "case", ["x", "dose"], errors="model", **AS_R)
    np.testing.assert_allclose([fit.params, fit.bse], [peer.params, peer.bse], rtol=1e-4)
    robust = fx.regress(fed, "case", ["x", "dose"])
    np.testing.assert_allclose(robust.bse, peer.bse, rtol=0.2)
    # Age is constant within sets, and so is adjusted for already.
    effect = fx.estimate_effect(fed, "x", "case", adjust_for=["dose", "age"])
    assert effect.measure == "odds ratio"
    assert effect.ci == pytest.approx(np.exp(peer.conf_int().loc["x"]).tolist(), rel=1e-4)
    assert effect.arms.empty
    assert np.isnan(effect.risk_ratio)
    assert "in a set that lacks a complete case or control" in str(effect)
    save_effect(effect, tmp_path)
    assert str(fx.load_effect(tmp_path / "effect.json")) == str(effect)


def test_what_cannot_allow_for_the_sets_says_so():
    rows = sets_of_many_shapes()
    with pytest.raises(fx.SchemaError, match="--matched"):
        fx.regress(fx.federate(rows, site_column="site", exclude="set"), "case", "x")
    fed = fx.federate(rows, site_column="site", matched="set")
    with pytest.raises(fx.OptionError, match="cannot allow for matched sets"):
        fx.discover(fed, show_progress=False)
    with pytest.raises(fx.OptionError, match="Its outcome has two levels"):
        fx.regress(fed, "dose", "x")
    with pytest.raises(fx.OptionError, match="does not go with cluster"):
        fx.federate(rows, site_column="site", matched="set", weights="age")


def test_rules_count_only_the_sets_that_enter_the_model():
    rows = sets_of_many_shapes()
    rows["set"] = np.where(rows.index < 15, rows.set, rows.index.astype(str))
    fed = fx.federate(rows, site_column="site", matched="set", **STRICT)
    with pytest.raises(fx.PolicyError, match="fewer than 10 complete rows"):
        fx.regress(fed, "case", "dose")


@pytest.mark.parametrize("is_guarded", [False, True])
def test_infertility(shared, is_guarded):
    rows, counts = pd.read_csv(shared / "data/questions/infertility.csv"), {"levels": [0, 1, 2]}
    book = {"stratum": {"role": "matched"}, "case": {"levels": [0, 1]}}
    book |= {"spontaneous": counts, "induced": counts}
    policy = fx.Policy.guarded(book, methods=["effects"], study_rows=248)
    options = STRICT | {"policy": policy} if is_guarded else {"matched": "stratum"}
    fit = fx.regress(fx.federate(rows, site_column="site", **options), "case", list(book)[2:])
    assert np.exp(fit.params.iloc[[0, 2]]).tolist() == pytest.approx([7.7195, 4.0007], abs=1e-3)


def test_subgroups_differ_by_what_their_own_intervals_say():
    sites = {
        name: rows.assign(arm=rows.arm.mask(rows.arm == "c")) for name, rows in hospitals().items()
    }
    effect = fx.estimate_effect(sites, "treated", "level", adjust_for=["age"], by="arm")
    first, second = effect.subgroups.itertuples()
    assert np.isnan(first.difference)
    assert second.difference == pytest.approx(second.estimate - first.estimate)
    width = np.hypot(first.high - first.low, second.high - second.low)
    assert second.difference_high - second.difference_low == pytest.approx(width)
    lacking = sum(rows.arm.isna().sum() for rows in sites.values())
    assert f"{lacking} of 670 rows have no value of 'arm'." in str(effect)
