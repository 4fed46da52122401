"""What the analyst and the codebooks declare of the columns, before any site is asked."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import msgspec

from fedextend import options
from fedextend.errors import OptionError, listed
from fedextend.federation.schema.matching import Matched, study_name
from fedextend.federation.schema.roles import Named
from fedextend.limits import MAX_LEVELS
from fedextend.protocol.codebook import CodebookSource, Entry, columns_in, load_codebook, with_cuts
from fedextend.protocol.messages import Description, Failure
from fedextend.protocol.spelling import name_key

Types = str | Mapping[Any, str] | None
Bins = int | Mapping[Any, int | Sequence[float]] | None
_TYPES = ("categorical", "ordinal", "continuous")


@dataclass(frozen=True)
class Preparation:
    """The analyst's choices about the columns. See :func:`fedextend.federate`."""

    types: Types = None
    exclude: Collection[Any] = ()
    common_columns: bool = False
    codebook: CodebookSource = None
    missing: str = "drop"
    bins: Bins = None
    tolerant: bool = False
    all_columns: bool = False
    roles: Named = field(default_factory=Named)

    def __post_init__(self) -> None:
        if self.all_columns and self.common_columns:
            raise OptionError("Give all_columns or common_columns, not both.")
        options.one_of("missing", self.missing, ("drop", "category"))
        for kind in self.types.values() if isinstance(self.types, Mapping) else [self.types]:
            if kind is not None:
                options.one_of("types", kind, _TYPES)
        if isinstance(self.bins, Mapping):
            object.__setattr__(self, "bins", {n: _checked_bins(b) for n, b in self.bins.items()})
        elif self.bins is not None:
            options.whole_number("bins", self.bins, 2, MAX_LEVELS)
        if isinstance(self.exclude, str) or not isinstance(self.exclude, Collection):
            object.__setattr__(self, "exclude", [] if self.exclude is None else [self.exclude])

    def renamed(self, rename: Callable[[Any], str]) -> "Preparation":
        """The same choices with every column name passed through `rename`."""

        def by_column(choice: Any) -> Any:
            return (
                {rename(k): v for k, v in choice.items()} if isinstance(choice, Mapping) else choice
            )

        return replace(
            self,
            types=by_column(self.types),
            bins=by_column(self.bins),
            codebook=by_column(msgspec.to_builtins(load_codebook(self.codebook))),
            exclude=[rename(name) for name in self.exclude],
            roles=self.roles.renamed(rename),
        )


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
    codebook = {name: own.reading() for name, own in stated.items()}
    for site, own in sorted(descriptions.items()):
        pinned = set(map(name_key, own.codebook))
        others = [name for name in codebook if name_key(name) not in pinned | known]
        if pinned and others:
            text = f"its pinned codebook has no column {listed(others)}. Leave codebook= out."
            raise Failure("policy", text, "codebook").as_error(site)
        for name in (name for name in own.codebook if name_key(name) in known):
            entries[study_name(name, matched, "The codebook")] = own.codebook[name]
    # A pinned column may be one that no site offers.
    absent = {name_key(name) for own in descriptions.values() for name in own.codebook} - known
    for name, entry in codebook.items():
        if name_key(name) not in absent:
            own_name = study_name(name, matched, "The codebook")
            # An entry that only gives a caption leaves a pinned one as it is.
            entries[own_name] = entries[own_name] if entry == Entry() else entry
    if isinstance(preparation.types, Mapping):
        types = {study_name(n, matched, "types"): t for n, t in preparation.types.items()}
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
