"""Oddities, from a site's table to the study's caveats."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedextend as fx
from fedextend.federation.quality.oddities import caveats_of
from fedextend.federation.schema.matching import match_columns
from fedextend.protocol.messages import Capacity, Description
from fedextend.protocol.oddities import Oddities
from fedextend.site.answers.description import find_oddities
from fedextend.site.quality.cells import Cells
from fedextend.site.table.raw_table import RawTable


def caveats(tables, exclude=(), released=False, keyed=False, levels=None):
    tables = tables if isinstance(tables, dict) else {f"s{i}": t for i, t in enumerate(tables)}
    raws = {site: RawTable(table) for site, table in tables.items()}
    sites = {s: Description(tuple(r.profiles()), b"") for s, r in raws.items()}
    matched = match_columns(sites, [])
    for site, raw in () if released else raws.items():
        keys = {other: "".join(sorted([site, other])).encode() for other in raws if other != site}
        sent = msgspec.msgpack.encode(find_oddities(raw, keys if keyed else None))
        oddities, size = msgspec.msgpack.decode(sent, type=Oddities), Capacity(raw.rows * 7 // 8)
        sites[site] = msgspec.structs.replace(sites[site], oddities=oddities, capacity=size)
    kept = {name: profiles for name, profiles in matched.items() if name not in exclude}
    return caveats_of(sites, kept, levels or {})


def said(tables, **settings):
    return [(c.kind, *(c.variables or c.sites)) for c in caveats(tables, **settings)]


def people(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(70, 12, (rows, 3)), columns=list("abc"))
    return table.assign(ward=rng.choice(list("pqrst"), rows), sex=rng.integers(2, size=rows))


def split(table):
    """Two large sites and three tiny ones."""
    cuts = [0, 2, 9, 30, len(table) // 3, len(table)]
    return [table.iloc[cuts[i] : cuts[i + 1]] for i in range(5)]


def with_gaps(table, share):
    return table.mask(np.random.default_rng(1).random(table.shape) < share)


DERIVED = {
    "rescaled": (lambda t: t.assign(z=t.a * 1.8 + 32), "a z", "rescaled"),
    "both rounded": (lambda t: t.assign(a=t.a.round(), z=(t.a * 2.2).round()), "a z", "rounded"),
    "to fives": (lambda t: t.assign(z=(t.a / 5).round() * 5), "a z", "'z' is a"),
    "logarithm": (lambda t: t.assign(z=np.log(t.a)), "a z", "recoding"),
    "cut": (
        lambda t: t.assign(z=pd.cut(t.a, [0, 60, 80, 999], labels=list("xvw"))),
        "a z",
        "group",
    ),
    "grouping": (lambda t: t.assign(z=t.ward.isin(["p", "s"]) * 1), "ward z", "'z' is a grouping"),
    "sum": (lambda t: t.assign(z=t.a + t.b - 3 * t.sex), "a b sex z", "sum"),
    "rounded sum": (lambda t: t.assign(z=t.a + t.b).round(1), "a b z", "sum"),
    "three units": (lambda t: t.assign(y=t.a * 2, z=t.a / 3), "a y z", "rescaled"),
    "dummies": (
        lambda t: pd.get_dummies(t, dtype=int),
        "ward_p ward_q ward_r ward_s ward_t",
        "dummies",
    ),
    "beside their variable": (
        lambda t: pd.get_dummies(t, dtype=int).assign(ward=t.ward),
        "ward ward_p ward_q ward_r ward_s ward_t",
        "grouping",
    ),
    "first dropped": (
        lambda t: pd.get_dummies(t, dtype=int, drop_first=True),
        "ward_q ward_r ward_s ward_t",
        "dummies",
    ),
}


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("case", DERIVED)
def test_a_derived_column_gets_one_caveat(case, gaps):
    derive, names, word = DERIVED[case]
    (caveat,) = caveats(split(with_gaps(derive(people()), gaps)))
    assert (caveat.kind, *caveat.variables) == ("derived_column", *names.split())
    assert word in caveat.message
    assert "--exclude" in caveat.message


def test_a_sum_is_found_where_no_row_is_complete():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 60))).add_prefix("x")
    table = with_gaps(table.assign(total=table.x3 + table.x40), 0.15)
    assert said(split(table)) == [("derived_column", "total", "x3", "x40")]


def test_a_relation_must_hold_beyond_the_sample():
    table = people(20_000).assign(y=lambda t: t.a + t.b, z=lambda t: t.c > 70)
    assert len(said([table])) == 2
    table.loc[7, ["y", "z"]] = 0.0, not table.z[7]
    assert said([table]) == []


def test_tiny_sites_neither_invent_nor_veto():
    plain, tied = people(seed=1), people().assign(b=lambda t: 2 * t.a)
    assert said([plain, tied[:40]]) == said([plain, tied]) == []
    assert said([tied, *(plain[i::50] for i in range(50))]) == [("derived_column", "a", "b")]


def test_excluded_columns_hide_nothing():
    table = people().sort_values("sex").assign(id=range(1500), code=[f"p{i}" for i in range(1500)])
    table = table.assign(a0=table.a + table.b, z=table.a + table.b + table.c)
    found = said([table], exclude=["id", "code", "a0"])
    assert found == [("derived_column", "a", "b", "c", "z")]


def test_constant_columns():
    sites = [people(300, seed).assign(arm=seed // 2, unit=1) for seed in range(3)]
    sites[0] = sites[0].assign(a=0.0)
    # Three equal values among gaps are chance.
    sites[1] = sites[1].assign(sex=[1] * 3 + [np.nan] * 297)
    some, within, every = caveats(sites, levels={"arm": (0, 1), "unit": (1,)})
    assert (some.variables, some.sites) == (("a",), ("s0",))
    assert "'arm' is constant within every site" in within.message
    assert "'unit' is constant at every site" in every.message


@pytest.mark.parametrize("released", [False, True])
def test_profiles_alone_show_copies_and_constants(released):
    table = people().assign(z=lambda t: t.ward, unit=0.5)
    constant, copy = caveats(split(table), released=released)
    assert constant.variables == ("unit",)
    assert copy.message.startswith("Column 'z' duplicates 'ward' at every site")
    assert copy.message.count("Column") == 1


@pytest.mark.parametrize("keyed", [False, True])
def test_the_same_table_twice(keyed):
    table = with_gaps(people(200), 0.1)
    again = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    sites = [
        t.assign(id=np.arange(200) + 200 * i, site=i)
        for i, t in enumerate([table, people(200), again])
    ]
    assert said(sites, keyed=keyed, exclude=["site"]) == [("duplicate_sites", "s0", "s2")]


def test_keyed_tags_differ_for_each_pair():
    found = find_oddities(RawTable(people(50)), {"north": b"one", "south": b"two"})
    assert not found.tag
    assert len(set(found.pair_tags.values())) == 2


@pytest.mark.parametrize(
    "repeat",
    [
        lambda t: pd.concat([t, t]),
        lambda t: pd.concat([t, t, t]),
        lambda t: pd.concat([t, t[:75]]),
        lambda t: t.sample(frac=1, replace=True, random_state=0),
    ],
)
def test_duplicated_rows(repeat):
    table = repeat(people()).assign(id=lambda t: range(len(t)))
    assert said([table, people(seed=1).assign(id=range(1500))]) == [("duplicate_rows", "s0")]


def test_the_example_study_is_clean(study):
    assert said(study.sites) == []


@pytest.mark.parametrize("name", ["child", "insurance", "alarm", "hepar2", "pigs"])
def test_benchmark_networks_are_clean(shared, name):
    table = fx.datasets.sample(shared / "networks" / f"{name}.bif.gz", 5000, 0)
    for n_sites in (2, 12):
        assert said(fx.datasets.split_uneven(table, n_sites)) == []


def test_real_studies(shared):
    def files(pattern):
        return {path.stem: path for path in sorted(shared.glob(pattern))}

    assert said(files("data/sachs/*.csv")) == []
    assert said(files("cases/units?.csv")) == [("derived_column", "weight_kg", "weight_lb")]
    (heart,) = caveats(files("data/heart/*.csv"))
    assert (heart.variables, heart.sites) == (("chol",), ("switzerland",))


@given(st.integers(0, 999), st.integers(1, 80), st.sampled_from([0, 0.3, 0.9]))
def test_small_random_tables_are_clean_and_rightly_tallied(seed, rows, gaps):
    rng = np.random.default_rng(seed)
    values = rng.integers([1, 2, 2, 3, 9, 500], size=(rows, 6))
    table = with_gaps(pd.DataFrame(values, columns=list("abcdef")), gaps)
    found, cells = find_oddities(RawTable(table), None), Cells(RawTable(table))
    assert (found.relations, found.repeats_rows) == ((), False)
    assert cells.filled.tolist() == table.count().tolist()
    assert cells.distinct.tolist() == table.nunique().tolist()
