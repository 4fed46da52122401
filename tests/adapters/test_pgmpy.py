import pytest
from causallearn.utils.cit import CIT
from pgmpy.causal_discovery import PC, ExpertKnowledge
from sklearn.base import clone

import fedextend as fx
from tests.helpers import codes, discrete_table, marks, normal_sites


@pytest.mark.parametrize("variant", ["orig", "stable", "parallel"])
def test_every_variant_gives_the_graph_of_the_pooled_rows(fed, pooled, variant):
    gsq, position = CIT(codes(pooled), "gsq"), pooled.columns.get_loc

    def on_pooled_rows(x, y, given, significance_level):
        return gsq(position(x), position(y), [position(z) for z in given]) > significance_level

    expected = PC(variant, on_pooled_rows, n_jobs=1, show_progress=False).fit(pooled)
    model = clone(PC(variant, fx.pgmpy_test(fx.FedGSq(fed)), n_jobs=4, show_progress=False))
    assert marks(model.fit(fx.placeholder_frame(fed))) == marks(expected)


@pytest.mark.parametrize(
    "make",
    [fx.FedFisherZ, fx.FedCopula, lambda fed: fx.FedITCS(fed, "S", 199)],
    ids=["fisher z", "copula", "itcs"],
)
def test_the_tests_on_numbers_find_a_collider(make):
    sites = normal_sites(sizes=(300, 300), names="xyz")
    fed = fx.federate([site.assign(y=site.y + site.x + site.z) for site in sites])
    model = PC(ci_test=fx.pgmpy_test(make(fed)), show_progress=False)
    assert marks(model.fit(fx.placeholder_frame(fed))) == marks(["xy", "zy"])


def test_fuit_answers_until_it_is_given_a_conditioning_set():
    test = fx.pgmpy_test(fx.FUIT(fx.federate([s.assign(y=s.y + s.x) for s in normal_sites()])))
    assert (test("x", "y"), test("x", "w")) == (False, True)
    with pytest.raises(fx.OptionError, match="no conditional form"):
        test("x", "y", ["z"])


@pytest.mark.parametrize("rule", ["pvalue", "effect"])
def test_orientation_rules_can_read_the_result(fed, study, rule):
    model = PC(ci_test=fx.pgmpy_test(fx.FedGSq(fed)), orient_rule=rule, show_progress=False)
    assert marks(model.fit(fx.placeholder_frame(fed))) == marks(study.truth)


def test_the_placeholder_cannot_be_mistaken_for_data(fed):
    with pytest.raises(fx.OptionError, match="holds no data"):
        PC(show_progress=False).fit(fx.placeholder_frame(fed))


@pytest.mark.parametrize("variant", ["orig", "stable", "parallel"])
def test_tiers_gain_an_edge_and_one_warning(variant):
    fed = fx.federate([discrete_table(0, 9000, (3, 3, 3))])
    tiers = ExpertKnowledge(temporal_order=[["a"], ["b"], ["c"]])
    test = fx.pgmpy_test(fx.FedGSq(fed))
    model = PC(variant, test, expert_knowledge=tiers, n_jobs=2, show_progress=False)
    with pytest.warns(fx.FedExtendWarning, match="earlier tier.*FedPC") as raised:
        assert model.fit(fx.placeholder_frame(fed)).skeleton_.has_edge("a", "c")
    assert sum(warning.category is fx.FedExtendWarning for warning in raised) == 1
