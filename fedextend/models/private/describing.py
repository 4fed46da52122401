"""The lines of the table of patients, from noisy histograms and one round of noisy totals."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fedextend.arrays import Reals
from fedextend.federation.federation import Federation
from fedextend.protocol import queries, sensitivity
from fedextend.protocol.queries.groups import QUARTILES
from fedextend.protocol.sensitivity import BINS, POWER_WEIGHTS, TWO_PARTS, UNIT
from fedextend.summary.private.allotment import Allotment
from fedextend.summary.private.denoising import CLEAR, centre_and_scale
from fedextend.summary.private.margins import Histogram, deviation_of, fetch_histograms, windows_of

# The shares of the cost.
_HISTOGRAMS, _GROUPS = (0.08, 0.12), 0.8
# A window leaves out the tails that the noise hides, so it is widened by this share at each end.
_TAILS = 0.05

Line = dict[str, Any]


def private_lines(
    federation: Federation, columns: list[int], by: int | None, groups: dict[int, Any]
) -> Iterator[Line]:
    schema, allotment = federation.schema, Allotment(federation)
    allotment.announce("This table")
    histograms = fetch_histograms(federation, [*map(allotment.cost, _HISTOGRAMS)], allotment.total)
    windows, ranges = np.array([each.window for each in histograms]), windows_of(schema)
    windows = (windows + _TAILS * np.diff(windows) * [-1, 1]).clip(ranges[:, :1], ranges[:, 1:])
    cost, n_sites = allotment.cost(_GROUPS), len(federation.roster)
    query = queries.Groups(queries.one_each(columns), by, tuple(groups), cost, windows[columns])
    ends = np.cumsum(query.item_sizes(schema, n_sites)).astype(int)
    totals = np.split(allotment.total(query) / UNIT, ends[:-1])
    noise = deviation_of(sensitivity.of_histograms(len(columns)), cost.rho, n_sites) / UNIT
    counted = "Weights leave no counts" if schema.is_weighted else "Counts are of people"
    federation.notes.say(
        f"{counted}. All figures have privacy noise: about {noise:.0f} people either way in each "
        f"cell, so fewer than {CLEAR * noise:.0f} missing values do not show. {allotment.left()}"
    )
    for column, total in zip(columns, totals, strict=True):
        is_time = schema.is_survival(column)
        levels = ("no event", "event") if is_time else schema.columns[column].levels
        total = total.reshape(len(groups), -1) / (TWO_PARTS if is_time else 1)
        gaps, counts, powers = np.hsplit(total, [1, 1 + len(levels)])
        missing = np.where(gaps[:, 0] > CLEAR * noise, np.rint(gaps[:, 0]), np.nan)
        common = [
            {"variable": schema.names[column], "group": group, "missing": lacking}
            for group, lacking in zip(groups.values(), missing, strict=True)
        ]
        lines = []
        for line, sums in zip(common, powers, strict=True) if powers.size else ():
            shape = None if is_time else histograms[column]
            lines.append(line | _of_number(sums / POWER_WEIGHTS, noise, windows[column], shape))
        for code, level in enumerate(levels):
            for line, cells in zip(common, counts.clip(0), strict=True):
                figures = {"n": round(cells[code]), "share": cells[code] / max(cells.sum(), 1)}
                is_seen = cells.sum() > CLEAR * noise * np.sqrt(len(levels))
                lines.append(line | {"level": level} | (figures if is_seen else {}))
        absent = {"n": np.nan, "missing": np.nan} if schema.is_weighted else {}
        yield from (line | absent for line in lines)


def _of_number(sums: Reals, noise: float, window: Reals, histogram: Histogram | None) -> Line:
    """The quartiles are those of all groups together, moved to the group's mean and spread."""
    people, first, second = sums
    if people < 2 * CLEAR * noise / POWER_WEIGHTS[0]:
        return {}
    place, half = first / people, (window[1] - window[0]) / 2
    variance = (second / people + 1) / 2 - place**2
    line = {"n": round(people), "mean": window.mean() + half * np.clip(place, -1, 1)}
    if variance > noise / people:
        line["sd"] = half * np.sqrt(variance)
    if histogram and "sd" in line:
        counts, ends = np.array(histogram.counts), np.array(histogram.window)
        centre, scale = centre_and_scale(counts, ends, histogram.deviation)
        below = np.maximum.accumulate(np.cumsum([counts[BINS], *counts[:BINS]]))
        points = np.interp(
            np.multiply(QUARTILES, counts[:-1].sum()),
            below,
            np.linspace(ends[0], ends[1], BINS + 1),
        )
        quartiles = (line["mean"] + line["sd"] * (points - centre) / scale).clip(*window)
        line |= zip(("q1", "median", "q3"), quartiles, strict=True)
    return line
