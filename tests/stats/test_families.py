"""Every family's gradient, information and row scores follow from its own deviance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.tools.numdiff import approx_fprime

from fedextend.stats.families import FAMILIES


@pytest.mark.parametrize("own_intercept", [True, False])
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@given(seed=st.integers(0, 2**16))
def test_derivatives_equal_numerical_ones(family, own_intercept, seed):
    rng = np.random.default_rng(seed)
    x, y, at = rng.normal(size=(40, 3)), np.arange(40) % 2.0, rng.normal(0, 0.3, 3)

    def fit(coefficients):
        return family(x, y, coefficients, own_intercept)

    slope = approx_fprime(at, lambda b: -fit(b).deviance / 2, centered=True)
    bend = approx_fprime(at, lambda b: -fit(b).gradient, centered=True)
    assert fit(at).gradient == pytest.approx(slope, abs=1e-5)
    assert fit(at).information == pytest.approx(bend, abs=1e-5)
    assert fit(at).row_scores.sum(axis=0) == pytest.approx(slope, abs=1e-5)
