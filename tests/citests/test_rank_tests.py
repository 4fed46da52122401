from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import fedextend as fx
from benchmarks.generators import confounded_sites, null_sites
from fedextend.site.compute import canonical, ranks
from tests.helpers import normal_sites

ITCS = {
    v: partial(fx.FedITCS, variant=v, n_permutations=99, n_iterations=10)
    for v in ("S", "M", "ML", "MB")
}
CONDITIONAL = {**ITCS, "copula": fx.FedCopula}
ALL = {**CONDITIONAL, "fuit": fx.FUIT}


def rejection_rate(make, draw, runs, given=()):
    tests = (make(fx.federate(draw(seed), "continuous", n_jobs=1)) for seed in range(runs))
    return np.mean([test.test("x", "y", given).pvalue <= 0.05 for test in tests])


def test_copula_equals_scipy_ranks():
    values = np.array([3, -np.inf, 3, 0.5, np.inf, np.inf, 7, 3])
    assert ranks.copula_of(values) == pytest.approx(stats.rankdata(values) / 9)


def test_moments_equal_a_direct_canonical_correlation():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(3, 80))
    b = rng.normal(size=(4, 80)) + a[0]
    c = np.cov(a, b)
    to_b = np.linalg.solve(c[3:, 3:], c[3:, :3])
    u = linalg.eigh(c[:3, 3:] @ to_b, c[:3, :3])[1][:, -1]
    x, y = stats.rankdata(u @ a) / 81, stats.rankdata(to_b @ u @ b) / 81
    found = canonical.permuted_moments(ranks.whiten(a, 0), ranks.whiten(b, 0), 0, rng)
    assert found[0] == pytest.approx([80, x.sum(), y.sum(), x @ x, y @ y, x @ y])


def test_permutations_are_uniform():
    drawn = ranks.permute(np.arange(4.0)[None], np.random.default_rng(0).random((12000, 4)), False)
    _, counts = np.unique(drawn[:, 0], axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001


def test_copula_on_two_categories_is_pearsons_test_up_to_a_row():
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(500, 2)))
    expected = stats.chi2_contingency(pd.crosstab(table[0], table[1]))
    result = fx.FedCopula(fx.federate([table])).test(0, 1)
    assert (result.statistic, result.dof) == (pytest.approx(expected.statistic * 499 / 500), 4)


@pytest.mark.parametrize("name", ["S", "M", "ML", "copula"])
@pytest.mark.parametrize("case", ["different margins", "sorted rows"])
def test_level_with_different_margins(name, case):
    assert rejection_rate(ALL[name], partial(null_sites, case), 120) <= 0.11


@pytest.mark.parametrize("kind", ["additive", "heteroskedastic"])
@pytest.mark.parametrize("name", ["S", "copula"])
def test_conditional_level_and_power(name, kind):
    def rate(effect, runs):
        return rejection_rate(
            ALL[name], partial(confounded_sites, kind, (3, 200), 2, effect), runs, ["z0", "z1"]
        )

    assert rate(0, 80) <= 0.13
    assert rate(0.45, 10) >= 0.8


def test_copula_holds_its_level_on_mixed_columns_with_rare_levels():
    def draw(seed):
        rng = np.random.default_rng(seed)
        z, group = rng.normal(size=300), rng.integers(3, size=300)
        x = np.where(
            rng.random(300) < 0.01,
            "rare",
            np.where(z + group + rng.normal(size=300) > 1, "hi", "lo"),
        )
        return [
            pd.DataFrame({"x": x, "y": z * (group - 1) + rng.normal(size=300), "z": z, "g": group})
        ]

    results = [
        fx.FedCopula(fx.federate(draw(seed))).test("x", "y", ["z", "g"]) for seed in range(200)
    ]
    assert 0.01 <= np.mean([result.pvalue <= 0.05 for result in results]) <= 0.1


def test_opposite_effects_defeat_fuit_alone():
    rates = {
        n: rejection_rate(make, lambda s: fx.datasets.scenario("covariance", 200, rng=s), 15)
        for n, make in ALL.items()
    }
    assert rates.pop("fuit") <= 0.3
    assert min(rates.values()) >= 0.6


def test_fuit_holds_its_level_and_finds_a_shared_effect():
    null = partial(fx.datasets.scenario, "linear", 100, dependent=False)
    assert 0.01 <= rejection_rate(fx.FUIT, lambda seed: null(rng=seed), 200) <= 0.1
    assert (
        fx.FUIT(fx.federate([s.assign(y=s.y + s.x**2) for s in normal_sites()]))
        .test("x", "y")
        .pvalue
        < 1e-4
    )


@pytest.mark.parametrize("name", ALL)
def test_result_depends_on_neither_order_nor_history(name):
    sites = [site.assign(y=site.y + 0.2 * site.x) for site in normal_sites()]
    given = ["z"] if name in CONDITIONAL else []
    first = ALL[name](fx.federate(sites)).test("x", "y", given)
    again = ALL[name](fx.federate([site.iloc[:, ::-1] for site in sites[::-1]], n_jobs=1))
    second = again.test_many([("w", "z"), ("y", "x", given)])[1]
    assert (first.statistic, first.pvalue) == (second.statistic, second.pvalue)


@pytest.mark.parametrize("name", CONDITIONAL)
def test_rank_tests_ignore_monotone_changes_even_to_infinity(name):
    sites = normal_sites()
    changed = [np.exp(site * (number + 1)) for number, site in enumerate(sites)]
    changed[0].loc[changed[0].x.idxmax(), "x"] = np.inf
    assert ALL[name](fx.federate(sites)).test("x", "y", "z") == ALL[name](
        fx.federate(changed)
    ).test("x", "y", "z")


@pytest.mark.parametrize("name", ALL)
@pytest.mark.filterwarnings("ignore:.*a p-value of 1 says nothing")
def test_a_constant_column_gives_one(name):
    federation = fx.federate([site.assign(k=1.5) for site in normal_sites()])
    assert ALL[name](federation).test("x", "k").pvalue == 1


@pytest.mark.parametrize("name", ["S", "copula"])
def test_a_tiny_site_sits_out_and_all_tiny_is_an_error(name):
    assert ALL[name](fx.federate(normal_sites(sizes=(3, 50)))).test("x", "y").n == 50
    with pytest.raises(fx.SchemaError, match=r"'site1', 'site2'.*enough complete rows of 'x', 'y'"):
        ALL[name](fx.federate(normal_sites(sizes=(3, 4)))).test("x", "y")


def one_dependent_site(seed):
    sites = dict(zip("abc", normal_sites(seed, (300, 300, 300)), strict=True))
    sites["b"]["y"] += 2 * sites["b"].x
    return fx.federate(sites)


def test_weights_are_shown_only_where_disclosed():
    federation, training = one_dependent_site(0), one_dependent_site(1)
    assert ALL["ML"](federation).test("x", "y").site_weights is None
    for result in (
        ALL["M"](federation).test("x", "y"),
        ALL["M"](federation, training=training).test("x", "y"),
    ):
        assert result.site_weights == {"a": 0, "b": 1, "c": 0}
    separate = ALL["ML"](federation, training=training).test("x", "y")
    assert separate.n == 900
    assert separate.site_weights["b"] > 2 * max(
        separate.site_weights["a"], separate.site_weights["c"]
    )
    assert (
        ALL["ML"](federation).test("x", "y").statistic
        > ALL["S"](federation).test("x", "y").statistic
    )


@pytest.mark.parametrize("name", ["S", "fuit"])
def test_a_side_may_be_several_columns(name):
    test = ALL[name](fx.federate([site.assign(y=site.y + site.w) for site in normal_sites()]))
    joint, single = test.test_many([(["x", "w"], "y"), ("x", "y")])
    assert joint.pvalue <= 0.01 < single.pvalue


def test_what_cannot_work_is_refused():
    federation = fx.federate(normal_sites(sizes=[20] * 21))
    for variant in ("M", "MB"):
        with pytest.raises(fx.LimitError, match='variant="ML"'):
            fx.FedITCS(federation, variant)
    with pytest.raises(fx.OptionError, match="no conditional form"):
        fx.FUIT(federation).test("x", "y", ["z"])
    with pytest.raises(fx.OptionError, match="smallest possible p-value"):
        fx.FedPC(ALL["S"](federation), alpha=0.005).fit(federation)
