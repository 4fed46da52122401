"""A study's own statement of types, levels and aliases."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from fedextend import storage
from fedextend.errors import LimitError, OptionError
from fedextend.limits import MAX_LEVELS
from fedextend.protocol.spelling import Label, label_key

CodebookSource = storage.FilePath | Mapping[str, Any] | None


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    type: Literal["categorical", "ordinal", "continuous"] | None = None
    levels: tuple[Label, ...] = ()
    aliases: dict[str, Label] = msgspec.field(default_factory=dict)
    missing: tuple[Label, ...] = ()


class _Codebook(msgspec.Struct, forbid_unknown_fields=True):
    columns: dict[str, Entry]
    version: int = 1


def load_codebook(source: CodebookSource) -> dict[str, Entry]:
    """Entries by column name, from a TOML file or from a dict like its `columns` table."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        columns = {str(name): _with_text_keys(entry) for name, entry in source.items()}
        codebook = storage.convert({"columns": columns}, _Codebook, "codebook")
    else:
        codebook = storage.read_toml(source, _Codebook, "codebook")
    return {name: _completed(name, entry) for name, entry in codebook.columns.items()}


def _with_text_keys(entry: Any) -> Any:
    if isinstance(entry, Mapping) and isinstance(entry.get("aliases"), Mapping):
        return {**entry, "aliases": {str(alias): to for alias, to in entry["aliases"].items()}}
    return entry


def _completed(name: str, entry: Entry) -> Entry:
    where = f"The codebook's entry for {name!r}"
    if len(entry.levels) > MAX_LEVELS:
        raise LimitError(f"{where} has more than {MAX_LEVELS:,} levels. Merge some.")
    if len(set(entry.levels)) < len(entry.levels):
        raise OptionError(f"{where} lists a level twice.")
    if entry.type == "continuous" and (entry.levels or entry.aliases):
        raise OptionError(f"{where} is continuous, so it cannot have levels or aliases.")
    keys = {label_key(level) for level in entry.levels}
    for alias, level in entry.aliases.items():
        if keys and label_key(level) not in keys:
            raise OptionError(
                f"{where} maps {alias!r} to {level!r}, which is not among its levels."
            )
    if entry.type is None and (entry.levels or entry.aliases):
        return msgspec.structs.replace(entry, type="categorical")
    return entry
