import msgspec
import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.protocol import messages, queries
from fedextend.protocol.schema import Schema
from fedextend.site.site import Site
from tests.helpers import cut, discrete_table, fedcsl, fedpc, marks, record_messages

BOOK = {
    "smoker": {"levels": ["no", "yes"], "aliases": {"Y": "yes"}},
    "age": {"type": "continuous", "range": [18, 100], "missing": [999]},
    "pressure": {"type": "continuous"},
    "stage": {"type": "ordinal", "levels": ["low", "mid", "high"]},
}
TABLE = discrete_table(0, 3000)
LEVELS = {name: {"levels": sorted(set(TABLE[name]))} for name in TABLE}


def patients(seed=2, rows=900):
    rng = np.random.default_rng(seed)
    age, smoker = rng.normal(55, 11, rows).clip(19, 99), rng.random(rows) < 0.4
    pressure = 90 + age / 2 + 9 * smoker + rng.normal(0, 6, rows)
    stage = np.searchsorted([115, 127], pressure + rng.normal(0, 6, rows))
    return pd.DataFrame(
        {
            "name": [f"Patient {number}" for number in range(rows)],
            "smoker": np.where(smoker, "yes", "no"),
            "age": age,
            "pressure": pressure,
            "stage": np.array(["low", "mid", "high"])[stage],
        }
    )


def guarded(table=None, book=BOOK, rules=None, sites=3, **options):
    policy = fx.Policy.guarded(book, **rules or {})
    tables = cut(patients() if table is None else table, sites)
    return fx.federate(tables, policy=policy, **{"aggregation": "masked", **options})


def refused(rule):
    return pytest.raises(fx.PolicyError, match=f"rule {rule}:")


@pytest.mark.parametrize("options", [{}, {"codebook": BOOK}, {"exclude": ["name"]}])
def test_guarded_sites_give_the_graph_of_open_ones(options):
    model = fx.discover(guarded(**options), show_progress=False)
    plain = fx.federate(cut(patients(), 3), codebook=BOOK, exclude=["name"])
    assert marks(model) == marks(fx.discover(plain, show_progress=False))
    assert len(model.edges_) == 3


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_ordinary_runs_fit_in_the_cap():
    table = patients().mask(np.random.default_rng(1).random((900, 5)) < 0.1)
    federation = guarded(table)
    assert len(fx.FedBOSS(n_resamples=2, show_progress=False).fit(federation).edges_) == 3
    assert 100 * federation.traffic.rounds / 3 < fx.Policy.guarded(BOOK).max_answers
    assert len(fedpc().fit(federation).edges_) == 3


def test_a_description_tells_of_the_rows_only_where_the_codebook_fits_badly():
    odd = patients(1).assign(smoker="Mr Jones", age=np.nan, town="Leeds")
    first, second = (
        msgspec.structs.replace(Site(rows, fx.Policy.guarded(BOOK)).describe(), fingerprint=b"")
        for rows in (patients(), odd)
    )
    assert second.clipped == ("smoker",)
    assert first == msgspec.structs.replace(second, clipped=())


@pytest.mark.parametrize(
    "options",
    [
        {"codebook": BOOK | {"age": {"cuts": [54.2, 54.3]}}},
        {"codebook": BOOK | {"age": {"range": [54.2, 54.3], "missing": [999]}}},
        {"codebook": BOOK | {"age": BOOK["age"] | {"missing": [999, 54]}}},
        {"codebook": BOOK | {"name": {"levels": ["Patient 7"]}}},
        {"codebook": BOOK | {"smoker": {"levels": ["no", "yes", "Mr Jones"]}}},
        {"bins": {"age": [54.2, 54.3]}},
        {"bins": 3},
        {"types": {"age": "categorical"}},
        {"missing": "category"},
    ],
)
def test_the_analyst_cannot_isolate_a_patient_with_a_schema(options):
    with refused("(codebook|statistics)"):
        guarded(**options)


def test_pinned_columns_can_be_excluded_but_not_added():
    federation = guarded(exclude=["age"])
    assert federation.variables == ["smoker", "pressure", "stage"]
    extra = msgspec.structs.replace(federation.schema.columns[0], name="name")
    with refused("codebook"):
        federation.reading(Schema((extra,))).sender.sum(queries.Presence(queries.padded([[0]])))
    with refused("codebook"):
        list(federation.channel.ask(messages.ListLevels(("smoker",)), messages.Levels))


def test_values_outside_the_codebook_are_told_only_to_the_steward(monkeypatch):
    log, table = record_messages(monkeypatch), patients().astype({"age": object})
    table.loc[[0, 3], "smoker"] = "Mr Jones", "Y"
    table.loc[[0, 3, 6], "age"] = "ask Mr Jones", 999, 1e6
    with pytest.warns(fx.FedExtendWarning, match="site1.*'smoker', 1 value.*data row 1"):
        federation = guarded(table)
    assert [federation.completeness()[name][1] for name in ("smoker", "age")] == [1, 2]
    assert not any(b"Jones" in sent or isinstance(r, messages.Failure) for *_, r, sent in log)
    clipped = table.assign(age=pd.to_numeric(table.age, errors="coerce").replace(999, np.nan))
    clipped = clipped.assign(age=clipped.age.clip(18, 100))[["age", "pressure"]]
    expected = fx.FedFisherZ(fx.federate([clipped])).test("age", "pressure")
    with pytest.warns(fx.FedExtendWarning):
        federation = guarded(table, rules={"methods": ["fed_fisherz"]})
    found = fx.FedFisherZ(federation).test("age", "pressure")
    assert found.statistic == pytest.approx(expected.statistic)


def test_a_site_that_lacks_a_pinned_column_must_say_so():
    tables, policy = cut(patients(), 3), fx.Policy.guarded(BOOK)
    tables[0] = tables[0].drop(columns="age")
    with pytest.raises(fx.SchemaError, match=r"site1.*lacks column 'age'"):
        fx.federate(tables, aggregation="masked", policy=policy)
    local = fx.Policy.guarded(BOOK, columns=list(tables[0]))
    policies = {"site1": local, "site2": policy, "site3": policy}
    federation = fx.federate(tables, aggregation="masked", policy=policies, all_columns=True)
    assert federation.completeness()["age"] == (600, 300)


@pytest.mark.parametrize("how", ["codebook", "bins", "pinned"])
def test_cut_points_work_under_every_policy(how):
    book, table = {"age": {"cuts": [40, 65]}}, patients()[["age"]]
    table.loc[0, "age"] = 40
    if how == "pinned":
        federation = guarded(table, book)
    else:
        options = {"codebook": book} if how == "codebook" else {"bins": {"age": [40, 65]}}
        federation = fx.federate(cut(table, 3), **options)
    expected = pd.cut(table.age, [0, 40, 65, 200]).value_counts(sort=False).tolist()
    assert federation.sender.sum(queries.Counts(queries.padded([[0]])))[0].tolist() == expected


def test_no_query_sees_inside_a_pinned_bin():
    book, table = {"age": {"cuts": [40, 65]}}, patients()[["age"]]
    moved = table.where((table < 41) | (table > 64), 50)
    ask = queries.Spreads(queries.padded([[0]]))
    assert (
        guarded(table, book).sender.sum(ask)[0] == guarded(moved, book).sender.sum(ask)[0]
    ).all()


@pytest.mark.parametrize("aggregation", ["plain", "paillier"])
def test_only_masked_sums_are_answered(aggregation):
    with refused("aggregations"):
        guarded(aggregation=aggregation)


def test_a_sum_runs_over_the_whole_study_or_a_listed_subset():
    three = ["site1", "site2", "site4"]
    federation = guarded(sites=4, rules={"subsets": [three]})
    assert federation.among(three).completeness()["age"] == (675, 0)
    with refused("subsets"):
        federation.among(["site1", "site2", "site3"]).completeness()


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_records_cannot_be_rebuilt_from_wide_tables(monkeypatch):
    federation = guarded(TABLE, LEVELS)
    with refused("max_table_columns"):
        fedcsl(evidence="counts").fit(federation)
    with refused("max_table_columns"):
        federation.sender.sum(
            queries.Counts(queries.padded([[0, 1, 2]]), strata=queries.padded([[0]]), width=1)
        )
    assert fx.FedGSq(federation).test("a", "b").n == 3000
    assert fx.FedGSq(federation, "stratified").test("a", "c", "b").n == 3000
    assert "counts)" not in fx.discover(federation, show_progress=False).settings_["choice"]
    for model in (fedcsl(), fedpc(), fedpc(evidence="votes")):
        assert len(model.fit(federation).edges_) == 4


def test_a_plan_can_name_the_method_that_needs_wide_tables():
    model = fx.discover(guarded(TABLE, LEVELS, {"methods": ["counts"]}), show_progress=False)
    assert marks(model) == marks(fedcsl(evidence="counts").fit(cut(TABLE, 3)))
    assert "--evidence counts" in model.settings_["choice"]
    with refused("max_table_columns"):
        fx.FedGSq(guarded(TABLE, LEVELS, {"methods": ["fed_cmh"]})).test("a", "b", "c")
    with pytest.raises(fx.OptionError, match="methods"):
        fx.Policy.guarded(LEVELS, methods=["cuonts"])


@pytest.mark.parametrize(
    ("column", "centres", "scales"),
    [(0, [54.3], [0.01]), (1, [120.0], [0.01]), (0, [300.0], [11]), (0, [50, 51], [11, 11])],
)
def test_a_summary_cannot_be_aimed_at_one_patient(column, centres, scales):
    def summary(centres, scales):
        terms = (
            queries.Term(column, -2, *scaling) for scaling in zip(centres, scales, strict=True)
        )
        return queries.Products(queries.one_each([column]), queries.Rows(tuple(terms)))

    federation = guarded()
    assert federation.sender.sum(summary([55], [11]))[0][0] == 900
    with refused("codebook"):
        federation.sender.sum(summary(centres, scales))


def test_the_cap_outlasts_the_process_only_beside_an_audit_log(tmp_path):
    rules = {"max_answers": 3}
    for options in ({}, {"audit_dir": tmp_path}):
        federation = guarded(rules=rules, **options)
        assert federation.completeness() == federation.completeness()
        with refused("max_answers"):
            federation.completeness()
    with refused("max_answers"):
        guarded(rules=rules, audit_dir=tmp_path)


@pytest.mark.parametrize(
    "entry",
    [{}, {"type": "categorical"}, {"range": [2, 1]}, {"cuts": [1, 1]}, {"range": [0, np.inf]}],
)
def test_a_pinned_codebook_must_be_whole_and_sound(entry):
    with pytest.raises(fx.OptionError, match="'age'"):
        fx.Policy.guarded({"age": entry})
