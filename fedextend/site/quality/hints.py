"""Looks for numbers that are not what they seem: codes for a gap, and codes for a category."""

import re

import numpy as np

from fedextend.arrays import Flags, Reals, where_true
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import label_key, words_of
from fedextend.site.table.reading.numbers import MISSING_CODES

# A name's words, joined by spaces. They end in a place or a class, unlike "age at diagnosis".
_CODE_NAME = re.compile(
    r"(?!.*\b(age|at|since|to|from|in|per|of|years?|days?|n|num)\b.)(.* )?"
    r"(zip|icd|dx|drg|cpt|atc|plz|\w*code|diagnosis|region|district|county|province|state|country"
    r"|municipality|site|cent(er|re)|clinic|hospital|ward|occupation|industry|ethnicity)"
    r" ?(\d*|id|no|nr|number)"
)
# Codes use few of the numbers in their range, and each of them many times.
_SPARSE, _REPEATS = 20, 5
_CODES = np.array(MISSING_CODES)
# With fewer values than this, a negative one may be the column's own.
_ENOUGH_TO_BE_POSITIVE = 20
_APART, _FAR = 3, 10
_APART_IN_LOGS = 1 / 3


def holds_numbers(column: Column) -> bool:
    worded = not column.cuts and any(isinstance(label_key(level), str) for level in column.levels)
    return not worded and column.kind != "unusable"


def distinct(ordered: Reals) -> Reals:
    return where_true(ordered, np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])


def looks_like_codes(name: str, values: Reals, rows: int) -> bool:
    """From a column's distinct values, in order."""
    if _CODE_NAME.fullmatch(" ".join(words_of(name))):
        return bool(re.search("icd|dx|code|diag", name, re.I)) or not np.modf(values)[0].any()
    # Postcodes and the like: whole numbers that all have as many digits.
    alike = values[0] >= 1000 and len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
    if not alike or rows < _REPEATS * len(values) or np.modf(values)[0].any():
        return False
    return bool(np.ptp(values) / np.diff(values).min() > _SPARSE * len(values))


def strays(values: Reals) -> int:
    """From distinct values, in order: 1 or 2 if an outer step dwarfs the span inside it."""
    tenth, widest = max(len(values) // 10, 1), 0.0
    # Halves, so that no difference overflows.
    for line, half in ((values, 0.5), (values[::-1], -0.5)) if len(values) > 4 else ():
        start, outer = line[tenth] * half, line[-tenth - 1 :] * half
        steps = _outer_steps(start, outer)
        if start > 0 and steps.max() > _APART:
            # A long tail, as of costs, has wide steps that are slight on a log scale.
            steps *= _outer_steps(np.log(start), np.log(outer.clip(start))) > _APART_IN_LOGS
        widest = max(widest, steps.max())
    return int(widest > _APART) + int(widest > _FAR)


def _outer_steps(start: float, outer: Reals) -> Reals:
    """Each step between the outer values, over the span from `start` to it."""
    inside = outer[:-1] - start
    with np.errstate(over="ignore"):
        return np.minimum((outer[1:] - outer[:-1]) / np.where(inside > 0, inside, np.inf), 1e300)


def lacks_times(times: Reals, events: Flags) -> bool:
    """Whether the share of missing times differs by over a quarter, beyond chance, by the event."""
    if events.all() or not events.any():
        return False
    lacking = np.isnan(times)
    error = lacking.std() / events.std() / np.sqrt(len(times))
    return bool(abs(lacking[events].mean() - lacking[~events].mean()) > max(0.25, 3 * error))


def gap_codes(numbers: Reals, continuous: bool) -> list[float]:
    """From numbers in order: the customary codes that lie well outside the rest, or are all."""
    # Among categories, 0 and -1 are ordinary levels.
    suspects = _CODES if continuous else _CODES[(_CODES != 0) & (_CODES != -1)]
    held = suspects[
        numbers.searchsorted(suspects) < numbers.searchsorted(suspects, "right")
    ].tolist()
    if not held:
        return []
    rest = numbers[~np.isin(numbers, held)]
    if not len(rest):
        return held if len(held) == 1 else []
    low, high = rest[0], rest[-1]
    with np.errstate(over="ignore"):
        spread = rest.std()
    steps = np.diff(distinct(rest))
    least = 3 * np.median(steps) if len(steps) else 3

    def stands_apart(code: float) -> bool:
        if code < -1 and low >= 0 and len(rest) >= _ENOUGH_TO_BE_POSITIVE:
            return True
        # One value far out, or many a little way out.
        reach = spread * (1.5 if (numbers == code).mean() >= 0.02 else 4)
        return bool(max(low - code, code - high) > max(reach, least))

    return [code for code in held if stands_apart(code)]
