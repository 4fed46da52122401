"""What `fedextend check` prints."""

from collections.abc import Iterable, Sequence
from typing import Any

import click
import msgspec

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.cli.printing import print_columns, print_wrapped
from fedextend.errors import PolicyError, SchemaError, counted, listed
from fedextend.federation.federation import Federation
from fedextend.federation.quality.designs import outcome_name
from fedextend.federation.quality.review import gaps_by_site, review

_HEADINGS = {
    "error": "The sites disagree",
    "blocks": "To exclude or declare before a search",
    "caution": "May mislead a search",
    "warning": "Merged, left out or read as it stands",
    "note": "Notes",
    "hint": "To look at",
}
_MOST_SITES_SHOWN = 3


def print_report(federation: Federation) -> bool:
    """What each column was read as, and all that was noticed. Says if a search can start."""
    caveats = list(federation.agreement.caveats)
    try:
        completeness = {} if federation.policies.are_private else federation.completeness()
    except (SchemaError, PolicyError) as error:
        completeness = {}
        found = catalogue.DISAGREEMENT if isinstance(error, SchemaError) else catalogue.NOTE
        caveats.append(found(str(error)))
    rows = f", {sum(next(iter(completeness.values()))):,} rows" if completeness else ""
    click.echo(f"{counted(len(federation.sites), 'site')} ({listed(federation.sites)}){rows}\n")
    lines: list[Sequence[object]] = [
        ("column", "read as", "missing", "most missing at, up to", "levels")
    ]
    levels = federation.levels
    for name, kind in federation.types.items():
        present, absent = completeness.get(name, (1, 0))
        share = f"{absent / (present + absent):.1%}" if absent else ""
        worst = list(gaps_by_site(federation, name).items())[:_MOST_SITES_SHOWN]
        gaps = ", ".join(f"{site} {bound:.0%}" for site, bound in worst)
        lines.append((name, kind, share, gaps, listed(levels.get(name, ()), 8)))
    if federation.policies.are_private:
        lines = [(name, kind, levels) for name, kind, *_, levels in lines]
    print_columns(lines)
    caveats += review(federation)
    for severity, heading in _HEADINGS.items():
        _print_list(heading, [caveat.message for caveat in caveats if caveat.severity == severity])
    _print_mends(caveats)
    severities = {caveat.severity for caveat in caveats}
    if severities & {"error", "blocks"}:
        click.echo("\nNot ready for a search.")
        return False
    if severities & {"caution", "hint"}:
        click.echo("\nA search can run, but the points above may spoil it. Look at them first.")
    elif "warning" in severities:
        click.echo("\nReady for a search, if you agree with how the files were read above.")
    else:
        click.echo("\nReady for a search.")
    return True


def _print_list(heading: str, texts: list[str]) -> None:
    if texts:
        click.echo(f"\n{heading}:")
    print_wrapped((f"- {text}" for text in texts), hanging=2)


def _print_mends(caveats: Iterable[Caveat]) -> None:
    entries: dict[str, dict[str, Any]] = {}
    for caveat in caveats:
        if caveat.mend:
            is_outcome = "survival" in caveat.mend
            name = outcome_name(caveat.variables) if is_outcome else caveat.variables[0]
            entries.setdefault(name, {}).update(caveat.mend)
    if entries:
        click.echo("\nIf those guesses are right, put these lines in a file for --codebook:\n")
        click.echo(msgspec.toml.encode({"columns": entries}).decode(), nl=False)
