"""The analyst's commands."""

import sys
from pathlib import Path
from typing import Any

import click

import fedextend as fx
from fedextend.cli.printing import BEFORE_PUBLISHING, note, print_columns, print_edges, print_table
from fedextend.cli.sources import ENCODING, SHEET, Names, Source, names_in, source_options
from fedextend.discovery.registry import METHODS, TESTS
from fedextend.errors import counted, listed


def _test_options(command: Any) -> Any:
    for option in (
        click.option(
            "--seed", type=int, help="Seeds fedit_cs, fuit and the resamples.  [default: 0]"
        ),
        click.option("--permutations", type=int, help="For fedit_cs.  [default: 999]"),
        click.option("--variant", type=click.Choice(["S", "M", "ML", "MB"]), help="For fedit_cs."),
        click.option(
            "--sites",
            type=click.Choice(["pooled", "stratified"]),
            help="For G², chi-square, Fisher's z, fed_lrt and boss.",
        ),
        click.option("--test", type=click.Choice(TESTS), help="[default: by the column types]"),
    ):
        command = option(command)
    return command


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


@click.command()
@click.option(
    "--out", metavar="DIR", help="Also write an HTML report, the result, a PNG and the exports."
)
@click.option("--method", type=click.Choice(METHODS), help="[default: the best for the study]")
@click.option(
    "--evidence",
    type=click.Choice(["votes", "counts", "tests"]),
    help="Votes, or sums of counts or tests.",
)
@click.option("--alpha", type=float, help="The level of each test.  [default: 0.01]")
@click.option("--max-cond-vars", type=int, help="The largest conditioning set.")
@click.option(
    "--knowledge", metavar="FILE", help="Tiers and forbidden and required edges, as TOML."
)
@click.option("--resamples", default=0, help="Refit this many times, to add each edge's stability.")
@click.option("--hidden-causes", is_flag=True, help="Allow for unmeasured common causes.")
@click.option(
    "--effect",
    "questions",
    multiple=True,
    metavar="EXPOSURE:OUTCOME",
    help="Also estimate this effect under the graph, and put it in the report.",
)
@click.option("--epsilon", type=float, help="At private sites, the most to spend.  [default: all]")
@click.option(
    "--force", is_flag=True, help="Spend a privacy budget that is too small to show much."
)
@_test_options
@source_options
def discover(source: Source, out: str | None, questions: Names, **chosen: Any) -> None:
    """Learn a graph from one file for each site, and print its edges."""
    from fedextend import options, outputs, storage
    from fedextend.discovery.settings import Settings
    from fedextend.effects.saving import save_effect

    settings = Settings(**chosen, n_jobs=source.n_jobs, show_progress=True)
    if settings.alpha is not None:
        options.fraction("--alpha", settings.alpha)
    questions = list(dict.fromkeys(questions))
    if out:
        outputs.check_folder(out, outputs.RESULT_FILES)
        for number in range(1, len(questions) + 1):
            outputs.check_folder(Path(out, f"effect{number}"), outputs.EFFECT_FILES)
    with source.open() as federation:
        if out and federation.policies.are_private:
            outputs.check_folder(out, ["summary.json"])
            storage.make_folder(out)
        pairs = [_pair_in(text, federation) for text in questions]
        model, effects = settings.fit(federation, note), []
        if out and federation.policies.are_private:
            fx.save_summary(federation, Path(out, "summary.json"))
        edges, caveats = counted(len(model.edges_), "edge"), counted(len(model.caveats_), "caveat")
        note(
            f"Found {edges} among {len(federation.variables)} variables, "
            f"in {federation.traffic.rounds} rounds, with {caveats}."
        )
        print_edges(model)
        if model.learned.edges and not model.learned.has_knowledge:
            note(
                "Directions come from the data alone, and some may be impossible. Give the order "
                "in time with --knowledge."
            )
        elif arrows := [f"{a} --> {b}" for a, b in model.learned.directed_by_data()]:
            note(f"Your knowledge does not settle {listed(arrows)}. Check that each is possible.")
        try:
            for number, pair in enumerate(pairs, 1):
                effects.append(effect := fx.estimate_effect(federation, *pair, graph=model))
                # What is piped stays one table.
                click.echo("\n".join(["", *effect.sentences()]), err=not sys.stdout.isatty())
                if out:
                    save_effect(effect, Path(out, f"effect{number}"))
        finally:
            # An effect that is refused must not cost the graph.
            if out:
                _write(model, out, effects=effects)


def _pair_in(text: str, federation: "fx.Federation") -> tuple[str, str]:
    """A name may hold a colon too."""
    splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, c in enumerate(text) if c == ":"]
    if not splits:
        raise click.UsageError(f"--effect takes EXPOSURE:OUTCOME; got {text!r}.")
    pair = next((own for own in splits if set(own) <= set(federation.variables)), splits[0])
    for name in pair:
        federation.index_of(name)
    return pair


def _write(model: Any, folder: str, truth: Any = None, effects: Any = ()) -> None:
    from fedextend.reporting.folder import save_folder

    save_folder(model, folder, truth, effects)
    note(f"Wrote report.html, result.json, edges.csv, graph.png and the exports to {folder}.")
    note(BEFORE_PUBLISHING)


@click.command()
@click.option("-x", multiple=True, required=True, metavar="COLUMN", help="The first variable.")
@click.option("-y", multiple=True, required=True, metavar="COLUMN", help="The second variable.")
@click.option("--given", multiple=True, metavar="COLUMNS", help="The conditioning variables.")
@_test_options
@source_options
def test(source: Source, x: Names, y: Names, given: Names, **chosen: Any) -> None:
    """Test whether X and Y are independent."""
    import pandas as pd

    from fedextend.discovery.settings import Settings

    with source.open() as federation:
        x, y, given = (_columns_in(values, federation.variables) for values in (x, y, given))
        made = Settings(**chosen).make_test(federation, [*x, *y, *given])
        result = made.test(x, y, given)
    row = {"test": made.name, "x": ", ".join(x), "y": ", ".join(y), "given": ", ".join(given)}
    numbers = {name: getattr(result, name) for name in ("statistic", "pvalue", "dof", "n")}
    print_table(pd.DataFrame([row | numbers]))
    if result.site_weights:
        note(
            "Site weights: "
            + ", ".join(f"{site!r} {weight:.3g}" for site, weight in result.site_weights.items())
        )


def _columns_in(values: Names, variables: Names) -> list[str]:
    """A value that is a column's whole name is not split at its commas."""
    return [
        name for value in values for name in ([value] if value in variables else names_in([value]))
    ]


@click.command()
@click.option("--write-codebook", metavar="FILE", help="Draft a codebook from a site's own file.")
@source_options
def check(source: Source, write_codebook: str | None) -> None:
    """Show how each column was read, and where the sites disagree.

    The exit status is 2 if something must be settled before a search.
    """
    from fedextend.cli.checking import print_report

    if write_codebook:
        _draft_codebook(source, write_codebook)
        return
    with source.open(tolerant=True) as federation:
        if not print_report(federation):
            sys.exit(2)


def _draft_codebook(source: Source, path: str) -> None:
    from fedextend.site.table.reading.files import TableFile
    from fedextend.steward.drafting import write_draft

    if len(source.files) != 1 or source.study:
        raise click.UsageError("--write-codebook takes one file, and runs at the site that has it.")
    file = TableFile(source.files[0], source.encoding, source.sheet)
    left_out = names_in(source.exclude) + ([source.site_column] if source.site_column else [])
    for remark in write_draft(file, path, source.types, left_out):
        note(remark)
    note(f"Wrote {path}. Read it before you share it: its names and labels come from your rows.")


@click.command()
@click.argument("result")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--policy", default="open", metavar="FILE", help="The site's policy, if it withholds columns."
)
@click.option("--out", metavar="DIR", help="Also write the result and its exports.")
@ENCODING
@SHEET
def reveal(
    result: str, file: str, policy: str, out: str | None, encoding: str | None, sheet: str | None
) -> None:
    """Put a site's own column names back on a result."""
    from fedextend import outputs
    from fedextend.site.table.raw_table import RawTable
    from fedextend.site.table.reading.files import TableFile

    if out:
        outputs.check_folder(out, outputs.RESULT_FILES)
    table = RawTable(TableFile(file, encoding, sheet), fx.Policy.load(policy).columns)
    named = fx.reveal_names(fx.load(result), table.real_names)
    for message in named.caveats_.message:
        note(f"Warning: {message}")
    print_edges(named)
    if out:
        _write(named, out)


COMMANDS = (demo, discover, test, check, reveal)
