"""The shape of each column of numbers: what the summary needs to choose its scale."""

from fractions import Fraction

import numpy as np
from scipy.special import ndtr

from fedextend.arrays import Integers, Reals, where_true
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed, to_wide
from fedextend.protocol.queries.moments import SHAPE_SCORES
from fedextend.site.answers.registry import answers
from fedextend.site.compute.moments import centred
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample

_PERCENTILES = ndtr(SHAPE_SCORES)
# Ties can close a step between two percentiles. It then counts as this share of their span.
_LEAST_STEP = 1e-3


@answers(queries.Shapes, "summary", *ON_COLUMNS)
def shapes(sample: Sample, query: queries.Shapes, seat: Seat) -> Integers:
    found = []
    for column in query.columns[:, 0].tolist():
        values, window = rounding.values_for_shape(sample, column, seat)
        others = np.sort(where_true(values, values != 0))
        zeros, figures = len(values) - len(others), _figures(others, window)
        rows = len(others) - len(others) % window
        found += [zeros - zeros % window, rows, rows * bool(figures.any())]
        found += [*to_fixed(rows * rounding.rough_shape(figures)).tolist(), *_squares(others)]
    return np.array(found, np.int64)


def _figures(ordered: Reals, window: int) -> Reals:
    """Each percentile is the mean of so many values. The two extremes, maybe typos, are in none."""
    count, places = len(ordered), np.arange(len(_PERCENTILES))
    if count < len(places) * window + 2:
        return np.zeros(len(places))
    starts = np.rint(_PERCENTILES * count - window / 2).astype(int)
    starts = starts.clip(1 + places * window, count - 1 - (len(places) - places) * window)
    # Halves, so that no difference overflows.
    halves = np.array([(ordered[start : start + window] / (2 * window)).sum() for start in starts])
    least = _LEAST_STEP * (halves[-1] - halves[0])
    if not least > 0:
        return np.zeros(len(places))
    down, middle, up = np.log(np.maximum(np.diff(halves), least))
    span = np.logaddexp.reduce([down, middle, up])
    level = np.arcsinh(halves[0] / np.exp(span))
    return np.array([span + np.log(2), down - middle, up - middle, level])


def _squares(values: Reals) -> list[int]:
    deviations, _, unit = centred(values)
    squares = Fraction(float(deviations @ deviations)) * Fraction(unit) ** 2
    return to_wide(rounding.leading_bits(squares))
