"""Each arm's risk of an event over time: the grid that is asked for, and the points shown."""

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Integers, Reals
from fedextend.effects.parts import CurvePoint
from fedextend.models.design import Design
from fedextend.models.fitting import Fit
from fedextend.models.terms import FEW_ROWS
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.protocol.queries import ROUND_TIMES
from fedextend.stats.incidence import aalen_johansen

# A grid is as fine as the sites that hold this share of the rows allow.
_SHARE_OF_ROWS = 0.9
# For so many, it does with the sites that hold half.
_FEWEST_INTERVALS = 2
# A plan's study_rows hides the sites' limit on cells. This is within that of the presets.
_CELLS_PER_PERSON = 0.3
_EVENTS_PER_CELL = 2
# A curve through fewer people is noise.
_FEWEST_AT_RISK = 5
# Open sites cut each interval between round times into so many.
_CUTS = 3
# In months and in days. A coarse grid moves a time to it that is so near, on the log scale.
_A_YEAR, _NEAR_A_YEAR = (12, 365), 0.35


def life_tables_of(fit: Fit) -> list[queries.LifeTable]:
    """The query for the curves, if the outcome is a time to an event."""
    design = fit.design
    if not design.margins.follow_up:
        return []
    middle, late = design.margins.follow_up.middle, design.margins.follow_up.late
    is_open = design.federation.policies.are_open
    ends = _fine_grid(middle, late) if is_open else _coarse_grid(middle, late, _intervals(design))
    return [design.query(queries.LifeTable, fit.coefficients, ends=tuple(ends.tolist()))]


def _fine_grid(middle: float, late: float) -> Reals:
    """From well before most events until well after most follow-up."""
    first, last = np.searchsorted(ROUND_TIMES, [max(middle / 20, late / 1000), late * 10])
    edges = np.append(0, ROUND_TIMES[first : last + 1])
    return np.linspace(edges[:-1], edges[1:], _CUTS + 1)[1:].T.ravel()


def _coarse_grid(middle: float, late: float, intervals: int) -> Reals:
    """Half of its intervals until a late time lie before the median event. A fifth come later."""
    later = intervals // 5
    bend = min(np.log2(late / middle), intervals, 3) or 0.1
    shares = np.linspace(0, 1, intervals - later + 1)[1:] ** bend
    times = late * np.append(shares, 1.25 ** np.arange(1, later + 1))
    ends = np.unique(ROUND_TIMES[np.searchsorted(ROUND_TIMES[1:], times, "right")])
    for year in _A_YEAR:
        distances = np.abs(np.log(ends / year))
        if distances.min() < _NEAR_A_YEAR:
            ends[distances.argmin()] = year
    return ends


def _intervals(design: Design) -> int:
    """As many as the events can fill, and as the sites' rules allow."""
    margins, arms = design.margins, design.exposed + 1
    capacities = design.federation.policies.capacities
    rows = np.array([site.rows for site in capacities], float)
    # Sites round their rows down by up to a quarter, and not all by as much.
    people = rows * min(margins.people / max(rows.sum(), 1), 1)
    cells = np.maximum(people, 1) * [site.max_cells_per_row or np.inf for site in capacities]
    shares = [1 - _SHARE_OF_ROWS, 0.5]
    by_most, by_half = np.quantile(cells, shares, weights=rows + 1, method="inverted_cdf")
    allowed = max(by_most, min(by_half, _FEWEST_INTERVALS * arms))
    useful = min(margins.events / _EVENTS_PER_CELL, margins.people * _CELLS_PER_PERSON)
    return int(np.clip(min(allowed, useful) / arms, 1, queries.MOST_INTERVALS))


def read(
    design: Design, query: queries.LifeTable, answer: Integers, sizes: list[int]
) -> list[tuple[CurvePoint, ...]]:
    """For each arm, at the same times. An arm of a few people has none, and cuts no other short."""
    _note_absent_sites(design, int(answer[0]))
    scatters, cells = np.split(answer[1:], [2 * query.n_arms])
    counts, weights = cells.reshape(2, query.n_arms, 3, -1)
    is_drawn = np.array(sizes) >= min(FEW_ROWS, sorted(sizes)[-2])
    ends = np.array(query.ends)
    shown = _shown(ends, counts[is_drawn], design.federation.policies.smallest_cell)
    curves: list[tuple[CurvePoint, ...]] = [()] * query.n_arms
    for arm in np.flatnonzero(is_drawn):
        squares, expected = from_fixed(scatters).reshape(-1, 2)[arm]
        design_effect = squares / expected if squares and not design.rows_are_alike else 1.0
        events, competing, at_risk = from_fixed(weights[arm])
        survival, *of_risk = np.array(aalen_johansen(events, competing, at_risk, design_effect))[
            :, shown
        ].tolist()
        ended = np.diff(np.cumsum(counts[arm, 0])[shown], prepend=0).tolist()
        followed = counts[arm, 2, shown].tolist()
        points = map(CurvePoint, ends[shown].tolist(), survival, followed, ended, *of_risk)
        curves[arm] = tuple(points)
    return curves


def _shown(ends: Reals, counts: Integers, smallest_cell: int) -> list[int]:
    """The round times at which every arm is followed, and no point rests on a small count."""
    is_followed = counts[:, 2].min(axis=0) >= max(_FEWEST_AT_RISK, smallest_cell)
    totals, shown = np.cumsum(counts[:, :2], axis=2), list[int]()
    for place in np.flatnonzero(is_followed & np.isin(ends, ROUND_TIMES)).tolist():
        new = totals[..., place] - (totals[..., shown[-1]] if shown else 0)
        if not ((new > 0) & (new < smallest_cell)).any():
            shown.append(place)
    return shown


def _note_absent_sites(design: Design, shown: int) -> None:
    if shown < design.rows:
        text = (
            f"The survival curves rest on {shown:,} of the {design.rows:,} rows. The other sites "
            "are too small for that grid, under their rule max_cells_per_row. So the curves can "
            "disagree with the hazard ratio, which rests on them all."
        )
        design.federation.notes.add(catalogue.PARTIAL_CURVES.of(design.outcome, text))
