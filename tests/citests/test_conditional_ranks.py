"""Point masses, ordinal columns, and the work that tests on ranks share."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fedextend as fx
from benchmarks.conditional import side_by_side_pvalues
from benchmarks.generators import confounded_sites, floored_sites
from fedextend.site.compute import conditioning, copula, ranks, variables


def variable(values, is_nominal=False):
    values = np.asarray(values, float)
    codes = variables._numbered(values, values.argsort()).astype(np.int64)
    return variables.Variable(*variables._ranked(codes)[:3], is_nominal, is_nominal)


def rate(name, draw, runs, alpha=0.05):
    return np.mean(np.array(side_by_side_pvalues(name, draw, range(runs))) <= alpha)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([-np.inf, -1.5, 0.0, 2.0, 7.0, np.inf, np.nan]), min_size=1))
def test_ranks_of_any_rows_equal_scipys(values):
    values = np.array(values)
    codes = variables._numbered(values, values.argsort()).astype(np.int64)
    assert ((codes < 0) == np.isnan(values)).all()
    rows = np.flatnonzero(codes >= 0)[::2]
    codes, counts, shares, most = variables._ranked(codes[rows])
    assert shares[codes] == pytest.approx(stats.rankdata(values[rows]) / (len(rows) + 1))
    assert counts.tolist() == np.unique(values[rows], return_counts=True)[1].tolist()
    assert most == counts.max(initial=0)


@pytest.mark.parametrize("levels", [(3, 4), (3, 40), (300, 400)])
def test_regression_on_cells_equals_least_squares_on_rows(levels):
    rng = np.random.default_rng(0)
    z = [variable(rng.integers(size, size=200), size < 5) for size in levels]
    rows = conditioning.Cells(np.arange(200), np.ones(200, int), np.arange(200))
    features, found = conditioning._features(z, rows, 50), conditioning.conditioner_of(z)
    hat = np.eye(200) - found.residuals(np.eye(200))
    # A projection onto the features' span, less only what is nearly collinear.
    assert np.allclose(hat @ hat.T, hat, atol=1e-6)
    assert np.allclose(features @ hat, features, atol=0.01)
    assert round(np.trace(hat)) == found.rank <= np.linalg.matrix_rank(features)
    assert found.inflation == pytest.approx(np.maximum(1 - np.diag(hat), 1e-3) ** -0.5, rel=1e-4)


def test_the_order_of_rows_does_not_choose_among_strata():
    table = pd.DataFrame(np.random.default_rng(0).integers(4, size=(160, 5)))
    first, second = (
        fx.FedCopula(fx.federate([own])).test(0, 1, [2, 3, 4]) for own in (table, table[::-1])
    )
    assert first.statistic == pytest.approx(second.statistic)


def test_orthonormalising_skips_a_collinear_function_and_equals_qr():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    expected = np.linalg.qr(np.column_stack([np.ones(50), a, b]))[0][:, 1:]
    found = ranks.orthonormalise(np.array([a, 1 - 2 * a, b]), np.inf)
    assert np.abs(found @ expected) == pytest.approx(np.eye(2))


def test_two_rare_events_give_about_their_g_squared():
    table = pd.DataFrame({"x": np.arange(1000) < 30, "y": abs(np.arange(1000) - 40) < 15})
    crossed = pd.crosstab(table.x, table.y)
    expected = stats.chi2_contingency(crossed, correction=False, lambda_="log-likelihood")
    found = fx.FedCopula(fx.federate([table])).test("x", "y")
    assert found.statistic == pytest.approx(expected.statistic, rel=0.2)


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@pytest.mark.parametrize("room", [2**23, 1])
def test_a_batch_gives_what_each_test_gives_on_its_complete_rows(room, monkeypatch):
    monkeypatch.setattr(copula, "_MOST_KEPT_NUMBERS", room)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 5)).cumsum(axis=1), columns=list("abcde"))
    table = table.assign(b=table.b.clip(0), c=np.where(table.c > 0, "up", "down"))
    table.loc[:19, ["a", "c"]], table.loc[10:39, "d"] = np.nan, np.nan
    asked = [
        (x, y, z)
        for x, y in itertools.combinations("abcde", 2)
        for size in (0, 1, 2)
        for z in itertools.combinations(sorted(set("abcde") - {x, y}), size)
    ]
    together = fx.FedCopula(fx.federate([table])).test_many(asked)
    for (x, y, z), result in list(zip(asked, together, strict=True))[::3]:
        assert result == fx.FedCopula(fx.federate([table[[x, y, *z]].dropna()])).test(x, y, z)


@pytest.mark.parametrize("name", ["FedCopula", "S"])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [("70% at a limit", (1, 800)), ("zero-inflated counts", (1, 500)), ("rare events", (5, 250))],
)
def test_level_and_power_at_point_masses(name, kind, shape):
    assert rate(name, partial(floored_sites, kind, shape, 1, 0.0), 80) <= 0.12
    assert rate(name, partial(floored_sites, kind, shape, 1, 0.8), 10) >= 0.8


def test_conditional_fedit_cs_finds_a_weak_effect():
    assert rate("S", partial(confounded_sites, "linear", (3, 300), 1, 0.12), 30) >= 0.5


@pytest.mark.parametrize(
    "make", [fx.FedCopula, partial(fx.FedITCS, variant="S", n_permutations=99)]
)
def test_an_ordinal_column_is_read_as_its_ranks(make):
    words = np.array(["never", "seldom", "at times", "often", "always"])
    latent = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)
    numbers = pd.DataFrame(np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]), columns=list("abcd"))
    ordinal = numbers.apply(lambda codes: pd.Categorical(words[codes], words, ordered=True))
    asked = [("a", "d"), ("a", "d", ["b", "c"])]
    found = make(fx.federate([ordinal])).test_many(asked)
    assert found == make(fx.federate([numbers], "continuous")).test_many(asked)
    assert found != make(fx.federate([ordinal.astype(str)])).test_many(asked)
