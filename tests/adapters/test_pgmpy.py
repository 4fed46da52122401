import pandas as pd
import pytest
from causallearn.utils.cit import CIT
from pgmpy import ci_tests, estimators, metrics, structure_score
from pgmpy.base import DAG
from pgmpy.causal_discovery import PC, ExpertKnowledge
from sklearn.base import clone

import fedextend as fx
from tests.helpers import codes, cut, discrete_table, marks, normal_sites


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


# The table is a chain, so this graph fits it badly.
WRONG = DAG([("a", "b"), ("b", "c"), ("b", "d"), ("d", "e")])
TABLE = discrete_table(0, 3000, (2, 2, 3, 2, 2))


def with_yates(fed):
    return fx.pgmpy_test(fx.FedChiSq(fed, yates=True))


def test_the_metrics_give_what_they_give_on_the_pooled_rows():
    fed = fx.federate(cut(TABLE, 3))
    frame, test = fx.placeholder_frame(fed), with_yates(fed)

    def fisher_c(test, data):
        return metrics.FisherC(test, compute_rmsea=True, show_progress=False)(data, WRONG)

    expected = fisher_c("chi_square", TABLE)
    assert expected[1] > 0.01
    assert fisher_c(test, frame) == pytest.approx(expected)
    assert fisher_c(test, TABLE) == pytest.approx(expected)
    assert len(frame) == 2
    pd.testing.assert_frame_equal(
        metrics.ImpliedCIs(test, False)(frame, WRONG),
        metrics.ImpliedCIs("chi_square", False)(TABLE, WRONG),
    )
    assert metrics.CorrelationScore(test)(frame, WRONG) == pytest.approx(
        metrics.CorrelationScore("chi_square")(TABLE, WRONG)
    )
    assert metrics.StructureScore(fx.FedBDeu(fed))(frame, WRONG) == pytest.approx(
        metrics.StructureScore("bdeu")(TABLE, WRONG)
    )


def test_an_rmsea_on_any_other_number_of_rows_is_refused():
    fed = fx.federate(cut(TABLE, 3))
    metric = metrics.FisherC(with_yates(fed), compute_rmsea=True, show_progress=False)
    for frame in (fx.placeholder_frame(fed).copy(), TABLE[:0], TABLE[:1000]):
        with pytest.raises(fx.OptionError, match="the study has 3,000"):
            metric(frame, WRONG)
    gappy = fx.federate(cut(TABLE.assign(a=TABLE.a.mask(TABLE.index < 30)), 3))
    metric = metrics.FisherC(with_yates(gappy), compute_rmsea=True, show_progress=False)
    with pytest.raises(fx.OptionError, match="missing values"):
        metric(fx.placeholder_frame(gappy), WRONG)


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@pytest.mark.parametrize("metric", [metrics.FisherC, metrics.ImpliedCIs])
def test_a_metric_does_not_count_a_refused_test_against_the_graph(metric):
    fed = fx.federate(cut(TABLE, 3), policy=fx.Policy(max_conditioning=0))
    with pytest.raises(fx.OptionError, match="needs a test of 'a', 'c' that a site refused"):
        metric(with_yates(fed), show_progress=False)(fx.placeholder_frame(fed), WRONG)


def classes_of(module):
    public = (getattr(module, name) for name in module.__all__ if not name.startswith("_"))
    return [member for member in public if isinstance(member, type)]


def test_no_test_or_score_of_pgmpys_answers_from_the_placeholder():
    frame = fx.placeholder_frame(fx.federate([TABLE]))
    tests = [test for test in classes_of(ci_tests) if test is not ci_tests.IndependenceMatch]
    scores = classes_of(structure_score)
    assert min(len(tests), len(scores)) > 10
    for test in tests:
        for given in ([], ["c"]):
            with pytest.raises(fx.OptionError, match="holds no data"):
                test(data=frame).run_test("a", "b", given)
    for score in scores:
        with pytest.raises(fx.OptionError, match="holds no data"):
            score(frame).local_score("a", ())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((name, name) for name in ("PC", "GES", "HillClimbSearch")),
        *(
            (name, "HillClimbSearch")
            for name in ("ExhaustiveSearch", "MmhcEstimator", "TreeSearch")
        ),
    ],
)
def test_an_old_search_names_the_class_to_use(fed, old, new):
    with pytest.raises(fx.OptionError, match=rf"use pgmpy\.causal_discovery\.{new}\("):
        getattr(estimators, old)(fx.placeholder_frame(fed)).estimate()
