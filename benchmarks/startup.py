"""The first run's compile time, and how fast the command starts."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import Run, seconds

EVERY_KERNEL = """
import fedextend as fx
fed = fx.federate(fx.datasets.example_study(600).sites)
for model in (fx.FedCSL(), fx.FedCSL(evidence="counts"), fx.FedPC(), fx.FedPC("fed_copula")):
    model.fit(fed)
fx.FedITCS(fed).test(0, 1)
"""


def main(run: Run) -> None:
    def python(*arguments: str, **variables: str) -> None:
        subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | variables,
            capture_output=True,
            check=True,
        )

    def cold_and_warm(*arguments: str) -> list[float]:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (
                seconds(lambda: python(*arguments, NUMBA_CACHE_DIR=cache), 1, warm=False)
                for _ in range(2)
            )
        return [cold, warm, cold - warm]

    heart = ("-m", "fedextend", "discover", *map(str, run.shared_file("data/heart").glob("*.csv")))
    folder = tempfile.TemporaryDirectory()
    python("-m", "fedextend", "demo", "--out", folder.name)
    heart += ("--checked", "chol,trestbps")
    demo = (*heart[:3], *map(str, Path(folder.name).glob("sites/*.csv")))
    run.table(
        "Start-up, in seconds",
        ["Command", "First run", "Later runs", "Compiling"],
        [
            ["fedextend --help", "", seconds(lambda: python("-m", "fedextend", "--help")), ""],
            ["fedextend demo", *cold_and_warm("-m", "fedextend", "demo")],
            ["discover, the demo's files", *cold_and_warm(*demo)],
            ["discover, heart", *cold_and_warm(*heart)],
            ["discover, heart, with --out", *cold_and_warm(*heart, "--out", folder.name)],
            ["every kernel", *cold_and_warm("-c", EVERY_KERNEL)],
        ],
    )
    folder.cleanup()
