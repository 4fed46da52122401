"""One codebook from the stewards' drafts, and the points that only people can settle."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from fedextend import storage
from fedextend.errors import OptionError, SchemaError, listed
from fedextend.protocol.codebook import OTHER, Entry, load_codebook
from fedextend.protocol.spelling import Label, code_key, label_key, name_key, spelt_apart
from fedextend.steward.drafting import about_survival

# A range that is this many times as wide as another suggests other units, or a code.
_WIDER = 4
# Every other field is a statement of a steward's, with which the others must not clash.
_MERGED_FIELDS = ("type", "levels", "aliases", "missing", "range")

# One column's entries, by the name of their draft.
Drafts = Mapping[str, Entry]


def write_merged(paths: Sequence[storage.FilePath], out: storage.FilePath) -> list[str]:
    """Gives the points to settle."""
    if os.path.lexists(out):
        raise OptionError(f"{out} exists and is kept. Move it away to merge the drafts anew.")
    stems = [Path(path).stem for path in paths]
    names = stems if len(set(stems)) == len(stems) else list(map(str, paths))
    books = {name: load_codebook(path) for name, path in zip(names, paths, strict=True)}
    spellings: dict[str, str] = {}
    columns: dict[str, dict[str, Entry]] = {}
    for draft, book in books.items():
        for name, entry in book.items():
            columns.setdefault(spellings.setdefault(name_key(name), name), {})[draft] = entry
    merged, points = {}, []
    for name, drafts in columns.items():
        remarks: list[str] = []
        if lacking := [draft for draft in books if draft not in drafts]:
            remarks.append(
                f"is left out, since it is not in the draft of {listed(lacking)}. If every site "
                f"has it, under whatever name, copy its entry from {next(iter(drafts))!r}."
            )
        else:
            merged[name] = _merged(drafts, remarks)
        points += [f"{name!r} {remark}" for remark in remarks]
    if not merged:
        raise SchemaError("No column is in every draft. Give the columns the same names.")
    storage.write_toml(out, {"version": 1, "columns": load_codebook(merged)})
    return points + about_survival(merged)


def _merged(drafts: Drafts, remarks: list[str]) -> Entry:
    stated = _statements(drafts, remarks)
    codes = {label_key(code): code for entry in drafts.values() for code in entry.missing}
    missing = tuple(codes.values())
    unshared = [
        code for code in missing if any(code not in entry.missing for entry in drafts.values())
    ]
    if unshared:
        remarks.append(f"has {listed(unshared)} as missing in some drafts, and now at every site.")
    if stated.get("role") or stated.get("survival"):
        entry = Entry()
    elif stated.get("cuts"):
        entry = next(draft for draft in drafts.values() if draft.cuts)
    elif any(draft.type == "continuous" for draft in drafts.values()):
        entry = _measured(drafts, remarks)
    else:
        entry = _labelled(drafts, missing, remarks)
    return msgspec.structs.replace(entry, missing=missing, **stated)


def _statements(drafts: Drafts, remarks: list[str]) -> dict[str, Any]:
    stated = {}
    for field in Entry.__struct_fields__:
        values = {name: getattr(entry, field) for name, entry in drafts.items()}
        stating = [
            name
            for name in values
            if values[name] or (values[name] is not None and field == "event")
        ]
        if stating and field not in _MERGED_FIELDS:
            stated[field] = values[stating[0]]
            if any(value != stated[field] for value in values.values()):
                remarks.append(f"differs in its {field}, and is taken from {stating[0]!r}.")
    return stated


def _measured(drafts: Drafts, remarks: list[str]) -> Entry:
    ranges = {name: entry.range for name, entry in drafts.items() if entry.range}
    ends = [end for bounds in ranges.values() for end in bounds]
    labelled = {name: entry.levels for name, entry in drafts.items() if entry.levels}
    if labelled:
        keys = [label_key(level) for levels in labelled.values() for level in levels]
        ends += [key for key in keys if not isinstance(key, str)]
        remarks.append(
            f"has levels at {listed(labelled)} and is a number elsewhere. It is now a number, and "
            "any word in it is read as missing."
        )
    if ranges:
        lows, highs = zip(*ranges.values(), strict=True)
        widths = [high - low for low, high in ranges.values()]
        if max(widths) > _WIDER * min(widths) or max(lows) >= min(highs):
            each = "; ".join(f"{low:g} to {high:g} at {at!r}" for at, (low, high) in ranges.items())
            remarks.append(
                f"has very different ranges: {each}. Look for other units, which a site must "
                "convert, and for codes such as 999, which go under 'missing'. Then set its range."
            )
    if len(set(ends)) < 2:
        remarks.append("has no range. Give it a plausible one.")
        return Entry("continuous")
    return Entry("continuous", range=(min(ends), max(ends)))


def _labelled(drafts: Drafts, missing: Sequence[Label], remarks: list[str]) -> Entry:
    aliases: dict[str, Label] = {}
    for alias, level in (pair for entry in drafts.values() for pair in entry.aliases.items()):
        if label_key(aliases.setdefault(alias, level)) != label_key(level):
            remarks.append(f"maps {alias!r} to {aliases[alias]!r}, but one draft to {level!r}.")
    # An order that a steward gave outranks a draft's, which is only alphabetical.
    ranked = sorted(
        drafts.values(), key=lambda entry: (entry.type != "ordinal", -len(entry.levels))
    )
    spelt = any(spelt_apart(entry.levels) for entry in ranked)
    key = code_key if spelt else label_key
    gone = set(map(key, [*missing, *aliases])) - set(map(key, aliases.values()))
    found = {key(level): level for entry in ranked[::-1] for level in entry.levels}
    order = [
        k for k in dict.fromkeys(key(v) for entry in ranked for v in entry.levels) if k not in gone
    ]
    is_ordinal = ranked[0].type == "ordinal"
    if not any(isinstance(level, str) for level in order if level != OTHER):
        order = order if is_ordinal and _is_one_order(ranked) else sorted(order, key=_other_last)
    elif is_ordinal and not _is_one_order(ranked):
        remarks.append("is ordinal, and no draft settles the order of its levels. Order them.")
    levels = tuple(found[level] for level in sorted(order, key=lambda level: level == OTHER))
    held = {name: set(map(key, entry.levels)) for name, entry in drafts.items()}
    uneven = _uneven({level: found[level] for level in order if level != OTHER}, held)
    if uneven:
        remarks.append(
            f"has levels that only some drafts list: {'; '.join(uneven)}. Join those that mean the "
            "same, or that fewer than 10 people have, under 'aliases'."
        )
    if OTHER in levels:
        remarks.append(
            f"has the level {OTHER!r}, which takes every label that is not listed. Keep it only if "
            "10 people or more fall in it; or else give those labels a level under 'aliases'."
        )
    if len(levels) < 2:
        remarks.append("has only one level. Add the others, or delete the column.")
    return Entry("ordinal" if is_ordinal else "categorical", levels, aliases)


def _other_last(key: float | str) -> float:
    return float("inf") if isinstance(key, str) else key


def _is_one_order(ranked: Sequence[Entry]) -> bool:
    """Whether the first has all the levels, and every other ordinal one keeps to its order."""
    first, *others = ([label_key(v) for v in entry.levels if v != OTHER] for entry in ranked)
    return all(
        set(keys) <= set(first)
        and (entry.type != "ordinal" or keys == sorted(keys, key=first.index))
        for entry, keys in zip(ranked[1:], others, strict=True)
    )


def _uneven(levels: Mapping[Any, Label], held: Mapping[str, set[Any]]) -> list[str]:
    by_holders: dict[tuple[str, ...], list[Label]] = {}
    for key, level in levels.items():
        holders = tuple(name for name, keys in held.items() if key in keys)
        if len(holders) < len(held):
            by_holders.setdefault(holders, []).append(level)
    return [f"{listed(labels)} at {listed(holders)}" for holders, labels in by_holders.items()]
