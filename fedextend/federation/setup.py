"""From a transport to a federation: the sites describe themselves and agree a schema."""

from typing import Any

from fedextend import options
from fedextend.errors import SchemaError, warn
from fedextend.federation.agreement import Preparation, agree
from fedextend.federation.binning import binned
from fedextend.federation.channel import Channel
from fedextend.federation.federation import AGGREGATIONS, Federation
from fedextend.federation.findings import describe
from fedextend.protocol.messages import Transport


def open_federation(transport: Transport, aggregation: Any, preparation: Preparation) -> Federation:
    """The transport is closed if this fails."""
    channel = Channel(transport)
    try:
        options.one_of("aggregation", aggregation, AGGREGATIONS)
        federation = Federation(channel, aggregation, agree(channel, preparation))
        if not preparation.tolerant:
            if errors := describe(federation.findings, "error"):
                raise SchemaError(errors)
            if warnings := describe(federation.findings, "warning"):
                warn(warnings)
            if preparation.codebook:
                federation.completeness()
        return federation if preparation.bins is None else binned(federation)
    except BaseException:
        channel.close()
        raise
