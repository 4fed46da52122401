"""The first table of a paper, against pandas on the pooled rows."""

import io

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.cli.describing import _print_as_in_a_paper
from tests.helpers import command, cut

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

BOOK = {
    "arm": {"levels": ["drug", "placebo"]},
    "stage": {"levels": ["I", "II", "III"]},
    "age": {"range": [0, 200]},
    "cost": {"range": [0, 1e6]},
}


def patients(rows=1800):
    rng = np.random.default_rng(0)
    arm = rng.choice(["drug", "placebo"], rows)
    table = pd.DataFrame({"arm": arm, "stage": rng.choice(["I", "II", "III"], rows)})
    table["age"] = rng.normal(55 + 4 * (arm == "drug") + 6 * (table.index % 3), 9)
    table["cost"] = rng.lognormal(6, 1, rows)
    return table.assign(age=table.age.mask(rng.random(rows) < 0.1))


def described(table, policy=None, by="arm", **options):
    fed = fx.federate(cut(table, 3), aggregation="masked", policy=policy, **options)
    return fx.describe(fed, by)


@pytest.mark.parametrize("policy", [None, fx.Policy.strict(), fx.Policy.guarded(BOOK)])
def test_the_figures_are_those_of_the_pooled_rows(policy):
    table = patients()
    found, groups = described(table, policy), table.groupby("arm")
    for name in ("age", "cost"):
        rows, pooled = found[found.variable == name], groups[name].describe()
        assert rows.group.tolist() == ["drug", "placebo"]
        assert rows.n.tolist() == pooled["count"].tolist()
        assert rows.missing.tolist() == (groups.size() - pooled["count"]).tolist()
        assert rows[["mean", "sd"]].to_numpy() == pytest.approx(pooled[["mean", "std"]].to_numpy())
        quartiles = pooled[["25%", "50%", "75%"]].to_numpy()
        assert rows[["q1", "median", "q3"]].to_numpy() == pytest.approx(quartiles, rel=0.06)
        smd = pooled["mean"].diff().iloc[1] / np.sqrt((pooled["std"] ** 2).mean())
        assert rows.smd.tolist() == pytest.approx([np.nan, smd], nan_ok=True)
    stages, counts = found[found.variable == "stage"], pd.crosstab(table.stage, table.arm)
    assert stages.n.tolist() == counts.to_numpy().ravel().tolist()
    assert stages.share.tolist() == pytest.approx((counts / counts.sum()).to_numpy().ravel())


def test_weights_and_a_time_to_an_event():
    table = patients().assign(
        w=lambda t: 1 + (t.stage == "I") * 3.5, died=lambda t: t.index % 4 < 1
    )
    found = described(table, by=None, weights="w", survival={"death": ("cost", "died")})
    figures = found.set_index(["variable", found.level.fillna("")])
    known = table.dropna()
    assert figures["mean"]["age", ""] == pytest.approx(np.average(known.age, weights=known.w))
    assert figures.share["stage", "I"] == pytest.approx(
        np.average(table.stage == "I", weights=table.w)
    )
    assert figures.n["death", "event"] == 450
    assert figures["mean"]["death", ""] == pytest.approx(np.average(table.cost, weights=table.w))
    assert set(found.group) == {"all"}


def test_a_small_count_cannot_be_read_or_worked_out():
    table = patients()
    table.loc[(table.stage == "III") & (table.arm == "drug"), "stage"] = "II"
    table.loc[0, ["stage", "arm"]] = "III", "drug"
    table.loc[1, "cost"] = np.nan
    found = described(table, fx.Policy.guarded(BOOK))
    stages = found[found.variable == "stage"]
    assert stages.groupby("level").n.count().to_dict() == {"I": 0, "II": 2, "III": 0}
    assert (stages.share.isna() == stages.n.isna()).all()
    assert not found[["n", "missing"]].isin([1, 2]).any(axis=None)
    assert 1 in described(table).n.tolist()


@pytest.mark.parametrize("alone", [None, "other"])
def test_a_patient_in_no_group_does_not_show_beside_the_whole(alone):
    table, book = patients(), BOOK | {"arm": {"levels": ["drug", "placebo", "other"]}}
    table.loc[0, "arm"] = alone
    totals = []
    for by in (None, "arm"):
        cost = described(table, fx.Policy.guarded(book), by).query("variable == 'cost'")
        totals.append((cost.n.sum(), cost.n @ cost["mean"]))
    people, cost = np.subtract(*totals)
    assert people == 7
    assert cost > table.cost[0] + 1


def test_in_the_clear_a_strict_site_gives_no_small_cell():
    table = patients()
    assert fx.describe(fx.federate(cut(table, 3), policy=fx.Policy.strict()), "arm").n.notna().all()
    table.loc[0, "cost"] = np.nan
    with pytest.raises(fx.PolicyError, match=r"'cost' has a count under 3.*masked"):
        fx.describe(fx.federate(cut(table, 3), policy=fx.Policy.strict()), "arm")


def test_the_groups_must_be_levels():
    with pytest.raises(fx.SchemaError, match="'age' is none"):
        described(patients(), by="age")


def test_the_command(tmp_path, capsys):
    table = patients()
    table.assign(site=table.index % 3).to_csv(tmp_path / "all.csv", index=False)
    printed = command("describe", tmp_path / "all.csv", "--site-column", "site", "--by", "arm")
    found = described(table)
    assert pd.read_csv(io.StringIO(printed.stdout)).n.tolist() == found.n.tolist()
    _print_as_in_a_paper(found)
    count = ((table.stage == "I") & (table.arm == "drug")).sum()
    assert f"{count} ({count / (table.arm == 'drug').sum():.1%})" in capsys.readouterr().out


def test_one_large_site_does_not_give_the_quartiles_of_many_small_ones():
    rng = np.random.default_rng(0)
    sites = [pd.DataFrame({"x": rng.lognormal(size=rows)}) for rows in [30] + [6] * 12]
    (line,) = fx.describe(fx.federate(sites, checked=["x"])).itertuples()
    assert line.mean == pytest.approx(pd.concat(sites).x.mean())
    assert np.isnan([line.q1, line.median, line.q3]).all()


def test_a_code_for_missing_values_is_never_averaged():
    table = patients().dropna()
    coded = table.assign(age=table.age.mask(table.index % 10 == 0, 999))
    with pytest.raises(fx.SchemaError, match="999 in column 'age'"):
        fx.describe(cut(coded, 3))
    found = fx.describe(fx.federate(cut(coded, 3), codebook={"age": {"missing": [999]}}))
    wanted = table.age[table.index % 10 != 0].mean()
    assert found.query("variable == 'age'")["mean"].item() == pytest.approx(wanted)
