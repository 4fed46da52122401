"""Labels that are too rare for any site to name."""

from collections.abc import Collection

import msgspec

from fedextend.errors import sites_named
from fedextend.federation.channel import Channel
from fedextend.federation.quality.findings import Finding
from fedextend.protocol.messages import Levels, ListLevels
from fedextend.protocol.schema import Column


def as_gaps(
    channel: Channel, columns: list[Column], doubted: Collection[str], findings: list[Finding]
) -> list[Column]:
    """Ask which of the `doubted` columns lose rows under the agreed levels, and give them gaps."""
    asked = tuple(column for column in columns if column.name in doubted and column.levels)
    sites = [
        site
        for site, own in channel.descriptions.items()
        if own.capacity and own.capacity.min_cell > 1 and not own.codebook
    ]
    if not (asked and sites):
        return columns
    request = ListLevels(tuple(column.name for column in asked), agreed=asked)
    replies = dict(channel.ask(request, Levels, sites=sites))
    losing = set()
    for name in request.names:
        if holders := [site for site in sites if name in replies[site].withheld]:
            text = (
                f"{sites_named(holders, 'has', 'have')} labels in column {name!r} that are too "
                "rare to be named, under the rule min_cell. They are read as missing. To keep "
                "them, list them in a codebook as levels or aliases."
            )
            findings.append(Finding("warning", name, text))
            losing.add(name)
    return [msgspec.structs.replace(c, has_gaps=True) if c.name in losing else c for c in columns]


def wholly(name: str) -> Finding:
    text = (
        f"Column {name!r} is left out: all its labels are too rare to be named, under the rule "
        "min_cell, so they are read as missing. Unless it is free text, list its levels in a "
        "codebook."
    )
    return Finding("warning", name, text)
