"""A first codebook from a site's own file, for its steward to read and correct."""

import math
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fedextend import storage
from fedextend.errors import OptionError, SchemaError
from fedextend.protocol.spelling import Label, label_key
from fedextend.site.gate.column_rules import check_header
from fedextend.site.gate.policy import Policy
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn

_FEWEST_ROWS = Policy.strict().min_cell


def write_draft(
    file: storage.FilePath,
    path: storage.FilePath,
    types: Mapping[str, str],
    exclude: Collection[str],
) -> list[str]:
    """Gives remarks on what was left out. A draft is shared, so it holds no one patient's value."""
    if os.path.lexists(path):
        raise OptionError(f"{path} exists and is kept. Move it away to draft a new codebook.")
    raw = RawTable(file)
    check_header(raw)
    declared = {raw.column(name).name: kind for name, kind in types.items()}
    excluded = {raw.column(name).name for name in exclude}
    entries: dict[str, Any] = {}
    remarks = []
    for name, column in raw.columns.items():
        if name in excluded:
            continue
        reading = column.profile(name, None).reading
        kind = declared.get(
            name, "continuous" if reading in ("continuous", "mixed") else "categorical"
        )
        if column.identifies and declared.get(name) != "continuous":
            remarks.append(f"Left out {name!r}, which looks like IDs, dates or free text.")
        elif kind == "continuous":
            entries[name] = {"type": kind} | _round_range(column)
        elif levels := _common_levels(column):
            entries[name] = {"type": kind, "levels": levels}
            if len(levels) < len(set(map(label_key, column.used_labels()))):
                remarks.append(
                    f"Left out the labels of {name!r} that fewer than {_FEWEST_ROWS} rows hold. "
                    "Add any that are real levels, or they will be read as missing."
                )
        else:
            remarks.append(f"Left out {name!r}: no label is held by {_FEWEST_ROWS} rows or more.")
    if not entries:
        raise SchemaError("No column of the file can go in a codebook. " + " ".join(remarks))
    storage.write_toml(path, {"version": 1, "columns": entries})
    return remarks


def _common_levels(column: RawColumn) -> list[Label]:
    by_key = {label_key(label): label for label in column.used_labels(_FEWEST_ROWS)}
    return [by_key[key] for key in sorted(by_key, key=lambda key: (isinstance(key, str), key))]


def _round_range(column: RawColumn) -> dict[str, list[float]]:
    """Round ends that lie beyond the extremes, except that a floor of zero stays."""
    numbers = column.numbers[np.isfinite(column.numbers)].tolist()
    if not numbers or not 0 < (width := max(numbers) - min(numbers)) < math.inf:
        return {}
    digits = -math.floor(math.log10(width))
    step = 10.0**-digits
    low, high = math.ceil(min(numbers) / step) - 1, math.floor(max(numbers) / step) + 1
    low = max(low, 0) if min(numbers) >= 0 else low
    return {"range": [round(end * step, digits) for end in (low, high)]}
