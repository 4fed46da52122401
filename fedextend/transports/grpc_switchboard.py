"""The analyst's port, for the sites that call."""

import atexit
import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import Any

from fedextend.errors import listed
from fedextend.runtime import POLL_SECONDS
from fedextend.secure.identity import Card, Keys
from fedextend.secure.study import StudyFile, split_address
from fedextend.transports.grpc_common import (
    CALLED_SERVICE,
    MAX_REPLY_BYTES,
    PINGS,
    STUDY_HEADER,
    Listener,
    Pins,
    grpc,
    in_pieces,
    joined,
)
from fedextend.transports.proxies import is_loopback

# A site that is up calls within this time of the port's opening, even through a slow proxy.
_FIRST_CALL_SECONDS = 20
# And its next offer follows the last within this.
_NEXT_OFFER_SECONDS = 0.5
# A connection that takes longer than this to replace an offer gives way to a new one.
_SIGN_OF_LIFE_SECONDS = 3
_STREAMS_PER_SITE = 80


class _Offer:
    """One stream that a site has opened, for one request."""

    def __init__(self, context: Any) -> None:
        self.context, self.peer = context, context.peer()
        # None if the stream ends first.
        self.request: SimpleQueue[bytes | None] = SimpleQueue()
        self.reply: bytes | None = None
        self.ended = threading.Event()


class _Offers:
    """The open streams of one site."""

    def __init__(self) -> None:
        self.has_called = self.has_other_study = False
        self._idle: list[_Offer] = []
        self._open: set[_Offer] = set()
        self._refused_peers: set[str] = set()
        self._changed = threading.Condition()
        self._due = time.monotonic() + _FIRST_CALL_SECONDS

    def add(self, offer: _Offer) -> bool:
        """Not while another process has the site's key: each would answer some requests."""
        with self._changed:
            if self._has_living_rival(offer.peer):
                self._refused_peers.add(offer.peer)
                return False
            for stale in [other for other in self._open if other.peer != offer.peer]:
                self.end(stale)
            self.has_called, self.has_other_study = True, False
            self._open.add(offer)
            self._idle.append(offer)
            self._changed.notify_all()
            return True

    def _has_living_rival(self, peer: str) -> bool:
        """Another connection may be one that the site has lost, as when a NAT forgets it.

        To find out, its idle offer is ended. A process that is still there makes a new one.
        """
        earlier = set(self._open)
        rivals = {offer.peer for offer in earlier} - {peer}
        if not rivals or peer in self._refused_peers:
            return bool(rivals)
        for offer in self._idle:
            self.end(offer)
        return self._changed.wait_for(
            lambda: any(offer.peer in rivals for offer in self._open - earlier),
            _SIGN_OF_LIFE_SECONDS,
        )

    def end(self, offer: _Offer) -> None:
        with self._changed:
            self._open.discard(offer)
            self._idle = [other for other in self._idle if other is not offer]
            self._due = time.monotonic() + _NEXT_OFFER_SECONDS
        offer.request.put(None)
        offer.ended.set()

    def take(self, seconds: float) -> _Offer | None:
        with self._changed:
            return self._idle.pop() if self._changed.wait_for(lambda: self._idle, seconds) else None

    @property
    def is_connected(self) -> bool:
        return bool(self._open)

    @property
    def is_absent(self) -> bool:
        with self._changed:
            return not self._open and time.monotonic() > self._due


class _DaemonThreads(Executor):
    """At exit Python waits for a ThreadPoolExecutor's threads, and these wait for the analyst."""

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def work() -> None:
            try:
                future.set_result(task(*arguments, **named))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future


class _Switchboard:
    """Listens from the moment it is made, and files each offer under its certificate's site."""

    def __init__(self, study: StudyFile, analyst: Keys, host: str, port: int) -> None:
        self.offers = {card.name: _Offers() for card in study.calling_sites}
        self.lines: set[CallingLine] = set()
        self._study_id = study.id.encode()
        self._pins = Pins(analyst, study.calling_sites)
        methods = {"Offer": grpc.stream_stream_rpc_method_handler(self._hold)}
        most_calls = 2 * _STREAMS_PER_SITE * len(self.offers)
        options = {**PINGS, "grpc.max_concurrent_streams": _STREAMS_PER_SITE}
        self._listener = Listener(CALLED_SERVICE, methods, _DaemonThreads(), most_calls, options)
        advice = (
            " The sites call you at that port, so only one of your commands or notebooks can use "
            "them at a time. Let the other end, or close its federation."
        )
        self.address = self._listener.start(host, port, self._pins, advice)
        atexit.register(self.stop)

    def _hold(self, replies: Iterator[bytes], context: Any) -> Iterator[bytes]:
        offers = self.offers.get(self._pins.name_of(context) or "")
        if offers is None:
            return context.abort(grpc.StatusCode.UNAUTHENTICATED, "this is no site of the study")
        if dict(context.invocation_metadata()).get(STUDY_HEADER) != self._study_id:
            offers.has_other_study = True
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the analyst has another study file")
        offer = _Offer(context)
        if not offers.add(offer):
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "another process has this site's key")
        if not context.add_callback(lambda: offers.end(offer)):
            return offers.end(offer)
        with contextlib.suppress(grpc.RpcError):
            context.send_initial_metadata([(STUDY_HEADER, self._study_id)])
            if (request := offer.request.get()) is not None:
                yield from in_pieces(request)
                offer.reply = joined(replies, MAX_REPLY_BYTES)
                offer.ended.set()

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self._listener.stop(0)


# The federations of one process share a port, so that a notebook's cell can be run again.
_switchboards: dict[tuple[str, str, str], _Switchboard] = {}
_switchboards_lock = threading.Lock()


class CallingLine:
    """To a site that calls. The port is open for as long as any line needs it."""

    def __init__(
        self,
        site: str,
        expected: Collection[str],
        study: StudyFile,
        analyst: Keys,
        host: str | None,
    ) -> None:
        self._site, self._expected = site, expected
        self._card: Card = study.card_of(analyst, "analyst")
        called_at, port = split_address(self._card.address)
        self._host = host or (
            called_at if is_loopback(called_at) and called_at != "localhost" else "127.0.0.1"
        )
        self._key = (study.checksum, analyst.name, self._host)
        self._closed = False
        with _switchboards_lock:
            if self._key not in _switchboards:
                _switchboards[self._key] = _Switchboard(study, analyst, self._host, port)
            self._board = _switchboards[self._key]
            self._board.lines.add(self)
        self._offers = self._board.offers[site]

    def wait_for_first_call(self, over: threading.Event) -> None:
        while not (self._offers.has_called or self._offers.is_absent or self._closed):
            if over.wait(POLL_SECONDS):
                return

    def ask(self, message: bytes, deadline: float, over: threading.Event) -> bytes:
        def wanted() -> bool:
            return not (over.is_set() or self._closed) and time.monotonic() < deadline

        while (offer := self._offers.take(POLL_SECONDS)) is None:
            if self._offers.is_absent or not (wanted() or self._offers.is_connected):
                raise ConnectionError
            if not wanted():
                raise TimeoutError
        offer.request.put(message)
        while not offer.ended.wait(POLL_SECONDS):
            if not wanted():
                offer.context.cancel()
                raise ConnectionError if self._closed else TimeoutError
        if offer.reply is None:
            raise ConnectionError
        return offer.reply

    def is_back(self) -> bool:
        return self._offers.is_connected

    def is_serving(self) -> bool:
        self.wait_for_first_call(threading.Event())
        return not self._offers.is_absent

    def why_silent(self) -> str:
        if self._offers.has_other_study:
            return "calls with another study file than yours. Compare the checksums."
        if self._offers.has_called:
            return (
                "cannot be reached: its call broke off, and it has not called again. The network "
                "fails, or the site is down or frozen. Ask its steward whether `fedextend serve` "
                "is still running."
            )
        silent = [site for site in self._expected if not self._board.offers[site].has_called]
        others = [site for site in silent if site != self._site]
        advice = (
            "Ask its steward whether `fedextend serve` is running, with your study file, and what "
            "it says of you. Your firewall must let the call in."
        )
        if is_loopback(self._host) and not is_loopback(split_address(self._card.address)[0]):
            advice = (
                f"You listen on {self._board.address}, which no other machine can reach. Give "
                f'--host 0.0.0.0 (host="0.0.0.0"). If a tunnel leads there: {advice}'
            )
        also = f", nor has {listed(others)}" if others else ""
        return f"has not called you at {self._card.address}{also}. {advice}"

    def close(self) -> None:
        with _switchboards_lock:
            was_open, self._closed = not self._closed, True
            self._board.lines.discard(self)
            if was_open and not self._board.lines:
                _switchboards.pop(self._key).stop()
