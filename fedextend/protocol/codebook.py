"""A study's own statement of types, levels, aliases, ranges and cut points."""

import math
from collections.abc import Mapping
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import asdict, replace

from fedextend import storage
from fedextend.errors import LimitError, OptionError, listed
from fedextend.limits import MAX_LEVELS
from fedextend.protocol.schema import Column, ColumnRole, Kind
from fedextend.protocol.spelling import Label, label_key

CodebookSource = storage.FilePath | Mapping[str, Any] | None
# A column that lists this level reads every label that it does not list as this one. So rare labels
# are merged without being named.
OTHER = "(other)"
Scale = Literal["linear", "log"]
_OF_DESIGN = ("role", "survival", "event", "competing", "checked")


class Caption(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a codebook or a file says of a column, beyond how a site is to read it."""

    label: str = ""
    unit: str = ""
    # By level.
    labels: dict[str, str] = {}
    # On which the summary takes a continuous column. None leaves it to the column's skew.
    scale: Scale | None = None

    def title(self, name: str) -> str:
        return (self.label or name) + (f" ({self.unit})" if self.unit else "")

    def of_level(self, level: Label) -> str:
        by_key = {label_key(code): label for code, label in self.labels.items()}
        return self.labels.get(str(level)) or by_key.get(label_key(level)) or str(level)


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    type: Literal["categorical", "ordinal", "continuous"] | None = None
    levels: tuple[Label, ...] = ()
    aliases: dict[str, Label] = {}
    missing: tuple[Label, ...] = ()
    range: tuple[float, float] | None = None
    # The upper ends of all bins but the last. `levels` may name the bins.
    cuts: tuple[float, ...] = ()
    label: str = ""
    unit: str = ""
    labels: dict[str, str] = {}
    scale: Scale | None = None
    role: ColumnRole | None = None
    # Makes the entry an outcome and no column: any time of entry, the time, and the event.
    survival: tuple[str, ...] = ()
    # Of an outcome or of a column with two levels: the level that is the event.
    event: Label | None = None
    # Of an outcome: the levels after which its event can no longer happen.
    competing: tuple[Label, ...] = ()
    # A person has looked, and the column is right as it stands.
    checked: bool = False

    def caption(self) -> Caption:
        return Caption(self.label, self.unit, self.labels, self.scale)

    @property
    def has_categories(self) -> bool:
        return bool(self.levels) or self.type in ("categorical", "ordinal")

    def reading(self) -> "Entry":
        """Without its caption and its `design`, which change no cell."""
        plain = asdict(Caption())
        design = {name: getattr(Entry(), name) for name in _OF_DESIGN}
        return replace(self, **design, **plain)

    def design(self) -> "Entry":
        """What it says of the column's part in the study."""
        return Entry(**{name: getattr(self, name) for name in _OF_DESIGN})


class _Codebook(msgspec.Struct, forbid_unknown_fields=True):
    columns: dict[str, Entry]
    version: int = 1


def load_codebook(source: CodebookSource) -> dict[str, Entry]:
    """Entries by column name, from a TOML file or from a dict like its `columns` table."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        codebook = storage.convert({"columns": _plain(source)}, _Codebook, "codebook")
    else:
        codebook = storage.read_toml(source, _Codebook, "codebook")
    for role in get_args(ColumnRole):
        holders = [name for name, entry in codebook.columns.items() if entry.role == role]
        if len(holders) > 1:
            raise OptionError(f"The codebook gives {listed(holders)} the role {role!r}. Keep one.")
    return {name: _completed(name, entry) for name, entry in codebook.columns.items()}


def columns_in(codebook: Mapping[str, Entry]) -> dict[str, Entry]:
    """Without the survival outcomes, which no file holds."""
    return {name: entry for name, entry in codebook.items() if not entry.survival}


def column_of(
    name: str, kind: Kind, levels: tuple[Label, ...], entry: Entry, has_gaps: bool
) -> Column:
    level_for = {label_key(level): level for level in levels}
    aliases = tuple(
        (alias, level if level in levels else level_for[label_key(level)])
        for alias, level in entry.aliases.items()
        if label_key(level) in level_for
    )
    levels = levels if kind == "categorical" else ()
    return Column(
        name,
        kind,
        levels,
        has_gaps,
        cuts=entry.cuts if entry.cuts and levels else None,
        aliases=aliases,
        missing_labels=entry.missing,
        ordered=entry.type == "ordinal" and bool(levels),
        range=entry.range,
    )


def pinned_column(name: str, entry: Entry) -> Column:
    """From the codebook alone. Any column may have gaps, since only the rows could tell."""
    kind: Kind = "continuous" if entry.type == "continuous" else "categorical"
    return column_of(name, kind, entry.levels, entry, has_gaps=True)


def bin_names(cuts: tuple[float, ...]) -> tuple[str, ...]:
    return tuple(f"bin{number + 1}" for number in range(len(cuts) + 1))


def with_cuts(name: str, entry: Entry, cuts: tuple[float, ...]) -> Entry:
    return _completed(name, Entry(missing=entry.missing, range=entry.range, cuts=cuts))


def _plain(value: Any) -> Any:
    """NumPy's arrays and numbers as Python's, and keys as text."""
    if isinstance(value, Entry):
        return msgspec.to_builtins(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _measured(where: str, entry: Entry) -> Entry:
    """An entry with a range or cut points."""
    for field, points in (("range", entry.range or ()), ("cuts", entry.cuts)):
        if not all(map(math.isfinite, points)) or list(points) != sorted(set(points)):
            raise OptionError(f"{where} needs finite, rising numbers as {field}; got {points}.")
    if not entry.cuts:
        if entry.has_categories:
            raise OptionError(f"{where} has a range, so it must be continuous or have cuts.")
        return replace(entry, type="continuous")
    if entry.range and not entry.range[0] <= entry.cuts[0] <= entry.cuts[-1] < entry.range[1]:
        raise OptionError(f"{where} has a cut outside its range.")
    bins = bin_names(entry.cuts)
    if entry.aliases or len(entry.levels) not in (0, len(bins)):
        raise OptionError(f"{where} has cuts, so it takes no aliases, and {len(bins)} levels.")
    kind = "ordinal" if entry.type == "ordinal" else "categorical"
    return replace(entry, type=kind, levels=entry.levels or bins)


def _completed(name: str, entry: Entry) -> Entry:
    where = f"The codebook's entry for {name!r}"
    if entry.survival and (
        len(entry.survival) not in (2, 3) or entry.role or entry.reading() != Entry()
    ):
        raise OptionError(
            f"{where} is an outcome, so it takes only a label, event, competing and survival = "
            '["time", "event"] or ["start", "stop", "event"].'
        )
    if entry.competing and not entry.survival:
        raise OptionError(f"{where} is no outcome. Put competing in the entry that has survival.")
    if entry.role:
        if entry.cuts or entry.has_categories:
            raise OptionError(f"{where} has a role, so it takes no type, levels or cuts.")
        entry = replace(entry, type="continuous")
    if entry.range or entry.cuts:
        entry = _measured(where, entry)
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
    if strangers := [code for code in entry.labels if keys and label_key(code) not in keys]:
        raise OptionError(
            f"{where} has a label for {strangers[0]!r}, which is not among its levels."
        )
    if entry.scale and entry.has_categories:
        raise OptionError(f"{where} has a scale, so it must be continuous.")
    if entry.type is None and (entry.levels or entry.aliases):
        return replace(entry, type="categorical")
    return entry
