"""The analyst's end of the gRPC transport: rounds with retries, and the line to a site's port."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Protocol

from fedextend.errors import SiteError
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.runtime import POLL_SECONDS
from fedextend.secure.identity import Card, Keys
from fedextend.transports.grpc_common import (
    RETRY_PAUSE,
    SERVICE,
    grpc,
    is_serving,
    open_channel,
    pause,
)
from fedextend.transports.proxies import proxy_advice


class Line(Protocol):
    """The way to one site, whichever end dials."""

    def ask(self, message: bytes, deadline: float, over: threading.Event) -> bytes:
        """The reply, or `ConnectionError` if it is worth asking again.

        At the deadline, or once the round is over, it calls the work off and raises `TimeoutError`.
        """

    def pause(self, closed: threading.Event) -> None:
        """Wait a moment before the next try."""

    def is_serving(self, seconds: float) -> bool: ...

    def why_silent(self) -> str:
        """What to check if the site is out of reach, as the rest of a sentence about it."""

    def close(self) -> None: ...


class GrpcTransport:
    """Asks all sites at once. A request changes nothing at a site, so it is safe to send again."""

    def __init__(self, lines: Mapping[str, Line], timeout: float, retry_for: float) -> None:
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
        deadline, give_up = time.monotonic() + self._timeout, None
        while not over.is_set():
            try:
                return site, line.ask(message, deadline, over)
            except TimeoutError as error:
                raise SiteError(
                    f"Site {site!r} did not answer within {self._timeout:g} s. Check on it, or "
                    f"raise timeout=.{error}"
                ) from None
            except ConnectionError as error:
                give_up = give_up or min(time.monotonic() + self._retry_for, deadline)
                if time.monotonic() + RETRY_PAUSE >= give_up or self._closed.is_set():
                    raise SiteError(f"Site {site!r} {line.why_silent()}{error}") from None
                line.pause(self._closed)
        raise SiteError(f"Site {site!r} was not waited for.")

    def is_serving(self, site: str) -> bool:
        return self.lines[site].is_serving(self._timeout)

    def close(self) -> None:
        self._closed.set()
        for line in self.lines.values():
            line.close()
        self._pool.shutdown(cancel_futures=True)


class DialledLine:
    """To a site that listens."""

    def __init__(self, name: str, address: str, site: Card | None, analyst: Keys | None) -> None:
        self._name, self._address = name, address
        self._channel = open_channel(address, site, analyst)
        self._call = self._channel.unary_unary(f"/{SERVICE}/Ask")

    def ask(self, message: bytes, deadline: float, over: threading.Event) -> bytes:
        call = self._call.future(message, timeout=deadline - time.monotonic())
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

    def pause(self, closed: threading.Event) -> None:
        pause(self._channel, closed)

    def is_serving(self, seconds: float) -> bool:
        return is_serving(self._channel, seconds)

    def why_silent(self) -> str:
        return (
            f"cannot be reached at {self._address}: it is down or frozen, or it does not accept "
            "your certificate. Ask its steward whether `fedextend serve` is running there, with "
            f"your study file.{proxy_advice(self._address)}"
        )

    def close(self) -> None:
        self._channel.close()
