"""Puts stops into words, and their mends into a codebook's lines."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from fedextend.caveats import Caveat
from fedextend.errors import SchemaError
from fedextend.federation.schema.agreement import can_be_checked


def refuse(stops: Sequence[Caveat]) -> None:
    """One error that lists them all, if there are any."""
    if stops:
        lines = [f"- {with_remedies(caveat)}" for caveat in stops]
        if proposed_entries(stops):
            lines.append("`fedextend check --write-codebook FILE` writes those lines for you.")
        raise SchemaError("\n".join(["A person must settle this first:", *lines]))


def with_remedies(caveat: Caveat) -> str:
    text = caveat.message
    if can_be_checked(caveat):
        name = (caveat.variables or caveat.sites)[-1]
        text += f" If all is right as it stands, say checked=[{name!r}] (--checked)."
    for name, entry in proposed_entries([caveat]).items():
        text += f"\n  Under [columns] in a codebook: {codebook_line(name, entry)}"
    return text


def proposed_entries(caveats: Iterable[Caveat]) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    for caveat in caveats:
        # Only one column can hold a role.
        taken = [{"role": entry.get("role")} for entry in entries.values()]
        if caveat.mend and caveat.mend not in taken:
            name = caveat.variables[-1]
            name = f"time to {name}" if "survival" in caveat.mend else name
            entries.setdefault(name, {}).update(caveat.mend)
    return entries


def codebook_line(name: str, entry: Mapping[str, Any]) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    fields = ", ".join(f"{key} = {_json(value)}" for key, value in entry.items())
    return f"{_json(name)} = {{ {fields} }}"


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
