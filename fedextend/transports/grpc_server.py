"""A site behind gRPC."""

import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fedextend.errors import OptionError, listed
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.runtime import POLL_SECONDS
from fedextend.secure.identity import Keys, certificate_digest
from fedextend.secure.study import Study
from fedextend.site.site import Site
from fedextend.transports.grpc_common import (
    SERVICE,
    grpc,
    health,
    health_pb2,
    health_pb2_grpc,
    is_loopback,
)

_WORKERS = 4
# Requests at work or waiting. Each has a thread, and more are spare, so a health check never waits.
_IN_HAND = 64
_THREADS = _IN_HAND + 16
_GRACE_SECONDS = 2
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second site could share the port in silence, and answer half the requests.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_ping_strikes", 0),
]


class Door:
    """Who may ask. Without a study, anyone on this machine may, and there is no TLS."""

    def __init__(self, study: Study | None, keys: Keys | None, only: Collection[str] = ()) -> None:
        self.credentials = None
        if study is None or keys is None:
            if only:
                raise OptionError("Without TLS an analyst cannot be told from anyone else.")
            return
        self._names = {certificate_digest(card.certificate): card.name for card in study.analysts}
        if not self._names:
            raise OptionError("The study has no analyst. Assemble it with an analyst's card.")
        if unknown := sorted(set(only) - set(self._names.values())):
            raise OptionError(f"The study has no analyst {listed(unknown)}.")
        self._admitted = set(only or self._names.values())
        self.credentials = grpc.ssl_server_credentials(
            [(keys.tls_key.encode(), keys.certificate.encode())],
            "".join(card.certificate for card in study.analysts).encode(),
            require_client_auth=True,
        )

    def identify(self, context: Any) -> tuple[str, bool]:
        """The asker's name, and whether the asker is admitted."""
        if self.credentials is None:
            return f"unauthenticated {context.peer()}", True
        presented = context.auth_context().get("x509_pem_cert")
        name = self._names.get(certificate_digest(presented[0])) if presented else None
        return name or "unknown", name in self._admitted


class SiteServer:
    """Listens from the moment it is made. It also offers gRPC's standard health check."""

    def __init__(self, site: Site, door: Door, host: str, port: int) -> None:
        require_tls_off_loopback(door, host)
        self._site, self._door = site, door
        self._workers, self._places = threading.Semaphore(_WORKERS), threading.Semaphore(_IN_HAND)
        self._threads = ThreadPoolExecutor(_THREADS)
        handler = grpc.method_handlers_generic_handler(
            SERVICE, {"Ask": grpc.unary_unary_rpc_method_handler(self._ask)}
        )
        self._server = grpc.server(
            self._threads, [handler], options=_OPTIONS, maximum_concurrent_rpcs=_THREADS
        )
        self._health = health.HealthServicer()
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        shown = f"[{host}]" if ":" in host else host
        try:
            if door.credentials is None:
                port = self._server.add_insecure_port(f"{shown}:{port}")
            else:
                port = self._server.add_secure_port(f"{shown}:{port}", door.credentials)
        except RuntimeError:
            raise OptionError(f"Cannot listen on {shown}:{port}. Is the port in use?") from None
        self.address = f"{shown}:{port}"
        self._server.start()

    def _ask(self, message: bytes, context: Any) -> bytes:
        asker, admitted = self._door.identify(context)
        if not admitted:
            return self._site.turn_away(message, asker)
        if not self._places.acquire(blocking=False):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "it is too busy. Try again later.")
        has_worker = False
        try:
            while not has_worker and context.is_active():
                has_worker = self._workers.acquire(timeout=POLL_SECONDS)
            # If the caller left while waiting, this only puts the request on the record.
            return self._site.handle(message, asker, context.is_active)
        finally:
            self._places.release()
            if has_worker:
                self._workers.release()

    def stop(self) -> None:
        """Take no more requests. Those in hand that do not end at once are abandoned."""
        self._health.enter_graceful_shutdown()
        self._server.stop(_GRACE_SECONDS).wait()
        self._threads.shutdown()


def require_tls_off_loopback(door: Door, host: str) -> None:
    if door.credentials is None and not is_loopback(host):
        raise OptionError(
            f"--insecure is for trials on loopback only, and {host!r} is not loopback. "
            "Serve with --study and --key instead."
        )
