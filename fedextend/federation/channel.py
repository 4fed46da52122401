"""Rounds: one request to the sites, and a reply from every one of them."""

import contextlib
import copy
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from fedextend.errors import FedExtendError, PolicyError, SiteError, sites_named
from fedextend.protocol import codec
from fedextend.protocol.messages import (
    Describe,
    Description,
    Failure,
    Request,
    Share,
    Sum,
    Transport,
)
from fedextend.protocol.queries import PAD

Expected = TypeVar("Expected")

_traffic_lock = threading.Lock()


class Asked(msgspec.Struct, frozen=True):
    """All rounds that asked for these parts."""

    queries: tuple[str, ...]
    rounds: int = 0
    # Tables, tests or columns, and the most columns in one of them.
    items: int = 0
    widest: int = 0
    # Of the replies of all sites.
    bytes: int = 0


@dataclass
class Traffic:
    """Running totals: rounds, bytes in both directions, and Paillier encryptions at all sites."""

    rounds: int = 0
    bytes: int = 0
    encryptions: int = 0
    # By site, of those whose weightings run low.
    weightings_left: dict[str, int] = field(default_factory=dict, repr=False, compare=False)
    _asked: dict[tuple[str, ...], Asked] = field(default_factory=dict, repr=False, compare=False)
    _recordings: list[set[str]] = field(default_factory=list, repr=False, compare=False)

    @contextlib.contextmanager
    def recording(self) -> Iterator[set[str]]:
        """Collects the names of the summed parts that the work in the block rests on."""
        parts: set[str] = set()
        with _traffic_lock:
            self._recordings.append(parts)
        try:
            yield parts
        finally:
            with _traffic_lock:
                self._recordings = [other for other in self._recordings if other is not parts]

    def record(self, names: Collection[str]) -> None:
        with _traffic_lock:
            for parts in self._recordings:
                parts.update(names)

    def add_round(self, request: Request, sent: int, received: int) -> None:
        """Refused rounds count too, since the other sites answered them."""
        queries = request.queries if isinstance(request, Sum) else ()
        names = tuple(part.name for part in request.parts)
        self.record(names if queries else ())
        items = sum(len(query.columns) for query in queries)
        widths = [int((query.columns != PAD).sum(axis=1).max(initial=0)) for query in queries]
        with _traffic_lock:
            self.rounds += 1
            self.bytes += sent + received
            was = self._asked.get(names, Asked(names))
            widest = max([was.widest, *widths])
            self._asked[names] = Asked(
                names, was.rounds + 1, was.items + items, widest, was.bytes + received
            )

    def add_encryptions(self, count: int) -> None:
        with _traffic_lock:
            self.encryptions += count

    def since(self, earlier: tuple[Asked, ...]) -> tuple[Asked, ...]:
        """What was asked after `so_far` gave `earlier`."""
        before, found = {asked.queries: asked for asked in earlier}, []
        for now in self.so_far():
            was = before.get(now.queries, Asked(()))
            if rounds := now.rounds - was.rounds:
                items, size = now.items - was.items, now.bytes - was.bytes
                found.append(Asked(now.queries, rounds, items, now.widest, size))
        return tuple(found)

    def so_far(self) -> tuple[Asked, ...]:
        """In the order of first asking."""
        with _traffic_lock:
            return tuple(self._asked.values())


@dataclass
class _Line:
    """Shared by the channels to any of a study's sites, so that closing one closes all."""

    transport: Transport | None

    def __reduce__(self) -> tuple[type, tuple[None]]:
        # The transport leads to the rows and keys of in-process sites.
        return _Line, (None,)


class Channel:
    """The coordinator's line to the sites that take part."""

    def __init__(self, transport: Transport, described: Mapping[str, Description] = {}) -> None:
        self._line = _Line(transport)
        self.sites = transport.sites
        self.roster = tuple(sorted(self.sites))
        # Known only where the tables are in this process.
        self.rows_in_process = 0
        self.traffic = Traffic()
        self._described = dict(described)

    @property
    def is_remote(self) -> bool:
        return not self.rows_in_process

    @property
    def descriptions(self) -> dict[str, Description]:
        return {site: self._described[site] for site in self.sites if site in self._described}

    def among(self, sites: Collection[str]) -> "Channel":
        other = copy.copy(self)
        other.sites = tuple(site for site in self.sites if site in sites)
        other.roster = tuple(sorted(other.sites))
        return other

    def describe(self) -> dict[str, Description]:
        """The first round. Later requests hold each site to the data that it had now."""
        if unknown := [site for site in self.sites if site not in self._described]:
            self._described.update(self.ask(Describe(), Description, sites=unknown))
        return self.descriptions

    def ask(
        self,
        request: Request,
        form: type[Expected],
        heavy: bool = False,
        sites: Sequence[str] | None = None,
        first: str | None = None,
    ) -> Iterator[tuple[str, Expected]]:
        """Yield the replies as they come, then raise if any site failed or stayed silent.

        If a site is to be `first`, the others are asked only once it has answered.
        """
        if self._line.transport is None:
            raise SiteError(
                "This federation is closed, or is a pickled copy, which cannot reach the sites. "
                "Federate or connect again, and use threads rather than processes."
            )
        body = codec.encode(request)
        positions = {site: position for position, site in enumerate(self.roster)}
        prints = {site: described.fingerprint for site, described in self._described.items()}
        messages = {
            site: codec.frame(codec.Envelope(body, positions[site], prints.get(site, b"")))
            for site in sites or self.sites
        }
        failures: dict[str, FedExtendError] = {}
        received: dict[str, int] = {}
        # Of the sites that run another protocol.
        versions: dict[str, int] = {}
        turns, sent = [{first: messages.pop(first)}, messages] if first else [messages], 0
        for turn in filter(None, turns):
            sent += sum(map(len, turn.values()))
            for site, message in self._line.transport.exchange(turn, heavy):
                received[site] = len(message)
                if codec.version_of(message) != codec.PROTOCOL_VERSION:
                    versions[site] = codec.version_of(message)
                elif isinstance(reply := _reply_in(message, form), Failure):
                    failures[site] = reply.as_error(site)
                else:
                    if isinstance(reply, Share) and reply.left is not None:
                        self.traffic.weightings_left[site] = reply.left
                    yield site, reply
            silent = turn.keys() - received
            failures |= {site: SiteError(f"Site {site!r} did not answer.") for site in silent}
            if failures or versions:
                break
        self.traffic.add_round(request, sent, sum(received.values()))
        if versions:
            raise _to_upgrade(versions)
        if failures:
            raise _gravest([failures[site] for site in self.sites if site in failures])

    def close(self) -> None:
        if self._line.transport is not None:
            self._line.transport.close()
            self._line.transport = None


def _reply_in(message: bytes, form: type[Expected]) -> Expected | Failure:
    try:
        reply = codec.decode_reply(message)
    except SiteError as error:
        return Failure.of(error)
    if isinstance(reply, form | Failure):
        return reply
    return Failure("site", "its reply does not fit the request.")


def _to_upgrade(versions: dict[str, int]) -> SiteError:
    """One error for them all. If any site is ahead, the analyst must upgrade first."""
    newest = max(versions.values())
    sites = sorted(site for site, version in versions.items() if version == newest)
    return SiteError(
        f"{sites_named(sites)}: {codec.who_must_upgrade(newest, codec.PROTOCOL_VERSION)}"
    )


def _gravest(errors: list[FedExtendError]) -> FedExtendError:
    """The first outright failure, or else one refusal that lists what any site refused."""
    refusals = []
    for error in errors:
        if not isinstance(error, PolicyError):
            return error
        refusals.append(error)
    gravest = copy.copy(min(refusals, key=lambda refusal: bool(refusal.refused)))
    gravest.by_site = {refusal.site: refusal for refusal in refusals}
    if gravest.refused:
        gravest.refused = frozenset().union(*(refusal.refused for refusal in refusals))
    return gravest
