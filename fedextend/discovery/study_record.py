"""What a result keeps of its study, so that a report needs nothing more from the sites."""

import functools
import importlib.metadata
import platform
from typing import Annotated, Any

import msgspec

from fedextend.federation.channel import Asked
from fedextend.federation.federation import Federation
from fedextend.protocol.codebook import Caption
from fedextend.protocol.messages import Description

# In `SiteRecord.filled`. Any other character is a hexadecimal number of sixteenths.
FULL, ABSENT, SOME_GAPS = ".", "-", "?"

_LIBRARIES = ("causal-learn", "networkx", "numba", "numpy", "pandas", "pgmpy", "scipy")
_RULES_ON_SIZE = ("min_rows", "max_cells_per_row", "min_cell", "min_sites")


class SiteRecord(msgspec.Struct, frozen=True):
    """What one site said of itself. A stored record may have no size and few rules."""

    name: str
    # Rounded down, by less than a quarter.
    rows: int | None = None
    # A character for each variable, or nothing if the site has no gaps.
    filled: Annotated[str, msgspec.Meta(pattern=r"^[-.?0-9a-f]*\Z")] = ""
    rules: dict[str, Any] = msgspec.field(default_factory=dict)
    # The kinds of answer that it does not offer. A stored record may name queries instead.
    barred: tuple[str, ...] = ()
    withholds_columns: bool = False
    # Whether it answers only under a codebook of its own. It then says nothing of its gaps.
    guarded: bool = False
    # The epsilon and delta of its whole privacy budget. A stored record may not say.
    budget: tuple[float, float] | None = None


class StudyRecord(msgspec.Struct, frozen=True):
    """Columns go by their position in the result's variables, so hidden names need no care."""

    sites: tuple[SiteRecord, ...]
    types: tuple[str, ...]
    # The exact total, if the method came by it.
    rows: int | None = None
    served: bool = False
    # All that the federation had asked by the end of the fit, which may reuse earlier answers.
    asked: tuple[Asked, ...] = ()
    libraries: dict[str, str] = msgspec.field(default_factory=dict)
    # Of the variables that have one.
    captions: dict[int, Caption] = {}
    # Of the variables with two levels: the one that `sign` counts as higher.
    second_levels: dict[int, str] = {}

    def fits(self, n_variables: int) -> bool:
        lengths = {len(site.filled) for site in self.sites if site.filled}
        return lengths | {len(self.types)} == {n_variables} and all(
            0 <= at < n_variables for at in (*self.captions, *self.second_levels)
        )


def record_of(federation: Federation, exact_rows: int | None) -> StudyRecord:
    """Asks the sites nothing."""
    position = {name: at for at, name in enumerate(federation.variables)}
    captions, levels = federation.agreement.captions, federation.levels
    return StudyRecord(
        tuple(_site(site, federation) for site in federation.roster),
        tuple(map(federation.types.__getitem__, position)),
        exact_rows,
        federation.channel.is_remote,
        federation.traffic.so_far(),
        dict(_library_versions()),
        {at: captions[name] for name, at in position.items() if name in captions},
        {position[name]: str(labels[1]) for name, labels in levels.items() if len(labels) == 2},
    )


def budget_spent(federation: Federation) -> dict[str, float]:
    """The `epsilon` and `delta` of the private summary that tests read, if there is one."""
    summaries = federation.memory.recall("private summaries")
    spent = summaries and summaries[-1].privacy
    return {"epsilon": spent.epsilon, "delta": spent.delta} if spent else {}


def _site(site: str, federation: Federation) -> SiteRecord:
    description = federation.descriptions[site]
    capacity, budget = description.capacity, description.budget

    def filled(name: str) -> str:
        profile = federation.profiles[name].get(site)
        if profile is None:
            return ABSENT
        # A site counts its gaps before any codebook. No fit runs on a measurement that is constant
        # at a site, unless that is its code for a missing value or a person has checked it.
        column = federation.schema.columns[federation.index_of(name)]
        if profile.constant and column.missing_labels and not column.levels:
            return "0"
        if profile.name in capacity.filled:
            return f"{capacity.filled[profile.name]:x}"
        return SOME_GAPS if profile.has_gaps else FULL

    guarded = bool(description.codebook)
    cells = "" if guarded else "".join(map(filled, federation.variables))
    return SiteRecord(
        site,
        capacity.rows or None,
        cells if cells.strip(FULL) else "",
        _rules(description),
        description.withheld,
        description.withholds_columns,
        guarded,
        (budget.epsilon, budget.delta) if budget else None,
    )


def _rules(description: Description) -> dict[str, Any]:
    rules: dict[str, Any] = {"max_conditioning": description.max_conditioning}
    rules |= {rule: getattr(description.capacity, rule) for rule in _RULES_ON_SIZE}
    if description.max_table_columns is not None:
        rules["max_table_columns"] = description.max_table_columns
    return rules


@functools.cache
def _library_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {"Python": platform.python_version(), **versions}
