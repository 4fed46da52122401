import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT

import fedextend as fx

TESTS = [(fx.FedGSq, "gsq"), (fx.FedChiSq, "chisq"), (fx.FedFisherZ, "fisherz")]
MASKED = {"aggregation": "masked", "policy": fx.Policy.strict()}


def sites_that_differ_in_x_and_y():
    rng = np.random.default_rng(0)
    shares = [[share, share, 0.5, 0.5] for share in (0.2, 0.5, 0.8)]
    return [pd.DataFrame(1 * (rng.random((500, 4)) < s), columns=list("xyuv")) for s in shares]


@pytest.mark.filterwarnings("ignore:.*too sparse")
@pytest.mark.parametrize(("test", "name"), TESTS)
@pytest.mark.parametrize("n_sites", [3, 150])
def test_a_random_split_equals_causal_learn(test, name, n_sites):
    rows = np.random.default_rng(1).integers(4, size=(900, 3))
    found = test(fx.federate(np.split(rows, n_sites))).test(0, 1, [2])
    assert found.pvalue == pytest.approx(CIT(rows, name)(0, 1, [2]), abs=1e-7)


@pytest.mark.parametrize("test", [test for test, _ in TESTS])
@pytest.mark.parametrize("study", [{}, MASKED])
@pytest.mark.parametrize("order", [1, -1])
def test_only_columns_that_differ_are_given_the_site_in_any_order(test, study, order):
    sites = sites_that_differ_in_x_and_y()
    federation = fx.federate(sites, **study)
    pooled = test(fx.federate([pd.concat(sites)])).test("u", "v").pvalue
    expected = {
        ("x", "y"): test(federation, "stratified").test("x", "y").pvalue,
        ("u", "v"): pooled,
    }
    auto = test(federation)
    for pair in list(expected)[::order]:
        assert auto.test(*pair).pvalue == pytest.approx(expected[pair], abs=1e-7)
    together = [result.pvalue for result in test(federation).test_many(expected)]
    assert together == pytest.approx(list(expected.values()), abs=1e-7)


def test_a_rare_level_in_the_clear_does_not_keep_other_columns_from_being_compared():
    sites = [site.assign(rare=1 * (np.arange(500) == 0)) for site in sites_that_differ_in_x_and_y()]
    book = {"rare": {"levels": [0, 1]}}
    federation = fx.federate(sites, policy=fx.Policy.strict(), codebook=book)
    expected = fx.FedGSq(federation, "stratified").test("x", "y")
    assert fx.FedGSq(federation).test("x", "y") == expected


def test_yates_corrects_only_the_pooled_tests():
    federation = fx.federate(sites_that_differ_in_x_and_y())
    plain, corrected = fx.FedGSq(federation), fx.FedGSq(federation, yates=True)
    assert corrected.test("x", "y") == plain.test("x", "y")
    assert corrected.test("u", "v").statistic < plain.test("u", "v").statistic


@pytest.mark.parametrize("shift", [0, 0.7])
@pytest.mark.parametrize("name", ["fed_gsq", "fed_fisherz"])
def test_a_report_says_that_the_site_was_given_only_if_it_was(tmp_path, name, shift):
    rng = np.random.default_rng(0)
    sites = [pd.DataFrame(rng.normal(k * shift, size=(400, 2)), columns=[*"xy"]) for k in (-1, 1)]
    fed = fx.federate([rows > 0 for rows in sites] if name == "fed_gsq" else sites)
    hosted = pc(fx.placeholder(fed), 0.01, name, federation=fed, show_progress=False)
    for found in (hosted, fx.FedPC(name, show_progress=False).fit(fed)):
        fx.report(found, tmp_path / "report.html")
        assert ("also given the site" in (tmp_path / "report.html").read_text()) == bool(shift)
