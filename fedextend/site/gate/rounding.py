"""All that a site rounds or blanks, so that an answer tells no more than its use needs.

Under any policy but the open one, a site rounds its shares, since the fraction of a total could
tell them apart: log-likelihoods to 1/2, the statistics of stratified tests and FedCopula to 1/64,
vote weights to five bits, and its scatter about its own mean to about 1/16 of one row's worth. The
other statistics are not rounded so.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from fedextend.arrays import Indices, Integers, Reals, upper_triangle, where_true
from fedextend.protocol.fixed_point import to_fixed
from fedextend.site.compute.moments import centred
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.seat import Seat
from fedextend.site.quality.cells import Cells
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.sample import Sample

# A site's share of a test statistic is rounded to this.
STATISTIC_STEP = 2.0**-6
LIKELIHOOD_STEP = 0.5
# Under a policy, a weight keeps this many leading bits.
_WEIGHT_BITS = 5
# How a site's sum of squares splits about its own mean is kept to about 1/16 of one row's worth.
_SPLIT_BITS = 4
# A site's own mean and spread only set the scale, so they are kept to this many bits.
_SCALE_BITS = 8
# Products about its own means are rounded to between 1/64 and 1/16 of one row's worth.
_WITHIN_BITS = 4
# A model's sums keep about this many bits of one row's worth, and so a fit keeps six digits.
_MODEL_BITS = 22
# Of the logs of a column's steps between percentiles, and of its level.
_SHAPE_STEPS = 2.0 ** np.array([-5, -5, -5, -10])
# No grade or flag rests on fewer rows than this.
FEWEST_GRADED_ROWS = 10
_SHARE_GRADES = (6, 4, 2, 1)


def coarse(shares: ArrayLike, seat: Seat, step: float = STATISTIC_STEP) -> Integers:
    """In fixed point, and rounded under a policy: a total's fraction could tell the shares."""
    return to_fixed(shares if seat.policy.is_open else np.rint(np.divide(shares, step)) * step)


def vote_weight(weight: float, seat: Seat) -> int:
    return int(coarse(weight, seat, 2.0 ** max(math.frexp(weight)[1] - _WEIGHT_BITS, -32)))


def blurred(present: Integers, rows: int, seat: Seat) -> Integers:
    """In the clear, fewer than `min_cell` rows with a value, or without one, count as that many."""
    least = min(seat.smallest_cell, rows // 2)
    return np.where((present > 0) & (present < rows), present.clip(least, rows - least), present)


def overlaps(sample: Sample, items: Indices, seat: Seat) -> Integers:
    """Fewer rows than the policy lets an answer rest on count as none."""
    enough = sample.sizes(items) >= seat.policy.fewest_rows
    return sample.complete_rows(items) * enough


def values_or_none(sample: Sample, column: int, seat: Seat) -> Reals:
    """A column with fewer values than an answer may rest on is one that the site lacks."""
    values = sample.finite_values(column)
    fewest = min(seat.policy.fewest_rows, sample.size())
    if fewest and sample.size(~np.isnan(values)) < fewest:
        return np.full(len(values), np.nan)
    return values


def split_sums(values: Reals, seat: Seat) -> tuple[Fraction, Fraction, Fraction]:
    """Σx, then Σx² in two parts: that of the site's mean, and that of the deviations from it."""
    deviations, mean, unit = centred(values)
    squares = Fraction(float(deviations @ deviations)) * Fraction(unit) ** 2
    of_mean, moved = len(values) * mean**2, Fraction(0)
    if squares and not seat.policy.is_open:
        # The two parts still add up to the exact sum of squares, which the pooled rows share.
        exponent = math.frexp(deviations.var())[1] - _SPLIT_BITS
        step = Fraction(2) ** exponent * Fraction(unit) ** 2
        moved = round(of_mean / step) * step - of_mean
    return len(values) * mean, of_mean + moved, squares - moved


def rough_sums(values: Reals) -> tuple[Fraction, Fraction]:
    """Σx and Σx², from a rounded mean and spread."""
    deviations, mean, unit = centred(values)
    spread = math.sqrt(deviations @ deviations / len(deviations))
    if spread:
        fraction, exponent = math.frexp(spread)
        step = Fraction(2) ** (exponent - _SCALE_BITS + math.frexp(unit)[1] - 1)
        # Both in steps.
        middle, width = round(mean / step), round(fraction * 2**_SCALE_BITS)
        return len(values) * middle * step, len(values) * (middle**2 + width**2) * step**2
    return len(values) * mean, len(values) * mean**2


def values_for_shape(sample: Sample, column: int, seat: Seat) -> tuple[Reals, int]:
    """The finite values, and how many of them each percentile is to be the mean of.

    In the clear, a column of few values has none, since its percentiles would tell of its table.
    """
    values = sample.numbers(column)
    known = np.isfinite(values)
    is_table = seat.smallest_cell > 1 and sample.has_few_values(column)
    if is_table or sample.size(known) < max(seat.policy.fewest_rows, 1):
        return values[:0], 1
    rows, people = int(np.count_nonzero(known)), sample.size(known)
    return where_true(values, known), max(
        -(-max(seat.policy.min_cell, 3) * rows // people), rows // 40
    )


def rough_shape(figures: Reals) -> Reals:
    return np.rint(figures / _SHAPE_STEPS) * _SHAPE_STEPS


def leading_bits(total: Fraction) -> Fraction:
    """For a figure that only sets a scale."""
    exponent = total.numerator.bit_length() - total.denominator.bit_length()
    step = Fraction(2) ** (exponent - _SCALE_BITS)
    return round(total / step) * step


def within_products(within: Reals, rows: int) -> Reals:
    """The upper triangle. Unlike totals about zero, these are not those of the pooled rows, and
    their fractions would tell the sites' shares apart. The step follows the site's own spreads,
    not the query's scales.
    """
    exponents = np.frexp(np.sqrt(np.maximum(np.diag(within), 0) / rows))[1] - 1
    units, upper = np.ldexp(1.0, exponents), upper_triangle(len(within))
    steps = np.outer(units, units * 2.0**-_WITHIN_BITS)[upper].clip(2.0 ** (-80 - _WITHIN_BITS))
    return np.rint(within[upper] / steps) * steps


def model_sums(sums: Reals, units: Reals) -> Integers:
    """The step follows the site's own `units`, so that no scale in a query can make it finer."""
    steps = np.ldexp(1.0, np.frexp(np.maximum(units, 2.0**-80))[1] - _MODEL_BITS)
    return to_fixed(np.rint(sums / steps) * steps)


def model_total(values: Reals) -> Fraction:
    """Their sum, of any magnitude, to the same bits of one row's worth."""
    exponent = math.frexp(np.abs(values).max(initial=0))[1]
    scaled = np.ldexp(values, -exponent)
    worth = math.frexp(np.abs(scaled).sum() / max(len(values), 1))[1] - _MODEL_BITS
    return round(math.ldexp(scaled.sum(), -worth)) * Fraction(2) ** (exponent + worth)


def model_triangle(matrix: Reals, rows: int) -> Integers:
    units = np.sqrt(np.maximum(np.diag(matrix), 0) / rows)
    return model_sums(matrix, np.outer(units, units))[np.triu_indices(len(matrix))]


def rough_spread(numbers: Reals) -> float:
    """Rounded down to a power of two, which is all that refusals can tell of it."""
    numbers = numbers[~np.isnan(numbers)]
    spread = np.abs(numbers - np.median(numbers)).mean() if len(numbers) else 0
    return math.ldexp(0.5, math.frexp(spread)[1]) if spread else 0.0


def mean_and_spread(numbers: Reals) -> tuple[float, ...]:
    """For a hint, to two digits."""
    deviations, mean, unit = centred(numbers)
    spread = math.sqrt(deviations @ deviations / len(numbers)) * unit
    return tuple(float(f"{figure:.2g}") for figure in (float(mean), spread))


def stated_rows(raw: RawTable, policy: Policy) -> int:
    """The three leading bits of the site's rows. A private site states only its `public_rows`."""
    dropped = max(raw.rows.bit_length() - 3, 0)
    return (policy.public_rows or 0) if policy.epsilon else raw.rows >> dropped << dropped


def sixteenths_filled(raw: RawTable, policy: Policy) -> dict[str, int]:
    return {
        name: 16 * present // raw.rows if present >= policy.fewest_rows else 0
        for name, column in raw.columns.items()
        if (present := column.present_rows()) < raw.rows
    }


def grades_of_variety(cells: Cells) -> dict[str, int]:
    grades = np.zeros(len(cells.names), int)
    for grade in _SHARE_GRADES:
        grades[cells.off_mode >= np.maximum(cells.filled / 2**grade, FEWEST_GRADED_ROWS)] = grade
    return {name: grade for name, grade in zip(cells.names, grades.tolist(), strict=True) if grade}


def grades_of_filling(cells: Cells) -> dict[str, int]:
    grades = {}
    for column in np.flatnonzero(cells.distinct <= 1).tolist():
        filled = np.count_nonzero(~np.isnan(cells.whole(column)))
        if filled < cells.rows:
            grade = (
                math.ceil(math.log2(cells.rows / filled)) if filled >= FEWEST_GRADED_ROWS else 64
            )
            grades[cells.names[column]] = grade
    return grades
