"""Rounds: one request to the sites, and a reply from every one of them."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from fedextend.errors import FedExtendError, PolicyError, SiteError
from fedextend.protocol import codec
from fedextend.protocol.messages import Describe, Description, Failure, Request, Transport

Expected = TypeVar("Expected")

_traffic_lock = threading.Lock()


@dataclass
class Traffic:
    """Running totals: rounds, bytes in both directions, and Paillier encryptions at all sites."""

    rounds: int = 0
    bytes: int = 0
    encryptions: int = 0

    def add(self, rounds: int = 0, sent: int = 0, encryptions: int = 0) -> None:
        with _traffic_lock:
            self.rounds += rounds
            self.bytes += sent
            self.encryptions += encryptions


class Channel:
    """The coordinator's line to the sites."""

    def __init__(self, transport: Transport) -> None:
        self._transport: Transport | None = transport
        self.sites = transport.sites
        self.roster = tuple(sorted(self.sites))
        self.traffic = Traffic()
        self._positions = {site: position for position, site in enumerate(self.roster)}
        self._fingerprints = dict.fromkeys(self.sites, b"")

    def describe(self) -> dict[str, Description]:
        """The first round. Later requests hold each site to the data that it had now."""
        replies = dict(self.ask(Describe(), Description))
        self._fingerprints = {site: reply.fingerprint for site, reply in replies.items()}
        return {site: replies[site] for site in self.sites}

    def ask(
        self,
        request: Request,
        form: type[Expected],
        heavy: bool = False,
        sites: Sequence[str] | None = None,
    ) -> Iterator[tuple[str, Expected]]:
        """Yield the replies as they come, then raise if any site failed or stayed silent."""
        if self._transport is None:
            raise SiteError(
                "This federation is closed, or is a pickled copy, which cannot reach the sites. "
                "Federate or connect again, and use threads rather than processes."
            )
        body = codec.encode(request)
        messages = {
            site: codec.frame(codec.Envelope(body, self._positions[site], self._fingerprints[site]))
            for site in sites or self.sites
        }
        sent = sum(map(len, messages.values()))
        failures: dict[str, FedExtendError] = {}
        silent = set(messages)
        for site, message in self._transport.exchange(messages, heavy):
            sent += len(message)
            silent.discard(site)
            try:
                reply = codec.decode_reply(message)
            except SiteError as error:
                reply = Failure.of(error)
            if isinstance(reply, form):
                yield site, reply
            else:
                wrong = Failure("site", "its reply does not fit the request.")
                failures[site] = (reply if isinstance(reply, Failure) else wrong).as_error(site)
        self.traffic.add(rounds=1, sent=sent)
        failures |= {site: SiteError(f"Site {site!r} did not answer.") for site in silent}
        if failures:
            raise _gravest([failures[site] for site in self.sites if site in failures])

    def close(self) -> None:
        if self._transport is not None:
            self._transport.close()
            self._transport = None

    def __getstate__(self) -> dict[str, Any]:
        # The transport leads to the rows and keys of in-process sites.
        return {**self.__dict__, "_transport": None, "_fingerprints": {}}


def _gravest(errors: list[FedExtendError]) -> FedExtendError:
    """The first outright failure, or else one refusal that lists what any site refused."""
    refusals = []
    for error in errors:
        if not (isinstance(error, PolicyError) and error.refused):
            return error
        refusals.append(error)
    refusals[0].refused = frozenset().union(*(refusal.refused for refusal in refusals))
    return refusals[0]
