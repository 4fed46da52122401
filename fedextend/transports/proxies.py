"""Which connections go through a proxy. The variables, and their order, are gRPC's."""

import contextlib
import ipaddress
import os

from fedextend.secure.study import split_address


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def proxy_for(address: str) -> str | None:
    """The proxy on the way to an address, in words and without its password."""
    host = split_address(address)[0].lower()
    variable, proxy = _first_set("grpc_proxy", "https_proxy", "http_proxy")
    exempt = _first_set("no_grpc_proxy", "no_proxy")[1].lower().split(",")
    if is_loopback(host) or any(_covers(entry.strip(), host) for entry in exempt):
        return None
    # gRPC ignores a proxy of any other scheme.
    if not proxy.startswith("http://"):
        return None
    return f"the proxy {proxy.removeprefix('http://').rpartition('@')[2].rstrip('/')} ({variable})"


def proxy_advice(address: str) -> str:
    """To follow a sentence about a connection that failed. Empty if it went directly."""
    proxy = proxy_for(address)
    if not proxy:
        return ""
    return (
        f" The connection goes through {proxy}, which may be the cause. To go directly, add "
        f"{split_address(address)[0]} to no_proxy."
    )


def _first_set(*variables: str) -> tuple[str, str]:
    return next(((name, os.environ[name]) for name in variables if name in os.environ), ("", ""))


def _covers(entry: str, host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    return entry in ("*", host) or (bool(entry) and host.endswith("." + entry.removeprefix(".")))
