"""Real numbers as summable integers."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from fedextend.arrays import Integers, Reals
from fedextend.errors import LimitError

SCALE = 2.0**32

# A wide number holds any double, or any square of one, times a row count.
_LIMB_BITS = 48
_WIDE_FRACTION_BITS = 2208
WIDE_LIMBS = 90


def to_fixed(values: ArrayLike) -> Integers:
    """Round to multiples of 2⁻³²."""
    scaled = np.rint(np.asarray(values, dtype=np.float64) * SCALE)
    if not -(2.0**63) < scaled.min(initial=0) <= scaled.max(initial=0) < 2.0**63:
        raise LimitError("A statistic is too large for fixed point. Rescale the columns.")
    return scaled.astype(np.int64)


def from_fixed(values: Integers) -> Reals:
    return values / SCALE


def to_wide(value: Fraction) -> list[int]:
    """Split a number of unknown magnitude into limbs that have room to be summed."""
    numerator, denominator = value.as_integer_ratio()
    whole = ((abs(numerator) << _WIDE_FRACTION_BITS) + denominator // 2) // denominator
    if whole >> (_LIMB_BITS * WIDE_LIMBS):
        raise LimitError("A statistic is too large for fixed point. Rescale the columns.")
    sign, mask = (-1 if numerator < 0 else 1), 2**_LIMB_BITS - 1
    # Nearly all limbs are zero.
    first = max((whole & -whole).bit_length() - 1, 0) // _LIMB_BITS
    used = range(first, -(-whole.bit_length() // _LIMB_BITS))
    limbs = [0] * WIDE_LIMBS
    limbs[first : first + len(used)] = [sign * (whole >> (_LIMB_BITS * k) & mask) for k in used]
    return limbs


def wide(totals: Iterable[Fraction]) -> list[int]:
    """Several wide numbers, end to end."""
    return [limb for total in totals for limb in to_wide(total)]


def from_wides(limbs: Integers) -> list[Fraction]:
    return [from_wide(each) for each in limbs.reshape(-1, WIDE_LIMBS)]


def from_wide(limbs: Integers) -> Fraction:
    whole = sum(value << (_LIMB_BITS * limb) for limb, value in enumerate(limbs.tolist()) if value)
    return Fraction(whole, 2**_WIDE_FRACTION_BITS)
