"""The options by which a command finds its sites and prepares their columns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import fedextend as fx
from fedextend.federation.schema.study_options import AGGREGATIONS, TYPES, StudyOptions
from fedextend.flags import choice, flags_of, key_of, option, several, values_of
from fedextend.opening.site_options import FileOptions

Names = Sequence[str]

EXISTING_FILE = click.Path(exists=True, dir_okay=False)
_WITH_SUMMARY = ("summary", "timeout", "missing", "n_jobs")


class _SiteFile(click.Path):
    """After `--exclude a b`, b arrives here as a file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (Path(value).suffix or os.path.exists(value)):
            hint = "If it is a column, join it to the one before with a comma, as in a,b."
            self.fail(f"File {value!r} does not exist. {hint}", param, ctx)
        return super().convert(value, param, ctx)


@dataclass(kw_only=True)
class _LocalOptions(FileOptions):
    """Each goes to the parameter of `federate` that has its name."""

    site_column: str | None = option(None, "Split one pooled file into sites.", "COLUMN")
    n_jobs: int | None = option(None, "The most threads to use.  [default: all cores]", type=int)


@dataclass(kw_only=True)
class RemoteOptions:
    """Each goes to the parameter of `connect` that has its name."""

    key: str | None = option(None, "Your key, if it is not beside the study file.", "FILE")
    insecure: bool = option(False, "Reach the study's sites on loopback without TLS.")
    host: str | None = option(
        None, "Where to listen for sites that call.  [default: loopback]", "ADDRESS"
    )


@dataclass(kw_only=True)
class Source(RemoteOptions, _LocalOptions, StudyOptions):
    """Files, served sites or a saved summary, with all that is said of how to read them."""

    files: Names
    categorical: Names = several((), "Read these as categories.")
    ordinal: Names = several((), "Read these as ordered levels.")
    continuous: Names = several((), "Read these as numbers.")
    study: str | None = option(None, "Ask the served sites of this study, not files.", "FILE")
    summary: str | None = option(None, "Use a saved private summary, and ask no site.", "FILE")
    timeout: float = option(600.0, "Seconds that a served site may take to answer.")
    aggregation: str | None = choice(
        None, "[default: plain for files, masked for a study]", AGGREGATIONS
    )
    policy: str | None = option(
        None, "Apply a site policy to the files.", "private|guarded|strict|open|FILE"
    )

    @property
    def declared_types(self) -> dict[str, str]:
        return {name: kind for kind in TYPES for name in getattr(self, kind)}

    def open(self, tolerant: bool = False) -> "fx.Federation":
        given = vars(self)
        if self.summary:
            self._refuse([name for name in given if name not in _WITH_SUMMARY], "--summary")
            return fx.load_summary(self.summary)
        if bool(self.files) == bool(self.study):
            raise click.UsageError("Give either one file for each site, or --study.")
        local = values_of(_LocalOptions, given)
        remote = values_of(RemoteOptions, given)
        shared = values_of(StudyOptions, given)
        shared.update(types=self.declared_types, tolerant=tolerant)
        if self.study:
            self._refuse(["policy", *local], "--study")
            return fx.connect(
                self.study, aggregation=self.aggregation, timeout=self.timeout, **remote, **shared
            )
        self._refuse(list(remote), "files")
        policy = fx.Policy.load(self.policy, self.codebook) if self.policy else None
        return fx.federate(
            self.files, aggregation=self.aggregation, policy=policy, **local, **shared
        )

    def _refuse(self, options: Names, source: str) -> None:
        """Stop if any of these options is given, since the source would ignore it."""
        for name in options:
            if getattr(self, name):
                shown = "A file" if name == "files" else f"--{key_of(name)}"
                raise click.UsageError(f"{shown} does not go with {source}.")


def source_command(*groups: type) -> Any:
    """Makes a command that takes the flags of these classes of options, and those of `Source`."""
    files = click.Argument(["files"], nargs=-1, type=_SiteFile(exists=True, dir_okay=False))
    return click.command(params=[files, *flags_of(*groups, Source)])


def source_in(given: dict[str, Any]) -> Source:
    return Source(**values_of(Source, given))
