"""The coordinator's end of the gRPC transport."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from fedextend.errors import SiteError
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.runtime import POLL_SECONDS
from fedextend.secure.identity import TLS_NAME, Card, Keys
from fedextend.transports.grpc_common import SERVICE, grpc, health_pb2, health_pb2_grpc
from fedextend.transports.proxies import proxy_for

_RETRY_PAUSE = 0.25
_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.max_receive_message_length", 8 * MAX_ANSWER_NUMBERS + 1024),
    # Pings tell a frozen site from one that is busy, long before the deadline.
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 8000),
    ("grpc.http2.ping_timeout_ms", 8000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.min_reconnect_backoff_ms", 5000),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
]
_RETRIED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def open_channel(address: str, site: Card | None = None, analyst: Keys | None = None) -> Any:
    """With mutual TLS, trusting that site's certificate alone; or, given neither, with none."""
    settings = [*_OPTIONS, ("grpc.enable_http_proxy", int(proxy_for(address) is not None))]
    if site is None or analyst is None:
        return grpc.insecure_channel(address, settings)
    credentials = grpc.ssl_channel_credentials(
        site.certificate.encode(), analyst.tls_key.encode(), analyst.certificate.encode()
    )
    return grpc.secure_channel(
        address, credentials, [*settings, ("grpc.ssl_target_name_override", TLS_NAME)]
    )


class GrpcTransport:
    """Asks all sites at once. A request changes nothing at a site, so it is safe to send again."""

    def __init__(
        self,
        channels: Mapping[str, Any],
        timeout: float,
        retry_for: float,
        addresses: Mapping[str, str],
    ) -> None:
        self.addresses = dict(addresses)
        self.proxies = {site: proxy_for(address) for site, address in addresses.items()}
        self.sites = tuple(channels)
        self._channels = dict(channels)
        self._calls = {
            site: channel.unary_unary(f"/{SERVICE}/Ask") for site, channel in channels.items()
        }
        self._timeout = timeout
        self._retry_for = retry_for
        self._closed = threading.Event()
        self._pool = ThreadPoolExecutor(4 * len(channels), "fedextend-grpc")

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
        deadline, give_up = time.monotonic() + self._timeout, None
        while not over.is_set():
            call = self._calls[site].future(message, timeout=deadline - time.monotonic())
            try:
                while not over.is_set():
                    with contextlib.suppress(grpc.FutureTimeoutError):
                        return site, call.result(POLL_SECONDS)
                call.cancel()
            except grpc.RpcError as error:
                give_up = give_up or min(time.monotonic() + self._retry_for, deadline)
                in_time = time.monotonic() + _RETRY_PAUSE < give_up
                if error.code() not in _RETRIED or not in_time or self._closed.is_set():
                    raise SiteError(f"Site {site!r} {self._explain(site, error)}") from None
                self._pause(site)
        raise SiteError(f"Site {site!r} was not waited for.")

    def _pause(self, site: str) -> None:
        """Older releases of gRPC reconnect only while a call is waiting."""
        until = time.monotonic() + _RETRY_PAUSE
        with contextlib.suppress(grpc.RpcError):
            self._check(site, timeout=_RETRY_PAUSE, wait_for_ready=True)
        self._closed.wait(until - time.monotonic())

    def _check(self, site: str, **settings: Any) -> Any:
        check = health_pb2_grpc.HealthStub(self._channels[site]).Check
        return check(health_pb2.HealthCheckRequest(service=SERVICE), **settings)

    def _explain(self, site: str, error: Any) -> str:
        proxy = self.proxies[site]
        route = (
            f" The connection goes through {proxy}, which may be the cause. To go directly, add "
            "the site's host to no_proxy."
            if proxy
            else ""
        )
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            return (
                f"did not answer within {self._timeout:g} s. Check on it, or raise timeout=.{route}"
            )
        if error.code() in _RETRIED:
            return (
                "cannot be reached: it is down or frozen, or it does not accept your certificate. "
                f"Check its address, and that you share its study file.{route} ({error.details()})"
            )
        return f"turned the request down: {error.code().name}, {error.details()}"

    def is_serving(self, site: str) -> bool:
        try:
            reply = self._check(site, timeout=self._timeout)
        except grpc.RpcError:
            return False
        return reply.status == health_pb2.HealthCheckResponse.SERVING

    def close(self) -> None:
        self._closed.set()
        for channel in self._channels.values():
            channel.close()
        self._pool.shutdown(cancel_futures=True)
