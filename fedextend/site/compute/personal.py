"""What a private answer reads of a person. Nothing here depends on another person's rows."""

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.protocol import queries, sensitivity
from fedextend.protocol.sensitivity import BINS, EVENT_WEIGHT, LIFE_CUTS, TIME_WEIGHT, UNIT
from fedextend.site.compute import clipping
from fedextend.site.table.sample import Sample


def sampling_weights(sample: Sample) -> Reals:
    """Over the top of their public range, and so at most 1."""
    column = sample.schema.roles.weights
    if sample.weights is None or not (column and column.range):
        return np.ones(sample.rows)
    return (sample.weights / column.range[1]).clip(0, 1)


def row_shares(sample: Sample, among: Flags | None = None) -> Reals:
    """Those of one person add up to 1, over the flagged rows."""
    counted = np.ones(sample.rows) if among is None else among.astype(float)
    if sample.clusters is None:
        return counted
    return counted / np.maximum(np.bincount(sample.clusters, counted), 1)[sample.clusters]


def row_weights(sample: Sample) -> Reals:
    """Those of one person add up to at most 1."""
    return sampling_weights(sample) * row_shares(sample)


def life_cells(
    sample: Sample, outcome: int, edges: Reals, competing: bool = False
) -> tuple[Reals, Reals]:
    """As [row, interval]: 1 for its event, or a `competing` one; and its share at risk.

    They are NaN where the outcome is missing. An event at the first edge is in the first interval.
    """
    start, stop, event = sample.follow_up(outcome)
    if competing:
        timed = sample.schema.outcomes[outcome]
        event = np.isin(sample.levels_in(timed.event), timed.competing) + 0 * event
    low, high, stop = edges[:-1], edges[1:], stop[:, None]
    entry = low if start is None else np.maximum(start[:, None], low)
    ends_here = (stop <= high) & ((stop > low) | ((stop == low) & (low == edges[0])))
    return ends_here * event[:, None], (np.minimum(stop, high) - entry).clip(0) / (high - low)


def residuals(sample: Sample, baseline: queries.Baseline) -> Reals:
    """A row's event, less what a public hazard expects of its follow-up."""
    events, times = life_cells(sample, baseline.column, np.array(baseline.edges))
    # The summary takes the mean of a person's rows, and it is their sum that has mean zero.
    return (events - times * baseline.hazards).sum(axis=1) / row_shares(sample)


def histogram(sample: Sample, column: int, cuts: Reals) -> Integers:
    """In units, of which one person adds a length of at most `UNIT`."""
    if sample.schema.is_survival(column):
        events, times = life_cells(sample, column, cuts[list(LIFE_CUTS)])
        gaps = np.isnan(times[:, 0]) * row_shares(sample)
        cells = np.column_stack([EVENT_WEIGHT * events, TIME_WEIGHT * times, gaps])
        return clipping.totals(cells * sampling_weights(sample)[:, None], UNIT**2, sample.clusters)
    places = values = sample.values(column)
    bins = int(sample.schema.levels[column]) or BINS + 2
    if not sample.is_categorical(column):
        inside = np.searchsorted(cuts[1:-1], values)
        places = np.select([values < cuts[0], values > cuts[-1]], [BINS, BINS + 1], inside)
    return _tally(np.where(np.isnan(values), bins, places), row_weights(sample), bins + 1)


def by_group(sample: Sample, query: queries.Groups, column: int, window: Reals) -> Integers:
    """For each group, the private answer of :class:`queries.Groups`, bounded as a histogram is."""
    codes = np.zeros(sample.rows) if query.by is None else sample.values(query.by)
    in_group = codes[:, None] == query.levels
    group, weights = in_group.argmax(axis=1), row_weights(sample) * in_group.any(axis=1)
    n_levels, n_figures = queries.shape_of(sample.schema, column)
    if sample.schema.is_survival(column):
        _, numbers, levels = sample.follow_up(column)
        weights = weights * sensitivity.TWO_PARTS
    else:
        numbers = levels = sample.values(column)
    known, n_groups = ~np.isnan(numbers), len(query.levels)
    found = [_tally(group, weights * ~known, n_groups)]
    found += [_tally(group, weights * (levels == level), n_groups) for level in range(n_levels)]
    if n_figures:
        place = np.nan_to_num(2 * (numbers - window[0]) / (window[1] - window[0]) - 1).clip(-1, 1)
        powers = 1.0, place, 2 * place**2 - 1
        found += [
            _tally(group, weights * known * weight * power, n_groups)
            for weight, power in zip(sensitivity.POWER_WEIGHTS, powers, strict=True)
        ]
    return np.transpose(found).ravel()


def _tally(cells: Reals | Integers, amounts: Reals, n_cells: int) -> Integers:
    """Each amount is first rounded towards zero, to whole units, so the sums are exact."""
    return np.bincount(cells.astype(int), np.trunc(UNIT * amounts), n_cells).astype(np.int64)
