"""The command that estimates an effect."""

from pathlib import Path
from typing import Any

import click

import fedextend as fx
from fedextend.cli.printing import BEFORE_PUBLISHING, note
from fedextend.cli.sources import Names, Source, names_in, source_options


@click.command()
@click.option("--exposure", required=True, metavar="COLUMN", help="The cause.")
@click.option("--outcome", required=True, metavar="COLUMN", help="What it may change.")
@click.option("--graph", metavar="FILE", help="A result.json, to take the adjustment set from.")
@click.option("--adjust-for", multiple=True, metavar="COLUMNS", help="Your own adjustment set.")
@click.option("--reference", metavar="LEVEL", help="The level of the exposure to compare with.")
@click.option("--by", metavar="COLUMN", help="Also give the effect within each of its levels.")
@click.option("--curved", multiple=True, metavar="COLUMNS", help="Numbers that act along a curve.")
@click.option("--person-time", metavar="COLUMN", help="What a count is a rate of.")
@click.option(
    "--family",
    type=click.Choice(["auto", "linear", "logistic", "poisson", "ordinal", "cox"]),
    default="auto",
    help="The model, if not the one that suits the outcome.",
)
@click.option("--per-site/--no-per-site", default=True, help="Ask for the sites' own estimates.")
@click.option("--out", metavar="DIR", help="Also write the effect and, with --graph, a report.")
@source_options
def effect(
    source: Source,
    exposure: str,
    outcome: str,
    graph: str | None,
    adjust_for: Names,
    curved: Names,
    out: str | None,
    **options: Any,
) -> None:
    """Estimate the effect of an exposure on an outcome, with its interval."""
    from fedextend import outputs
    from fedextend.effects.saving import save_effect

    if graph and adjust_for:
        raise click.UsageError("Give either --graph or --adjust-for.")
    learned, given = fx.load(graph) if graph else None, names_in(adjust_for) if adjust_for else None
    if out:
        outputs.check_folder(out, outputs.EFFECT_FILES)
    if out and learned:
        outputs.check_folder(out, ["report.html"])
    with source.open() as federation:
        found = fx.estimate_effect(
            federation,
            exposure,
            outcome,
            learned,
            given,
            curved=names_in(curved) if curved else None,
            **options,
        )
    click.echo("\n".join(found.sentences()))
    for own in found.estimates[0].by_site if found.estimates else ():
        contrast = own.contrast
        click.echo(f"At {own.site!r} ({own.n:,} rows), {contrast.comparison}: {contrast.main}.")
    if out:
        save_effect(found, out)
        note(f"Wrote effect.json and effect.txt to {out}.")
    if out and learned:
        fx.report(learned, Path(out, "report.html"), found)
        note(f"Wrote report.html there too. {BEFORE_PUBLISHING}")


COMMANDS = (effect,)
