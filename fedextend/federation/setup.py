"""From a transport to a federation: the sites describe themselves and agree a schema."""

from typing import Any

from fedextend import catalogue, options
from fedextend.caveats import Caveat, in_one_message, of_kind, warn_of
from fedextend.errors import PolicyError, SchemaError, warn
from fedextend.federation import refusals
from fedextend.federation.channel import Channel
from fedextend.federation.federation import AGGREGATIONS, Federation
from fedextend.federation.schema.agreement import agree
from fedextend.federation.schema.binning import binned
from fedextend.federation.schema.preparation import Preparation
from fedextend.protocol.messages import Transport


def open_federation(transport: Transport, aggregation: Any, preparation: Preparation) -> Federation:
    """The transport is closed if this fails."""
    channel = Channel(transport)
    try:
        options.one_of("aggregation", aggregation, AGGREGATIONS)
        federation = _among_the_large_enough(channel, aggregation, preparation)
        if not preparation.tolerant:
            found = federation.agreement.caveats
            if errors := of_kind(found, catalogue.DISAGREEMENT):
                raise SchemaError(in_one_message(errors))
            warn_of(of_kind(found, catalogue.SITE_LEFT_OUT))
            if merged := of_kind(found, catalogue.READING):
                warn(in_one_message(merged))
            if _is_declared(federation, preparation):
                federation.completeness()
        return federation if preparation.bins is None else binned(federation)
    except BaseException:
        channel.close()
        raise


def _is_declared(federation: Federation, preparation: Preparation) -> bool:
    """Whether the schema has a codebook, cut points or roles, which the sites have yet to try."""
    pinned = federation.policies.are_guarded
    cut = any(column.cuts for column in federation.schema.columns)
    declared = preparation.codebook or pinned or cut or federation.schema.roles.columns
    return bool(declared) and federation.policies.offer("statistics")


def _among_the_large_enough(
    channel: Channel, aggregation: Any, preparation: Preparation
) -> Federation:
    everyone, left_out = channel, list[Caveat]()
    while True:
        try:
            agreement = agree(channel, preparation)
            federation = Federation(channel, aggregation, agreement)
            counts_people = agreement.schema.is_clustered and not federation.policies.are_private
            if counts_people and not of_kind(agreement.caveats, catalogue.DISAGREEMENT):
                # A site may have rows enough, and too few people.
                federation.completeness()
        except PolicyError as refusal:
            channel, caveats = refusals.without_refusers(channel, refusal)
            left_out += caveats
        else:
            agreement.caveats.extend(left_out + refusals.about_the_loss(everyone, channel))
            return federation
