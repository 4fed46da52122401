"""The analyst's commands."""

import sys
from pathlib import Path
from typing import Any

import click

import fedextend as fx
from fedextend.cli.printing import BEFORE_PUBLISHING, note, print_columns, print_edges, print_table
from fedextend.cli.sources import EXISTING_FILE, Names, Source, source_command, source_in
from fedextend.discovery.settings import Settings, SettingsOfTest
from fedextend.errors import counted, listed
from fedextend.figures import number
from fedextend.flags import flags_of, names_in, values_of
from fedextend.opening.site_options import FileOptions


@click.command()
@click.option("--out", metavar="DIR", help="Also write the sites' files, the result and a picture.")
def demo(out: str | None) -> None:
    """Simulate a study, learn it, and compare with the truth."""
    from fedextend import outputs, storage
    from fedextend.graphs.marked import as_marked
    from fedextend.graphs.metrics import edge_verdicts

    study = fx.datasets.example_study()
    site_files = {
        Path(out, "sites", f"{name}.csv"): rows.to_csv(index=False).encode()
        for name, rows in study.sites.items()
        if out
    }
    if out:
        outputs.check_same(site_files)
        outputs.check_folder(out, outputs.RESULT_FILES)
        storage.make_folder(Path(out, "sites"))
    sizes = ", ".join(f"{name} ({len(rows):,} rows)" for name, rows in study.sites.items())
    click.echo(f"Three simulated hospitals: {sizes}.\n")
    federation = fx.federate(study.sites, aggregation="masked")
    model = fx.FedCSL(show_progress=True).fit(federation)
    lines = [("learned", "truth", "")]
    for (a, b, _), verdict in edge_verdicts(as_marked(model), as_marked(study.truth)).items():
        edge = f"{a} --> {b}"
        true = {"extra": "", "reversed": f"{b} --> {a}"}.get(verdict, edge)
        lines.append(("" if verdict == "missing" else edge, true, verdict))
    print_columns(lines)
    comparison, traffic = fx.compare(model, study.truth), federation.traffic
    click.echo(
        f"\nF1 {comparison.f1:.2f}, SHD {comparison.shd}. {traffic.rounds} rounds and "
        f"{traffic.bytes / 1000:.0f} kB, with masked sums. The analyst saw a description of "
        "each site's columns, their labels, and totals of votes."
    )
    if out:
        _write(model, out, study.truth)
    for path, content in site_files.items():
        storage.write_atomically(path, content)


@source_command(Settings)
@click.option(
    "--out", metavar="DIR", help="Also write an HTML report, the result, a PNG and the exports."
)
@click.option(
    "--effect",
    "questions",
    multiple=True,
    metavar="EXPOSURE:OUTCOME",
    help="Also estimate this effect under the graph, and put it in the report.",
)
def discover(out: str | None, questions: Names, **given: Any) -> None:
    """Learn a graph from one file for each site, and print its edges."""
    from fedextend.discovery.boss import compiling

    if given["method"] in (None, "boss"):
        compiling.start()

    from fedextend import options, outputs, storage
    from fedextend.discovery.discover import fit_with

    settings = Settings(**values_of(Settings, given), show_progress=True)
    if settings.alpha is not None:
        options.fraction("--alpha", settings.alpha)
    questions = list(dict.fromkeys(questions))
    effect_folders = [f"effect{place}" for place, _ in enumerate(questions, 1)]
    if out:
        outputs.check_folder(out, outputs.RESULT_FILES)
        for folder in effect_folders:
            outputs.check_folder(Path(out, folder), outputs.EFFECT_FILES)
    with source_in(given).open() as federation:
        if out and federation.policies.are_private:
            outputs.check_folder(out, ["summary.json"])
            storage.make_folder(out)
        pairs = [_pair_in(text, federation) for text in questions]
        model = fit_with(settings, federation, note)
        if out and federation.policies.are_private:
            fx.save_summary(federation, Path(out, "summary.json"))
        edges, caveats = counted(len(model.edges_), "edge"), counted(len(model.caveats_), "caveat")
        note(
            f"Found {edges} among {len(federation.variables)} variables, "
            f"in {federation.traffic.rounds} rounds, with {caveats}."
        )
        print_edges(model)
        if gain := model.learned.gain_from_knowledge():
            note(gain)
        elif model.learned.has_knowledge and (
            arrows := [f"{a} --> {b}" for a, b in model.learned.directed_by_data()]
        ):
            note(f"Your knowledge does not settle {listed(arrows)}. Check that each is possible.")
        effects = []
        try:
            for folder, pair in zip(effect_folders, pairs, strict=True):
                effect = fx.estimate_effect(federation, *pair, graph=model)
                effects.append(effect)
                # What is piped stays one table.
                click.echo("\n".join(["", *effect.sentences()]), err=not sys.stdout.isatty())
                if out:
                    # Imported here, since it brings scipy.stats, which is slow to load.
                    from fedextend.effects.saving import save_effect

                    save_effect(effect, Path(out, folder))
        finally:
            # An effect that is refused must not cost the graph.
            if out:
                _write(model, out, effects=effects)


def _pair_in(text: str, federation: "fx.Federation") -> tuple[str, str]:
    """A name may hold a colon too."""
    splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, c in enumerate(text) if c == ":"]
    if not splits:
        raise click.UsageError(f"--effect takes EXPOSURE:OUTCOME; got {text!r}.")
    pair = next((split for split in splits if set(split) <= set(federation.variables)), splits[0])
    for name in pair:
        federation.index_of(name)
    return pair


def _write(model: Any, folder: str, truth: Any = None, effects: Any = ()) -> None:
    from fedextend.reporting.folder import save_folder

    save_folder(model, folder, truth, effects)
    note(f"Wrote report.html, result.json, edges.csv, graph.png and the exports to {folder}.")
    note(BEFORE_PUBLISHING)


@source_command(SettingsOfTest)
@click.option("-x", multiple=True, required=True, metavar="COLUMN", help="The first variable.")
@click.option("-y", multiple=True, required=True, metavar="COLUMN", help="The second variable.")
@click.option("--given", multiple=True, metavar="COLUMNS", help="The conditioning variables.")
def test(x: Names, y: Names, given: Names, **chosen: Any) -> None:
    """Test whether X and Y are independent."""
    import pandas as pd

    from fedextend.discovery.discover import make_test

    settings = SettingsOfTest(**values_of(SettingsOfTest, chosen))
    with source_in(chosen).open() as federation:
        x, y, given = (_columns_in(values, federation.variables) for values in (x, y, given))
        made = make_test(settings, federation, [*x, *y, *given])
        result = made.test(x, y, given)
    row = {"test": made.name, "x": ", ".join(x), "y": ", ".join(y), "given": ", ".join(given)}
    numbers = {name: getattr(result, name) for name in ("statistic", "pvalue", "dof", "n")}
    print_table(pd.DataFrame([row | numbers]))
    if result.site_weights:
        note(
            "Site weights: "
            + ", ".join(
                f"{site!r} {number(weight)}" for site, weight in result.site_weights.items()
            )
        )


def _columns_in(values: Names, variables: Names) -> list[str]:
    """A value that is a column's whole name is not split at its commas."""
    return [
        name for value in values for name in ([value] if value in variables else names_in([value]))
    ]


@source_command()
@click.option(
    "--write-codebook",
    metavar="FILE",
    help="Write the proposed lines. From one file, draft a whole codebook.",
)
@click.option("--write-knowledge", metavar="FILE", help="Draft the order in time, for --knowledge.")
def check(write_codebook: str | None, write_knowledge: str | None, **given: Any) -> None:
    """Show how each column was read, and where the sites disagree.

    The exit status is 2 if something must be settled before a search.
    """
    from fedextend.cli.checking import print_report
    from fedextend.graphs.drafting import write_knowledge_draft

    source = Source(**given)
    if write_codebook:
        from fedextend.cli.proposing import write_proposals

        write_proposals(source, write_codebook)
        if not write_knowledge:
            return
    with source.open(tolerant=True) as federation:
        if write_knowledge:
            write_knowledge_draft(federation.variables, write_knowledge)
            note(f"Wrote {write_knowledge}. Sort its columns into tiers.")
        if not print_report(federation):
            sys.exit(2)


@click.command(params=flags_of(FileOptions))
@click.argument("result")
@click.argument("file", type=EXISTING_FILE)
@click.option(
    "--policy", default="open", metavar="FILE", help="The site's policy, if it withholds columns."
)
@click.option("--out", metavar="DIR", help="Also write the result and its exports.")
def reveal(result: str, file: str, policy: str, out: str | None, **reading: Any) -> None:
    """Put a site's own column names back on a result."""
    from fedextend import outputs
    from fedextend.site.table.raw_table import RawTable
    from fedextend.site.table.reading.files import TableFile

    if out:
        outputs.check_folder(out, outputs.RESULT_FILES)
    table = RawTable(TableFile(file, **reading), fx.Policy.load(policy).columns)
    named = fx.reveal_names(fx.load(result), table.real_names)
    for message in named.caveats_.message:
        note(f"Warning: {message}")
    print_edges(named)
    if out:
        _write(named, out)


COMMANDS = (demo, discover, test, check, reveal)
