"""The experiments of the FedIT-CS paper's appendices I.1 to I.4, at alpha 0.05."""

from functools import partial
from typing import Any

import pandas as pd

import fedextend as fx
from benchmarks.common import Run, timed_on_fresh_sites
from benchmarks.independence import half_of_scenario, make_test, rejection_rates

TESTS = ("FUIT", "S", "M", "ML", "M-F", "ML-F", "FedCopula")
# As in the paper.
RUNS = 100
ERRORS = f"Type I / Type II error, {RUNS} runs"


def main(run: Run) -> None:
    for part in (other_noise, more_sites, choice_of_subset, time_against_sites):
        part(run)


def other_noise(run: Run) -> None:
    rows = [
        [noise, n, *_errors(run, TESTS, "covariance", n, noise=noise)]
        for noise in ("laplace", "uniform")
        for n in (100, 200, 400)[: 1 if run.quick else None]
    ]
    run.table(f"I.1, covariance scenario. {ERRORS}", ["Noise", "n₁", *TESTS], rows)


def more_sites(run: Run) -> None:
    rows = [
        [scenario, count, *_errors(run, TESTS, scenario, 200, n_sites=count)]
        for scenario in ("linear", "nonlinear")
        for count in range(2, 3 if run.quick else 7)
    ]
    run.table(f"I.2, 200 rows a site. {ERRORS}", ["Scenario", "Sites", *TESTS], rows)


def choice_of_subset(run: Run) -> None:
    names = ("M", "MB")
    errors = _errors(run, names, "covariance", 150)
    run.table(f"I.3, covariance scenario. {ERRORS}", ["n₁", *names], [[150, *errors]])
    _time(run, "I.3", names, (2, 4, 8, 16))


def time_against_sites(run: Run) -> None:
    _time(run, "I.4", ("FUIT", "S", "ML", "FedCopula"), (2, 4, 8, 16, 32, 64))


def _errors(run: Run, names: tuple[str, ...], scenario: str, n: int, **settings: Any) -> list[str]:
    def rates(dependent: bool) -> list[float]:
        half = partial(half_of_scenario, scenario, n, dependent=dependent, **settings)
        return rejection_rates(names, partial(half, 0), run.repeats(RUNS, 2), partial(half, 1))

    pairs = zip(rates(False), rates(True), strict=True)
    return [f"{level:.2f} / {1 - power:.2f}" for level, power in pairs]


def _time(run: Run, title: str, names: tuple[str, ...], counts: tuple[int, ...]) -> None:
    def milliseconds(name: str, sites: list[pd.DataFrame]) -> float | str:
        try:
            return 1000 * timed_on_fresh_sites(sites, partial(one_test, name), 3)[1]
        except fx.LimitError:
            return "refused"

    def one_test(name: str, federation: Any) -> object:
        return make_test(name, federation, run.seed).test("x", "y")

    rows = []
    for count in counts[: 1 if run.quick else None]:
        sites = fx.datasets.scenario("linear", 200, n_sites=count, rng=run.seed)
        rows.append([count, *(milliseconds(name, sites) for name in names)])
    run.table(f"{title}, one test on 200 rows a site, in milliseconds", ["Sites", *names], rows)
