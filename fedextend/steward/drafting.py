"""A first codebook from a site's own file, for its steward to read and correct."""

import math
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fedextend import storage
from fedextend.errors import OptionError, SchemaError, listed
from fedextend.federation.quality.designs import survival_entry, times_to_events
from fedextend.protocol.codebook import Entry, load_codebook
from fedextend.protocol.messages import Profile
from fedextend.site.gate.column_rules import check_header
from fedextend.site.quality.designs import repeating_ids
from fedextend.site.quality.hints import gap_codes
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn
from fedextend.steward.rare_labels import FEWEST_ROWS, drafted_levels

# Fewer values than this are a scale or a code, however seldom they repeat.
_FEWEST_MEASURED = 6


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
    ids = [name for name in repeating_ids(raw) if name not in {*excluded, *declared}]
    for profile in raw.profiles():
        name, column = profile.name, raw.columns[profile.name]
        if name in excluded:
            continue
        kind = declared.get(name, "continuous" if _is_measured(column, profile) else "categorical")
        if name in ids[:1]:
            entries[name] = {"role": "cluster"}
            remarks.append(
                f"{name!r} looks like an ID that repeats, so rows that share it count as one "
                "person's. Its values never leave the site."
            )
        elif column.identifies and declared.get(name) != "continuous":
            remarks.append(f"Left out {name!r}, which looks like IDs, dates or free text.")
        elif kind == "continuous":
            entries[name] = {"type": kind} | _round_range(column)
        else:
            levels, remark = drafted_levels(column, kind == "ordinal")
            if levels:
                entries[name] = {"type": kind, "levels": levels}
            else:
                remark = f"Left out {name!r}: no label is held by {FEWEST_ROWS} rows or more."
            remarks += [remark] if remark else []
        if profile.numeric and "type" in entries.get(name, ()):
            remarks += _about_missing_codes(column, kind == "continuous")
    if not entries:
        raise SchemaError("No column of the file can go in a codebook. " + " ".join(remarks))
    storage.write_toml(path, {"version": 1, "columns": entries})
    return remarks + about_survival(load_codebook(entries))


def about_survival(book: Mapping[str, Entry]) -> list[str]:
    """Only the stewards can declare an outcome at guarded sites."""
    declared = {column for entry in book.values() for column in entry.survival}
    free = {name: entry for name, entry in book.items() if name not in declared and entry.type}
    numbers = [n for n, entry in free.items() if not any(isinstance(v, str) for v in entry.levels)]
    flags = [name for name, entry in free.items() if len(entry.levels) == 2]
    return [
        f"{listed(outcome)} look like a censored time to an event. If so, add "
        f"{survival_entry(outcome)} under [columns]."
        for outcome in times_to_events(numbers, flags)
    ]


def _is_measured(column: RawColumn, profile: Profile) -> bool:
    """A small site has few values of any number, but they seldom repeat."""
    if profile.reading != "categorical" or not profile.numeric or column.declared:
        return profile.reading in ("continuous", "mixed")
    rows = column.rows_of_values[~column.blank]
    seldom = len(rows) >= _FEWEST_MEASURED and 2 * rows[rows < FEWEST_ROWS].sum() > rows.sum()
    return bool(seldom or profile.like_counts)


def _about_missing_codes(column: RawColumn, continuous: bool) -> list[str]:
    numbers = column.numbers[column.codes[column.codes >= 0]]
    return [
        f"In {column.name!r}, {code:g} may stand for a missing value. If so, add missing = "
        f"[{code:g}] to its entry, and take it out of the range or the levels."
        for code in gap_codes(numbers[np.isfinite(numbers)], continuous)
    ]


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
