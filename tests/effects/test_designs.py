"""Clusters, weights, times to an event and exposures by site, against statsmodels."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import fedextend as fx
from benchmarks import designs
from tests.effects.studies import STRICT, hospitals, pooled

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

SURVIVAL = {"survival": {"y": ("time", "event")}}


def simulated(make, seed=0):
    return {f"s{n:02}": rows for n, rows in enumerate(make(np.random.default_rng(seed)).sites)}


def effect_of(federation, **options):
    return fx.estimate_effect(federation, "x", "y", adjust_for=["z"], **options)


def kinds(result):
    return set(result.caveats_.kind)


@pytest.mark.parametrize("late", [False, True])
def test_cox_equals_statsmodels(late):
    sites = simulated(designs.follow_up)
    for rows in sites.values():
        rows["time"] = np.ceil(rows.time / 30)
        rows["start"] = (np.floor(rows.time * np.linspace(0, 0.9, len(rows))) + 0.5) * late
    roles = {"survival": {"y": ("start", "time", "event")[not late :]}}
    ours, rows = (
        fx.regress(fx.federate(sites, **roles, **STRICT), "y", ["x", "z"], errors="model"),
        pooled(sites),
    )
    peer = sm.PHReg(rows.time, rows[["x", "z"]], rows.event, rows.start, rows.site, ties="efron")
    peer = peer.fit()
    np.testing.assert_allclose([ours.params, ours.bse], [peer.params, peer.bse], rtol=1e-5)
    assert "The event is 'event' being 1. The reference is 0 for 'x'." in repr(ours)


def test_a_survival_effect_has_curves_near_kaplan_and_meier_s():
    loose = fx.Policy.strict(max_cells_per_row=1)
    sites = simulated(designs.follow_up)
    effect, rows = effect_of(fx.federate(sites, None, "masked", loose, **SURVIVAL)), pooled(sites)
    assert effect.measure == "hazard ratio"
    for level, own in rows.groupby("x"):
        peer, curve = SurvfuncRight(own.time, own.event), effect.curves.query("level == @level")
        expected = peer.surv_prob[np.searchsorted(peer.surv_times, curve.time, "right") - 1]
        np.testing.assert_allclose(curve.survival, expected, atol=0.025)
        assert curve.at_risk.tolist() == [(own.time >= time).sum() for time in curve.time]
        assert len(curve) > 4
        assert not curve.events.isin([1, 2]).any()
        assert effect.arms.observed[level] == pytest.approx(own.event.sum() / own.time.sum())


def test_a_site_too_small_for_the_grid_stays_out_of_the_curves():
    sites = simulated(designs.follow_up)
    sites["s00"] = sites["s00"].head(14)
    effect = effect_of(fx.federate(sites, **SURVIVAL, **STRICT))
    assert (effect.n, kinds(effect)) == (924, {"partial_curves"})
    assert "910 of the 924" in str(effect)
    assert "unadjusted risk, at the larger sites only" in str(effect)


def classes_of_twelve(arms, seed):
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(len(arms)), 12)
    noise = rng.normal(size=len(arms))[who] + rng.normal(size=len(who))
    return pd.DataFrame({"id": who, "x": np.array(list(arms))[who], "y": noise})


def test_a_site_s_own_interval_is_the_t_test_on_its_classes():
    arms = {"even": "aaaabbbb", "lone_b": "aaaaaab", "other": "ababababab"}
    sites = {name: classes_of_twelve(own, len(own)) for name, own in arms.items()}
    effect = fx.estimate_effect(fx.federate(sites, cluster="id"), "x", "y", adjust_for=[])
    means = sites["even"].groupby("id").y.mean()
    expected = stats.ttest_ind(means[4:], means[:4]).confidence_interval()
    shown = effect.per_site.set_index("site")
    assert list(shown.index) == ["even", "other"]
    assert (shown.low["even"], shown.high["even"]) == pytest.approx(expected, rel=1e-4)
    assert "(the reference, n = 180 in 15 clusters)" in str(effect)


def test_a_level_with_one_class_at_a_site_has_no_estimate_there():
    sites = {"few": classes_of_twelve("aaaabbbbc", 0), "many": classes_of_twelve("abc" * 6, 1)}
    effect = fx.estimate_effect(fx.federate(sites, cluster="id"), "x", "y", adjust_for=[])
    assert effect.per_site.query("site == 'few'").comparison.tolist() == ["'b' against 'a'"]
    assert "could explain the result for 'b' against 'a' away" in str(effect)


def test_a_zero_from_a_drawn_graph_says_that_it_is_no_estimate():
    effect = fx.estimate_effect(hospitals(), "age", "level", graph=nx.DiGraph([("level", "age")]))
    assert effect.status == "no path"
    assert "That zero is no estimate from the data" in str(effect)


def test_a_refusal_for_too_few_rows_names_the_model_s_columns():
    sites = hospitals()
    sites["s0"].loc[5:, "dose"] = np.nan
    with pytest.raises(fx.PolicyError, match="all of 'level', 'treated', 'dose' count"):
        fx.estimate_effect(
            fx.federate(sites, **STRICT),
            "treated",
            "level",
            adjust_for=["dose"],
            complete_rows=True,
        )


def test_hazards_that_cross_get_a_caveat():
    sites = simulated(designs.follow_up)
    assert not kinds(effect_of(fx.federate(sites, **SURVIVAL)))
    for rows in sites.values():
        rows["time"] = np.where(rows.x, 100 * (rows.time / 100) ** 0.4, rows.time)
    assert "not_proportional" in kinds(effect_of(fx.federate(sites, **SURVIVAL)))


def test_a_site_s_own_hazard_ratio_is_that_of_the_site_alone():
    sites = simulated(designs.follow_up)
    shown = effect_of(fx.federate(sites, **SURVIVAL)).per_site.iloc[-1]
    alone = effect_of(fx.federate([sites["s04"]], **SURVIVAL))
    assert [shown.estimate, shown.low, shown.high] == pytest.approx(
        [alone.estimate, *alone.ci], 1e-4
    )


def test_guarded_sites_give_a_hazard_ratio_and_none_gives_one_in_the_clear():
    sites = simulated(designs.follow_up)
    book = {"x": {"levels": [0, 1]}, "z": {"range": [-9, 9]}, "time": {"range": [0, 700]}}
    book["event"] = {"levels": [0, 1]}
    policy = fx.Policy.guarded(book, methods=["effects"])
    guarded = effect_of(fx.federate(sites, aggregation="masked", policy=policy, **SURVIVAL))
    assert guarded.ci == pytest.approx(effect_of(fx.federate(sites, **SURVIVAL)).ci)
    with pytest.raises(fx.PolicyError, match="'y' holds its counts"):
        fx.regress(fx.federate(sites, policy=fx.Policy.strict(), **SURVIVAL), "y", "z")


def test_clustered_errors_equal_statsmodels():
    sites = simulated(designs.visits)
    ours, rows = (
        fx.regress(fx.federate(sites, cluster="id", **STRICT), "y", ["x", "z"]),
        pooled(sites),
    )
    how = {"groups": rows.groupby(["site", "id"]).ngroup(), "use_correction": False}
    peer = smf.ols("y ~ x + z + site", rows).fit(cov_type="cluster", cov_kwds=how)
    np.testing.assert_allclose([ours.params, ours.bse], [peer.params[-2:], peer.bse[-2:]], 1e-5)


def test_rules_count_people_and_not_visits():
    sites = simulated(designs.visits)
    rows = sites["s00"]
    sites["s00"] = rows.assign(z=rows.z.where(rows.id < 8))
    assert sites["s00"].z.count() > 20
    assert (
        "s00"
        not in fx.regress(
            fx.federate(sites, cluster="id", **STRICT), "y", "z", complete_rows=True
        ).sites
    )


def test_weighted_errors_equal_statsmodels():
    sites = simulated(designs.survey)
    ours, rows = (
        fx.regress(fx.federate(sites, weights="w", **STRICT), "y", ["x", "z"]),
        pooled(sites),
    )
    peer = smf.glm("y ~ x + z + site", rows, family=sm.families.Binomial(), var_weights=rows.w)
    peer = peer.fit(cov_type="HC0")
    np.testing.assert_allclose([ours.params, ours.bse], [peer.params[-2:], peer.bse[-2:]], 1e-5)


@pytest.mark.parametrize(
    ("outcome", "family"),
    [("level", "linear"), ("died", "logistic"), ("visits", "poisson"), ("visits", "ordinal")],
)
def test_weights_give_the_effect_of_repeated_rows_and_lone_clusters_change_nothing(outcome, family):
    sites = {
        n: r.assign(w=r.index % 3 + 1, visits=r.visits.clip(0, 3)) for n, r in hospitals().items()
    }

    def effect(tables, **roles):
        federation = fx.federate(tables, **roles)
        return fx.estimate_effect(
            federation, "treated", outcome, None, "age", family=family, curved=[]
        )

    weighted = effect({n: rows.assign(w=rows.w * 1e6) for n, rows in sites.items()}, weights="w")
    repeated = effect(
        {n: rows.loc[rows.index.repeat(rows.w)] for n, rows in sites.items()}, checked=list(sites)
    )
    assert weighted.estimate == pytest.approx(repeated.estimate, 1e-2)
    np.testing.assert_allclose(weighted.arms.iloc[:, 2:], repeated.arms.iloc[:, 2:], 1e-2)
    lone = effect({n: rows.assign(id=rows.index) for n, rows in sites.items()}, cluster="id")
    assert (lone.estimate, lone.ci) == (effect(sites).estimate, effect(sites).ci)


def test_comparing_sites_of_one_size_is_the_t_test_on_their_means():
    sites = {name: rows.head(30) for name, rows in simulated(designs.exposed_sites).items()}
    effect = fx.estimate_effect(fx.federate(sites, **STRICT), "x", "y", adjust_for=[])
    means = pooled(sites).groupby(["x", "site"]).y.mean()
    peer = stats.ttest_ind(means[1], means[0])
    assert (*effect.ci, effect.pvalue) == pytest.approx(
        (*peer.confidence_interval(), peer.pvalue), 5e-3
    )
    assert "sites_compared" in kinds(effect)
    assert "clustered on the site" in effect.sentences()[4]


def test_too_few_sites_are_not_compared():
    sites = list(simulated(designs.exposed_sites).values())
    with pytest.raises(fx.SchemaError, match="6 sites are too few"):
        effect_of(sites[:6])
    with pytest.raises(fx.SchemaError, match="too few sites"):
        effect_of([rows.assign(x=int(n == 0)) for n, rows in enumerate(sites)])
    assert "few_sites" in kinds(fx.regress(sites[:6], "y", "x", site_intercepts=False))


def test_the_site_adjusts_for_what_is_constant_within_it():
    sites = simulated(designs.exposed_sites)
    given, bare = (fx.estimate_effect(sites, "z", "y", adjust_for=own) for own in (["x"], []))
    assert given.ci == bare.ci


def test_large_sites_that_differ_stay_within_fixed_point():
    rng = np.random.default_rng(0)
    means = rng.normal(size=8)
    sites = [
        pd.DataFrame({"x": n % 2, "y": mean + rng.normal(0, 0.1, 40_000).round(2)})
        for n, mean in enumerate(means)
    ]
    effect = fx.estimate_effect(fx.federate(sites, {"y": "continuous"}), "x", "y", adjust_for=[])
    assert effect.pvalue == pytest.approx(stats.ttest_ind(means[1::2], means[::2]).pvalue, 0.02)


def test_survival_by_site_is_a_rate_ratio():
    rows = pooled(simulated(designs.follow_up)).drop(columns="site")
    sites = [rows[n::10].assign(x=n % 2) for n in range(10)]
    effect = fx.estimate_effect(fx.federate(sites, **SURVIVAL), "x", "y", adjust_for=[])
    rates = [rows.event[n::2].sum() / rows.time[n::2].sum() for n in (0, 1)]
    assert (effect.measure, effect.estimate) == ("rate ratio", pytest.approx(rates[1] / rates[0]))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("x", ["y"]), {}, "can only be the outcome"),
        (("y", ["x"], "linear"), {}, "is a time to an event"),
        (("z", ["x"], "cox"), {}, "Declare one with"),
        (("y", ["x"]), {"site_intercepts": False}, "baseline hazard for each site"),
        (("y", ["x"]), {"person_time": "z"}, "its own follow-up"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises(fx.FedExtendError, match=message):
        fx.regress(fx.federate(simulated(designs.follow_up), **SURVIVAL), *arguments, **options)
