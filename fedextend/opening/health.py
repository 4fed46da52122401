"""What `fedextend status` finds out about a served site."""

from typing import NamedTuple

from fedextend.errors import FedExtendError, SiteError
from fedextend.federation.budgets import budget_table
from fedextend.federation.channel import Channel
from fedextend.transports.grpc_client import GrpcTransport


class Health(NamedTuple):
    state: str
    # Why no analysis could use the site now.
    fault: str = ""
    # What a private site has spent.
    budget: str = ""


def health_of(site: str, transport: GrpcTransport) -> Health:
    """A site that is up is asked to describe itself, which shows a protocol of another version."""
    line = transport.lines[site]
    if not line.is_serving():
        return Health("unreachable", f"Site {site!r} {line.why_silent()}")
    channel = Channel(transport).among([site])
    try:
        budget = channel.describe()[site].budget
    except FedExtendError as error:
        # A site that keeps to its policy is sound. So is one too busy to finish the round in time.
        if isinstance(error, SiteError) and channel.traffic.rounds:
            return Health("unusable", str(error))
        budget = None
    if not budget:
        return Health("serving")
    epsilon, delta, spent, left = budget_table({site: budget}).loc[site]
    words = f"epsilon {spent:g} spent of {epsilon:g}, {left:g} left (delta {delta:g})"
    return Health("serving", budget=words)
