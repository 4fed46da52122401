"""Codes that differ only in their spelling, such as the diagnoses 250.1 and 250.10."""

import itertools
from collections.abc import Mapping, Sequence

from fedextend.errors import SiteError, listed, sites_named
from fedextend.federation.quality.findings import Finding
from fedextend.federation.schema.levels import Labels, keeps_spelling
from fedextend.protocol.codebook import Entry
from fedextend.protocol.messages import Description
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import spelt_apart, told_by_spelling


def labels_to_use(
    name: str, plain: Labels, spellings: Labels, entry: Entry, findings: list[Finding]
) -> Labels:
    """The spellings if they tell codes apart at some site. Otherwise 1 and 1.0 are one level."""
    written = {**plain, **spellings}
    groups = spelt_apart(itertools.chain(*written.values()))
    if keeps_spelling(written, entry) and groups:
        text = (
            f"In column {name!r}, {listed(next(iter(groups.values())))} and the like are different "
            "codes. If they are one, map them in a codebook."
        )
        if typed := [s for s, own in written.items() if any(not isinstance(c, str) for c in own)]:
            text += f" Site {listed(typed)} gave numbers, which count as their shortest spelling."
        findings.append(Finding("warning", name, text))
        return written
    if fractions := [own for number, own in groups.items() if spellings and number % 1]:
        text = (
            f"In column {name!r}, {listed(fractions[0])} at different sites were read as one "
            "level. If they are different codes, list them as text in a codebook's levels."
        )
        findings.append(Finding("warning", name, text))
    return plain


def require_spelling(columns: Sequence[Column], descriptions: Mapping[str, Description]) -> None:
    old = [site for site, own in descriptions.items() if own.capacity is None]
    if old and (spelt := [c.name for c in columns if told_by_spelling(c.levels, c.aliases)]):
        raise SiteError(
            f"{sites_named(old, 'runs', 'run')} a release of fedextend that is too old to tell the "
            f"codes of column {listed(spelt)} apart by their spelling. Ask for an upgrade, or map "
            "the spellings to one level in a codebook."
        )
