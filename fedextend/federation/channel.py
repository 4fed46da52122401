"""Rounds: one request to the sites, and a reply from every one of them."""

import copy
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from fedextend.errors import FedExtendError, PolicyError, SiteError
from fedextend.protocol import codec
from fedextend.protocol.messages import Describe, Description, Failure, Request, Sum, Transport
from fedextend.protocol.queries import PAD

Expected = TypeVar("Expected")

_traffic_lock = threading.Lock()


class Asked(msgspec.Struct, frozen=True):
    """All rounds that held these queries, or this request that sums nothing."""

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
    _asked: dict[tuple[str, ...], Asked] = field(default_factory=dict, repr=False, compare=False)

    def add_round(self, request: Request, sent: int, received: int) -> None:
        """Refused rounds count too, since the other sites answered them."""
        queries = request.queries if isinstance(request, Sum) else ()
        names = tuple(dict.fromkeys(type(part).__name__ for part in queries or [request]))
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
        # Known only where the tables are in this process.
        self.rows_in_process = 0
        self.traffic = Traffic()
        self._described = dict(described)

    @property
    def is_remote(self) -> bool:
        return not self.rows_in_process

    @property
    def roster(self) -> tuple[str, ...]:
        return tuple(sorted(self.sites))

    @property
    def descriptions(self) -> dict[str, Description]:
        return {site: self._described[site] for site in self.sites if site in self._described}

    def among(self, sites: Collection[str]) -> "Channel":
        other = copy.copy(self)
        other.sites = tuple(site for site in self.sites if site in sites)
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
        turns, sent = [{first: messages.pop(first)}, messages] if first else [messages], 0
        for turn in filter(None, turns):
            sent += sum(map(len, turn.values()))
            for site, message in self._line.transport.exchange(turn, heavy):
                received[site] = len(message)
                if isinstance(reply := _reply_in(message, form), Failure):
                    failures[site] = reply.as_error(site)
                else:
                    yield site, reply
            silent = turn.keys() - received
            failures |= {site: SiteError(f"Site {site!r} did not answer.") for site in silent}
            if failures:
                break
        self.traffic.add_round(request, sent, sum(received.values()))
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
