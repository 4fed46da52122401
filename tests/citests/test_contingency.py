import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from causallearn.utils.cit import CIT
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

import fedextend as fx
from fedextend.protocol.messages import Sum
from tests.helpers import codes, cut, discrete_table, record_messages

PEERS = [(fx.FedGSq, "gsq"), (fx.FedChiSq, "chisq")]


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
@given(
    seed=st.integers(0, 10**6),
    cuts=st.sets(st.integers(1, 399), max_size=6),
    order=st.permutations(range(6)),
    depth=st.integers(0, 4),
    peer=st.sampled_from(PEERS),
)
def test_pooled_equals_causal_learn_however_rows_are_split(seed, cuts, order, depth, peer):
    rows = discrete_table(seed, levels=(2, 3, 4, 2, 3, 9)).sort_values("c").to_numpy()
    federation = fx.federate(np.split(rows, sorted(cuts)))
    x, y, *rest = order
    expected = CIT(rows, peer[1])(x, y, rest[:depth])
    assert peer[0](federation, "pooled").test(x, y, rest[:depth]).pvalue == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize(("test", "name"), PEERS)
@pytest.mark.parametrize("given", [[], [2], [2, 3, 4]])
def test_the_stratified_statistic_is_causal_learns_given_the_site(test, name, given):
    sites = [discrete_table(seed, rows) for seed, rows in enumerate((60, 200, 9000))]
    rows = np.vstack([site.assign(site=number) for number, site in enumerate(sites)])
    for x, y in [(0, 1), (1, 0)]:
        found = test(fx.federate(sites), "stratified").test(x, y, given)
        assert chi2.sf(found.statistic, found.dof) == pytest.approx(
            CIT(rows, name)(x, y, [*given, 5]), rel=1e-7, abs=1e-12
        )
        assert found.n == 9260


def sites_with_own_prevalences(rng, columns):
    return [pd.DataFrame(rng.random((300, columns)) < share) for share in (0.15, 0.5, 0.8)]


def test_stratified_holds_its_level_where_pooled_does_not():
    federation = fx.federate(sites_with_own_prevalences(np.random.default_rng(0), 2000))
    pairs = [(i, i + 1) for i in range(0, 2000, 2)]
    stratified = fx.FedGSq(federation, "stratified").test_many(pairs)
    with pytest.warns(fx.HeterogeneityWarning):
        pooled = fx.FedGSq(federation, "pooled").test_many(pairs)
    assert 0.03 < np.mean([result.pvalue < 0.05 for result in stratified]) < 0.07
    assert np.mean([result.pvalue < 0.05 for result in pooled]) > 0.9


def test_differing_sites_are_named_once_at_no_cost_in_rounds():
    rng = np.random.default_rng(0)
    sites = [s.set_axis(["flu", "cough"], axis=1) for s in sites_with_own_prevalences(rng, 2)]
    federation = fx.federate([site.assign(sex=rng.integers(2, size=300)) for site in sites])
    test, before = fx.FedGSq(federation, "pooled"), federation.traffic.rounds
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        test.test("flu", "sex")
        test.test("flu", "cough")
    (message,) = [str(warning.message) for warning in caught]
    assert "'cough', 'flu'" in message
    assert "'sex'" not in message
    assert 'sites="auto"' in message
    assert federation.traffic.rounds - before == 2


@pytest.mark.filterwarnings("ignore:.*too sparse")
@pytest.mark.parametrize("sites", ["pooled", "stratified"])
@pytest.mark.parametrize("depth", [7, 22])
def test_sparse_tables_are_exact(sites, depth):
    patterns = discrete_table(0, 150, [5] * 24)
    table = patterns.sample(1500, replace=True, random_state=0).reset_index(drop=True)
    table[["a", "b"]] = discrete_table(1, 1500, (3, 3))
    given = list(range(2, 2 + depth))
    found = fx.FedGSq(fx.federate(cut(table, 3)), sites).test(0, 1, given)
    strata = table.groupby(list(table.columns[given])).ngroup()
    if sites == "stratified":
        strata = 3 * strata + table.index % 3
    expected = CIT(np.column_stack([table.a, table.b, strata]), "gsq")(0, 1, [2])
    classic = chi2.sf(found.statistic, found.dof)
    assert (classic, found.n) == (pytest.approx(expected, rel=1e-7), 1500)


def test_a_table_with_one_row_in_each_stratum_has_no_degrees_of_freedom():
    federation = fx.federate(cut(discrete_table(0, 200, [9] * 26), 2))
    with pytest.warns(fx.FedExtendWarning, match="too sparse"):
        result = fx.FedGSq(federation).test(0, 1, range(2, 26))
    assert (result.pvalue, result.dof, result.n) == (1.0, 0, 200)


def test_a_batch_is_one_round_and_repeats_are_free(fed):
    test, before = fx.FedGSq(fed), fed.traffic.rounds
    first, _, _ = test.test_many(
        [("age", "cough", ["smoking", "exercise"]), ("age", "smoking"), (0, 3, "cough")]
    )
    assert test.test("cough", "age", ("exercise", "smoking")) == first
    assert test.test_many([]) == []
    assert fed.traffic.rounds - before == 1


def test_a_batch_too_large_for_one_answer_is_split(fed, monkeypatch):
    hypotheses = [(0, y, [z]) for y in range(1, 5) for z in range(5, 10)]
    expected = fx.FedGSq(fed).test_many(hypotheses)
    monkeypatch.setattr("fedextend.federation.sums.OpenSums.capacity", 100)
    before = fed.traffic.rounds
    assert fx.FedGSq(fed).without_site_comparison().test_many(hypotheses) == expected
    assert fed.traffic.rounds - before == 3


def test_each_test_uses_the_rows_complete_for_it():
    table = discrete_table(0).astype("Int64")
    table.loc[::5, "c"] = pd.NA
    test = fx.FedGSq(fx.federate(cut(table, 3)))
    found = test.test("a", "b", ["c"])
    assert found.pvalue == pytest.approx(CIT(table.dropna().to_numpy(int), "gsq")(0, 1, [2]))
    assert (found.n, test.test("a", "b").n) == (320, 400)
    as_level = fx.FedGSq(fx.federate(cut(table, 3), missing="category")).test("a", "b", ["c"])
    assert as_level.pvalue == pytest.approx(CIT(table.fillna(9).to_numpy(int), "gsq")(0, 1, [2]))


def test_a_constant_column_is_independent_of_everything():
    result = fx.FedGSq(fx.federate(cut(discrete_table(0).assign(k="same"), 2))).test("a", "k")
    assert (result.statistic, result.pvalue, result.dof) == (0, 1, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a", "bmi"), "'bmi' is continuous at site 'north'.*bins="),
        (("a", "b", ["patient"]), "'patient' looks like an ID at site 'north'.*exclude"),
        (("a", "bm"), "no variable 'bm'. Did you mean 'bmi'"),
        (("a", "b", ["a"]), "'a' is used twice"),
        ((["a", "c"], "b"), "one variable"),
    ],
)
def test_unsuitable_columns_are_named(arguments, message):
    table = discrete_table(0).assign(
        bmi=np.linspace(18, 40, 400), patient=[f"P{i}" for i in range(400)]
    )
    with pytest.raises(fx.FedExtendError, match=message):
        fx.FedGSq(fx.federate({"north": table[:200], "south": table[200:]})).test(*arguments)


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
@given(st.integers(0, 999), st.sampled_from([50, 2**20]))
def test_tests_of_the_same_columns_share_one_table(seed, cells_at_once):
    table = discrete_table(seed)
    asked = [
        (a, b, tuple(c for c in own if c not in (a, b)))
        for width in (2, 3, 4)
        for own in itertools.combinations(range(5), width)
        for a, b in itertools.combinations(own, 2)
    ]
    with pytest.MonkeyPatch.context() as patch:
        log = record_messages(patch)
        patch.setattr("fedextend.federation.tables._CELLS_AT_ONCE", cells_at_once)
        found = fx.FedGSq(fx.federate(cut(table, 3))).test_many(asked)
    peer = CIT(codes(table), "gsq")
    assert [own.pvalue for own in found] == pytest.approx([peer(*own) for own in asked], abs=1e-9)
    first = next(message[1] for message in log if isinstance(message[1], Sum))
    assert len(first.queries[0].columns) == 10 + 10 + 5
