"""The options by which a command finds its sites and prepares their columns."""

from collections.abc import Callable, Iterable
from typing import Any

import click

import fedextend as fx

AGGREGATION = click.Choice(["plain", "masked", "paillier"])

_OPTIONS = [
    click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False)),
    click.option("--study", metavar="FILE", help="Ask the served sites of this study, not files."),
    click.option("--key", metavar="FILE", help="Your key, if it is not beside the study file."),
    click.option(
        "--insecure", is_flag=True, help="Reach the study's sites on loopback without TLS."
    ),
    click.option("--timeout", default=600.0, help="Seconds that a served site may take to answer."),
    click.option(
        "--aggregation", type=AGGREGATION, help="[default: plain for files, masked for a study]"
    ),
    click.option("--policy", metavar="strict|open|FILE", help="Apply a site policy to the files."),
    click.option("--exclude", multiple=True, metavar="COLUMNS", help="Leave these columns out."),
    click.option(
        "--categorical", multiple=True, metavar="COLUMNS", help="Read these as categories."
    ),
    click.option("--continuous", multiple=True, metavar="COLUMNS", help="Read these as numbers."),
    click.option(
        "--common-columns", is_flag=True, help="Use only the columns that all sites have."
    ),
    click.option("--codebook", metavar="FILE", help="Types, levels and aliases, as TOML."),
    click.option(
        "--missing", type=click.Choice(["drop", "category"]), default="drop", help="What a gap is."
    ),
    click.option("--bins", type=int, help="Cut continuous columns into this many quantile bins."),
    click.option("--n-jobs", type=int, help="The most threads to use.  [default: all cores]"),
]


def source_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def names_in(values: Iterable[str]) -> list[str]:
    r"""Column names from repeated or comma-separated options. `\,` is a comma in a name."""
    parts = (part for value in values for part in value.replace("\\,", "\0").split(","))
    return [part.replace("\0", ",").strip() for part in parts if part.strip()]


def open_federation(source: dict[str, Any], tolerant: bool = False) -> "fx.Federation":
    if bool(source["files"]) == bool(source["study"]):
        raise click.UsageError("Give either one file for each site, or --study.")
    foreign = ("policy", "n_jobs") if source["study"] else ("key", "insecure")
    if given := [name for name in foreign if source[name]]:
        mode = "--study" if source["study"] else "files"
        raise click.UsageError(f"--{given[0].replace('_', '-')} does not go with {mode}.")
    types = {
        name: kind for kind in ("categorical", "continuous") for name in names_in(source[kind])
    }
    shared = {name: source[name] for name in ("common_columns", "codebook", "missing", "bins")}
    shared |= {"types": types, "exclude": names_in(source["exclude"]), "tolerant": tolerant}
    if source["study"]:
        remote = {
            name: source[name] for name in ("study", "aggregation", "key", "insecure", "timeout")
        }
        return fx.connect(**remote, **shared)
    policy = fx.Policy.load(source["policy"]) if source["policy"] else None
    aggregation = source["aggregation"] or "plain"
    return fx.federate(
        source["files"], aggregation=aggregation, policy=policy, n_jobs=source["n_jobs"], **shared
    )
