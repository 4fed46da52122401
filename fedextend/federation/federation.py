"""The sites of a study, seen from the coordinator."""

import copy
from collections.abc import Collection, Hashable, Sequence
from numbers import Integral
from typing import Any, NotRequired, Self, TypedDict, get_args

import pandas as pd

from fedextend import catalogue, options
from fedextend.caveats import Caveat, of_kind
from fedextend.errors import OptionError, PolicyError, SchemaError, listed
from fedextend.federation.budgets import budget_table, budgets_now
from fedextend.federation.channel import Channel
from fedextend.federation.memory import Memory
from fedextend.federation.notes import Notes
from fedextend.federation.policies import Policies
from fedextend.federation.schema.agreement import Agreement
from fedextend.federation.schema.preparation import Bins
from fedextend.federation.sender import Sender
from fedextend.federation.suitability import Suitability, Suits
from fedextend.federation.sums import sums_over
from fedextend.protocol import codec, queries
from fedextend.protocol.messages import Aggregation, Description
from fedextend.protocol.schema import Column, Schema
from fedextend.protocol.spelling import Label

AGGREGATIONS = get_args(Aggregation)


class StudySettings(TypedDict):
    """Saved with every result."""

    sites: list[str]
    aggregation: Aggregation
    missing: str
    bins: Bins
    hidden_columns: NotRequired[int]
    integer_names: NotRequired[list[int]]
    roles: NotRequired[dict[str, Any]]
    checked: NotRequired[list[str]]


class Federation:
    """Sites that have agreed a schema. Made by :func:`federate` or :func:`connect`.

    Attributes
    ----------
    variables : list of str
        The column names, in the first site's order.
    sites : list of str
    traffic : Traffic
        Running totals of `rounds`, `bytes` and `encryptions`.
    max_conditioning : int or None
        The largest conditioning set that every site allows.
    """

    def __init__(self, channel: Channel, aggregation: Aggregation, agreement: Agreement) -> None:
        self.aggregation, self.agreement, self.traffic = aggregation, agreement, channel.traffic
        self.schema, self.profiles = agreement.schema, agreement.profiles
        # The columns that the analyst's own frames name by integers. Results use these names.
        self.integer_names: list[int] = []
        self.suitability = Suitability(agreement)
        self.notes = Notes([], checked=agreement.checked)
        sums, encoded = sums_over(channel, aggregation), codec.encode(self.schema)
        self.sender = Sender(channel, aggregation, sums, self.suitability, encoded)
        self._indices = {name: index for index, name in enumerate(self.schema.names)}
        self._held: dict[Hashable, Any] = {}
        self._bounds_depth = True

    @property
    def channel(self) -> Channel:
        return self.sender.channel

    @property
    def roster(self) -> tuple[str, ...]:
        """The sites in the order of their slots in a query."""
        return self.channel.roster

    @property
    def descriptions(self) -> dict[str, Description]:
        return self.channel.descriptions

    @property
    def policies(self) -> Policies:
        in_clear = self.aggregation == "plain" or len(self.roster) == 1
        return Policies(list(self.descriptions.values()), in_clear)

    @property
    def memory(self) -> Memory:
        """What comes from a resample is not kept."""
        return Memory(self._held if self.sender.resample is None else {}, self.channel)

    def reading(self, schema: Schema) -> "Federation":
        """The same sites under another schema."""
        other = Federation(self.channel, self.aggregation, self.agreement._replace(schema=schema))
        other.integer_names = self.integer_names
        return other

    def among(self, sites: Collection[str]) -> "Federation":
        """The same study, with only these sites taking part."""
        if set(sites) == set(self.sites):
            return self._with()
        channel = self.channel.among(sites)
        sums = sums_over(channel, self.aggregation)
        return self._with(sender=self.sender._replace(channel=channel, sums=sums))

    def at_any_depth(self) -> "Federation":
        """The same study, for a search whose tests do not go to the sites."""
        return self._with(_bounds_depth=False)

    def resampled(self, seed: int | None) -> "Federation":
        """The same study, on a random part of each site's rows. With None, on all of them."""
        return self._with(sender=self.sender._replace(resample=seed))

    def noting(self, log: list[Caveat], quiet: bool = False) -> "Federation":
        """The same study, whose caveats go to `log`. If `quiet`, it shows no progress."""
        notes = self.notes._replace(log=log, quiet=quiet or self.notes.quiet)
        return self._with(notes=notes, sender=self.sender._replace(quiet=notes.quiet))

    def _with(self, **changes: object) -> "Federation":
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    @property
    def caveats(self) -> list[Caveat]:
        """What was warned of or checked when the federation was made. Every result repeats it."""
        found = self.agreement.caveats
        kinds = catalogue.SITE_LEFT_OUT, catalogue.READING, catalogue.CHECKED
        return [caveat for kind in kinds for caveat in of_kind(found, kind)]

    @property
    def findings(self) -> list[Caveat]:
        """All that was noticed while the sites agreed their schema.

        Each has its `kind`, `severity`, `variables`, `sites` and `message`.
        """
        return list(self.agreement.caveats)

    def answers_as(self, other: "Federation") -> bool:
        same_rows = (self.channel, self.sender.resample) == (other.channel, other.sender.resample)
        return same_rows and self.schema is other.schema

    @property
    def budget(self) -> pd.DataFrame:
        """For each private site, its `epsilon` and `delta`, and the epsilon `spent` and `left`.

        Costs add roughly in squares, so `spent` and `left` add up to more than `epsilon`.
        """
        return budget_table(budgets_now(self.channel))

    @property
    def max_conditioning(self) -> int | None:
        limits = [d.max_conditioning for d in self.descriptions.values() if self._bounds_depth]
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def settings(self) -> StudySettings:
        agreed = self.agreement
        settings = StudySettings(
            sites=self.sites, aggregation=self.aggregation, missing=agreed.missing, bins=agreed.bins
        )
        first = self.descriptions[self.sites[0]]
        if first.names_digest:
            settings["hidden_columns"] = len(first.columns)
        elif self.integer_names:
            settings["integer_names"] = self.integer_names
        if roles := self.schema.roles.by_name():
            settings["roles"] = roles
        if agreed.checked:
            settings["checked"] = list(agreed.checked)
        return settings

    @property
    def variables(self) -> list[str]:
        return list(self.profiles)

    @property
    def sites(self) -> list[str]:
        return list(self.channel.sites)

    @property
    def types(self) -> dict[str, str]:
        """For each variable: "categorical", "ordinal", "continuous", "survival" or "unusable"."""
        kinds = {
            column.name: "ordinal" if column.ordered else column.kind for column in self._columns()
        }
        return kinds | dict.fromkeys(
            (outcome.name for outcome in self.schema.roles.survival), "survival"
        )

    @property
    def levels(self) -> dict[str, list[Label]]:
        """The levels of each categorical or ordinal variable."""
        return {column.name: list(column.levels) for column in self._columns() if column.levels}

    def _columns(self, variables: Sequence[object] | None = None) -> list[Column]:
        return [self.schema.columns[self.index_of(name)] for name in variables or self.profiles]

    def index_of(self, variable: object) -> int:
        """The schema index of a variable given by name, or by position in `variables`."""
        if str(variable) in self._indices:
            return self._indices[str(variable)]
        if isinstance(variable, Integral) and 0 <= int(variable) < len(self.profiles):
            return self._indices[self.variables[int(variable)]]
        if str(variable) in (column.name for column in self.schema.roles.columns):
            raise SchemaError(
                f"Column {variable!r} has a role, so it is no variable. The variables are "
                f"{listed(self.profiles)}."
            )
        hint = options.suggestion(variable, self._indices)
        withholding = [s for s, d in self.descriptions.items() if d.withholds_columns]
        if withholding and not hint:
            site = withholding[0]
            message = f"Site {site!r} offers no column {variable!r} under its rule columns."
            raise PolicyError(f"{message} Use {listed(self.profiles)}.", "columns", site=site)
        raise SchemaError(
            f"There is no variable {variable!r}.{hint} The variables are {listed(self.profiles)}."
        )

    def suits(self, taken: Suits, variables: Sequence[object] | None = None) -> bool:
        """Whether a method for such columns can fully use these variables, by default all."""
        columns = self._columns(variables)
        if taken != "any" and self.schema.roles.in_use:
            return False
        if taken == "categorical" and not self.policies.give_tables(len(columns)):
            return False
        kinds = {"ordinal" if c.ordered and len(c.levels) > 2 else c.kind for c in columns}
        return taken == "any" or kinds == {"continuous" if taken == "numeric" else taken}

    def completeness(self) -> dict[str, tuple[int, int]]:
        """For each variable, the rows of the whole study that have a value and that have none."""
        columns = queries.one_each([self._indices[name] for name in self.profiles])
        totals = self.sender.sum_rows(queries.Presence(columns)).tolist()
        return {name: (row[0], row[1]) for name, row in zip(self.profiles, totals, strict=True)}

    def close(self) -> None:
        """Release the connections to the sites."""
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        # The host libraries copy their tests. Every copy must talk to the same sites.
        return self

    def __repr__(self) -> str:
        return f"<Federation of {len(self.roster)} sites, {len(self.profiles)} variables>"


def require_federation(value: object, taker: str) -> Federation:
    if not isinstance(value, Federation):
        raise OptionError(
            f"{taker} takes the result of federate() or connect(); got a {type(value).__name__}."
        )
    return value
