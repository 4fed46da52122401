"""The analyst's commands."""

import sys
from pathlib import Path
from typing import Any

import click

import fedextend as fx
from fedextend.cli.printing import note, print_columns, print_edges, print_report, print_table
from fedextend.cli.sources import names_in, open_federation, source_options

_TESTS = ["fed_gsq", "fed_chisq", "fed_fisherz", "fed_copula", "fedit_cs", "fuit"]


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
            help="For G², chi-square and Fisher's z.",
        ),
        click.option("--test", type=click.Choice(_TESTS), help="[default: by the column types]"),
    ):
        command = option(command)
    return command


def _make_test(
    federation: "fx.Federation", given: dict[str, Any], variables: list[str] | None = None
) -> Any:
    from fedextend.citests.registry import default_test_name, make_test

    name = given["test"] or default_test_name(federation, variables)
    settings = {
        "sites": given["sites"],
        "variant": given["variant"],
        "n_permutations": given["permutations"],
    }
    settings["rng"] = given["seed"] if name in ("fedit_cs", "fuit") else None
    return make_test(
        name, federation, {key: value for key, value in settings.items() if value is not None}
    )


@click.command()
@click.option("--out", metavar="DIR", help="Also write the sites' files, the result and a picture.")
def demo(out: str | None) -> None:
    """Simulate a study, learn it, and compare with the truth."""
    from fedextend import storage
    from fedextend.graphs.marked import as_marked
    from fedextend.graphs.metrics import edge_verdicts

    study = fx.datasets.example_study()
    sizes = ", ".join(f"{name} ({len(rows):,} rows)" for name, rows in study.sites.items())
    click.echo(f"Three simulated hospitals: {sizes}.\n")
    federation = fx.federate(study.sites, aggregation="masked")
    model = fx.FedCSL(show_progress=sys.stderr.isatty()).fit(federation)
    lines = [("learned", "truth", "")]
    for (a, b, _), verdict in edge_verdicts(as_marked(model), as_marked(study.truth)).items():
        edge = f"{a} --> {b}"
        true = {"extra": "", "reversed": f"{b} --> {a}"}.get(verdict, edge)
        lines.append(("" if verdict == "missing" else edge, true, verdict))
    print_columns(lines)
    comparison, traffic = fx.compare(model, study.truth), federation.traffic
    click.echo(
        f"\nF1 {comparison.f1:.2f}, SHD {comparison.shd}. {traffic.rounds} rounds and "
        f"{traffic.bytes / 1000:.0f} kB, with masked sums; no row left a site."
    )
    if out:
        _write(model, out, study.truth)
        storage.make_folder(Path(out, "sites"))
        for name, rows in study.sites.items():
            storage.write_atomically(
                Path(out, "sites", f"{name}.csv"), rows.to_csv(index=False).encode()
            )


@click.command()
@click.option(
    "--out", metavar="DIR", help="Also write JSON, CSV, DOT, GraphML, dagitty text and a PNG."
)
@click.option(
    "--method", type=click.Choice(["fedcsl", "pc", "fci"]), help="[default: by the column types]"
)
@click.option(
    "--evidence",
    type=click.Choice(["votes", "counts", "tests"]),
    help="Votes, or sums of counts or tests.",
)
@click.option("--alpha", default=0.01, help="The level of each test.")
@click.option("--max-cond-vars", type=int, help="The largest conditioning set.")
@click.option(
    "--knowledge", metavar="FILE", help="Tiers and forbidden and required edges, as TOML."
)
@click.option("--resamples", default=0, help="Refit this many times, to add each edge's stability.")
@_test_options
@source_options
def discover(**given: Any) -> None:
    """Learn a graph from one file for each site, and print its edges."""
    from fedextend import options, storage

    options.fraction("--alpha", given["alpha"])
    if given["out"]:
        storage.make_folder(given["out"])
    with open_federation(given) as federation:
        federation.suitability.refuse_blocking()
        model = _fit(_choose_method(federation, given), federation, given)
        note(
            f"{len(model.edges_)} edges among {len(federation.variables)} variables, "
            f"in {federation.traffic.rounds} rounds."
        )
    print_edges(model)
    if given["out"]:
        _write(model, given["out"])


def _choose_method(federation: "fx.Federation", given: dict[str, Any]) -> str:
    names_test = any(given[name] for name in ("test", "sites", "variant", "permutations"))
    method = given["method"]
    if method is None:
        categorical = len(federation.levels) == len(federation.variables)
        method = (
            "fedcsl" if categorical and not names_test and given["evidence"] != "tests" else "pc"
        )
        reason = "all columns are categorical" if categorical else "some columns are continuous"
        note(f"Using --method {method}, since {'a test was chosen' if names_test else reason}.")
    if names_test and (method == "fedcsl" or given["evidence"] == "votes"):
        raise click.UsageError(
            "Votes and FedCSL use their own G² tests. To choose a test, use --method pc."
        )
    if method == "fci" and (given["evidence"] == "votes" or given["resamples"]):
        raise click.UsageError("--method fci takes neither --evidence votes nor --resamples.")
    return method


def _fit(method: str, federation: "fx.Federation", given: dict[str, Any]) -> Any:
    test = None
    if method != "fedcsl" and given["evidence"] != "votes":
        test = _make_test(federation, given)
        note(f"Using --test {test.name}.")
    settings = {
        "alpha": given["alpha"],
        "expert_knowledge": given["knowledge"],
        "show_progress": sys.stderr.isatty(),
    }
    if method == "fci":
        from fedextend.adapters.fci import run_fci

        assert test is not None
        return run_fci(test, max_cond_vars=given["max_cond_vars"], **settings)
    settings |= {
        name: given[name] for name in ("evidence", "max_cond_vars") if given[name] is not None
    }
    settings |= {"n_resamples": given["resamples"], "rng": given["seed"] or 0}
    return (fx.FedPC(test, **settings) if method == "pc" else fx.FedCSL(**settings)).fit(federation)


def _write(model: Any, folder: str, truth: Any = None) -> None:
    from fedextend.discovery.saving import save_folder

    save_folder(model, folder, truth)
    note(f"Wrote result.json, edges.csv, graph.png and the exports to {folder}.")


@click.command()
@click.option("-x", multiple=True, required=True, metavar="COLUMN", help="The first variable.")
@click.option("-y", multiple=True, required=True, metavar="COLUMN", help="The second variable.")
@click.option("--given", multiple=True, metavar="COLUMNS", help="The conditioning variables.")
@_test_options
@source_options
def test(**given: Any) -> None:
    """Test whether X and Y are independent."""
    import pandas as pd

    x, y, z = (names_in(given[name]) for name in ("x", "y", "given"))
    with open_federation(given) as federation:
        chosen = _make_test(federation, given, x + y + z)
        result = chosen.test(x, y, z)
    row = {"test": chosen.name, "x": ", ".join(x), "y": ", ".join(y), "given": ", ".join(z)}
    numbers = {name: getattr(result, name) for name in ("statistic", "pvalue", "dof", "n")}
    print_table(pd.DataFrame([row | numbers]))
    if result.site_weights:
        note(
            "Site weights: "
            + ", ".join(f"{site!r} {weight:.3g}" for site, weight in result.site_weights.items())
        )


@click.command()
@source_options
def check(**given: Any) -> None:
    """Show how each column was read, and where the sites disagree.

    The exit status is 2 if something must be settled before a search.
    """
    with open_federation(given, tolerant=True) as federation:
        if not print_report(federation):
            sys.exit(2)


@click.command()
@click.argument("result")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--policy", default="open", metavar="FILE", help="The site's policy, if it withholds columns."
)
@click.option("--out", metavar="DIR", help="Also write the result and its exports.")
def reveal(result: str, file: str, policy: str, out: str | None) -> None:
    """Put a site's own column names back on a result."""
    from fedextend.site.reading.raw_table import RawTable

    named = fx.reveal_names(
        fx.load(result), RawTable(file, fx.Policy.load(policy).columns).real_names
    )
    print_edges(named)
    if out:
        _write(named, out)


COMMANDS = (demo, discover, test, check, reveal)
