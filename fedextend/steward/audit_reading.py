"""Sums up an audit log in one pass. Every tally has a cap, so a longer log takes no more memory."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec

from fedextend.errors import OptionError, listed
from fedextend.site.gate.audit_chain import DIGEST, head_in, head_path
from fedextend.site.gate.plan import RESAMPLED_KINDS
from fedextend.steward.chain_check import ChainCheck
from fedextend.steward.spending_check import SpendingCheck, Spent
from fedextend.storage import FilePath

Key = TypeVar("Key", bound=Hashable)
Tally = TypeVar("Tally")

_MOST_KEYS = 100
_MOST_NAMES = 200
_MOST_CHANGES = 40
_MOST_CHARACTERS = 300


class LoggedQuery(msgspec.Struct):
    query: str
    items: list[list[str | None]]
    cuts: list[list[float | None]] | dict[str, Any] | None = None
    centres: msgspec.Raw = msgspec.Raw()
    statistic: str = ""
    parts: list[str] = []

    @property
    def names(self) -> list[str]:
        """An entry that lists no parts has one, which is named as its query."""
        return self.parts or [self.query]


class LoggedColumn(msgspec.Struct):
    """One column of a schema."""

    name: str
    kind: str
    levels: list[Any] = []
    cuts: list[float | None] = []
    aliases: list[tuple[Any, Any]] = []
    missing_labels: list[Any] = []
    ordered: bool = False

    def __str__(self) -> str:
        kind = "ordinal" if self.ordered else self.kind
        merged = ", ".join(f"{label!r} as {level!r}" for label, level in self.aliases[:12])
        if len(self.aliases) > 12:
            merged += f" and {len(self.aliases) - 12} more"
        parts = {
            "cut at": listed(self.cuts),
            "reads": merged,
            "takes as missing": listed(self.missing_labels),
            "levels": "" if self.cuts else listed(self.levels),
        }
        said = "; ".join([kind, *(f"{verb} {what}" for verb, what in parts.items() if what)])
        return _short(f"{self.name!r}: {said}")


class LoggedRequest(msgspec.Struct):
    """What the summary needs of an entry of any version."""

    time: str
    asker: str
    request: str
    outcome: str
    protection: str = "plain"
    columns: list[str] = []
    sites: list[str] = []
    resample: int | None = None
    queries: list[LoggedQuery] = []
    rule: str | None = None
    reason: str = ""
    schema_sha256: str | None = None
    schema: list[LoggedColumn] | None = None
    policy_sha256: str | None = None
    data_digest: str | None = None
    budget: Spent | None = None
    # By rule, how much of its cap is used, and the cap.
    caps: dict[str, tuple[int, int]] = {}
    lost: str | None = None

    @property
    def is_exact(self) -> bool:
        """Whether it asks about the rows without noise."""
        return self.request == "Inspect" or any(
            query.statistic != "noisy" for query in self.queries
        )


class Tallies(Generic[Key, Tally]):
    """A tally for each of the first keys. Uses of later ones are only counted."""

    def __init__(self, new: Callable[[], Tally]) -> None:
        self._new = new
        self.kept: dict[Key, Tally] = {}
        self.left_out = 0

    def __getitem__(self, key: Key) -> Tally:
        if key not in self.kept:
            if len(self.kept) >= _MOST_KEYS:
                self.left_out += 1
                return self._new()
            self.kept[key] = self._new()
        return self.kept[key]


@dataclass
class Names:
    kept: set[str] = field(default_factory=set)
    has_more: bool = False

    def add(self, names: Iterable[str | None]) -> None:
        new = sorted({_short(name) for name in set(names) if name is not None} - self.kept)
        room = _MOST_NAMES - len(self.kept)
        self.kept.update(new[:room])
        self.has_more |= len(new) > room


@dataclass
class RequestTally:
    """The requests of one sort."""

    requests: int = 0
    first_line: int = 0
    items: int = 0
    widest: int = 0
    columns: Names = field(default_factory=Names)
    cuts: int = 0
    # The least gap between two cuts of one item, and its column.
    closest: tuple[float, str] | None = None
    has_centres: bool = False
    resampled: int = 0

    def count(self, line: int) -> None:
        self.requests += 1
        self.first_line = self.first_line or line

    def add(self, asked: LoggedQuery) -> None:
        self.items += len(asked.items)
        self.widest = max(self.widest, max(map(len, asked.items), default=0))
        self.columns.add(itertools.chain.from_iterable(asked.items))
        self.has_centres |= bool(asked.centres) or asked.query in ("Moments", "Products")
        if isinstance(asked.cuts, dict):
            rows, width = msgspec.convert(asked.cuts.get("shape"), tuple[int, int])
            self.cuts += rows * width
        elif asked.cuts:
            for item, cuts in zip(asked.items, asked.cuts, strict=False):
                self.cuts += len(cuts)
                points = sorted({cut for cut in cuts if cut is not None})
                if item and len(points) > 1:
                    gap = min(b - a for a, b in itertools.pairwise(points)), _short(str(item[0]))
                    self.closest = min(self.closest or gap, gap)


@dataclass
class Asker:
    first_time: str = ""
    last_time: str = ""
    outcomes: Counter[bool] = field(default_factory=Counter)
    # How many of `max_answers` are used, and that cap.
    answers: tuple[int, int] | None = None


@dataclass
class Brought:
    """A schema, told by how it differs from the one written before it."""

    use: RequestTally = field(default_factory=RequestTally)
    askers: Names = field(default_factory=Names)
    n_columns: int | None = None
    n_changes: int = 0
    changes: list[str] = field(default_factory=list)


class LogSummary:
    def __init__(self, noted_head: str | None) -> None:
        self.noted_head = noted_head
        self.chain = ChainCheck()
        self.askers = Tallies[str, Asker](Asker)
        # By asker, request or query, protection and number of sites.
        self.answered = Tallies[tuple[str, str, str, int], RequestTally](RequestTally)
        # By asker, request or queries, rule and reason.
        self.refused = Tallies[tuple[str, str, str, str], RequestTally](RequestTally)
        self.schemas = Tallies[str, Brought](Brought)
        self.policies = Tallies[str, RequestTally](RequestTally)
        self.data = Tallies[str, RequestTally](RequestTally)
        self.spending = SpendingCheck()
        # The most weightings that any entry shows, and the last cap on them.
        self.weightings: tuple[int, int] | None = None
        # The answers over a resample: whether they were totals of values, or statistics and votes.
        self.resampled = Tallies[bool, RequestTally](RequestTally)
        # The sums that were answered from other data than the sum before, without noise.
        self.data_changes = RequestTally()
        self._summed_data: str | None = None
        # The answers that had no noise.
        self.exact = 0
        # The head in the file beside the log, if the log does not reach it.
        self.unreached: str | None = None
        # The first line before which the site found entries gone.
        self.lost_before: int | None = None
        # Where the chain passes through the noted head. 0 is just before the file.
        self.noted_line: int | None = None
        self._readings: dict[str, LoggedColumn] = {}

    @property
    def is_sound(self) -> bool:
        if self.chain.fault or self.spending.fall or self.unreached or self.lost_before:
            return False
        return not self.noted_head or self.noted_line is not None

    def add(self, entry: LoggedRequest) -> None:
        line, name, answered = self.chain.lines, _short(entry.asker), entry.outcome == "answered"
        asker = self.askers[name]
        asker.last_time = _short(entry.time)
        asker.first_time = asker.first_time or asker.last_time
        asker.outcomes[answered] += 1
        for tallies, digest in (self.policies, entry.policy_sha256), (self.data, entry.data_digest):
            if digest:
                tallies[_short(digest)].count(line)
        if entry.budget:
            self.spending.add(line, entry.budget)
        asker.answers = entry.caps.get("max_answers", asker.answers)
        weightings = entry.caps.get("max_weightings")
        if weightings:
            self.weightings = max(weightings[0], (self.weightings or weightings)[0]), weightings[1]
        if entry.lost:
            self.lost_before = self.lost_before or line
        self.exact += answered and entry.is_exact
        # An `Inspect` that was logged without its columns stands under the schema before it.
        has_schema = entry.request == "Sum" or (entry.request == "Inspect" and entry.columns)
        if entry.schema_sha256 and has_schema:
            self._add_schema(entry, self.schemas[_short(entry.schema_sha256)])
        if answered:
            self._add_answer(entry, name)
            return
        what = (
            ", ".join(sorted({name for asked in entry.queries for name in asked.names}))
            or entry.request
        )
        tally = self.refused[name, _short(what), _short(entry.rule or ""), _short(entry.reason)]
        tally.count(line)
        tally.columns.add(entry.columns)
        for asked in entry.queries:
            tally.add(asked)

    def _add_answer(self, entry: LoggedRequest, name: str) -> None:
        if entry.resample is not None:
            has_totals = any(query.statistic not in RESAMPLED_KINDS for query in entry.queries)
            self.resampled[has_totals].count(self.chain.lines)
        if entry.queries and entry.is_exact and entry.data_digest:
            if self._summed_data not in (None, entry.data_digest):
                self.data_changes.count(self.chain.lines)
            self._summed_data = entry.data_digest
        how = _short(entry.protection), len(entry.sites)
        parts = dict.fromkeys(part for asked in entry.queries for part in asked.names)
        for what in parts or [entry.request]:
            tally = self.answered[name, _short(what), *how]
            for asked in entry.queries:
                if what in asked.names:
                    tally.add(asked)
            tally.count(self.chain.lines)
            tally.columns.add(entry.columns)
            tally.resampled += entry.resample is not None

    def _add_schema(self, entry: LoggedRequest, brought: Brought) -> None:
        brought.use.count(self.chain.lines)
        brought.askers.add([entry.asker])
        if entry.schema is not None and brought.n_columns is None:
            changed = [
                column for column in entry.schema if self._readings.get(column.name) != column
            ]
            # What can single out a row comes first, so that a cap does not hide it.
            changed.sort(
                key=lambda column: not (column.cuts or column.aliases or column.missing_labels)
            )
            brought.n_columns, brought.n_changes = len(entry.schema), len(changed)
            brought.changes = [str(column) for column in changed[:_MOST_CHANGES]]
            self._readings = {column.name: column for column in entry.schema}


def read_log(path: FilePath, noted_head: str | None = None) -> LogSummary:
    """Check the chain and tally all entries, also those after a fault."""
    noted_head = noted_head and noted_head.lower()
    if noted_head is not None and not DIGEST.fullmatch(noted_head):
        raise OptionError("--head takes the 64 hexadecimal digits that this command printed.")
    summary, entries = LogSummary(noted_head), msgspec.json.Decoder(LoggedRequest)
    chain = summary.chain
    # Before the log, which a running site writes first.
    with contextlib.suppress(OSError), open(head_path(path), "rb") as kept:
        summary.unreached = head_in(kept)
    try:
        with open(path, "rb") as file:
            for line in file:
                if not chain.add(line.removesuffix(b"\n")):
                    continue
                if chain.head == noted_head:
                    summary.noted_line = chain.lines
                if summary.unreached in (chain.head, chain.continues):
                    summary.unreached = None
                try:
                    summary.add(entries.decode(line))
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    chain.fail("it lacks the fields of an entry")
    except OSError as error:
        raise OptionError(f"Cannot read the audit log {path}: {error.strerror}.") from error
    if chain.lines and chain.head is None:
        raise OptionError(f"{path} holds no audit entry. Give a site's NAME.audit.jsonl, unzipped.")
    if noted_head and noted_head == chain.continues:
        summary.noted_line = 0
    return summary


def _short(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."
