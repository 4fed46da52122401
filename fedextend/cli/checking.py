"""What `fedextend check` prints."""

from collections.abc import Sequence

import click
import msgspec

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.cli.printing import print_columns, print_wrapped
from fedextend.errors import PolicyError, SchemaError, counted, listed
from fedextend.federation.federation import Federation
from fedextend.federation.quality.review import gaps_by_site, review
from fedextend.federation.quality.stops import stops_for
from fedextend.federation.quality.wording import proposed_entries

_HEADINGS = {
    "error": "The sites disagree",
    "blocks": "To exclude or declare before a search",
    "stop": "To settle before a fit. If a column is right as it stands, name it in --checked",
    "caution": "May mislead a search",
    "warning": "Merged, left out or read as it stands",
    "note": "Notes",
    "hint": "To look at",
}
_MOST_SITES_SHOWN = 3


def findings_of(federation: Federation) -> list[Caveat]:
    """All that would stop the usual search, and all else that is worth a look."""
    stops = stops_for(federation, "values")
    others = [c for c in federation.agreement.caveats if c.severity not in ("stop", "blocks")]
    return [*stops, *others, *review(federation, stops)]


def print_report(federation: Federation) -> bool:
    """What each column was read as, and all that was noticed. Says if a search can start."""
    caveats = findings_of(federation)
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
    for severity, heading in _HEADINGS.items():
        _print_list(heading, [caveat.message for caveat in caveats if caveat.severity == severity])
    if entries := proposed_entries(caveats):
        click.echo("\nIf those guesses are right, put these lines in a file for --codebook:\n")
        click.echo(msgspec.toml.encode({"columns": entries}).decode(), nl=False)
    severities = {caveat.severity for caveat in caveats}
    if severities & {"error", "blocks", "stop"}:
        click.echo("\nNot ready for a search.")
        return False
    if federation.schema.roles.matched:
        click.echo("\nReady for an effect. No search for a graph can allow for matched sets.")
    elif severities & {"caution", "hint"}:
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
