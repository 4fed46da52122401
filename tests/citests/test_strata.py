import itertools

import numpy as np
import pandas as pd
import pytest
from causallearn.utils.cit import CIT
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import random_table

import fedextend as fx
from fedextend.stats import shuffling, strata
from tests.helpers import caveats, cut, discrete_table, fedpc

FLOORS = st.sampled_from([0.5, 1.7, 3.0])


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=2, max_size=7),
    FLOORS,
    FLOORS,
)
def test_moments_equal_those_over_all_shuffles(rows, x_floor, y_floor):
    x, y = np.array(rows).T
    xs, ys, n = np.bincount(x, minlength=4), np.bincount(y, minlength=3), len(rows)
    tables = np.einsum("si,psj->pij", np.eye(4)[x], np.eye(3)[list(itertools.permutations(y))])
    divisors = np.outer(np.maximum(xs, x_floor), np.maximum(ys, y_floor)) / n
    scores = ((tables - np.outer(xs, ys) / n) ** 2 / divisors).sum(axis=(1, 2))
    sums = np.empty((2, shuffling.N_SUMS))
    shuffling.margin_sums(xs, n, x_floor, sums[0])
    shuffling.margin_sums(ys, n, y_floor, sums[1])
    expected = scores.mean(), scores.var(), ((scores - scores.mean()) ** 3).mean()
    found = shuffling.cumulants(*sums, n, shuffling.moment_weights())
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "margins",
    [
        [([2, 3], [1, 2, 2])] * 40,
        [([98, 2], [95, 4, 1])] * 20,
        [([2500, 2499, 1], [2000, 2999, 1])],
        [([1500, 1500], [1000, 2000]), *[([98, 2], [97, 3])] * 10],
    ],
    ids=["tiny", "rare", "two lone rows", "one large site"],
)
def test_the_far_tail_holds(margins):
    rng, draws = np.random.default_rng(0), 20_000
    tables = np.stack([random_table(*both, seed=rng).rvs(draws) for both in margins], axis=1)
    dofs = np.full(draws, sum((len(ys) - 1) * (len(xs) - 1) for ys, xs in margins))
    laid_out = np.full(draws, tables[0].size), np.tile(np.int32([1, 0]), (draws, 1))
    moments = strata.batch_moments(
        tables.astype(np.int64).ravel(),
        *laid_out,
        np.array(tables.shape[2:]),
        False,
        shuffling.moment_weights(),
    )
    pvalues = strata.moment_pvalues(moments, dofs)
    assert 0.004 < np.mean(pvalues <= 0.01) < 0.014
    assert np.mean(pvalues <= 0.001) < 0.002


def small_sites(n_nulls=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(1200, n_nulls))).add_prefix("null")
    x = rng.choice(3, 1200, p=[0.7, 0.25, 0.05])
    effect = (x > 0) ^ (rng.random(1200) < 0.3)
    return cut(table.assign(x=x, z=rng.integers(8, size=1200), effect=effect), 20)


@pytest.mark.parametrize("test", [fx.FedGSq, fx.FedChiSq])
def test_stratified_tests_hold_their_level_and_have_power_in_sparse_strata(test):
    test = test(fx.federate(small_sites()), "stratified")
    found = test.test_many([("x", f"null{i}", "z") for i in range(300)])
    assert 0.02 < np.mean([result.pvalue < 0.05 for result in found]) < 0.08
    assert test.test("x", "effect", "z").pvalue < 1e-6


@pytest.mark.parametrize(("test", "name"), [(fx.FedGSq, "gsq"), (fx.FedChiSq, "chisq")])
def test_well_filled_strata_give_the_classic_pvalue(test, name):
    sites = [discrete_table(seed, 4000) for seed in range(3)]
    classic = CIT(np.vstack([site.assign(site=i) for i, site in enumerate(sites)]), name)
    test = test(fx.federate(sites), "stratified")
    for x, y, z in [(0, 2, [1]), (0, 4, []), (1, 4, [2, 3])]:
        assert test.test(x, y, z).pvalue == pytest.approx(classic(x, y, [*z, 5]), rel=0.1, abs=0.01)


def test_a_pooled_test_warns_once_of_a_sparse_table():
    test = fx.FedGSq(fx.federate(cut(discrete_table(0, 400, (4, 5, 6, 5)), 2)))
    test.test("a", "b")
    with pytest.warns(fx.FedExtendWarning, match="'a', 'b', 'c' is too sparse.*stratified") as said:
        test.test_many([("a", "d"), ("a", "b", "c"), ("a", "b", "d")])
    assert len(said) == 1
    test.test("b", "c", "d")


def test_a_search_is_warned_only_if_sparse_tables_settle_most_pairs():
    sparse = cut(discrete_table(0, 300, [12] * 5), 2)
    assert "most pairs" in caveats(fedpc(), sparse)["sparse_table"].message
    one_sparse_pair = cut(discrete_table(0, 600, (2, 2, 2, 2, 2, 14, 14)), 2)
    assert fedpc().fit(fx.federate(one_sparse_pair, "categorical")).caveats_.empty
