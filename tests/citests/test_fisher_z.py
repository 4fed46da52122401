import numpy as np
import pandas as pd
import pytest
from causallearn.utils.cit import CIT
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2, norm

import fedextend as fx
from tests.helpers import cut, normal_sites


def correlated(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(300, 4)) @ (np.eye(4) + 0.1 * rng.normal(size=(4, 4))))


@given(
    seed=st.integers(0, 1000),
    exponents=st.lists(st.integers(-280, 280), min_size=4, max_size=4),
    offset=st.sampled_from([0, 1e3, 1e7]),
    n_sites=st.integers(1, 6),
)
def test_pooled_equals_causal_learn_at_any_scale(seed, exponents, offset, n_sites):
    table = correlated(seed)
    test = fx.FedFisherZ(fx.federate(cut((table + offset) * 10.0 ** np.array(exponents), n_sites)))
    hypotheses = [(0, 1, []), (0, 1, [2]), (3, 1, [0, 2])]
    expected = [CIT(table.to_numpy(), "fisherz")(*hypothesis) for hypothesis in hypotheses]
    assert [r.pvalue for r in test.test_many(hypotheses)] == pytest.approx(expected, abs=1e-6)


def test_stratified_sums_the_sites_squared_scores():
    sites = [correlated(seed) for seed in range(3)]
    squares = [norm.isf(CIT(site.to_numpy(), "fisherz")(0, 1, [2]) / 2) ** 2 for site in sites]
    result = fx.FedFisherZ(fx.federate(sites), "stratified").test(0, 1, [2])
    assert (result.pvalue, result.dof) == (pytest.approx(chi2.sf(sum(squares), 3)), 3)


def test_missing_values_are_dropped_test_by_test():
    table = correlated(0)
    table.iloc[::4, 2] = np.nan
    result = fx.FedFisherZ(fx.federate(cut(table, 3))).test(0, 1, [2])
    assert (result.pvalue, result.n) == (
        pytest.approx(CIT(table.dropna().to_numpy(), "fisherz")(0, 1, [2])),
        225,
    )


@pytest.mark.parametrize("sites", ["pooled", "stratified"])
@pytest.mark.filterwarnings("ignore:.*a p-value of 1 says nothing")
def test_constant_and_repeated_columns_have_defined_results(sites):
    tables = [site.assign(k=0.1, twin=2 * site.z) for site in normal_sites()]
    test = fx.FedFisherZ(fx.federate(tables), sites)
    assert test.test("x", "k").pvalue == test.test("x", "z", ["twin"]).pvalue == 1
    assert test.test("x", "y", ["z", "twin", "k"]).pvalue == pytest.approx(
        test.test("x", "y", ["z"]).pvalue
    )


def test_infinities_are_refused_by_site_and_column():
    sites = normal_sites()
    sites[1].loc[3, "y"] = np.inf
    test = fx.FedFisherZ(fx.federate(sites))
    assert test.test("x", "z").n == 470
    with pytest.raises(fx.SchemaError, match="'site2': column 'y' holds infinite"):
        test.test("x", "y")


def test_pooling_sites_with_different_means_warns():
    sites = [site.assign(y=site.y + 2 * number) for number, site in enumerate(normal_sites())]
    with pytest.warns(fx.HeterogeneityWarning, match="differ in 'y', so"):
        fx.FedFisherZ(fx.federate(sites), "pooled").test("x", "y")
