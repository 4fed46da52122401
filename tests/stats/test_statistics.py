import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedextend.stats import contingency, stacking


@given(st.floats(1e-6, 5000), st.integers(1, 3000))
def test_kernel_chi2_tail_equals_scipy(statistic, dof):
    expected = stats.chi2.sf(statistic, dof)
    assert contingency.chi2_tail(statistic, dof) == pytest.approx(expected, rel=1e-9, abs=1e-290)


@given(st.integers(0, 1000), st.sampled_from([3, 100, 10**7]), st.booleans())
def test_table_statistic_equals_scipy(seed, largest, pearson):
    table = np.random.default_rng(seed).integers(1, largest + 1, (4, 3))
    expected = stats.chi2_contingency(table, False, None if pearson else "log-likelihood")
    found = contingency.table_statistic(table.ravel(), 3, 4, pearson, np.empty(7, np.int64))
    assert found == (pytest.approx(expected.statistic, 1e-9, 1e-9), expected.dof, table.sum())


def site_moments(seed, n_sites):
    rng = np.random.default_rng(seed)
    pairs = [rng.random((2, 30)) for _ in range(n_sites)]
    sums = [[30, x.sum(), y.sum(), x @ x, y @ y, x @ y] for x, y in pairs]
    return pairs, np.array(sums)


def test_best_subset_equals_brute_force():
    pairs, moments = site_moments(0, 5)
    subsets = [s for s in itertools.product([0, 1], repeat=5) if any(s)]
    best = max(
        subsets, key=lambda s: np.corrcoef(np.hstack(list(itertools.compress(pairs, s))))[0, 1]
    )
    assert tuple(stacking.best_subset(moments[:, None])) == best


def test_weight_gradient_equals_finite_differences():
    _, moments = site_moments(1, 3)
    total = np.array([0.2, 0.5, 0.9]) @ moments
    for site in moments:
        slope = (
            stacking.correlation(total + 1e-6 * site) - stacking.correlation(total - 1e-6 * site)
        ) / 2e-6
        assert stacking.weight_gradient(site, total) == pytest.approx(slope, rel=1e-5)
