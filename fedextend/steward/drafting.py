"""A first codebook from a site's own file, for its steward to read and correct."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fedextend import storage
from fedextend.errors import SchemaError, listed
from fedextend.federation.quality.designs import times_to_events
from fedextend.federation.quality.wording import codebook_line
from fedextend.federation.schema.events import with_event_last
from fedextend.protocol.codebook import Entry
from fedextend.protocol.messages import Profile
from fedextend.protocol.schema import Column
from fedextend.site.gate.column_rules import check_header
from fedextend.site.quality.hints import gap_codes
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn
from fedextend.steward.rare_labels import FEWEST_ROWS, drafted_levels

# Fewer values than this are a scale or a code, however seldom they repeat.
_FEWEST_MEASURED = 6


def write_draft(
    file: storage.FilePath,
    path: storage.FilePath,
    stated: Mapping[str, dict[str, Any]],
    exclude: Collection[str],
) -> list[str]:
    """Completes the `stated` entries from the file. Gives remarks on what was left out.

    A draft is shared, so it holds no one patient's value.
    """
    raw = RawTable(file)
    check_header(raw)
    outcomes = {name: entry for name, entry in stated.items() if "survival" in entry}
    given = {raw.column(n).name: entry for n, entry in stated.items() if n not in outcomes}
    declared = {name: entry["type"] for name, entry in given.items() if "type" in entry}
    for outcome in outcomes.values():
        declared |= dict.fromkeys(outcome["survival"][:-1], "continuous")
    excluded = {raw.column(name).name for name in exclude}
    entries: dict[str, Any] = {}
    remarks = []
    for profile in raw.profiles():
        name, column = profile.name, raw.columns[profile.name]
        if name in excluded:
            continue
        entry = given.get(name, {})
        codes = entry.get("missing", ())
        kind = declared.get(name, "continuous" if _is_measured(column, profile) else "categorical")
        if entry.keys() & {"role", "levels", "cuts"}:
            entries[name] = entry
        elif column.identifies and declared.get(name) != "continuous":
            remarks.append(f"Left out {name!r}, which looks like IDs, dates or free text.")
        elif kind == "continuous":
            entries[name] = {"type": kind} | _round_range(column, codes) | entry
        else:
            levels, remark = drafted_levels(column, kind == "ordinal")
            if levels:
                kept = Column(name, "categorical", tuple(v for v in levels if v not in codes))
                kept = kept if kind == "ordinal" else with_event_last(kept, None)
                entries[name] = {"type": kind, "levels": kept.levels} | entry
            else:
                remark = f"Left out {name!r}: no label is held by {FEWEST_ROWS} rows or more."
            remarks += [remark] if remark else []
        if profile.numeric and "levels" in entries.get(name, ()) and not codes:
            remarks += _about_missing_codes(column)
    if not entries:
        raise SchemaError("No column of the file can go in a codebook. " + " ".join(remarks))
    storage.write_toml(path, {"version": 1, "columns": entries | outcomes})
    return remarks


def about_survival(book: Mapping[str, Entry]) -> list[str]:
    """Only the stewards can declare an outcome at guarded sites."""
    declared = {column for entry in book.values() for column in entry.survival}
    free = {name: entry for name, entry in book.items() if name not in declared and entry.type}
    numbers = [n for n, entry in free.items() if not any(isinstance(v, str) for v in entry.levels)]
    flags = [name for name, entry in free.items() if len(entry.levels) == 2]
    return [
        f"{listed(outcome)} look like a censored time to an event. If so, add "
        f"{codebook_line(f'time to {outcome[-1]}', {'survival': outcome})} under [columns]."
        for outcome in times_to_events(numbers, flags)
    ]


def _is_measured(column: RawColumn, profile: Profile) -> bool:
    """A small site has few values of any number, but they seldom repeat."""
    if profile.reading != "categorical" or not profile.numeric or column.declared:
        return profile.reading in ("continuous", "mixed")
    rows = column.rows_of_values[~column.blank]
    seldom = len(rows) >= _FEWEST_MEASURED and 2 * rows[rows < FEWEST_ROWS].sum() > rows.sum()
    return bool(seldom or profile.like_counts)


def _about_missing_codes(column: RawColumn) -> list[str]:
    numbers = np.sort(column.row_numbers())
    return [
        f"In {column.name!r}, {code:g} may stand for a missing value. If so, add missing = "
        f"[{code:g}] to its entry, and take it out of the levels."
        for code in gap_codes(numbers[np.isfinite(numbers)], continuous=False)
    ]


def _round_range(column: RawColumn, codes: Collection[object]) -> dict[str, list[float]]:
    """Round ends that lie beyond the extremes, except that a floor of zero stays."""
    numbers = [n for n in column.numbers[np.isfinite(column.numbers)].tolist() if n not in codes]
    if not numbers or not 0 < (width := max(numbers) - min(numbers)) < math.inf:
        return {}
    digits = -math.floor(math.log10(width))
    step = 10.0**-digits
    low, high = math.ceil(min(numbers) / step) - 1, math.floor(max(numbers) / step) + 1
    low = max(low, 0) if min(numbers) >= 0 else low
    return {"range": [round(end * step, digits) for end in (low, high)]}
