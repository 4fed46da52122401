import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

import fedextend as fx
from fedextend import limits
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.sample import Sample
from tests.helpers import cut, discrete_table, fedcsl, fedpc, normal_sites, record_messages

TABLE = discrete_table(0, 600)
NORTH, SOUTH = cut(TABLE, 2)
EXPECTED = chi2_contingency(pd.crosstab(TABLE.a, TABLE.b), False, "log-likelihood").statistic


def federate(north=NORTH, south=SOUTH, **settings):
    return fx.federate({"north": north, "south": south}, **settings)


def g_squared(federation):
    return pytest.approx(fx.FedGSq(federation, "pooled").test("a", "b").statistic)


def coded(site, no, yes):
    return site.assign(a=site.a.map({0: no, 1: yes}))


@pytest.mark.parametrize("dtype", [str, "string", bool, "boolean", "category", "Int8", float])
def test_every_dtype_gives_the_same_test(dtype):
    assert g_squared(federate(*(site.astype({"a": dtype}) for site in (NORTH, SOUTH)))) == EXPECTED


def test_columns_are_matched_by_name_and_levels_by_label():
    south = SOUTH.astype({"b": pd.CategoricalDtype([2, 0, 1])}).iloc[:, ::-1]
    federation = federate(south=south)
    assert (federation.variables, g_squared(federation)) == (list("abcde"), EXPECTED)


def test_a_level_that_one_site_lacks_counts_zero():
    with pytest.warns(fx.HeterogeneityWarning, match="'b'"):
        assert g_squared(federate(TABLE[TABLE.b == 0], TABLE[TABLE.b > 0])) == EXPECTED


@pytest.mark.parametrize(
    ("north", "south"),
    [
        (coded(NORTH, "no", "yes"), coded(SOUTH, " No", "YES ")),
        (coded(NORTH, "no", "yes"), coded(SOUTH, "no.", "yes")),
        (NORTH, coded(SOUTH, "0", "1.0")),
        (NORTH, SOUTH.rename(columns={"a": " A "})),
    ],
)
def test_what_is_plainly_the_same_is_merged_aloud(north, south):
    with pytest.warns(fx.FedExtendWarning, match="read as"):
        assert g_squared(federate(north, south)) == EXPECTED


@pytest.mark.parametrize(("labels", "slip"), [(("low", "high"), "hig"), (("0", "1"), "see note")])
def test_a_likely_slip_is_named_but_not_merged(labels, slip):
    north, south = (coded(site, *labels) for site in (NORTH, SOUTH))
    south.iloc[0, 0] = slip
    with pytest.warns(fx.FedExtendWarning, match=f"only site 'south' has '{slip}'"):
        assert len(federate(north, south).levels["a"]) == 3


def test_one_more_of_a_series_is_only_noted():
    stages = pd.DataFrame({"stage": ["stage 1", "stage 2", "stage 3"]})
    assert [finding.severity for finding in federate(stages, stages[:2]).findings] == ["note"]


@pytest.mark.parametrize(
    "taker", [fx.placeholder, fx.placeholder_frame, fx.FedGSq, fx.FedBDeu], ids=lambda t: t.__name__
)
def test_tables_are_not_taken_for_a_federation(taker):
    with pytest.raises(fx.OptionError, match="result of federate"):
        taker([NORTH, SOUTH])


def test_genotypes_keep_their_case():
    site = pd.DataFrame({"gene": ["AA", "Aa", "aa"]})
    assert federate(site, site).levels == {"gene": ["AA", "Aa", "aa"]}


def test_different_codings_stop_until_they_are_mapped(tmp_path):
    south = coded(SOUTH, "no", "yes")
    with pytest.raises(fx.SchemaError, match=r"'a'.*'north'.*'south'.*codebook"):
        federate(south=south)
    path = tmp_path / "codebook.toml"
    path.write_text('[columns."a"]\naliases = { "0" = "no", "1" = "yes" }')
    federation = federate(south=south, codebook=path)
    assert (federation.levels["a"], g_squared(federation)) == (["no", "yes"], EXPECTED)


def test_with_a_codebook_no_label_leaves_a_site(monkeypatch):
    log = record_messages(monkeypatch)
    sites = [coded(site, "negative", "positive") for site in (NORTH, SOUTH)]
    federation = federate(*sites, codebook={"a": {"levels": ["positive", "unsure", "negative"]}})
    assert g_squared(federation) == EXPECTED
    assert not any(b"positive" in reply for *_, reply in log)


def test_values_of_a_column_that_is_continuous_anywhere_are_never_sent(monkeypatch):
    log = record_messages(monkeypatch)
    federation = federate(NORTH.assign(age=NORTH.c), SOUTH.assign(age=np.arange(300) % 70))
    assert federation.types["age"] == "continuous"
    assert {name for _, request, *_ in log for name in getattr(request, "names", ())} == {*"abcde"}
    with pytest.raises(fx.SchemaError, match=r"'age' is continuous at site 'south'.*bins="):
        fx.FedGSq(federation).test("a", "age")


@pytest.mark.parametrize(("values", "kind"), [(20, "categorical"), (21, "continuous")])
def test_whole_numbers_are_categorical_up_to_20_values(values, kind):
    site = pd.DataFrame({"x": np.arange(100) % values})
    assert fx.federate([site]).types == {"x": kind}
    for declared in ("categorical", "continuous"):
        assert fx.federate([site], types={"x": declared}).types == {"x": declared}


def test_a_lacking_column_is_an_error_unless_the_common_ones_will_do():
    south = SOUTH.drop(columns="d")
    with pytest.raises(fx.SchemaError, match=r"'south' lacks column 'd'.*common_columns"):
        federate(south=south)
    with pytest.warns(fx.FedExtendWarning, match="'d'"):
        assert federate(south=south, common_columns=True).variables == list("abce")


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ([], "no sites"),
        (NORTH, "one for each site"),
        ([NORTH, SOUTH[:0]], "'site2'.*empty"),
        ([NORTH, SOUTH.set_axis(list("abcdd"), axis=1)], "'site2'.*more than one column 'd'"),
        ([NORTH, np.zeros(3)], "'site2'.*1-D"),
        ([NORTH, "absent.csv"], "'absent'.*cannot be read"),
    ],
)
def test_unusable_tables_are_named(tables, said):
    with pytest.raises(fx.SchemaError, match=said):
        fx.federate(tables)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (np.arange(600) + 10_000, "ID"),
        ([f"P{i}" for i in range(600)], "ID"),
        (pd.date_range("2020-01-01", periods=600), "dates"),
        ([f"{i % 28 + 1}/3/2021" for i in range(600)], "dates"),
        ([f"seen on day {i}" for i in range(600)], "free text"),
        ([f"{i / 8} kg" for i in range(600)], "numbers and text"),
        (np.full(600, np.nan), "empty"),
    ],
)
@pytest.mark.parametrize("model", [fedcsl(), fedpc()], ids=repr)
def test_columns_that_spoil_a_search_are_named_before_it(values, said, model):
    table = TABLE.assign(extra=values)
    federation = federate(table[:300], table[300:])
    rounds = federation.traffic.rounds
    with pytest.raises(fx.SchemaError, match=f"'extra'.*{said}.*exclude"):
        model.fit(federation)
    # An ID is a number, so the sites are asked for their hints.
    assert federation.traffic.rounds <= rounds + 1
    assert model.fit(federate(table[:300], table[300:], exclude="extra")).variables_ == [*"abcde"]


def test_missing_values_are_dropped_for_each_test_or_made_a_level():
    table = TABLE.assign(a=TABLE.a.where(TABLE.index >= 100, -99), c=TABLE.c.where(TABLE.d == 0))
    sites, codebook = cut(table, 2), {"a": {"missing": [-99]}}
    test = fx.FedGSq(federate(*sites, codebook=codebook))
    assert (test.test("a", "b").n, test.test("b", "d").n) == (500, 600)
    assert test.test("b", "c").n == (TABLE.d == 0).sum()
    as_level = federate(*sites, codebook=codebook, missing="category")
    assert as_level.levels["a"] == [0, 1, "(missing)"]
    assert g_squared(as_level) == fx.FedGSq(federate(*sites)).test("a", "b").statistic


@given(st.integers(0, 99), st.integers(2, 9), st.sampled_from([1e-9, 1, 1e12]))
def test_bins_equal_quantiles_of_the_pooled_rows(seed, bins, scale):
    sites = [scale * np.exp(site + i) for i, site in enumerate(normal_sites(seed, names="xy"))]
    pooled = pd.concat(sites)
    found = Sample(RawTable(pooled), fx.federate(sites, bins=bins).schema).coded.codes[0]
    ranks = pooled.x.rank().to_numpy() - 1
    assert found.tolist() == np.maximum(-(-ranks * bins // (len(ranks) - 1)) - 1, 0).tolist()
    assert (found == pd.qcut(pooled.x, bins, labels=False)).mean() > 0.99


def test_ties_merge_bins():
    site = pd.DataFrame({"x": [0.0] * 80 + list(np.linspace(1, 2, 20))})
    assert fx.federate([site, site], bins=4).levels == {"x": ["bin1", "bin2"]}


def test_input_past_a_limit_is_refused():
    with pytest.raises(fx.LimitError, match="columns"):
        fx.federate([np.zeros((1, limits.MAX_COLUMNS + 1))])
    with pytest.raises(fx.LimitError, match="sites"):
        fx.federate([NORTH] * (limits.MAX_SITES + 1))
    with pytest.raises(fx.LimitError, match=r"'X1'.*levels"):
        fx.federate([np.arange(limits.MAX_LEVELS + 1)[:, None]], "categorical")


@pytest.mark.parametrize("option", ["types", "exclude", "bins", "codebook"])
def test_a_misspelt_column_in_an_option_is_refused(study, option):
    value = {"types": "continuous", "exclude": None, "bins": 3, "codebook": {}}[option]
    with pytest.raises(fx.SchemaError, match="Did you mean 'smoking'"):
        fx.federate(study.sites, **{option: {"smokng": value}})
