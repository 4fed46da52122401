"""Sites on other machines."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedextend import options
from fedextend.errors import OptionError, listed
from fedextend.federation.federation import AGGREGATIONS, Federation
from fedextend.federation.schema.preparation import Bins, Preparation, Types
from fedextend.federation.setup import open_federation
from fedextend.protocol.codebook import CodebookSource
from fedextend.secure.study import Study, read_keys, read_study, split_address
from fedextend.storage import FilePath

if TYPE_CHECKING:
    from fedextend.transports.grpc_client import GrpcTransport

Sites = FilePath | Sequence[str] | Mapping[str, str]


def connect(
    study: Sites,
    types: Types = None,
    aggregation: str | None = None,
    *,
    key: FilePath | None = None,
    insecure: bool = False,
    timeout: float = 600,
    retry_for: float = 15,
    exclude: Collection[Any] = (),
    common_columns: bool = False,
    codebook: CodebookSource = None,
    missing: str = "drop",
    bins: Bins = None,
    tolerant: bool = False,
    without: Collection[str] = (),
    all_columns: bool = False,
) -> Federation:
    """Reach sites that run `fedextend serve`. The result is a context manager.

    Parameters
    ----------
    study : path, or list or dict of "host:port"
        The study file. Bare addresses need `insecure=True`.
    aggregation : "plain", "masked" or "paillier", optional
        By default "masked" with a study file of three sites or more, and "plain" otherwise.
    key : path, optional
        The analyst's key file. By default `$FEDEXTEND_KEY`, or the one beside the study file.
    insecure : bool
        Connect without TLS, to sites on this machine.
    timeout : float
        Seconds that a site may take over one request, retries included.
    retry_for : float
        Seconds for which a site that cannot be reached is tried again.
    without : list of str
        Sites of the study to leave out. They are not contacted.

    The other parameters are those of :func:`federate`.
    """
    preparation = Preparation(
        types, exclude, common_columns, codebook, missing, bins, tolerant, all_columns
    )
    if aggregation is not None:
        options.one_of("aggregation", aggregation, AGGREGATIONS)
    transport = open_transport(study, key, insecure, timeout, retry_for, without)
    stated = read_study(study) if isinstance(study, str | os.PathLike) else None
    members, plan = (stated.sites, stated.plan or {}) if stated else ((), {})
    absent = [card.name for card in members if card.name not in transport.sites]
    # By the whole study, so that leaving sites out never turns the masks off.
    default = "masked" if len(members) > 2 or plan.get("require_secure") else "plain"
    if default not in (modes := plan.get("aggregations") or [default]):
        default = modes[0]
    return open_federation(transport, aggregation or default, preparation, absent)


def open_transport(
    study: Sites,
    key: FilePath | None,
    insecure: bool,
    timeout: float,
    retry_for: float,
    without: Collection[str] = (),
) -> "GrpcTransport":
    # Imported here, since gRPC is an optional extra.
    from fedextend.transports.grpc_client import GrpcTransport, open_channel
    from fedextend.transports.grpc_common import is_loopback

    timeout = options.positive("timeout", timeout)
    retry_for = options.positive("retry_for", retry_for) if retry_for else 0
    cards, analyst = {}, None
    if isinstance(study, str) or not isinstance(study, Collection):
        members = read_study(study)
        cards = {card.name: card for card in members.sites}
        addresses = options.all_but({name: card.address for name, card in cards.items()}, without)
        if lacking := [name for name, address in addresses.items() if not address]:
            raise OptionError(f"The study gives no address for site {listed(lacking)}. Add one.")
        if not insecure:
            analyst = read_keys(
                key or os.environ.get("FEDEXTEND_KEY") or _key_beside(study, members)
            )
            members.card_of(analyst, "analyst")
    else:
        addresses = dict(study) if isinstance(study, Mapping) else {a: a for a in study}
        if not insecure:
            raise OptionError(
                "Bare addresses have no certificates. Give a study file, or insecure=True."
            )
        if not addresses or len(set(addresses.values())) < len(study):
            raise OptionError("Give at least one address, and each address once.")
        addresses = options.all_but(addresses, without)
    for address in addresses.values():
        if not is_loopback(split_address(address)[0]) and insecure:
            raise OptionError(
                f"insecure=True is for loopback only, and {address!r} is not loopback."
            )
    channels = {name: open_channel(at, cards.get(name), analyst) for name, at in addresses.items()}
    return GrpcTransport(channels, timeout, retry_for, addresses)


def _key_beside(path: FilePath, study: Study) -> Path:
    candidates = [Path(path).parent / f"{card.name}.key" for card in study.analysts]
    found = [candidate for candidate in candidates if candidate.exists()]
    if len(found) != 1:
        raise OptionError(
            f"There are {len(found)} analysts' key files beside {path}. "
            "Name yours with key= (--key)."
        )
    return found[0]
