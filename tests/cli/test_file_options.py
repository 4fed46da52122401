import pandas as pd
import pytest
from click.testing import CliRunner

from fedextend.cli import main

TABLE = pd.DataFrame(
    {"smoker": ["да", "нет"] * 60, "stage": [1, 2, 3] * 40, "ward": ["a"] * 54 + ["b"] * 66}
)


@pytest.fixture
def pooled(tmp_path):
    TABLE.to_csv(tmp_path / "pooled.csv", index=False, encoding="cp1251")
    return str(tmp_path / "pooled.csv")


def output_of(*arguments):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return result.output


def test_the_analyst_names_the_encoding_and_the_column_of_sites(pooled):
    output = output_of("check", pooled, "--encoding", "cp1251", "--site-column", "ward")
    assert "нет" in output
    assert "2 sites" in output
    assert "ward" not in output


def test_a_served_site_names_its_encoding_or_sheet(pooled, tmp_path):
    assert "нет" in output_of("serve", pooled, "--dry-run", "--encoding", "cp1251")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        TABLE[["stage"]].to_excel(book, sheet_name="old")
        TABLE.to_excel(book, sheet_name="new")
    assert "нет" in output_of("serve", str(tmp_path / "a.xlsx"), "--dry-run", "--sheet", "new")
