"""The options of `fedextend serve` that are also the keys of a Flower node's config."""

from collections.abc import Collection
from dataclasses import dataclass

import click

from fedextend.flags import option, several


@dataclass(kw_only=True)
class FileOptions:
    """How a table's file is read."""

    encoding: str | None = option(None, "Of a file that is not UTF, as cp1251.", "NAME")
    # Under Flower a sheet may be given by its number.
    sheet: str | int | None = option(
        None, "The sheet to read, in a workbook of several.", "NAME", type=click.UNPROCESSED
    )


@dataclass(kw_only=True)
class SiteOptions(FileOptions):
    """What a steward chooses, however the site is reached."""

    study: str | None = option(None, "The study file.", "FILE")
    key: str | None = option(None, "This site's key file.", "FILE")
    policy: str | None = option(
        None,
        "What the site releases. Needed unless the study file has a plan, which always holds.",
        "private|guarded|strict|open|FILE",
    )
    codebook: str | None = option(None, "The codebook that a private or guarded site pins.", "FILE")
    audit_log: str | None = option(None, "[default: NAME.audit.jsonl]", "FILE")
    state: str | None = option(None, "[default: NAME.state.sqlite, beside the key]", "FILE")
    accept_new_data: bool = option(False, "Answer although the rows have changed.")
    accept_clipped: Collection[str] = several(
        (), "Serve although the codebook clips or drops many of these columns' values."
    )
    checked: Collection[str] = several((), "Serve, since these columns are right as they stand.")
    hide_names: bool = option(False, "Show only the alphabetical ranks of the columns.")
    n_jobs: int | None = option(
        None, "The most threads for one request.  [default: all cores]", type=int
    )
