"""Sites on other machines."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedextend import options
from fedextend.errors import OptionError, listed
from fedextend.federation.federation import Federation
from fedextend.federation.schema.preparation import Preparation
from fedextend.federation.schema.study_options import StudyOptions, Types
from fedextend.federation.setup import open_federation
from fedextend.flags import taking
from fedextend.secure.identity import Keys, require_both_directions
from fedextend.secure.study import StudyFile, read_keys, read_study, split_address
from fedextend.storage import FilePath
from fedextend.transports.proxies import is_loopback

if TYPE_CHECKING:
    from fedextend.transports.grpc_client import GrpcTransport, SiteLine

Sites = FilePath | Sequence[str] | Mapping[str, str]

# A name or an IPv4 address; or an IPv6 one, which has two colons or more.
_HOST = r"[\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*"


@taking(StudyOptions)
def connect(
    study: Sites,
    types: Types = None,
    aggregation: str | None = None,
    *,
    key: FilePath | None = None,
    insecure: bool = False,
    timeout: float = 600,
    retry_for: float = 15,
    host: str | None = None,
    **study_options: Any,
) -> Federation:
    """Reach sites that run `fedextend serve`. The result is a context manager.

    Parameters
    ----------
    study : path, or list or dict of "host:port"
        The study file. Bare addresses need `insecure=True`.
    types : "categorical", "ordinal", "continuous" or dict by column, optional
        As for :func:`federate`.
    aggregation : "plain", "masked" or "paillier", optional
        By default "masked" with a study file of three sites or more, and "plain" otherwise.
    key : path, optional
        The analyst's key file. By default `$FEDEXTEND_KEY`, or the one beside the study file.
    insecure : bool
        Connect without TLS, to sites on this machine.
    timeout : float
        Seconds that a site may take over one request, the network and retries included.
    retry_for : float
        Seconds for which a site that cannot be reached is tried again, each time that its
        connection breaks. A site that calls has 20 seconds more for its first call.
    host : str, optional
        Where to listen for sites that call, on the port of your card. By default this machine
        alone can call; "0.0.0.0" lets other machines in.
    """
    preparation = Preparation(types=types, **study_options)
    transport = open_transport(study, key, insecure, timeout, retry_for, preparation.without, host)
    if aggregation is None:
        aggregation = _default_aggregation(study)
    return open_federation(transport, aggregation, preparation)


def _default_aggregation(path: Sites) -> str:
    """It goes by the whole study, so that leaving sites out never turns the masks off."""
    if not isinstance(path, str | os.PathLike):
        return "plain"
    study = read_study(path)
    plan = study.plan or {}
    usual = "masked" if len(study.sites) > 2 or plan.get("require_secure") else "plain"
    offered = plan.get("aggregations") or [usual]
    return usual if usual in offered else offered[0]


def open_transport(
    study: Sites,
    key: FilePath | None,
    insecure: bool,
    timeout: float,
    retry_for: float,
    without: Collection[str] = (),
    host: str | None = None,
) -> "GrpcTransport":
    # Imported here, since gRPC is an optional extra.
    from fedextend.transports.grpc_client import DialledLine, GrpcTransport

    timeout = options.seconds("timeout", timeout)
    retry_for = options.seconds("retry_for", retry_for) if retry_for else 0
    members, cards, analyst = None, {}, None
    if isinstance(study, str) or not isinstance(study, Collection):
        members = read_study(study)
        cards = {card.name: card for card in members.sites}
        addresses = options.all_but({name: card.address for name, card in cards.items()}, without)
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
    dialled = {name: address for name, address in addresses.items() if address}
    for address in dialled.values():
        if not is_loopback(split_address(address)[0]) and insecure:
            raise OptionError(
                f"insecure=True is for loopback only, and {address!r} is not loopback."
            )
    calling = [name for name in addresses if name not in dialled]
    lines = _calling_lines(calling, members, analyst, host)
    lines |= {name: DialledLine(name, at, cards.get(name), analyst) for name, at in dialled.items()}
    return GrpcTransport({name: lines[name] for name in addresses}, timeout, retry_for)


def _calling_lines(
    sites: list[str], study: StudyFile | None, analyst: Keys | None, host: str | None
) -> dict[str, "SiteLine"]:
    from fedextend.transports.grpc_switchboard import CallingLine

    if not sites:
        return {}
    lacking = f"The study gives no address for site {listed(sites)}"
    if study is None or analyst is None:
        raise OptionError(f"{lacking}, and a site calls only with TLS. Add one, or drop insecure.")
    analysts_card = study.card_of(analyst, "analyst")
    if not analysts_card.address:
        raise OptionError(
            f"{lacking}, nor one at which to call you. Add the site's, or make your card with "
            "`fedextend keys NAME --analyst --address HOST:PORT` and assemble the study again."
        )
    if host is not None and not (isinstance(host, str) and re.fullmatch(_HOST, host)):
        raise OptionError(
            f"host is an address of this machine, such as 0.0.0.0; got {host!r}. The port is that "
            "of your card."
        )
    require_both_directions([analysts_card, *(card for card in study.sites if card.name in sites)])
    return {site: CallingLine(site, sites, study, analyst, host) for site in sites}


def _key_beside(path: FilePath, study: StudyFile) -> Path:
    candidates = [Path(path).parent / f"{card.name}.key" for card in study.analysts]
    found = [candidate for candidate in candidates if candidate.exists()]
    if len(found) != 1:
        raise OptionError(
            f"There are {len(found)} analysts' key files beside {path}. "
            "Name yours with key= (--key)."
        )
    return found[0]
