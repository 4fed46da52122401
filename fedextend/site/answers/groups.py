"""Each column's figures by group, at a site."""

from fractions import Fraction

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import wide
from fedextend.protocol.queries.groups import QUARTILES, shape_of
from fedextend.site.answers.registry import answers
from fedextend.site.compute.moments import centred
from fedextend.site.gate import rounding
from fedextend.site.gate.group_rules import no_small_groups
from fedextend.site.gate.query_rules import ON_COLUMNS
from fedextend.site.gate.seat import Seat
from fedextend.site.table.hiding import hiding_the_few, with_gaps_hidden
from fedextend.site.table.sample import Sample


@answers(queries.Groups, "summary", *ON_COLUMNS, no_small_groups)
def groups(sample: Sample, query: queries.Groups, seat: Seat) -> Integers:
    codes = np.zeros(sample.rows) if query.by is None else sample.values(query.by)
    codes = with_gaps_hidden(sample, codes)
    counted = hiding_the_few(sample, np.isin(codes, query.levels), codes)
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights
    found: list[int] = []
    for column in query.columns[:, 0].tolist():
        n_levels, n_figures = shape_of(sample.schema, column)
        numbers = levels = rounding.values_or_none(sample, column, seat)
        if sample.schema.is_survival(column):
            _, numbers, levels = sample.follow_up(column)
        numbers = with_gaps_hidden(sample, numbers)
        for group in query.levels:
            members = counted & (codes == group)
            known = members & ~np.isnan(numbers)
            at_levels = [known & (levels == level) for level in range(n_levels)]
            found.append(int(members.sum() - known.sum()))
            for rows in (known, *at_levels):
                found += [int(rows.sum()), sample.size(rows)]
            found += wide(rounding.model_total(weights[rows]) for rows in at_levels)
            if n_figures:
                window = _window(sample, known, seat)
                found += wide(_figures(numbers[known], weights[known], window))
    return np.array(found, np.int64)


def _window(sample: Sample, known: Flags, seat: Seat) -> int:
    """How many values each quartile is the mean of: those of at least three people."""
    rows, people = int(known.sum()), max(sample.size(known), 1)
    return max(-(-max(seat.policy.min_cell, 3) * rows // people), rows // 40)


def _figures(values: Reals, weights: Reals, window: int) -> list[Fraction]:
    """Σw, Σwx, Σwx² and Σw(x − x̄)²; then, if there are values enough, Σw and Σw (quartile − x̄)."""
    if not len(values):
        return [Fraction(0)] * (5 + len(QUARTILES))
    deviations, origin, unit = centred(values)
    shift, mass = np.average(deviations, weights=weights), Fraction(float(weights.sum()))
    deviations, scale = deviations - shift, Fraction(unit)
    mean, within = (
        origin + Fraction(shift) * scale,
        Fraction(float(weights @ deviations**2)) * scale**2,
    )
    sums = [mass, mass * mean, within + mass * mean**2, rounding.leading_bits(within)]
    # The two extremes, which may be typos, are in no quartile.
    if len(values) < len(QUARTILES) * window + 2:
        return sums + [Fraction(0)] * (1 + len(QUARTILES))
    order = np.argsort(deviations)
    middles = np.searchsorted(np.cumsum(weights[order]), np.multiply(QUARTILES, weights.sum()))
    starts = (middles - window // 2).clip(1, len(values) - 1 - window)
    quartiles = deviations[order][starts[:, None] + np.arange(window)].mean(axis=1)
    return [*sums, mass, *(mass * rounding.leading_bits(Fraction(q) * scale) for q in quartiles)]
