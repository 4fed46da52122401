"""python -m benchmarks [NAME...]: prints each benchmark's tables and draws its plots."""

import importlib
import os
import platform
import time
import warnings
from pathlib import Path

import click

import fedextend as fx
from benchmarks.common import Run, SharedDataMissing

NAMES = (
    "summary",
    "private",
    "private_models",
    "effects",
    "defaults",
    "designs",
    "certainty",
    "timelines",
    "false_edges",
    "hidden",
    "accuracy",
    "independence",
    "appendix",
    "directions",
    "level",
    "conditional",
    "floors",
    "speed",
    "summary_speed",
    "registry",
    "wide",
    "scaling",
    "startup",
    "reading",
    "stops",
    "secure",
    "disclosure",
    "served",
    "paper",
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--shared", envvar="FEDEXTEND_SHARED", default="../shared", help="Networks and data.")
@click.option("--out", default="benchmarks/out", help="Where tables and plots are written.")
@click.option("--quick", is_flag=True, help="Few repeats: checks that it runs, not the figures.")
@click.option("--seed", default=0, help="Shifts every seed, to check figures on fresh samples.")
@click.option("--time-cap", default=900, help="Seconds after which a peer is stopped.")
def main(
    names: tuple[str, ...], shared: str, out: str, quick: bool, seed: int, time_cap: int
) -> None:
    """Run the named benchmarks, or all of them."""
    warnings.simplefilter("ignore", fx.FedExtendWarning)
    Path(out).mkdir(parents=True, exist_ok=True)
    print(
        f"fedextend {fx.__version__}, Python {platform.python_version()}, {os.cpu_count()} cores\n"
    )
    for name in names or NAMES:
        run = Run(name, Path(shared), Path(out), quick, seed, time_cap)
        started = time.perf_counter()
        try:
            importlib.import_module(f"benchmarks.{name}").main(run)
        except SharedDataMissing as missing:
            run.say(f"Skipped the rest of {name}: {missing} is absent. Pass --shared.")
        print(f"({name} took {time.perf_counter() - started:.0f} s)\n")


if __name__ == "__main__":
    main()
