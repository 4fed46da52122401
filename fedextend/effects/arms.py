"""What each level of an exposure saw: its risk, mean or rate, and its survival curve."""

import math
from collections.abc import Sequence

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Integers, Reals
from fedextend.effects.parts import Arm, CurvePoint
from fedextend.models.design import Design
from fedextend.models.fitting import Fit
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed

# A grid is as fine as the sites that hold this share of the rows allow.
_SHARE_OF_ROWS = 0.9
# For so many, it does with the sites that hold half.
_FEWEST_INTERVALS = 4
_EVENTS_PER_CELL = 3
# How far a grid reaches past the mean time, in standard deviations.
_REACH = 2.5


def life_tables(fit: Fit) -> list[queries.LifeTable]:
    """The query for the survival curves, if the outcome is a time to an event."""
    design = fit.design
    if not design.federation.schema.is_survival(design.model.outcome):
        return []
    return [design.query(queries.LifeTable, fit.coefficients, **_grid(design))]


def read(
    design: Design,
    totals: Reals,
    population: float,
    asked: Sequence[queries.LifeTable],
    answers: Sequence[Integers],
) -> tuple[Arm, ...]:
    """The reference comes first."""
    terms, people = design.terms[: design.exposed], design.margins.of[1].people
    levels = [terms[0].reference, *(term.level for term in terms)]
    sizes = [int(people[term.code]) for term in terms]
    # The reference also holds the levels that are too rare for a term.
    sizes.insert(0, int(people.sum()) - sum(sizes))
    mass, observed, expected = totals.T
    curves = _curves(design, asked[0], answers[0]) if asked else [()] * len(levels)
    adjusted = [None if design.family.has_baseline else float(e / population) for e in expected]
    crude = (observed / mass).tolist()
    return tuple(map(Arm, levels, sizes, crude, adjusted, curves))


def _grid(design: Design) -> dict[str, int]:
    margins, arms = design.margins, design.exposed + 1
    most = margins.events / arms / max(_EVENTS_PER_CELL, design.federation.policies.smallest_cell)
    capacities = design.federation.policies.capacities
    rows = np.array([site.rows for site in capacities], float)
    people = rows * min(margins.people / max(rows.sum(), 1), 1)
    cells = np.maximum(people, 1) * [site.max_cells_per_row or np.inf for site in capacities]
    shares = [1 - _SHARE_OF_ROWS, 0.5]
    by_most, by_half = np.quantile(cells, shares, weights=rows + 1, method="inverted_cdf")
    allowed = max(by_most, min(by_half, _FEWEST_INTERVALS * arms))
    most = int(np.clip(min(most, allowed / arms), 1, queries.MOST_INTERVALS))
    mean, spread = margins.of[0].moments()
    reach = float(np.clip(mean + _REACH * spread, 1e-27, 1e29))
    power = math.floor(math.log10(reach / most))
    # The nearest round width. A grid that then ends a little early loses only the thin tail.
    widths = [(1, power), (2, power), (5, power), (1, power + 1)]
    digit, power = min(widths, key=lambda w: abs(math.log(w[0] * 10.0 ** w[1] * most / reach)))
    intervals = min(math.ceil(reach / (digit * 10.0**power)), most)
    return {"digit": digit, "power": power, "intervals": intervals}


def _curves(
    design: Design, query: queries.LifeTable, answer: Integers
) -> list[tuple[CurvePoint, ...]]:
    """By the life-table method: survival is Π (1 - events / people at risk) over the intervals.

    No point rests on a count that the policies call small.
    """
    least, found = max(design.federation.policies.smallest_cell, 1), []
    for table in answer[1:].reshape(query.n_arms, -1, 4):
        weight, at_risk = from_fixed(table[:, 2:]).T
        risks = weight / np.maximum(at_risk, np.maximum(weight, 1e-12))
        points, events = [], 0
        steps = zip(query.edges[1:], np.cumprod(1 - risks), table[:, :2].tolist(), strict=True)
        for time, survival, (ended, followed) in steps:
            events += ended
            if followed >= least and not 0 < events < least:
                points.append(CurvePoint(float(time), float(survival), followed, events))
                events = 0
        found.append(tuple(points))
    shown = int(answer[0])
    if shown < design.margins.people:
        text = (
            f"The survival curves rest on {shown:,} of the {design.margins.people:,} people. The "
            "other sites are too small for that grid, under their rule max_cells_per_row. So the "
            "curves can disagree with the hazard ratio, which rests on them all."
        )
        design.federation.notes.add(catalogue.PARTIAL_CURVES.of(design.outcome, text))
    return found
