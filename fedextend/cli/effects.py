"""The command that estimates an effect."""

import click

import fedextend as fx
from fedextend.cli.printing import note
from fedextend.cli.sources import Names, Source, names_in, source_options


@click.command()
@click.option("--exposure", required=True, metavar="COLUMN", help="The cause.")
@click.option("--outcome", required=True, metavar="COLUMN", help="A number, or of two levels.")
@click.option("--graph", metavar="FILE", help="A result.json, to take the adjustment set from.")
@click.option("--adjust-for", multiple=True, metavar="COLUMNS", help="Your own adjustment set.")
@click.option("--per-site/--no-per-site", default=True, help="Ask for the sites' own estimates.")
@click.option("--out", metavar="DIR", help="Also write effect.json and effect.txt.")
@source_options
def effect(
    source: Source,
    exposure: str,
    outcome: str,
    graph: str | None,
    adjust_for: Names,
    per_site: bool,
    out: str | None,
) -> None:
    """Estimate the effect of an exposure on an outcome, with its interval."""
    from fedextend import storage
    from fedextend.effects.saving import save_effect

    if graph and adjust_for:
        raise click.UsageError("Give either --graph or --adjust-for.")
    learned, given = fx.load(graph) if graph else None, names_in(adjust_for) if adjust_for else None
    if out:
        storage.make_folder(out)
    with source.open() as federation:
        found = fx.estimate_effect(federation, exposure, outcome, learned, given, per_site=per_site)
    click.echo("\n".join(found.sentences()))
    for own in found.estimates[0].by_site if found.estimates else ():
        contrast = own.contrast
        click.echo(
            f"At {own.site!r} ({own.n:,} rows), {contrast.comparison}: {contrast.difference}."
        )
    if out:
        save_effect(found, out)
        note(f"Wrote effect.json and effect.txt to {out}.")


COMMANDS = (effect,)
