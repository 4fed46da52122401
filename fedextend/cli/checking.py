"""What `fedextend check` prints."""

from collections.abc import Iterable, Sequence
from typing import Any

import click
import msgspec

from fedextend.cli.printing import print_columns, print_wrapped
from fedextend.errors import PolicyError, SchemaError, listed
from fedextend.federation.federation import Federation
from fedextend.federation.quality.findings import Finding
from fedextend.federation.quality.review import Doubt, gaps_by_site, review

_HEADINGS = {
    "error": "The sites disagree",
    "blocks": "To exclude or declare before a search",
    "caution": "May mislead a search",
    "warning": "Merged or left out",
    "note": "Notes",
}
_MOST_SITES_SHOWN = 3


def print_report(federation: Federation) -> bool:
    """What each column was read as, and all that was noticed. Says if a search can start."""
    findings = list(federation.findings)
    try:
        completeness = {} if federation.is_private else federation.completeness()
    except (SchemaError, PolicyError) as error:
        completeness = {}
        findings.append(
            Finding("error" if isinstance(error, SchemaError) else "note", None, str(error))
        )
    rows = f", {sum(next(iter(completeness.values()))):,} rows" if completeness else ""
    click.echo(f"{len(federation.sites)} sites ({listed(federation.sites)}){rows}\n")
    lines: list[Sequence[object]] = [("column", "read as", "missing", "most gaps, up to", "levels")]
    levels = federation.levels
    for name, kind in federation.types.items():
        present, absent = completeness.get(name, (1, 0))
        share = f"{absent / (present + absent):.1%}" if absent else ""
        worst = list(gaps_by_site(federation, name).items())[:_MOST_SITES_SHOWN]
        gaps = ", ".join(f"{site} {own:.0%}" for site, own in worst)
        lines.append((name, kind, share, gaps, listed(levels.get(name, ()), 8)))
    print_columns([(*line[:2], line[-1]) for line in lines] if federation.is_private else lines)
    for severity, heading in _HEADINGS.items():
        _print_list(heading, [finding.text for finding in findings if finding.severity == severity])
    doubts = review(federation)
    _print_list("To look at", [doubt.text for doubt in doubts])
    _print_mends(doubts)
    severities = [finding.severity for finding in findings]
    if "error" in severities or "blocks" in severities:
        click.echo("\nNot ready for a search.")
        return False
    if doubts or "caution" in severities:
        click.echo("\nA search can run, but the points above may spoil it. Look at them first.")
    else:
        click.echo("\nReady for a search.")
    return True


def _print_list(heading: str, texts: list[str]) -> None:
    if texts:
        click.echo(f"\n{heading}:")
    print_wrapped((f"- {text}" for text in texts), hanging=2)


def _print_mends(doubts: Iterable[Doubt]) -> None:
    entries: dict[str, dict[str, Any]] = {}
    for doubt in doubts:
        if doubt.mend:
            entries.setdefault(doubt.column, {}).update(doubt.mend)
    if entries:
        click.echo("\nIf those guesses are right, put these lines in a file for --codebook:\n")
        click.echo(msgspec.toml.encode({"columns": entries}).decode(), nl=False)
