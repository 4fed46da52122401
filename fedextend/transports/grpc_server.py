"""A site behind gRPC: who may ask, how many at once, and the site's own port."""

import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fedextend.errors import OptionError, listed
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.protocol import codec
from fedextend.protocol.messages import Failure
from fedextend.runtime import POLL_SECONDS
from fedextend.secure.identity import Keys
from fedextend.secure.study import StudyFile
from fedextend.site.site import Site
from fedextend.transports.grpc_common import MAX_REPLY_BYTES, SERVICE, Listener, Pins, grpc, joined
from fedextend.transports.proxies import is_loopback

_WORKERS = 4
# Requests at work or waiting. Each has a thread, and more are spare, so a health check never waits.
_IN_HAND = 64
THREADS = _IN_HAND + 16
GRACE_SECONDS = 2


class Door:
    """Who may ask. Without a study, anyone on this machine may, and there is no TLS."""

    def __init__(
        self, study: StudyFile | None, keys: Keys | None, only: Collection[str] = ()
    ) -> None:
        self.pins = None
        if study is None or keys is None:
            if only:
                raise OptionError("Without TLS an analyst cannot be told from anyone else.")
            return
        names = {card.name for card in study.analysts}
        if not names:
            raise OptionError("The study has no analyst. Assemble it with an analyst's card.")
        if unknown := sorted(set(only) - names):
            raise OptionError(f"The study has no analyst {listed(unknown)}.")
        self.admitted = set(only or names)
        self.pins = Pins(keys, study.analysts)

    def identify(self, context: Any) -> tuple[str, bool]:
        """The asker's name, and whether the asker is admitted."""
        if self.pins is None:
            return f"unauthenticated {context.peer()}", True
        name = self.pins.name_of(context)
        return name or "unknown", name in self.admitted


class Desk:
    """Lets a few requests work at a time, and a few more wait."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._workers, self._places = threading.Semaphore(_WORKERS), threading.Semaphore(_IN_HAND)

    def answer(self, message: bytes, asker: str, wanted: Callable[[], bool]) -> bytes:
        if not self._places.acquire(blocking=False):
            return codec.frame(Failure("site", "it is too busy. Try again later."))
        has_worker = False
        try:
            while not has_worker and wanted():
                has_worker = self._workers.acquire(timeout=POLL_SECONDS)
            # If the asker left while waiting, this only puts the request on the record.
            reply = self._site.handle(message, asker, wanted)
        finally:
            self._places.release()
            if has_worker:
                self._workers.release()
        if len(reply) > MAX_REPLY_BYTES:
            return codec.frame(Failure("site", "its answer is too large to send. Ask for less."))
        return reply


class SiteServer:
    """Listens from the moment it is made."""

    def __init__(self, site: Site, door: Door, host: str, port: int) -> None:
        require_tls_off_loopback(door, host)
        self._site, self._door, self._desk = site, door, Desk(site)
        self._threads = ThreadPoolExecutor(THREADS)
        methods = {"Ask": grpc.stream_unary_rpc_method_handler(self._ask)}
        self._listener = Listener(SERVICE, methods, self._threads, THREADS, {})
        self.address = self._listener.start(host, port, door.pins)

    def _ask(self, pieces: Iterator[bytes], context: Any) -> bytes:
        message = joined(pieces, MAX_REQUEST_BYTES)
        if message is None:
            return context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "it is too long or cut short")
        asker, admitted = self._door.identify(context)
        if not admitted:
            return self._site.turn_away(message, asker)
        return self._desk.answer(message, asker, context.is_active)

    def stop(self) -> None:
        """Take no more requests. Those in hand that do not end at once are abandoned."""
        self._listener.stop(GRACE_SECONDS)
        self._threads.shutdown()


def require_tls_off_loopback(door: Door, host: str) -> None:
    if door.pins is None and not is_loopback(host):
        raise OptionError(
            f"--insecure is for trials on loopback only, and {host!r} is not loopback. "
            "Serve with --study and --key instead."
        )
