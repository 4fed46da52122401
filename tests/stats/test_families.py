"""Every family's gradient, information and row scores follow from its own deviance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.tools.numdiff import approx_fprime

from fedextend.stats.families import FAMILIES, Observations
from fedextend.stats.risk_sets import RiskSets


@pytest.mark.parametrize("own_intercept", [True, False])
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@given(seed=st.integers(0, 2**16))
def test_derivatives_equal_numerical_ones(family, own_intercept, seed):
    rng = np.random.default_rng(seed)
    x, y, at = rng.normal(size=(40, 3)), np.arange(40) % 2.0, rng.normal(0, 0.3, 3)
    if family.has_thresholds:
        y, at = np.arange(40) % 4.0, rng.normal(0, 0.3, 5)
    stop = rng.integers(3, 9, 40) * 1.0
    risk_sets = RiskSets(stop - rng.integers(1, 9, 40), stop, y > 0)
    weights, offset = rng.uniform(0.5, 2, 40), rng.normal(size=40)
    sets = np.repeat(np.arange(8), [2, 2, 3, 3, 4, 5, 9, 12])
    rows = Observations(x, y, weights, own_intercept, offset, risk_sets, sets)

    def fit(coefficients):
        return family(rows, coefficients)

    slope = approx_fprime(at, lambda b: -fit(b).deviance / 2, centered=True)
    bend = approx_fprime(at, lambda b: -fit(b).gradient, centered=True)
    assert fit(at).gradient == pytest.approx(slope, abs=1e-5)
    # The information leaves out the thresholds' own gradient, which is zero at the optimum.
    bend += np.diag(np.r_[0, 0, 0, slope[3:]])
    assert fit(at).information == pytest.approx(bend, abs=1e-5)
    assert fit(at).row_scores.sum(axis=0) == pytest.approx(slope, abs=1e-5)
