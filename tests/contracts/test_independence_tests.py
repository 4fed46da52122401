"""What holds for every independence test. A property that all must have is added here."""

import pytest

import fedextend as fx
from fedextend.federation.federation import AGGREGATIONS
from tests.contracts.subjects import TESTS, every_test, never_together, reordered
from tests.helpers import caveats, fedpc


def hypotheses(subject):
    return [("c", "d"), ("a", "b"), *[("a", "d", ["b", "c"])] * subject.registered.conditional]


def figures(result):
    return result.statistic, result.pvalue, result.dof, result.n


@every_test
def test_dependence_is_told_from_independence(subject):
    dependent, *independent = subject.test_on(subject.federation()).test_many(hypotheses(subject))
    assert 0 <= dependent.pvalue <= 0.05
    assert all(0.01 < result.pvalue <= 1 for result in independent)
    complete = sum(rows.d.count() for rows in subject.tables().values())
    assert 0 < dependent.n <= complete


@every_test
def test_no_order_changes_a_result(subject):
    """Of the sites, the columns, the two sides, the conditioning set or the batch."""
    asked = hypotheses(subject)
    batch = subject.test_on(subject.federation()).test_many(asked)
    other = subject.test_on(fx.federate(reordered(subject.tables()), n_jobs=6))
    singly = [other.test(y, x, *(z[::-1] for z in given)) for x, y, *given in reversed(asked)]
    assert list(map(figures, batch)) == list(map(figures, reversed(singly)))


@pytest.mark.parametrize("aggregation", [mode for mode in AGGREGATIONS if mode != "plain"])
@every_test
def test_every_aggregation_mode_gives_the_same(subject, aggregation):
    secure, plain = (
        subject.test_on(subject.federation(mode)).test(*hypotheses(subject)[-1])
        for mode in (aggregation, "plain")
    )
    assert secure == plain


@every_test
def test_a_result_is_asked_for_once(subject):
    federation = subject.federation()
    test = subject.test_on(federation)
    first, rounds = test.test("c", "d"), federation.traffic.rounds
    assert (test.test("d", "c"), federation.traffic.rounds) == (first, rounds)


@every_test
def test_columns_never_seen_together_are_warned_of_or_refused(subject):
    """The suite raises warnings as errors."""
    test = subject.test_on(fx.federate(never_together(subject.tables())))
    with pytest.raises((fx.FedExtendWarning, fx.SchemaError), match=r"'a'.*'d'"):
        test.test("a", "d")


@every_test
def test_a_search_on_it_keeps_its_caveats_and_is_saved(subject, tmp_path):
    federation = fx.federate(never_together(subject.tables()))
    depth = int(subject.registered.conditional)
    model = fedpc(subject.test_on(federation), alpha=0.05, max_cond_vars=depth)
    assert set(caveats(model, federation)["untested_pairs"].variables) == {"a", "d"}
    assert frozenset("ad") not in model.separating_sets_
    fx.save(model, tmp_path / "result.json")
    loaded = fx.load(tmp_path / "result.json")
    assert loaded.settings_ == model.settings_
    assert loaded.caveats_.equals(model.caveats_)


@pytest.mark.parametrize("subject", [s for s in TESTS if s.registered.suits != "any"], ids=str)
def test_a_column_that_does_not_suit_is_named(subject):
    mixed = subject._replace(kind="mixed").federation()
    unsuited = {"categorical": "b", "numeric": "a"}[subject.registered.suits]
    with pytest.raises(fx.SchemaError, match=f"{subject.registered.__name__} needs.*'{unsuited}'"):
        subject.test_on(mixed).test("a", "b")
