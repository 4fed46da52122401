"""The command that estimates an effect."""

from pathlib import Path
from typing import Any

import click

import fedextend as fx
from fedextend.cli.printing import BEFORE_PUBLISHING, note
from fedextend.cli.sources import source_command, source_in
from fedextend.effects.effect_options import EffectOptions
from fedextend.flags import values_of

# Lines of their own estimates.
_MOST_SITES, _MOST_DIFFERING_SITES = 6, 15


@source_command(EffectOptions)
@click.option("--out", metavar="DIR", help="Also write the effect and, with --graph, a report.")
def effect(graph: str | None, out: str | None, **given: Any) -> None:
    """Estimate the effect of an exposure on an outcome, with its interval."""
    from fedextend import outputs
    from fedextend.effects.saving import save_effect

    if graph and given["adjust_for"] is not None:
        raise click.UsageError("Give either --graph or --adjust-for.")
    learned = fx.load(graph) if graph else None
    if out:
        outputs.check_folder(out, outputs.EFFECT_FILES)
    if out and learned:
        outputs.check_folder(out, ["report.html"])
    with source_in(given).open() as federation:
        found = fx.estimate_effect(federation, graph=learned, **values_of(EffectOptions, given))
    click.echo("\n".join(found.sentences()))
    _print_sites(found, bool(out))
    if out:
        save_effect(found, out)
        note(f"Wrote effect.json and effect.txt to {out}.")
    if out and learned:
        fx.report(learned, Path(out, "report.html"), found)
        note(f"Wrote report.html there too. {BEFORE_PUBLISHING}")


def _print_sites(found: "fx.Effect", is_saved: bool) -> None:
    """A long list would push the answer off the screen, and says little unless the sites differ."""
    by_site = found.estimates[0].by_site if found.estimates else ()
    if len(by_site) > (_MOST_DIFFERING_SITES if found.heterogeneity_pvalue < 0.05 else _MOST_SITES):
        note(
            f"The sites' own estimates {'are in' if is_saved else 'go with --out to'} effect.json."
        )
        return
    for at in by_site:
        # Sites are compared by their odds ratios, where there are any.
        contrast = at.contrast
        measure = "odds ratio" if contrast.odds_ratio else found.measure
        figures = f"{measure}, {contrast.comparison}, is {contrast.odds_ratio or contrast.main}"
        click.echo(f"At {at.site!r} ({at.n:,} rows) the {figures}.")


COMMANDS = (effect,)
