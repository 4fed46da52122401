"""What both ends of the gRPC transport share."""

import ipaddress

from fedextend.errors import OptionError

try:
    import grpc
    from grpc_health.v1 import health, health_pb2, health_pb2_grpc
except ImportError as error:
    raise OptionError("Served sites need the 'grpc' extra of fedextend.") from error

__all__ = ["SERVICE", "grpc", "health", "health_pb2", "health_pb2_grpc", "is_loopback"]

# One method, Ask, from bytes to bytes. The messages carry their own version.
SERVICE = "fedextend.Site"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
