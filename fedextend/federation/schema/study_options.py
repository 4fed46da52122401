"""The options that `federate`, `connect`, the analyst's commands and a Flower run all take."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from fedextend.flags import KEPT_COMMA, choice, option, several

Types = str | Mapping[Any, str] | None
Bins = int | Mapping[Any, int | Sequence[float]] | None
TYPES = ("categorical", "ordinal", "continuous")
AGGREGATIONS = ("plain", "masked", "paillier")
WAYS_WITH_MISSING = ("drop", "category")


def _outcomes_in(texts: Iterable[str]) -> dict[str, list[str]]:
    r"""Survival outcomes from texts such as "death=days,died". `\,` is a comma within a name."""
    from fedextend.federation.schema.roles import parsed

    outcomes = parsed(text.replace("\\,", KEPT_COMMA) for text in texts)
    return {
        name.replace(KEPT_COMMA, ","): [column.replace(KEPT_COMMA, ",") for column in columns]
        for name, columns in outcomes.items()
    }


@dataclass(kw_only=True)
class StudyOptions:
    """`federate` and `connect` share these keywords, which say what makes up the study.

    Other Parameters
    ----------------
    without : list of str
        Sites to leave out. They are asked nothing.
    exclude : list of str
        Columns to leave out.
    common_columns : bool
        Use the columns that every site has, where a missing column would be an error.
    all_columns : bool
        Use the union of the sites' columns. One that a site lacks is missing in all its rows.
    codebook : path or dict, optional
        Types, levels, aliases, ranges, cut points and missing-value codes by column. By default,
        the one that guarded sites have pinned.
    missing : "drop" or "category"
        Whether a test drops its incomplete rows, or a missing category is one more level.
    bins : int or dict by column, optional
        Cut continuous columns into this many levels, at quantiles of the whole study. For one
        column, a list gives the points at which to cut.
    cluster : str, optional
        The column whose equal values, within a site, mark one patient's visits or one group's rows.
    weights : str, optional
        The column of sampling weights. Only their ratios matter.
    count : str, optional
        In a table with a row for each cell, the column with its number of people.
    matched : str, optional
        The column whose equal values, within a site, mark a set of cases and their controls.
    survival : dict, optional
        For each time to an event, its name and its columns: (time, event) or (start, stop, event).
        The last may name the level that is the event, as in ("days", "status=2").
    competing : list
        The levels of the event's column after which the event can no longer happen, as after death.
    checked : list of str
        Columns that a person has looked at and found right, so that they stop no fit. A site's
        name says the same of its repeated rows.
    tolerant : bool
        Go on where the sites disagree, and only list it in the result's `findings`.
    """

    # The commands have a flag for each type, and Flower has a form of its own.
    types: Types = None
    without: Collection[str] = several((), "Leave these sites out.", "SITES")
    exclude: Collection[Any] = several((), "Leave these columns out.")
    common_columns: bool = option(False, "Use only the columns that all sites have.")
    all_columns: bool = option(False, "Use every column that any site has.")
    codebook: str | PathLike[str] | Mapping[str, Any] | None = option(
        None, "Types, levels, ranges and cuts, as TOML.", "FILE"
    )
    missing: str = choice("drop", "How missing values count.", WAYS_WITH_MISSING)
    bins: Bins = option(None, "Cut continuous columns into this many quantile bins.", type=int)
    cluster: Any = option(None, "The ID that a patient's or group's rows share.", "COLUMN")
    weights: Any = option(None, "Sampling weights.", "COLUMN")
    count: Any = option(None, "The people in each row of a table of counts.", "COLUMN")
    matched: Any = option(None, "The ID that a case shares with its matched controls.", "COLUMN")
    survival: Mapping[Any, Sequence[Any]] | None = several(
        None, "A time to an event.", "NAME=[START,]TIME,EVENT[=LEVEL]", _outcomes_in
    )
    competing: Collection[Any] = several((), "Levels that rule the event out.", "LEVELS")
    checked: Collection[Any] = several((), "These are right as they stand, so do not stop.")
    tolerant: bool = False
