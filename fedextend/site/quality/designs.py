"""Signs that the rows are not one equally weighted person each."""

import re

import numpy as np

from fedextend.arrays import Flags
from fedextend.protocol.spelling import label_key, words_of
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn

_ID_WORD = re.compile(
    r"(u?subj(ect)?|pat(ient)?|pt?|participant|person|record|case|family|household|hh|cluster|"
    r"child|mother|animal|teacher|psu)(id|no|nr|num|number|code)?|id|mrn|uid"
)
_NUMBER_WORDS = {"no", "nr", "num", "number", "code", "key"}
_FEWEST_IDS = 5
# Without a telling name, fewer groups than this are the levels of a category.
_FEWEST_NAMELESS_IDS = 21
# Fewer repeats than this share of the rows are slips, and no design.
_REPEATED_SHARE = 0.05
# The mean of weights that were scaled to the sample lies in this range.
_NEAR_ONE = 0.8, 1.25
_HEAVIER_THAN_ANYONE = 10_000
_WIDER_THAN_BODIES = 1.0


def repeating_ids(raw: RawTable) -> tuple[str, ...]:
    return tuple(name for name, column in raw.columns.items() if _is_repeating_id(column, raw))


def _is_repeating_id(column: RawColumn, raw: RawTable) -> bool:
    if column.is_measured and column.has_fractions:
        return False
    distinct = column.n_labels
    if not _FEWEST_IDS <= distinct <= (1 - _REPEATED_SHARE) * column.present_rows():
        return False
    if column.has_fractions:
        return False
    words = [word for word in words_of(column.name) if word not in _NUMBER_WORDS]
    is_named = bool(words) and len(column.name) > 1
    if is_named and (words[-1] == "id" or all(map(_ID_WORD.fullmatch, words))):
        # A few values in many rows, as of a ward's ID, are the levels of a category.
        return distinct >= _FEWEST_NAMELESS_IDS or distinct**2 >= raw.rows
    # A person's rows lie together, and share what does not change between visits.
    starts = column.changes()
    if distinct < _FEWEST_NAMELESS_IDS or np.count_nonzero(starts) >= len(column.values):
        return False
    changes = (other.changes() for other in raw.columns.values() if other is not column)
    fixed = sum(
        changed.sum() > distinct / 4 and not (changed & ~starts).any() for changed in changes
    )
    return bool(fixed) or column.identifies


def like_weights(raw: RawTable) -> tuple[str, ...]:
    """Columns that are called a weight, and whose values are not those of bodies."""
    named = {"weight", "weights", "wt", "wts", "wgt", "wght"}
    return tuple(
        name
        for name, column in raw.columns.items()
        if "".join(words_of(column.name)) in named and _are_weights(column)
    )


def _are_weights(column: RawColumn) -> bool:
    values = column.row_numbers()
    if not (values > 0).all():
        return False
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    by_stratum = (
        10 * len(np.unique(values)) <= len(values) and (np.round(values, 1) != values).any()
    )
    return bool(
        by_stratum
        or _NEAR_ONE[0] < values.mean() < _NEAR_ONE[1]
        or middle > _HEAVIER_THAN_ANYONE
        or high - low > _WIDER_THAN_BODIES * middle
    )


def unopened_checkboxes(raw: RawTable) -> tuple[str, ...]:
    """REDCap exports a box `name___1` as 0 even if its form was never opened.

    Each form ends with a column `form_complete`, which is then 0 too.
    """
    found: list[str] = []
    boxes: dict[str, RawColumn] = {}
    for name, column in raw.columns.items():
        if "___" in column.name:
            boxes[name] = column
        elif column.name.endswith("_complete"):
            if np.all([_is_unticked(each) for each in (column, *boxes.values())], axis=0).any():
                found += boxes
            boxes = {}
    return tuple(found)


def _is_unticked(column: RawColumn) -> Flags:
    unticked = [label_key(label) in (0, "unchecked", "incomplete") for label in column.labels]
    return column.by_row(np.array(unticked, bool), False)
