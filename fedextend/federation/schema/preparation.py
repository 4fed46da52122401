"""What the analyst and the codebooks declare of the columns, before any site is asked."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields, replace
from numbers import Real
from typing import Any

import msgspec

from fedextend import options
from fedextend.errors import OptionError, listed
from fedextend.federation.schema.matching import Matched, study_name
from fedextend.federation.schema.roles import named
from fedextend.federation.schema.study_options import TYPES, WAYS_WITH_MISSING, StudyOptions
from fedextend.federation.schema.study_options import Bins as Bins
from fedextend.limits import MAX_LEVELS
from fedextend.protocol.codebook import Entry, columns_in, load_codebook, with_cuts
from fedextend.protocol.messages import Description, Failure
from fedextend.protocol.spelling import name_key

_COLUMN_LISTS = [
    option.name for option in fields(StudyOptions) if option.metadata.get("metavar") == "COLUMNS"
]


class Preparation(StudyOptions):
    """The analyst's options, checked."""

    def __init__(self, **chosen: Any) -> None:
        super().__init__(**chosen)
        self.roles = named(vars(self))
        if self.all_columns and self.common_columns:
            raise OptionError("Give all_columns or common_columns, not both.")
        options.one_of("missing", self.missing, WAYS_WITH_MISSING)
        for kind in self.types.values() if isinstance(self.types, Mapping) else [self.types]:
            if kind is not None:
                options.one_of("types", kind, TYPES)
        if isinstance(self.bins, Mapping):
            self.bins = {name: _checked_bins(bins) for name, bins in self.bins.items()}
        elif self.bins is not None:
            options.whole_number("bins", self.bins, 2, MAX_LEVELS)
        for option in _COLUMN_LISTS:
            columns = getattr(self, option)
            if isinstance(columns, str) or not isinstance(columns, Collection):
                setattr(self, option, [] if columns is None else [columns])

    def renamed(self, rename: Callable[[Any], str]) -> "Preparation":
        """The same options with every column name passed through `rename`."""
        roles = self.roles.renamed(rename)
        changes: dict[str, Any] = {**roles.holders, "survival": roles.survival}
        for option in _COLUMN_LISTS:
            changes[option] = [rename(name) for name in getattr(self, option)]
        codebook = msgspec.to_builtins(load_codebook(self.codebook))
        for option, value in ("types", self.types), ("bins", self.bins), ("codebook", codebook):
            if isinstance(value, Mapping):
                changes[option] = {rename(name): stated for name, stated in value.items()}
        return replace(self, **changes)


def _checked_bins(bins: Any) -> int | list[float]:
    """A number of bins, or the points at which to cut."""
    if isinstance(bins, str) or not isinstance(bins, Iterable):
        return options.whole_number("bins", bins, 2, MAX_LEVELS)
    points = list(bins)
    if not points or not all(isinstance(point, Real) for point in points):
        raise OptionError(f"The cut points in bins must be one number or more; got {bins!r}.")
    return [float(point) for point in points]


def declared(
    preparation: Preparation, matched: Matched, descriptions: Mapping[str, Description]
) -> dict[str, Entry]:
    """What is declared of each column: `bins` and `types` by name, else the analyst's codebook,
    else the one that a site has pinned, else `types` for all."""
    entries, known = dict.fromkeys(matched, Entry()), set(map(name_key, matched))
    stated = columns_in(load_codebook(preparation.codebook))
    codebook = {name: entry.reading() for name, entry in stated.items()}
    for site, description in sorted(descriptions.items()):
        pinned = set(map(name_key, description.codebook))
        others = [name for name in codebook if name_key(name) not in pinned | known]
        if pinned and others:
            text = f"its pinned codebook has no column {listed(others)}. Leave codebook= out."
            raise Failure("policy", text, "codebook").as_error(site)
        for name in (name for name in description.codebook if name_key(name) in known):
            entries[study_name(name, matched, "The codebook")] = description.codebook[name]
    # A pinned column may be one that no site offers.
    absent = {name_key(name) for site in descriptions.values() for name in site.codebook} - known
    for name, entry in codebook.items():
        if name_key(name) not in absent:
            column = study_name(name, matched, "The codebook")
            # An entry that only gives a caption leaves a pinned one as it is.
            entries[column] = entries[column] if entry == Entry() else entry
    if isinstance(preparation.types, Mapping):
        types = {
            study_name(name, matched, "types"): kind for name, kind in preparation.types.items()
        }
    else:
        types = {name: entry.type or preparation.types or "" for name, entry in entries.items()}
    for name, kind in types.items():
        if kind == "continuous":
            entries[name] = Entry(
                "continuous", missing=entries[name].missing, range=entries[name].range
            )
        elif kind:
            bounds = entries[name].range if entries[name].cuts else None
            entries[name] = msgspec.structs.replace(entries[name], type=kind, range=bounds)
    for given, cuts in preparation.bins.items() if isinstance(preparation.bins, Mapping) else ():
        if not isinstance(cuts, int):
            name = study_name(given, matched, "bins")
            if tuple(cuts) != entries[name].cuts:
                entries[name] = with_cuts(name, entries[name], tuple(cuts))
    return entries
