"""The analyst's end of the gRPC transport: rounds with retries, and the line to a site's port."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

from fedextend.errors import SiteError
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.runtime import POLL_SECONDS
from fedextend.secure.identity import Card, Keys
from fedextend.transports.grpc_common import (
    CONNECT_SECONDS,
    RETRY_PAUSE,
    SERVICE,
    grpc,
    in_pieces,
    is_serving,
    open_channel,
)
from fedextend.transports.grpc_switchboard import CallingLine
from fedextend.transports.proxies import proxy_advice

# A request that breaks the connection every time should not be worked on without end.
_MOST_TRIES = 10


class DialledLine:
    """To a site that listens."""

    def __init__(self, name: str, address: str, site: Card | None, analyst: Keys | None) -> None:
        self._name, self._address = name, address
        self._channel = open_channel(address, site, analyst)
        self._call = self._channel.stream_unary(f"/{SERVICE}/Ask")

    def wait_for_first_call(self, over: threading.Event) -> None:
        """Only a site that dials needs time to find that the analyst is here."""

    def ask(self, message: bytes, deadline: float, over: threading.Event) -> bytes:
        """The reply, or `ConnectionError` if it is worth asking again.

        At the deadline, or once the round is over, it calls the work off and raises `TimeoutError`.
        """
        call = self._call.future(in_pieces(message), timeout=deadline - time.monotonic())
        try:
            while not over.is_set():
                with contextlib.suppress(grpc.FutureTimeoutError):
                    return call.result(POLL_SECONDS)
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                raise ConnectionError(f" ({error.details()})") from None
            if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                reason = f"{error.code().name}, {error.details()}"
                raise SiteError(f"Site {self._name!r} turned the request down: {reason}") from None
        call.cancel()
        raise TimeoutError(proxy_advice(self._address))

    def is_back(self) -> bool:
        """After a `ConnectionError`, whether the site is in reach again. It may wait a moment."""
        # Patient, since older releases of gRPC reconnect only while a call is waiting.
        return is_serving(self._channel, 2, patient=True)

    def is_serving(self) -> bool:
        return is_serving(self._channel, CONNECT_SECONDS)

    def why_silent(self) -> str:
        """What to check if the site is out of reach, as the rest of a sentence about it."""
        return (
            f"cannot be reached at {self._address}: the network fails, the site is down or frozen, "
            "or it does not accept your certificate. Ask its steward whether `fedextend serve` is "
            f"running there, with your study file.{proxy_advice(self._address)}"
        )

    def close(self) -> None:
        self._channel.close()


# The way to one site, whichever end dials. Both have the same methods.
SiteLine = DialledLine | CallingLine


class GrpcTransport:
    """Asks all sites at once. A request changes nothing at a site, so it is safe to send again."""

    def __init__(self, lines: Mapping[str, SiteLine], timeout: float, retry_for: float) -> None:
        self.lines = dict(lines)
        self.sites = tuple(lines)
        self._timeout = timeout
        self._retry_for = retry_for
        self._closed = threading.Event()
        self._pool = ThreadPoolExecutor(4 * len(lines), "fedextend-grpc")

    def exchange(self, messages: Mapping[str, bytes], heavy: bool) -> Iterator[tuple[str, bytes]]:
        over = threading.Event()
        try:
            asked = (self._pool.submit(self._ask, *item, over) for item in messages.items())
            for future in as_completed(asked):
                yield future.result()
        finally:
            # After Ctrl-C, or one site's failure, the others should not work on.
            over.set()

    def _ask(self, site: str, message: bytes, over: threading.Event) -> tuple[str, bytes]:
        if len(message) > MAX_REQUEST_BYTES:
            raise SiteError(
                f"Site {site!r} takes requests of up to {MAX_REQUEST_BYTES:,} bytes, and this one "
                f"has {len(message):,}. Use fewer columns."
            )
        line = self.lines[site]
        line.wait_for_first_call(over)
        deadline = time.monotonic() + self._timeout
        for _ in range(_MOST_TRIES):
            if over.is_set():
                raise SiteError(f"Site {site!r} was not waited for.")
            try:
                return site, line.ask(message, deadline, over)
            except TimeoutError as error:
                raise SiteError(
                    f"Site {site!r} did not answer within {self._timeout:g} s: it is busy or "
                    f"frozen, or the network is slow. Check on it, or raise timeout=.{error}"
                ) from None
            except ConnectionError as error:
                if not self._comes_back(line, deadline, over):
                    raise SiteError(f"Site {site!r} {line.why_silent()}{error}") from None
        raise SiteError(
            f"The connection to site {site!r} broke {_MOST_TRIES} times during one request. The "
            "network may be very slow, or a firewall or proxy may cut it. Ask the steward too "
            "whether the site keeps restarting."
        )

    def _comes_back(self, line: SiteLine, deadline: float, over: threading.Event) -> bool:
        give_up = min(time.monotonic() + self._retry_for, deadline)
        while time.monotonic() + RETRY_PAUSE < give_up:
            if self._closed.wait(RETRY_PAUSE) or over.is_set():
                break
            if line.is_back():
                return True
        return False

    def close(self) -> None:
        self._closed.set()
        for line in self.lines.values():
            line.close()
        self._pool.shutdown(cancel_futures=True)
