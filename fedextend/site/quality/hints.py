"""Looks for numbers that are not what they seem: codes for a gap, and codes for a category."""

import re

import numpy as np

from fedextend.arrays import Reals
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import label_key
from fedextend.site.table.reading.numbers import MISSING_CODES

_CODE_NAME = re.compile(r"(^|[\W_])(zip|icd|dx|drg|cpt|atc|plz)\d*($|[\W_])|code$|diagnos", re.I)
# Codes use few of the numbers in their range, and each of them many times.
_SPARSE, _REPEATS = 20, 5


def holds_numbers(column: Column) -> bool:
    worded = not column.cuts and any(isinstance(label_key(level), str) for level in column.levels)
    return not worded and column.kind != "unusable"


def looks_like_codes(name: str, values: Reals, rows: int) -> bool:
    """From a column's distinct values, in order."""
    sparse = np.ptp(values) / np.diff(values).min() > _SPARSE * len(values)
    return bool(_CODE_NAME.search(name) or (sparse and rows >= _REPEATS * len(values)))


def gap_codes(numbers: Reals, continuous: bool) -> list[float]:
    """The customary codes that lie well outside the column's other values, or are all it has."""
    # Among categories, 0 and -1 are ordinary levels.
    suspects = [code for code in MISSING_CODES if continuous or code not in (0, -1)]
    held = [float(code) for code in suspects if (numbers == code).any()]
    rest = numbers[~np.isin(numbers, held)]
    if not len(rest):
        return held if len(held) == 1 else []
    low, high = rest.min(), rest.max()
    with np.errstate(over="ignore"):
        spread = rest.std()
    steps = np.diff(np.unique(rest))
    least = 3 * np.median(steps) if len(steps) else 3

    def stands_apart(code: float) -> bool:
        # One value far out, or many a little way out.
        reach = spread * (1.5 if (numbers == code).mean() >= 0.02 else 4)
        return bool(max(low - code, code - high) > max(reach, least))

    return [code for code in held if stands_apart(code)]
