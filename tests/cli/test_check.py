import tomllib

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from tests.helpers import command, record_messages


def clinic(seed, rows=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(40, 100, rows),
            "weight": rng.normal(75, 12, rows).round(1),
            "drinks": rng.exponential(9, rows).round() * (rng.random(rows) < 0.6),
            "stage": rng.integers(5, size=rows),
            "change": rng.integers(-1, 2, rows),
        }
    )


@pytest.fixture
def check(tmp_path):
    def run(tables, *options, status=0):
        paths = [tmp_path / f"{name}.csv" for name in "nsw"[: len(tables)]]
        for path, table in zip(paths, tables, strict=True):
            table.to_csv(path, index=False)
        return command("check", *paths, *options, status=status).stdout

    return run


def mends(report):
    return tomllib.loads(report.split("--codebook:")[1].split("Not ready")[0])["columns"]


def test_a_clean_study_is_ready(check):
    assert check([clinic(seed) for seed in range(3)]).endswith("\nReady for a search.\n")


def test_the_printed_codebook_mends_what_was_pointed_at(check, tmp_path):
    north, south, west = (clinic(seed) for seed in range(3))
    north.loc[:9, ["weight", "stage"]] = 999, -9
    south["stage"] = south.stage.clip(upper=1)
    report = check([north, south, west.assign(weight=0)], status=2)
    assert "Ready" not in report
    assert mends(report) == {
        "weight": {"missing": [0, 999]},
        "stage": {"missing": [-9], "aliases": {"2": 1, "3": 1, "4": 1}},
    }
    federation = fx.federate(sorted(tmp_path.glob("*.csv")), codebook=mends(report))
    assert federation.levels["stage"] == [0, 1]
    assert federation.completeness()["weight"] == (590, 310)


@pytest.mark.parametrize("n_sites", [2, 3])
def test_another_unit_is_pointed_at_once(check, n_sites):
    first, *others = (clinic(seed) for seed in range(n_sites))
    report = check([first.assign(weight=first.weight * 2.2), *others], status=2)
    assert report.count("The mean of") == 1
    assert "'weight' is about 1" in report
    assert "at site 'n'" in report


def test_codes_that_are_read_as_quantities(check):
    rng = np.random.default_rng(0)
    table = clinic(0, 600).assign(area=rng.choice(rng.integers(10_000, 99_999, 40), 600))
    assert mends(check([table.assign(icd9=table.weight + 400)], status=2)) == {
        name: {"type": "categorical"} for name in ("area", "icd9")
    }


def test_a_column_that_a_site_lacks_is_not_ready(check):
    report = check([clinic(0).drop(columns="age"), clinic(1), clinic(2)], "--all-columns")
    assert "'n' hardly recorded column 'age'" in report
    assert "n 100%" in report
    assert "Ready" not in report


def test_hints_keep_to_the_policy(check, tmp_path, monkeypatch):
    tables = [clinic(seed) for seed in range(3)]
    tables[0].loc[:1, "weight"] = 999
    (tmp_path / "policy.toml").write_text("require_secure = true")
    log = record_messages(monkeypatch)
    options = "--policy", tmp_path / "policy.toml", "--aggregation=masked"
    assert "999" not in check(tables, *options, status=2)
    hints = [
        h
        for _, _, reply, _ in log
        if type(reply).__name__ == "Inspection"
        for h in reply.columns.values()
    ]
    assert {hint.mean for hint in hints} == {None}


def test_the_heart_studys_traps(shared):
    report = command("check", *sorted(shared.glob("data/heart/*.csv")), status=2).stdout
    assert mends(report)["chol"] == {"missing": [0]}
    assert mends(report)["num"] == {"aliases": {"2": 1, "3": 1, "4": 1}}
    assert "Sites 'hungarian', 'switzerland', 'va' hardly recorded column 'ca'" in report


def test_a_likely_slip_is_not_called_ready_without_a_word(check):
    tables = [clinic(seed).assign(arm=["placebo", "drug"] * 150) for seed in range(3)]
    tables[0].loc[:5, "arm"] = "placebbo"
    assert check(tables).endswith("if you agree with how the files were read above.\n")


def test_a_draft_points_to_a_code_for_missing_values(tmp_path):
    table = clinic(0)
    table.loc[:20, "weight"] = 0
    table.to_csv(tmp_path / "north.csv", index=False)
    said = command("check", tmp_path / "north.csv", "--write-codebook", tmp_path / "draft.toml")
    assert "0 in column 'weight'" in said.output
    weight = tomllib.loads((tmp_path / "draft.toml").read_text())["columns"]["weight"]
    assert weight["missing"] == [0]
    assert weight["range"][0] > 0


def test_a_column_after_a_space_is_told_to_take_a_comma():
    said = command("check", "--exclude", "age", "weight", status=2)
    assert "If it is a column, join it to the one before with a comma" in said.output


def test_a_guessed_survival_outcome_is_offered_as_a_codebook_that_works(check, tmp_path):
    tables = [
        clinic(seed).assign(days=np.arange(300) % 97 + 1, died=[0, 1, 1] * 100) for seed in range(3)
    ]
    (tmp_path / "book.toml").write_text(
        check(tables, status=2).split("--codebook:")[1].split("Not ready")[0]
    )
    assert "'time to died' is the time 'days'" in check(
        tables, "--codebook", tmp_path / "book.toml"
    )
    command("check", tmp_path / "n.csv", "--write-codebook", tmp_path / "a.toml")
    command("codebook", tmp_path / "a.toml", "--out", tmp_path / "b.toml")
    merged = tomllib.loads((tmp_path / "b.toml").read_text())["columns"]
    assert merged["time to died"] == {"survival": ["days", "died"]}
