"""Each column's noisy histogram, and what can be read from it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.federation.federation import Federation
from fedextend.protocol import queries, sensitivity
from fedextend.protocol.schema import Schema
from fedextend.protocol.sensitivity import BINS, EVENT_WEIGHT, LIFE_CUTS, TIME_WEIGHT, UNIT
from fedextend.secure import noise
from fedextend.summary.private.denoising import CLEAR, zoomed

# An interval of a baseline hazard has at least this share of the events.
_FEWEST_EVENTS = 0.06


class Histogram(NamedTuple):
    """The `counts` of :class:`queries.Histograms` over a window, and the deviation of their noise.

    A saved summary holds these, so they are plain numbers.
    """

    counts: list[float]
    window: tuple[float, float]
    deviation: float

    @property
    def shares(self) -> Reals:
        """Of each level or bin, among those with a value."""
        counts = np.maximum(self.counts[:-1], 0) + 1e-9
        return counts / counts.sum()

    @property
    def life_edges(self) -> Reals:
        return np.linspace(*self.window, BINS + 1)[list(LIFE_CUTS)]

    @property
    def life_table(self) -> Reals:
        """Between each two `life_edges`: the events, and the mean number at risk."""
        return np.reshape(self.counts[:-1], (2, -1)) / [[EVENT_WEIGHT], [TIME_WEIGHT]]


def deviation_of(moved: float, rho: float, n_sites: int) -> float:
    """Of the noise on a total that one person can move so far."""
    return noise.part_scale(moved, rho, sensitivity.noisy_parts(n_sites)) * math.sqrt(n_sites)


def windows_of(schema: Schema) -> Reals:
    """The public range of each number. A time to an event runs from its earliest entry."""
    windows = np.array([column.range or (0, 1) for column in schema.columns], float)
    for index, outcome in schema.outcomes.items():
        first = outcome.start.range[0] if outcome.start and outcome.start.range else 0
        windows[index] = first, max((outcome.stop.range or (0, 1))[1], first + 1)
    return windows


def histograms_of(columns: Integers, windows: Reals, cost: queries.Noise) -> queries.Histograms:
    cuts = np.linspace(windows[:, 0], windows[:, 1], BINS + 1, axis=1)
    return queries.Histograms(queries.one_each(columns), cuts, cost)


def fetch_histograms(
    federation: Federation,
    costs: Sequence[queries.Noise],
    total: Callable[[queries.Query], Integers],
) -> list[Histogram]:
    """A round for each cost. A range is often far wider than the data, so a second one zooms in."""
    schema, windows, n_sites = (
        federation.schema,
        windows_of(federation.schema),
        len(federation.roster),
    )
    found: list[Histogram] = []
    for cost in costs:
        for index in np.flatnonzero(schema.levels == 0).tolist() if found else ():
            zoom = _follow_up if schema.is_survival(index) else _held
            windows[index] = zoom(found[index])
        query = histograms_of(np.arange(len(windows)), windows, cost)
        ends = np.cumsum(query.item_sizes(schema, n_sites)).astype(int)
        counts = np.split(total(query) / UNIT, ends[:-1])
        for index in np.flatnonzero(schema.levels).tolist() if found else ():
            counts[index] = (counts[index] + found[index].counts) / 2
        deviation = deviation_of(sensitivity.of_histograms(len(windows)), cost.rho, n_sites) / UNIT
        found = [
            Histogram(bins.tolist(), (low, high), deviation)
            for bins, (low, high) in zip(counts, windows.tolist(), strict=True)
        ]
    return found


def _held(histogram: Histogram) -> Reals:
    return zoomed(np.array(histogram.counts), np.array(histogram.window), histogram.deviation)


def _follow_up(histogram: Histogram) -> Reals:
    """To the end of the last interval in which some are clearly at risk, in six round steps."""
    edges, at_risk = histogram.life_edges, histogram.life_table[1]
    held = np.flatnonzero(at_risk > CLEAR * histogram.deviation / TIME_WEIGHT)
    if not len(held):
        return np.array(histogram.window)
    low, high = edges[held[0]], edges[held[-1] + 1]
    unit = 10.0 ** math.floor(math.log10((high - low) / 6)) / 2
    step = round((high - low) / 6 / unit) * unit
    return math.floor(low / unit) * unit + np.array([0, 6 * step])


def baseline_of(
    schema: Schema, column: int, histogram: Histogram
) -> tuple[queries.Baseline, Reals]:
    """The events over the time at risk, in intervals with events enough; and those events.

    The first and the last interval reach to the ends of the public range.
    """
    edges, (events, at_risk) = histogram.life_edges, histogram.life_table
    doubt = histogram.deviation / EVENT_WEIGHT
    fewest, starts = max(_FEWEST_EVENTS * events.sum(), CLEAR * doubt), [0]
    for place in range(1, len(events)):
        if min(events[starts[-1] : place].sum(), events[place:].sum()) >= fewest:
            starts.append(place)
    times = np.diff(edges) * np.maximum(at_risk, histogram.deviation / TIME_WEIGHT)
    events = np.maximum(np.add.reduceat(events, starts), doubt)
    low, high = windows_of(schema)[column]
    edges = np.r_[min(low, edges[0]), edges[starts[1:]], max(high, edges[-1])]
    hazards = events / np.add.reduceat(times, starts) * np.diff(edges)
    return queries.Baseline(column, tuple(edges.tolist()), tuple(hazards.tolist())), events
