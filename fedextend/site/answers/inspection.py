"""Looks for numbers that are not what they seem: codes for a gap, and codes for a category."""

import re

import numpy as np

from fedextend.arrays import Reals
from fedextend.errors import PolicyError
from fedextend.limits import MAX_INFERRED_LEVELS
from fedextend.protocol.messages import Hints, Inspection
from fedextend.protocol.spelling import label_key
from fedextend.site.gate import rules
from fedextend.site.gate.policy import Policy
from fedextend.site.table.sample import Table

# No other value is ever named.
_CUSTOMARY = [-9999, -999, -888, -99, -88, -77, -9, -8, -7, -1, 0, 9, 77, 88, 97, 98, 99, 99.9]
_CUSTOMARY += [777, 888, 997, 998, 999, 999.9, 9998, 9999, 99999, 999999]
_CODE_NAME = re.compile(r"(^|[\W_])(zip|icd|dx|drg|cpt|atc|plz)\d*($|[\W_])|code$|diagnos", re.I)
# Codes use few of the numbers in their range, and each of them many times.
_SPARSE, _REPEATS = 20, 5


def inspect(table: Table, policy: Policy) -> Inspection:
    rules.check_rows(policy, table.rows)
    if policy.codebook or not policy.offers("statistics"):
        raise PolicyError(
            "it says nothing of its own values. Its steward can run fedextend check on its file.",
            "codebook" if policy.codebook else "statistics",
        )
    found = {}
    for index, column in enumerate(table.schema.columns):
        worded = not column.cuts and any(isinstance(label_key(own), str) for own in column.levels)
        if worded or column.kind == "unusable":
            continue
        numbers = table.numbers(index)
        numbers = numbers[np.isfinite(numbers)]
        if len(numbers) >= max(policy.fewest_rows, 2):
            found[column.name] = _hints(column.name, numbers, not column.levels, policy)
    return Inspection(found)


def _hints(name: str, numbers: Reals, continuous: bool, policy: Policy) -> Hints:
    codes = _gap_codes(numbers, continuous)
    named = tuple(code for code in codes if (numbers == code).sum() >= policy.min_cell)
    # A code that is too rare to name stays in, or the mean would give it away.
    rest = numbers[~np.isin(numbers, named)]
    values = np.unique(rest)
    if not continuous or len(values) < 2:
        return Hints(named)
    spacing = np.diff(values).min()
    sparse = np.ptp(values) / spacing > _SPARSE * len(values) and len(rest) >= _REPEATS * len(
        values
    )
    in_clear = not policy.require_secure and "plain" in (policy.aggregations or ["plain"])
    varied = policy.min_cell <= 1 or len(values) > MAX_INFERRED_LEVELS
    mean = spread = None
    if in_clear and varied and policy.offers("moments"):
        with np.errstate(over="ignore"):
            mean, spread = (float(f"{figure:.2g}") for figure in (rest.mean(), rest.std()))
    return Hints(named, bool(_CODE_NAME.search(name) or sparse), mean, spread)


def _gap_codes(numbers: Reals, continuous: bool) -> list[float]:
    """The customary codes that lie well outside the column's other values, or are all it has."""
    # Among categories, 0 and -1 are ordinary levels.
    suspects = [code for code in _CUSTOMARY if continuous or code not in (0, -1)]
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
