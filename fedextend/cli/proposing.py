"""The codebook that `fedextend check --write-codebook` writes."""

import os
from typing import Any

import msgspec

from fedextend import storage
from fedextend.cli.printing import note
from fedextend.cli.sources import Source
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.federation.quality.stops import stops_for
from fedextend.federation.quality.wording import proposed_entries
from fedextend.protocol.codebook import load_codebook
from fedextend.site.table.reading.files import TableFile
from fedextend.steward.drafting import write_draft


def write_proposals(source: Source, path: str) -> None:
    """What was declared, and what the stops propose. One file gets an entry for every column."""
    if os.path.lexists(path):
        raise OptionError(f"{path} exists and is kept. Move it away to draft a new codebook.")
    entries = msgspec.to_builtins(load_codebook(source.codebook))
    with source.open(tolerant=True) as federation:
        stops = [stop for stop in stops_for(federation, "values") if stop.severity == "stop"]
        types = {name: {"type": kind} for name, kind in source.declared_types.items()}
        for layer in (types, _declared(federation), proposed_entries(stops)):
            for name, fields in layer.items():
                entry = entries.setdefault(name, {})
                codes = [*entry.get("missing", ()), *fields.get("missing", ())]
                entry |= {**fields, "missing": codes} if codes else fields
    remarks = [stop.message for stop in stops]
    if len(source.files) == 1:
        file = TableFile(source.files[0], source.encoding, source.sheet)
        left_out = [*source.exclude, source.site_column] if source.site_column else source.exclude
        remarks += write_draft(file, path, entries, left_out)
    else:
        storage.write_toml(path, {"version": 1, "columns": entries})
    for remark in remarks:
        note(remark)
    note(
        f"Wrote {path}. Its lines are guesses: correct them, and put checked = true in place of "
        "any that is not needed. Read it before you share it: its names and labels come from "
        "your rows."
    )


def _declared(federation: Federation) -> dict[str, dict[str, Any]]:
    roles, agreement = federation.schema.roles, federation.agreement
    entries: dict[str, dict[str, Any]] = {c.name: {"role": r} for r, c in roles.holders.items()}
    doubted = proposed_entries(agreement.caveats)
    for outcome in roles.survival:
        # In a codebook, an outcome cannot share its name with its flag.
        columns = [column.name for column in outcome.columns]
        name = f"time to {outcome.name}" if outcome.name in columns else outcome.name
        entries[name] = {"survival": columns}
        if outcome.competing:
            entries[name]["competing"] = outcome.competing_levels
        if (
            len(outcome.event.levels) - len(outcome.competing) <= 2
            and outcome.event.name not in doubted
        ):
            entries[name]["event"] = outcome.event.levels[outcome.event_level]
    for name in agreement.checked:
        if name not in federation.sites:
            entries.setdefault(name, {})["checked"] = True
    return entries
