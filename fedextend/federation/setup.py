"""From a transport to a federation: the sites describe themselves and agree a schema."""

from collections.abc import Collection
from typing import Any

from fedextend import options
from fedextend.caveats import Caveat, warn_of
from fedextend.errors import PolicyError, SchemaError, SiteError, listed, warn
from fedextend.federation import planning
from fedextend.federation.channel import Channel
from fedextend.federation.federation import AGGREGATIONS, Federation
from fedextend.federation.quality.findings import Finding, describe
from fedextend.federation.schema.agreement import Preparation, agree
from fedextend.federation.schema.binning import binned
from fedextend.protocol.messages import Transport
from fedextend.protocol.queries import Completeness


def open_federation(
    transport: Transport, aggregation: Any, preparation: Preparation, absent: Collection[str] = ()
) -> Federation:
    """`absent` are sites of the study that the transport leaves out. It is closed if this fails."""
    channel = Channel(transport)
    try:
        options.one_of("aggregation", aggregation, AGGREGATIONS)
        federation = _among_the_large_enough(channel, aggregation, preparation)
        if absent and (obstacle := planning.too_old(federation.channel, aggregation)):
            raise SiteError(f"Site {listed(absent)} cannot be left out. {obstacle}")
        left_out, findings = federation.caveats, federation.findings
        federation.caveats = left_out + [
            _as_caveat(finding, federation) for finding in findings if finding.severity == "warning"
        ]
        if not preparation.tolerant:
            if errors := describe(findings, "error"):
                raise SchemaError(errors)
            warn_of(left_out)
            if warnings := describe(findings, "warning"):
                warn(warnings)
            if _is_declared(federation, preparation):
                federation.completeness()
        findings += [Finding("warning", None, caveat.message) for caveat in left_out]
        return federation if preparation.bins is None else binned(federation)
    except BaseException:
        channel.close()
        raise


def _is_declared(federation: Federation, preparation: Preparation) -> bool:
    """Whether the schema came from a codebook or cut points, which the sites have yet to try."""
    pinned = any(own.codebook for own in federation.descriptions.values())
    cut = any(column.cuts for column in federation.schema.columns)
    return bool(preparation.codebook or pinned or cut) and federation.offers(Completeness)


def _among_the_large_enough(
    channel: Channel, aggregation: Any, preparation: Preparation
) -> Federation:
    left_out: list[Caveat] = []
    while True:
        try:
            federation = Federation(channel, aggregation, agree(channel, preparation))
        except PolicyError as refusal:
            channel, caveats = planning.without_refusers(channel, aggregation, refusal)
            left_out += caveats
        else:
            federation.caveats = left_out
            return federation


def _as_caveat(finding: Finding, federation: Federation) -> Caveat:
    sites = tuple(site for site in federation.roster if repr(site) in finding.text)
    return Caveat("reading", (finding.column,) if finding.column else (), sites, finding.text)
