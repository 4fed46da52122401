"""What reaches a pipe or a file."""

import io
import os
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from fedextend.cli import main
from tests.helpers import command, discrete_table


@pytest.fixture
def site(tmp_path):
    table = discrete_table(0).set_axis(["a, b", "ηλικία", "a", "b", "c"], axis=1)
    table.to_csv(tmp_path / "site.csv", index=False)
    return tmp_path / "site.csv"


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return open(writing, "wb")


def full_disk():
    if not os.path.exists("/dev/full"):
        pytest.skip("No device here acts as a full disk.")
    return open("/dev/full", "wb")


@pytest.mark.parametrize("arguments", [["--help"], ["test", "--help"]])
@pytest.mark.parametrize(
    ("output", "cause"), [(closed_pipe, "Broken pipe"), (full_disk, "No space left on device")]
)
def test_output_that_cannot_be_written_gives_one_message(arguments, output, cause):
    with output() as stdout:
        program = [sys.executable, "-m", "fedextend", *arguments]
        done = subprocess.run(program, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, f"Error: Cannot write the output: {cause}.\n")


def test_csv_is_utf8_whatever_the_locale(site):
    result = CliRunner(charset="cp1252").invoke(
        main, ["test", str(site), "-x", "ηλικία", "-y", "c"]
    )
    assert pd.read_csv(io.BytesIO(result.stdout_bytes), encoding="utf-8").x[0] == "ηλικία"


def test_a_whole_name_is_not_split_at_its_comma(site):
    def dof(*arguments):
        return pd.read_csv(io.StringIO(command("test", site, *arguments).stdout)).dof[0]

    assert dof("-x", "a, b", "-y", "c") == dof("-x", "c", "-y", r"a\, b") == 2
    assert dof("-x", "ηλικία", "-y", "c", "--given", "a, b") == 2 * 2 * 2
    assert dof("-x", "ηλικία", "-y", "c", "--given", "a,b") > 2 * 2 * 2
