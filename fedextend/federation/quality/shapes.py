"""Columns that are very skewed, or whose spread lies in a few rows, as the sums show them.

A column has extreme values if its standard deviation is over half the span from its 6th to its 94th
percentile, which no values within that span could reach. With heavy ties, as in a short score, it
must be over the whole span.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Integers
from fedextend.caveats import Caveat
from fedextend.federation.federation import Federation
from fedextend.federation.rounds import Task, alone, in_batches
from fedextend.federation.spreads import wide_root
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed, from_wide
from fedextend.protocol.queries.moments import SHAPE_HEAD, SHAPE_SCORES

_SCORE_SPAN = SHAPE_SCORES[-1] - SHAPE_SCORES[0]
# How much longer a tail is than the middle. A lognormal with a skewness of 3 has this ratio.
_VERY_SKEWED = 2.1
# Percentiles that are this even once logged need no shift first.
_EVEN = 1.6
_TIED = 500
# Of the deviation over the span of the percentiles. A lognormal with a sigma of 2 has about 2.
_BEYOND_SKEW = 5
_MANY_ZEROS = 0.02
# Of the span of the percentiles. A normal column's steps are a third each.
_CLOSED_STEP = 0.02


class Bend(NamedTuple):
    """asinh((x - origin) / unit): the logarithm far from `origin`, and straight through it."""

    origin: float
    unit: float

    def of(self, value: float) -> float:
        return math.asinh((value - self.origin) / self.unit)


class Shape(NamedTuple):
    """`percentiles` and `deviation` are within sites, and of the values that are not zero."""

    rows: int
    share_of_zeros: float
    percentiles: tuple[float, ...]
    deviation: float

    @property
    def tails(self) -> tuple[float, float]:
        """The lower and the upper, each over the middle. A normal column has 1 and 1."""
        return _tails(self.percentiles)

    @property
    def is_skewed(self) -> bool:
        """With a margin for chance. Ties that close the middle step are no skew."""
        return _TIED > max(self.tails) > _VERY_SKEWED * math.exp(3 / math.sqrt(self.rows))

    @property
    def rests_on_few_rows(self) -> bool:
        """Whether the spread is more than values between the outer percentiles could have.

        Where ties close a step, as in a short score, the next value may lie a whole span away.
        """
        halves = np.diff(np.divide(self.percentiles, 2))
        most = halves.sum() * (2 if halves.min() < _CLOSED_STEP * halves.sum() else 1)
        return bool(self.deviation > most * math.exp(2 / math.sqrt(self.rows)))

    @property
    def outruns_its_tail(self) -> bool:
        """Whether it rests on few rows, and more so than its skew explains."""
        span = self.percentiles[-1] - self.percentiles[0]
        return self.rests_on_few_rows and (
            not self.is_skewed or self.deviation > _BEYOND_SKEW * span
        )

    def bend(self, about_zero: bool) -> Bend:
        """A logarithm if that evens the tails, or else Johnson's (Slifker and Shapiro, 1980)."""
        low, second, third, high = self.percentiles
        down, up = self.tails
        if low > 0 or high < 0:
            sizes = sorted(map(abs, self.percentiles))
            if about_zero or max(_tails(np.log(sizes))) < _EVEN:
                # Zeros belong just below the other values, and not far out on their own.
                many = self.share_of_zeros > _MANY_ZEROS
                return Bend(0.0, sizes[0] if many else sizes[0] * (sizes[0] / sizes[2]))
        if about_zero:
            return Bend(0.0, (third - second) / 4)
        down, up = max(down, 1 / up), max(up, 1 / down)
        middle, excess = third - second, down + up - 2
        origin = second + middle / 2 + middle * (down - up) / (2 * excess)
        unit = 2 * middle * math.sqrt(max(down * up - 1, 0) / (excess + 4)) / excess
        return Bend(origin, max(unit, min(abs(low - origin), abs(high - origin)) / 2, middle / 1e4))

    def centre_and_scale(self, bend: Bend) -> tuple[float, float]:
        """Roughly, of the bent column. The summary's own sums then centre it exactly."""
        bent, zeros = [bend.of(value) for value in self.percentiles], self.share_of_zeros
        centre, scale = (bent[1] + bent[2]) / 2, (bent[-1] - bent[0]) / _SCORE_SPAN
        apart = bend.of(0) - centre
        variance = (1 - zeros) * (scale**2 + zeros * apart**2)
        return centre + zeros * apart, math.sqrt(variance) or 1.0

    def usual_range(self) -> list[float]:
        """About five standard deviations each way, more along a long tail, and with any zeros."""
        low, second, third, high = self.percentiles
        down, up = (max(tail, 1) for tail in self.tails)
        start = low - max(3 * down * (second - low), high - low)
        end = high + max(3 * up * (high - third), high - low)
        if self.share_of_zeros:
            start, end = min(start, 0), max(end, 0)
        step = 10.0 ** math.floor(math.log10((end - start) / 5))
        ends = math.floor(max(start, 0) / step if low > 0 else start / step), math.ceil(end / step)
        return [float(f"{multiple * step:.12g}") for multiple in ends]


def _tails(percentiles: Iterable[float]) -> tuple[float, float]:
    low, second, third, high = percentiles
    middle = third - second
    return ((second - low) / middle, (high - third) / middle) if middle > 0 else (1.0, 1.0)


def shapes_of(federation: Federation, columns: Iterable[int]) -> dict[int, Shape]:
    return alone(fetch_shapes(federation, columns))


def fetch_shapes(federation: Federation, columns: Iterable[int]) -> Task[dict[int, Shape]]:
    """Of the continuous ones, as far as the sites can tell. Each column is asked for once."""
    schema = federation.schema
    numeric = [
        c for c in columns if schema.columns[c].kind == "continuous" and not schema.is_survival(c)
    ]
    if not (numeric and federation.policies.offer("summary")):
        return {}
    known: dict[int, Shape | None] = federation.memory.remember("shapes", dict)
    wanted = [column for column in numeric if column not in known]
    if wanted:
        totals = yield from in_batches(federation, queries.Shapes(queries.one_each(wanted)))
        answers = np.concatenate(totals).reshape(len(wanted), -1)
        known.update(zip(wanted, map(_shape_from, answers), strict=True))
    federation.traffic.record([part.name for part in queries.Shapes.parts])
    return {column: shape for column in numeric if (shape := known[column])}


def _shape_from(answer: Integers) -> Shape | None:
    zeros, others, rows = answer[:SHAPE_HEAD].tolist()
    if not rows:
        return None
    figures, squares = np.split(answer[SHAPE_HEAD:], [len(SHAPE_SCORES)])
    span, down, up, level = from_fixed(figures) / rows
    places = np.cumsum([0, np.exp(down), 1, np.exp(up)])
    in_spans = np.sinh(level) + places / places[-1]
    percentiles = tuple(place * math.exp(min(span, 700)) for place in in_spans.tolist())
    if not np.isfinite(percentiles).all():
        return None
    return Shape(
        rows, zeros / (zeros + others), percentiles, wide_root(from_wide(squares) / others)
    )


def about_extremes(names: list[str], shapes: Mapping[int, Shape]) -> Iterator[Caveat]:
    """For long tails. Values that look like typos have stopped the fit before."""
    for column, shape in shapes.items():
        if not shape.rests_on_few_rows:
            continue
        name = names[column]
        text = (
            f"A few rows hold most of the spread of column {name!r}, and they alone can make or "
            "hide an edge or an effect. Compare with a test on ranks, or with its logarithm."
        )
        yield catalogue.EXTREME_VALUES.of(name, text)
