"""What the ends of the gRPC transport share, whichever of them dials.

Large messages go 256 kB at a time, so that pings are not held up behind them. That limits a distant
site to about 35 Mbit/s at a round trip of 50 ms.
"""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any

from fedextend.errors import OptionError
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.secure.identity import TLS_NAME, Card, Keys, certificate_digest
from fedextend.transports.proxies import proxy_for

try:
    import grpc
    from grpc_health.v1 import health, health_pb2, health_pb2_grpc
except ImportError as error:
    raise OptionError("Served sites need the 'grpc' extra of fedextend.") from error

__all__ = ["grpc"]

# One method, Ask, from a request in pieces to a reply. The messages carry their own version.
SERVICE = "fedextend.Site"
# One method, Offer: a stream that a site opens. It carries one request in and one reply out, so
# ending it abandons that request alone. The site sends the study's id under this header, and an
# analyst who takes the offer sends it back.
CALLED_SERVICE = "fedextend.Analyst"
STUDY_HEADER = "fedextend-study-bin"

MAX_REPLY_BYTES = 8 * MAX_ANSWER_NUMBERS + 1024
RETRY_PAUSE = 0.25
# A ping waits behind whatever was sent before it, and gRPC would send megabytes ahead. So messages
# go in pieces, and gRPC lets out only about one piece more than the other end has read.
PIECE_BYTES = 2**18
_SEND_LITTLE_AHEAD = {"grpc.http2.bdp_probe": 0}

# Pings tell a frozen party from one that is busy, and keep a firewall from dropping a quiet line.
# The timeout lets a piece pass first at 0.15 Mbit/s. gRPC knows it by two names.
PINGS: Mapping[str, Any] = {
    "grpc.keepalive_time_ms": 5000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.ping_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
}
CONNECT_SECONDS = 20
_DIALLING: Mapping[str, Any] = {
    **_SEND_LITTLE_AHEAD,
    "grpc.max_receive_message_length": MAX_REPLY_BYTES,
    "grpc.initial_reconnect_backoff_ms": 200,
    "grpc.max_reconnect_backoff_ms": 500,
    # Despite its name, this is the time that a connection may take to open.
    "grpc.min_reconnect_backoff_ms": 1000 * CONNECT_SECONDS,
    "grpc.use_local_subchannel_pool": 1,
}
_LISTENING: Mapping[str, Any] = {
    **_SEND_LITTLE_AHEAD,
    # Otherwise a second process could share the port in silence, and take half the connections.
    "grpc.so_reuseport": 0,
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
    "grpc.http2.max_ping_strikes": 0,
}


def in_pieces(message: bytes) -> Iterator[bytes]:
    """The last piece is short, or empty, which marks the end."""
    for start in range(0, len(message) + 1, PIECE_BYTES):
        yield message[start : start + PIECE_BYTES]


def joined(pieces: Iterable[bytes], most_bytes: int) -> bytes | None:
    """None if the message breaks off, or is too long."""
    message = bytearray()
    with contextlib.suppress(grpc.RpcError):
        for piece in pieces:
            message += piece
            if len(message) > most_bytes:
                break
            if len(piece) != PIECE_BYTES:
                return bytes(message)
    return None


def open_channel(address: str, other: Card | None = None, keys: Keys | None = None) -> Any:
    """With mutual TLS, trusting the other's certificate alone; or, given neither, with none."""
    proxied = int(proxy_for(address) is not None)
    settings = [*_DIALLING.items(), *PINGS.items(), ("grpc.enable_http_proxy", proxied)]
    if other is None or keys is None:
        return grpc.insecure_channel(address, settings)
    credentials = grpc.ssl_channel_credentials(
        other.certificate.encode(), keys.tls_key.encode(), keys.certificate.encode()
    )
    return grpc.secure_channel(
        address, credentials, [*settings, ("grpc.ssl_target_name_override", TLS_NAME)]
    )


def is_serving(channel: Any, seconds: float, patient: bool = False) -> bool:
    """gRPC's standard health check. If `patient`, it outlasts a refused connection."""
    check = health_pb2_grpc.HealthStub(channel).Check
    with contextlib.suppress(grpc.RpcError):
        reply = check(health_pb2.HealthCheckRequest(), timeout=seconds, wait_for_ready=patient)
        return reply.status == health_pb2.HealthCheckResponse.SERVING
    return False


class Pins:
    """The parties that may dial a listener, each known by its own certificate."""

    def __init__(self, keys: Keys, others: Collection[Card]) -> None:
        self._names = {certificate_digest(card.certificate): card.name for card in others}
        self.credentials = grpc.ssl_server_credentials(
            [(keys.tls_key.encode(), keys.certificate.encode())],
            "".join(card.certificate for card in others).encode(),
            require_client_auth=True,
        )

    def name_of(self, context: Any) -> str | None:
        presented = context.auth_context().get("x509_pem_cert")
        return self._names.get(certificate_digest(presented[0])) if presented else None


class Listener:
    """A server of one service, with gRPC's standard health check."""

    def __init__(
        self,
        service: str,
        methods: Mapping[str, Any],
        threads: Executor,
        most_calls: int,
        options: Mapping[str, Any],
    ) -> None:
        handler = grpc.method_handlers_generic_handler(service, methods)
        settings = list({**_LISTENING, **options}.items())
        self._server = grpc.server(threads, [handler], None, settings, most_calls)
        self._health = health.HealthServicer()
        self._health.set(service, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)

    def start(self, host: str, port: int, pins: Pins | None, advice: str = "") -> str:
        """Gives the address. Without pins there is no TLS. `advice` is for a port in use."""
        shown = f"[{host}]" if ":" in host else host
        try:
            if pins is None:
                port = self._server.add_insecure_port(f"{shown}:{port}")
            else:
                port = self._server.add_secure_port(f"{shown}:{port}", pins.credentials)
        except RuntimeError:
            raise OptionError(
                f"Cannot listen on {shown}:{port}: the port is in use, or {host!r} is not an "
                f"address of this machine.{advice}"
            ) from None
        self._server.start()
        return f"{shown}:{port}"

    def stop(self, grace: float) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(grace).wait()
