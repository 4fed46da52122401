"""The options by which a command finds its sites and prepares their columns."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

import fedextend as fx

AGGREGATION = click.Choice(["plain", "masked", "paillier"])
ENCODING = click.option("--encoding", metavar="NAME", help="Of a file that is not UTF, as cp1251.")
SHEET = click.option("--sheet", metavar="NAME", help="The sheet to read, in a workbook of several.")
HOST = click.option(
    "--host", metavar="ADDRESS", help="Where to listen for sites that call.  [default: loopback]"
)


class _SiteFile(click.Path):
    """After `--exclude a b`, b arrives here as a file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (Path(value).suffix or os.path.exists(value)):
            hint = "If it is a column, join it to the one before with a comma, as in a,b."
            self.fail(f"File {value!r} does not exist. {hint}", param, ctx)
        return super().convert(value, param, ctx)


_OPTIONS = [
    click.argument("files", nargs=-1, type=_SiteFile(exists=True, dir_okay=False)),
    ENCODING,
    SHEET,
    click.option("--site-column", metavar="COLUMN", help="Split one pooled file into sites."),
    click.option("--study", metavar="FILE", help="Ask the served sites of this study, not files."),
    click.option("--summary", metavar="FILE", help="Use a saved private summary, and ask no site."),
    click.option("--key", metavar="FILE", help="Your key, if it is not beside the study file."),
    click.option(
        "--insecure", is_flag=True, help="Reach the study's sites on loopback without TLS."
    ),
    HOST,
    click.option("--timeout", default=600.0, help="Seconds that a served site may take to answer."),
    click.option(
        "--aggregation", type=AGGREGATION, help="[default: plain for files, masked for a study]"
    ),
    click.option(
        "--policy", metavar="guarded|strict|open|FILE", help="Apply a site policy to the files."
    ),
    click.option("--without", multiple=True, metavar="SITES", help="Leave these sites out."),
    click.option("--exclude", multiple=True, metavar="COLUMNS", help="Leave these columns out."),
    click.option(
        "--categorical", multiple=True, metavar="COLUMNS", help="Read these as categories."
    ),
    click.option(
        "--ordinal", multiple=True, metavar="COLUMNS", help="Read these as ordered levels."
    ),
    click.option("--continuous", multiple=True, metavar="COLUMNS", help="Read these as numbers."),
    click.option(
        "--cluster", metavar="COLUMN", help="The ID that a patient's or group's rows share."
    ),
    click.option("--weights", metavar="COLUMN", help="Sampling weights."),
    click.option(
        "--survival", multiple=True, metavar="NAME=[START,]TIME,EVENT", help="A time to an event."
    ),
    click.option(
        "--common-columns", is_flag=True, help="Use only the columns that all sites have."
    ),
    click.option("--all-columns", is_flag=True, help="Use every column that any site has."),
    click.option("--codebook", metavar="FILE", help="Types, levels, ranges and cuts, as TOML."),
    click.option(
        "--missing",
        type=click.Choice(["drop", "category"]),
        default="drop",
        help="How missing values count.",
    ),
    click.option("--bins", type=int, help="Cut continuous columns into this many quantile bins."),
    click.option("--n-jobs", type=int, help="The most threads to use.  [default: all cores]"),
]


Names = Sequence[str]

_WITH_SUMMARY = ("summary", "timeout", "missing", "n_jobs")


@dataclass(frozen=True)
class Source:
    files: Names
    encoding: str | None
    sheet: str | None
    site_column: str | None
    study: str | None
    summary: str | None
    key: str | None
    insecure: bool
    host: str | None
    timeout: float
    aggregation: str | None
    policy: str | None
    without: Names
    exclude: Names
    categorical: Names
    ordinal: Names
    continuous: Names
    cluster: str | None
    weights: str | None
    survival: Names
    common_columns: bool
    all_columns: bool
    codebook: str | None
    missing: str
    bins: int | None
    n_jobs: int | None

    @property
    def types(self) -> dict[str, str]:
        kinds = ("categorical", "ordinal", "continuous")
        return {name: kind for kind in kinds for name in names_in(getattr(self, kind))}

    def open(self, tolerant: bool = False) -> "fx.Federation":
        from fedextend.federation.schema.roles import parsed

        if self.summary:
            others = [field.name for field in fields(self) if field.name not in _WITH_SUMMARY]
            if given := [name for name in others if getattr(self, name)]:
                shown = "Files" if given[0] == "files" else f"--{given[0].replace('_', '-')}"
                raise click.UsageError(f"{shown} cannot go with --summary.")
            return fx.load_summary(self.summary)
        if bool(self.files) == bool(self.study):
            raise click.UsageError("Give either one file for each site, or --study.")
        local = ("n_jobs", "encoding", "sheet", "site_column")
        foreign = ("policy", *local) if self.study else ("key", "insecure", "host")
        if given := [name for name in foreign if getattr(self, name)]:
            mode = "--study" if self.study else "files"
            raise click.UsageError(f"--{given[0].replace('_', '-')} does not go with {mode}.")
        types = self.types
        shared = self._named("common_columns", "all_columns", "codebook", "missing", "bins")
        shared |= {"exclude": names_in(self.exclude), "without": names_in(self.without)}
        shared |= self._named("cluster", "weights") | {"survival": parsed(self.survival)}
        shared["tolerant"] = tolerant
        if self.study:
            remote = self._named("aggregation", "key", "insecure", "host", "timeout")
            return fx.connect(self.study, types, **remote, **shared)
        policy = fx.Policy.load(self.policy, self.codebook) if self.policy else None
        aggregation = self.aggregation or ("masked" if policy and policy.codebook else "plain")
        return fx.federate(self.files, types, aggregation, policy, **self._named(*local), **shared)

    def _named(self, *options: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in options}


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and hand them to the command as one `Source`."""

    @functools.wraps(command)
    def with_source(**given: object) -> None:
        own: Any = {field.name: given.pop(field.name) for field in fields(Source)}
        command(Source(**own), **given)

    return functools.reduce(lambda wrapped, add: add(wrapped), reversed(_OPTIONS), with_source)


def names_in(values: Iterable[str]) -> list[str]:
    r"""Column names from repeated or comma-separated options. `\,` is a comma in a name."""
    parts = (part for value in values for part in value.replace("\\,", "\0").split(","))
    return [part.replace("\0", ",").strip() for part in parts if part.strip()]
