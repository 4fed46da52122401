"""Requests and replies."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Protocol

import msgspec
from msgspec import Meta

from fedextend import errors
from fedextend.limits import MAX_COLUMNS, MAX_QUERIES, MAX_SITES
from fedextend.protocol.codebook import Caption, Entry
from fedextend.protocol.oddities import Oddities
from fedextend.protocol.parts import Part, part
from fedextend.protocol.queries import AnyQuery, Seed
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import Label

Aggregation = Literal["plain", "masked", "paillier"]
Reading = Literal["categorical", "continuous", "identifier", "date", "text", "mixed", "empty"]


class Message(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    """Base of all that goes on the wire."""


class Describe(Message, frozen=True):
    """Asks what the site's columns look like. No value is sent."""

    # Whether to add the ledger in full, which even a site without a budget has.
    ledger: bool = False
    parts = (
        part(
            "Describe",
            "",
            "column names, labels and types, rough sizes and the site's rules",
            "Which columns are incomplete, constant, tied, or like IDs or weights, and the rows to "
            "within a quarter. Of a guarded site, only its codebook, rules, rough size and, "
            "without a budget, a digest of its table and where the codebook fits badly.",
            "Whether the table has changed.",
        ),
    )


class ListLevels(Message, frozen=True):
    """Asks for the labels of the columns that all agreed are categorical."""

    names: Annotated[tuple[str, ...], Meta(max_length=MAX_COLUMNS)]
    # Whether a column that the site lacks has no labels, rather than being an error.
    partial: bool = False
    # With these, no label is sent, only which columns have rare labels that they leave out.
    agreed: Annotated[tuple[Column, ...], Meta(max_length=MAX_COLUMNS)] = ()
    # Those of `names` that were declared categorical, and so may hold codes.
    spelt: Annotated[tuple[str, ...], Meta(max_length=MAX_COLUMNS)] = ()
    # The column that says whose each row is, so that the rules count people.
    cluster: str = ""
    parts = (
        part(
            "ListLevels",
            "",
            "the labels of categorical columns",
            "Each label that min_cell rows hold, its place in the file's own list, and whether "
            "there are rarer ones. Of a guarded site, only its codebook's.",
            "An analyst who guesses a rare label can confirm the guess.",
        ),
    )


class Inspect(Message, frozen=True):
    """Asks what looks wrong in the site's numeric columns, as this schema reads them."""

    schema: bytes
    parts = (
        part(
            "Inspect",
            "",
            "hints on codes and units in numeric columns",
            "Which usual codes for a missing value occur and, where moments may go in the clear, "
            "means and spreads to two digits. A guarded site refuses.",
            "Reading other values as missing shifts the means, which tells of those values.",
        ),
        part(
            "Strays",
            "",
            "hints on typos and lacking times",
            "Which columns have stray values, many clipped ones, or times that are missing by the "
            "event.",
            "Other ranges narrow down the extreme values.",
        ),
    )


class Sum(Message, frozen=True):
    """Asks for the site's share of a sum: the answers to `queries`, end to end."""

    # Encoded apart, so that a site finds the table it built for it without decoding.
    schema: bytes
    queries: Annotated[tuple[AnyQuery, ...], Meta(min_length=1, max_length=MAX_QUERIES)]
    roster: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SITES)]
    aggregation: Aggregation = "plain"
    nonce: bytes = b""
    # With a seed, the site answers from a subsample of its rows.
    resample: Seed | None = None
    # For a secure sum, the digest of the study's keys.
    study: bytes = b""
    # For a noisy query, the identity of each site's ledger, in the roster's order.
    ledgers: Annotated[tuple[bytes, ...], Meta(max_length=MAX_SITES)] = ()

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(dict.fromkeys(each for query in self.queries for each in query.parts))


class Decrypt(Message, frozen=True):
    """Asks the key holder to open a Paillier total."""

    ciphertexts: bytes
    parts = (
        part(
            "Decrypt",
            "",
            "Paillier totals, opened by the site that holds the key",
            "The key holder sees the total. It cannot tell a total from one site's share, so an "
            "analyst who breaks the protocol can have a share opened.",
            "Whatever the opened answers give away together.",
        ),
    )


class Correlate(Message, frozen=True):
    """Asks the key holder to open totals of rank moments, and to give only their correlations."""

    # One total after another. Each has `items` items, and each item `draws` sets of moments.
    ciphertexts: bytes
    items: Annotated[int, Meta(ge=1)]
    draws: Annotated[int, Meta(ge=1)]
    # Whether an item's correlations are followed by its number of rows.
    with_rows: bool = False
    parts = (
        part(
            "Correlate",
            "",
            "correlations from Paillier totals, opened by the site that holds the key",
            "The analyst gets only correlations and rows. The key holder sees the moments.",
            "Over subsets of the sites, each site's own correlation.",
        ),
    )


class Profile(msgspec.Struct, frozen=True, omit_defaults=True, array_like=True):
    """What one column looks like at one site."""

    name: str
    reading: Reading
    numeric: bool = False
    has_gaps: bool = False
    constant: bool = False
    # Whole numbers that look like a record number.
    serial: bool = False
    # The first column, alphabetically, that splits the rows in the same way.
    copy_of: str | None = None
    # Whole numbers that are few only because the rows are: they seldom repeat, and are no scale.
    like_counts: bool = False


class Capacity(msgspec.Struct, frozen=True, omit_defaults=True):
    """Roughly how much a site can answer, to settle who takes part in a fit."""

    # Rounded down, by less than a quarter. Zero if the site does not say.
    rows: int
    # For each column with gaps, the sixteenths of its rows that have a value, rounded down.
    filled: dict[str, int] = {}
    min_rows: int = 0
    max_cells_per_row: float | None = None
    min_sites: int = 1
    min_cell: int = 0


class Paid(msgspec.Struct, frozen=True, array_like=True):
    """A noisy answer that cost `rho`, towards a summary that was to cost `whole`."""

    reading: bytes
    whole: float
    rho: float


class Budget(msgspec.Struct, frozen=True, omit_defaults=True):
    """A private site's ledger. It depends on what was asked, and not on any row."""

    epsilon: float
    delta: float
    # The same in zero-concentrated privacy, in which costs add up.
    rho: float
    rho_spent: float
    # Only where the ledger was asked for in full. The identity is drawn when a ledger is made.
    identity: bytes = b""
    paid: tuple[Paid, ...] = ()
    # Whether the budget is for models too, and not for the summary alone.
    allows_models: bool = False


class Description(Message, frozen=True):
    """The reply to `Describe`."""

    columns: tuple[Profile, ...]
    fingerprint: bytes
    max_conditioning: int | None = None
    withholds_columns: bool = False
    # Set where names are hidden, so that sites with different columns are not lined up.
    names_digest: bytes = b""
    # Of its own Paillier key, and of that of the study's first site.
    own_modulus: bytes = b""
    paillier_modulus: bytes = b""
    # How it read its file: each a kind of caveat, and its text.
    notes: tuple[tuple[Literal["note", "reading"], str], ...] = ()
    capacity: Capacity = Capacity(0)
    # The kinds of answer that its policy does not offer.
    withheld: tuple[str, ...] = ()
    study: bytes = b""
    oddities: Oddities | None = None
    # The only reading that a guarded site answers under.
    codebook: dict[str, Entry] = {}
    # The most columns of a count table, if its plan allows fewer than `max_conditioning` does.
    max_table_columns: int | None = None
    budget: Budget | None = None
    # From its pinned codebook, or else the labels that its file gives the columns.
    captions: dict[str, Caption] = {}
    # The parts of the study that its plan lets a sum run over.
    subsets: tuple[tuple[str, ...], ...] = ()
    # The columns of which its pinned codebook clips or drops more than a few percent.
    clipped: tuple[str, ...] = ()
    # The `design` of its pinned entries, and whether those leave out an ID that repeats.
    roles: dict[str, Entry] = {}
    withholds_repeating_id: bool = False
    # Whether it has no rule at all.
    is_open: bool = False
    # The columns in which it cannot tell whether NA is a level.
    na_in_doubt: tuple[str, ...] = ()


class Levels(Message, frozen=True):
    """The reply to `ListLevels`."""

    labels: tuple[tuple[Label, ...], ...]
    # For each column whose labels have an order at the site, each label's place in it.
    places: dict[str, tuple[int, ...]] = {}
    # The columns that have more labels, each in too few rows to be named.
    withheld: tuple[str, ...] = ()
    # For each column in `spelt` that is read as numbers, its labels as the file spells them.
    spellings: dict[str, tuple[Label, ...]] = {}
    # As `places`, for labels that the file lists in some order without calling them ordered.
    sequences: dict[str, tuple[int, ...]] = {}


class Hints(msgspec.Struct, frozen=True, omit_defaults=True):
    """About one numeric column at one site."""

    # Those of the customary codes for a gap that stand apart from its other values.
    gap_codes: tuple[float, ...] = ()
    looks_like_codes: bool = False
    # To two digits, and only where the policy would give them in the clear anyway.
    mean: float | None = None
    spread: float | None = None
    # 1 if a few values lie apart from the rest, and 2 if they lie very far.
    strays: int = 0
    # Whether the schema's range clips many of its values.
    clipped: bool = False
    # Of a time to an event: whether it is missing far more often at one level of the flag.
    lacks_times: bool = False


class Inspection(Message, frozen=True):
    """The reply to `Inspect`."""

    columns: dict[str, Hints]


class Share(Message, frozen=True):
    """A vector: plain, masked or encrypted. With `positions`, only its non-zero entries."""

    values: bytes
    positions: bytes | None = None
    # The weightings that the site has left, once they run low.
    left: int | None = None


_ERRORS: dict[str, type[errors.FedExtendError]] = {
    "schema": errors.SchemaError,
    "limit": errors.LimitError,
    "policy": errors.PolicyError,
    "site": errors.SiteError,
}


class Failure(Message, frozen=True):
    """A refusal or an error. Its text holds no cell value and no path.

    It has this form in every version of the protocol, so that any party can be told to upgrade.
    """

    kind: str
    text: str
    rule: str = ""
    refused: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, error: errors.FedExtendError) -> "Failure":
        if isinstance(error, errors.PolicyError):
            refused = tuple(sorted(tuple(sorted(columns)) for columns in error.refused))
            return cls("policy", str(error), error.rule, refused)
        kind = next((kind for kind, form in _ERRORS.items() if isinstance(error, form)), "site")
        return cls(kind, str(error))

    def as_error(self, site: str) -> errors.FedExtendError:
        if self.kind == "policy":
            message = f"Site {site!r} refused under its rule {self.rule}: {self.text}"
            refusal = errors.PolicyError(message, self.rule, self.refused, site)
            refusal.reason = self.text
            return refusal
        return _ERRORS.get(self.kind, errors.SiteError)(f"Site {site!r}: {self.text}")


Request = Describe | Inspect | ListLevels | Sum | Decrypt | Correlate
Reply = Description | Inspection | Levels | Share | Failure


class Transport(Protocol):
    """Moves encoded messages, and knows no method."""

    sites: tuple[str, ...]

    def exchange(self, messages: Mapping[str, bytes], heavy: bool) -> Iterator[tuple[str, bytes]]:
        """Send each site its message and yield each reply, or raise SiteError."""

    def close(self) -> None:
        """Release the connections."""
