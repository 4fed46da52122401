"""Level and power of the conditional tests on ranks, where both columns have a point mass."""

import itertools
from functools import partial

from benchmarks.common import Run
from benchmarks.conditional import pvalues
from benchmarks.generators import FLOORS, floored_sites

NAMES = ("FedCopula", "S")
# The sites and their rows, and the number of conditioning variables.
CASES = (((3, 1000), 1), ((3, 600), 3), ((15, 150), 2))
EFFECT = 0.15


def main(run: Run) -> None:
    columns = {}
    for name, effect in itertools.product(NAMES, (0.0, EFFECT)):
        draws = [partial(floored_sites, kind, *case, effect) for kind in FLOORS for case in CASES]
        found = pvalues(name, draws, run.repeats(25 if effect else 250)).reshape(len(FLOORS), -1)
        for alpha in (0.05,) if effect else (0.01, 0.05):
            title = f"{name}, {'power' if effect else 'Type I'} at {alpha}"
            columns[title] = (found <= alpha).mean(axis=1).tolist()
    run.table(
        "Floors and ceilings, 750 runs for a Type I error and 75 for a power",
        ["Both columns", *columns],
        zip(FLOORS, *columns.values(), strict=True),
    )
