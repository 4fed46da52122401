"""The sites of a study, seen from the coordinator."""

import copy
import os
import sys
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple, NotRequired, Self, TypedDict, TypeVar, get_args

import numpy as np
import pandas as pd

from fedextend import options
from fedextend.arrays import Integers
from fedextend.caveats import Caveat, of_kind, warn_of
from fedextend.errors import LimitError, OptionError, PolicyError, SchemaError, listed
from fedextend.federation import releases
from fedextend.federation.budgets import budget_table, budgets_now
from fedextend.federation.channel import Channel
from fedextend.federation.schema.agreement import Agreement
from fedextend.federation.schema.preparation import Bins
from fedextend.federation.suitability import Suitability, Suits
from fedextend.federation.sums import OnReply, OpenSums, PaillierSums
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.protocol import codec, queries
from fedextend.protocol.messages import Aggregation, Sum
from fedextend.protocol.schema import Column, Schema
from fedextend.protocol.spelling import Label
from fedextend.protocol.work import items_per_batch

Fetched = TypeVar("Fetched")

AGGREGATIONS = get_args(Aggregation)

# From this many numbers on, an answer is worth a thread for each site.
_HEAVY_SIZE = 2**14


class StudySettings(TypedDict):
    """Saved with every result."""

    sites: list[str]
    aggregation: Aggregation
    missing: str
    bins: Bins
    hidden_columns: NotRequired[int]
    integer_names: NotRequired[list[int]]
    roles: NotRequired[dict[str, Any]]


class Finding(NamedTuple):
    """A caveat as a row of the public `findings`. Nothing in the package takes this form."""

    severity: str
    column: str | None
    text: str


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
        self.aggregation = aggregation
        self.agreement = agreement
        self.schema, self.profiles = agreement.schema, agreement.profiles
        self.suitability = Suitability(agreement)
        # The columns that the analyst's own frames name by integers. Results use these names.
        self.integer_names: list[int] = []
        self._encoded_schema = codec.encode_schema(self.schema)
        self._indices = {name: index for index, name in enumerate(self.schema.names)}
        self._resample: int | None = None
        self._remembered: dict[Hashable, Any] = {}
        self._log: list[Caveat] | None = None
        # What was noted outside any fit, as during another library's search.
        self.warned_of: list[Caveat] = []
        self._bounds_depth, self._quiet = True, False
        self._use(channel)

    def _use(self, channel: Channel) -> None:
        self.channel, self.traffic = channel, channel.traffic
        # The roster has the sites in the order of their slots in a query.
        self.roster, self.descriptions = channel.roster, channel.descriptions
        self.sums = PaillierSums(channel) if self.aggregation == "paillier" else OpenSums(channel)
        digests = [self.descriptions[site].study for site in channel.roster]
        self._study = digests[0] if all(digests) and self.aggregation != "plain" else b""

    def reading(self, schema: Schema) -> "Federation":
        """The same sites under another schema."""
        other = Federation(self.channel, self.aggregation, self.agreement._replace(schema=schema))
        other.integer_names = self.integer_names
        return other

    def among(self, sites: Collection[str]) -> "Federation":
        """The same study, with only these sites taking part."""
        other = copy.copy(self)
        if set(sites) != set(self.sites):
            other._use(self.channel.among(sites))
        return other

    def _with(self, **changes: object) -> "Federation":
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def at_any_depth(self) -> "Federation":
        """The same study, for a search whose tests do not go to the sites."""
        return self._with(_bounds_depth=False)

    def resampled(self, seed: int | None) -> "Federation":
        """The same study, on a random part of each site's rows. With None, on all of them."""
        return self._with(_resample=seed)

    @property
    def resample_to_draw(self) -> int | None:
        """The seed of a resample whose summary is not to be asked for, since a site is guarded."""
        sites = self.descriptions.values()
        guarded = any(own.codebook or own.max_table_columns is not None for own in sites)
        return self._resample if guarded else None

    def noting(self, log: list[Caveat], quiet: bool = False) -> "Federation":
        """The same study, whose caveats go to `log`. If `quiet`, it shows no progress."""
        return self._with(_log=log, _quiet=quiet or self._quiet)

    def say(self, progress: str) -> None:
        if not self._quiet:
            print(progress, file=sys.stderr)

    def note(self, *caveats: Caveat) -> None:
        if self._log is None:
            self.warned_of += caveats
            warn_of(caveats)
        else:
            self._log += [caveat for caveat in caveats if caveat not in self._log]

    @property
    def caveats(self) -> list[Caveat]:
        """What was warned of while the federation was made. Every result repeats it."""
        found = self.agreement.caveats
        return of_kind(found, "site_left_out") + of_kind(found, "reading")

    @property
    def findings(self) -> list[Finding]:
        """All that was noticed while the sites agreed their schema."""
        found = self.agreement.caveats
        return [Finding(c.severity, next(iter(c.variables), None), c.message) for c in found]

    def check_before_search(self) -> None:
        """Name the columns that would spoil a search over all of them."""
        self.suitability.refuse_blocking()
        self.note(*self.agreement.cautions)

    def cautions_for(self, names: Collection[str]) -> list[Caveat]:
        """Those that would spoil a model of these columns."""
        found = self.agreement.caveats
        own = of_kind(found, "undeclared_survival", "clipped")
        of_all = of_kind(found, "undeclared_cluster", "undeclared_weights")
        return of_all + [caveat for caveat in own if set(caveat.variables) & set(names)]

    def answers_as(self, other: "Federation") -> bool:
        return (self.channel, self._resample) == (other.channel, other._resample) and (
            self.schema is other.schema
        )

    def remember(self, purpose: Hashable, fetch: Callable[[], Fetched]) -> Fetched:
        """Fetch something once for these sites. What comes from a resample is not kept."""
        if self._resample is not None:
            return fetch()
        key = purpose, self.roster
        if key not in self._remembered:
            self._remembered[key] = fetch()
        return self._remembered[key]

    def recall(self, purpose: Hashable) -> Any:
        """What `remember` holds for these sites, or None. It never asks them."""
        return self._remembered.get((purpose, self.roster))

    @property
    def is_private(self) -> bool:
        return any(own.budget for own in self.descriptions.values())

    @property
    def budget(self) -> pd.DataFrame:
        """For each private site, its `epsilon` and `delta`, and the epsilon `spent` and `left`.

        Costs add roughly in squares, so `spent` and `left` add up to more than `epsilon`.
        """
        return budget_table(budgets_now(self.channel))

    @property
    def bars_small_cells(self) -> bool:
        """Whether sums go in the clear at some site that then gives no small cell."""
        in_clear = self.aggregation == "plain" or len(self.sites) == 1
        return in_clear and any(own.capacity.min_cell > 1 for own in self.descriptions.values())

    def offers(self, query: type[queries.Query]) -> bool:
        honoured = query.honours.issuperset(self.schema.roles.in_use)
        return honoured and all(releases.offers(own, query) for own in self.descriptions.values())

    def gives_tables(self, width: int) -> bool:
        """Whether every site's plan allows a count table over so many columns."""
        limits = (own.max_table_columns for own in self.descriptions.values())
        return all(limit is None or width <= limit for limit in limits)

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
        if (first := self.descriptions[self.sites[0]]).names_digest:
            settings["hidden_columns"] = len(first.columns)
        elif self.integer_names:
            settings["integer_names"] = self.integer_names
        if roles := self.schema.roles.by_name():
            settings["roles"] = roles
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
        kinds = {own.name: "ordinal" if own.ordered else own.kind for own in self._columns()}
        return kinds | dict.fromkeys((own.name for own in self.schema.roles.survival), "survival")

    @property
    def levels(self) -> dict[str, list[Label]]:
        """The levels of each categorical or ordinal variable."""
        return {own.name: list(own.levels) for own in self._columns() if own.levels}

    def _columns(self, variables: Sequence[object] | None = None) -> list[Column]:
        return [self.schema.columns[self.index_of(name)] for name in variables or self.profiles]

    def index_of(self, variable: object) -> int:
        """The schema index of a variable given by name, or by position in `variables`."""
        if (index := self._indices.get(str(variable))) is not None:
            return index
        if isinstance(variable, Integral) and 0 <= int(variable) < len(self.profiles):
            return self._indices[self.variables[int(variable)]]
        if str(variable) in (own.name for own in self.schema.roles.columns):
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
        if taken == "categorical" and not self.gives_tables(len(columns)):
            return False
        kinds = {"ordinal" if c.ordered and len(c.levels) > 2 else c.kind for c in columns}
        return taken == "any" or kinds == {"continuous" if taken == "numeric" else taken}

    @property
    def capacity(self) -> int:
        """The most numbers that one sum can hold."""
        return self.sums.capacity

    def expect(self, numbers: float, requests: float = 1) -> None:
        """Tell of work to come, so that a slow kind of sum can say how long it will take."""
        if isinstance(self.sums, PaillierSums):
            self.sums.expect(numbers, requests, self._quiet)

    def sum(self, *asked: Any, on_reply: OnReply = None) -> list[Integers]:
        """One round: for each query, the total of the sites' answers."""
        request, sizes = self.request_for(*asked)
        is_long = sum(sizes) >= _HEAVY_SIZE
        heavy = any(is_long if query.heavy is None else query.heavy for query in asked)
        total = self.sums.total(request, sum(sizes), heavy, on_reply)
        return [total] if len(asked) == 1 else np.split(total, np.cumsum(sizes[:-1]))

    def request_for(self, *asked: Any) -> tuple[Sum, list[int]]:
        """The request for these queries, and the size of each one's answer."""
        for query in dict.fromkeys(type(own) for own in asked):
            self.suitability.require_roles(query.honours, "This method")
            purpose = f"for this method, without the query {query.__name__}"
            releases.require(query, self.descriptions, purpose)
        sizes = [query.size(self.schema, len(self.roster)) for query in asked]
        if sum(sizes) > self.capacity:
            raise LimitError(
                f"One answer would hold {sum(sizes):.3g} numbers, and {self.aggregation} sums hold "
                f"at most {self.capacity:,}. Use fewer variables, levels or permutations."
            )
        self.expect(sum(sizes))
        nonce = b"" if self.aggregation == "plain" else os.urandom(16)
        schema, resample = self._encoded_schema, self._resample
        request = Sum(schema, asked, self.roster, self.aggregation, nonce, resample, self._study)
        return request, [int(size) for size in sizes]

    def split(self, query: queries.Query) -> Iterator[queries.Query]:
        """The query in as few parts as the limits on one request allow."""
        if len(query.columns) == 1:
            yield query
            return
        ends = np.cumsum(query.item_sizes(self.schema, len(self.roster)))
        self.expect(ends[-1])
        item_bytes = sum(getattr(query, field)[0].nbytes for field in query.per_item)
        rows = max(own.capacity.rows for own in self.descriptions.values())
        most_items = min(items_per_batch(query, rows), MAX_REQUEST_BYTES // 2 // item_bytes)
        start = 0
        while start < len(ends):
            room = self.capacity + (ends[start - 1] if start else 0)
            stop = int(np.clip(np.searchsorted(ends, room, "right"), start + 1, start + most_items))
            yield query.take(slice(start, stop))
            start = stop

    def sum_rows(self, query: queries.Query) -> Integers:
        """The total for a query whose items have answers of one length, an item to a row."""
        totals = [self.sum(part)[0] for part in self.split(query)]
        return np.concatenate(totals).reshape(len(query.columns), -1)

    def completeness(self) -> dict[str, tuple[int, int]]:
        """For each variable, the rows of the whole study that have a value and that have none."""
        columns = queries.padded([[self._indices[name]] for name in self.profiles])
        totals = self.sum_rows(queries.Completeness(columns)).tolist()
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
