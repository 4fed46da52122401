"""Sites that live in the analyst's own process: for trials, simulations and tests."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fedextend import options
from fedextend.errors import FedExtendError, LimitError, OptionError, SchemaError, listed, warn
from fedextend.federation.federation import AGGREGATIONS, Federation
from fedextend.federation.schema.matching import study_name
from fedextend.federation.schema.preparation import Bins, Preparation, Types
from fedextend.federation.schema.roles import Outcomes, named
from fedextend.federation.setup import open_federation
from fedextend.limits import MAX_SITES
from fedextend.opening.changed_rows import settle_changed_rows
from fedextend.opening.spent import Past
from fedextend.protocol.codebook import CodebookSource
from fedextend.protocol.messages import Failure
from fedextend.runtime import thread_count
from fedextend.secure import paillier
from fedextend.secure.keyring import deal_keyrings
from fedextend.site.gate.audit import AuditLog
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State, state_path
from fedextend.site.site import Site
from fedextend.site.table.raw_table import ranks_of
from fedextend.site.table.reading.files import TableFile
from fedextend.site.table.reading.loading import (
    TableSource,
    integer_names,
    is_one_table,
    split_by_site,
)
from fedextend.storage import FilePath, make_folder
from fedextend.transports.in_process import InProcessTransport

Tables = Mapping[Any, TableSource] | Iterable[TableSource]

_FILE_ENDINGS = (".gz", ".zip", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".feather")
_STATISTICAL_ENDINGS = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")


def federate(
    tables: Tables | TableSource,
    types: Types = None,
    aggregation: str = "plain",
    policy: Policy | Mapping[str, Policy] | None = None,
    *,
    exclude: Collection[Any] = (),
    common_columns: bool = False,
    codebook: CodebookSource = None,
    missing: str = "drop",
    bins: Bins = None,
    tolerant: bool = False,
    hide_names: bool = False,
    audit_dir: FilePath | None = None,
    key_bits: int = paillier.MIN_KEY_BITS,
    n_jobs: int | None = None,
    without: Collection[str] = (),
    all_columns: bool = False,
    encoding: str | Mapping[str, str] | None = None,
    sheet: str | int | Mapping[str, str | int] | None = None,
    site_column: Any = None,
    accept_new_data: bool = False,
    cluster: Any = None,
    weights: Any = None,
    survival: Outcomes = None,
) -> Federation:
    """Make a site of each table, in this process, and have the sites agree a schema.

    Parameters
    ----------
    tables : list, or dict by site name
        DataFrames (pandas, Polars or Arrow), 2-D arrays or file paths. With `site_column`, one.
    types : "categorical", "ordinal", "continuous" or dict by column, optional
        By default, text and whole numbers with at most 20 distinct values are categorical.
    aggregation : "plain", "masked" or "paillier"
        How each site's share of a sum is protected. The results are identical.
    policy : Policy or dict by site name, optional
        What the sites will release. By default, everything.
    exclude : list of str
        Columns to leave out.
    common_columns : bool
        Use the columns that every site has, where a missing column would be an error.
    codebook : path or dict, optional
        Types, levels, aliases, ranges, cut points and missing-value codes by column. By default,
        the one that guarded sites have pinned.
    missing : "drop" or "category"
        Whether a test drops its incomplete rows, or a missing category is one more level.
    bins : int or dict by column, optional
        Cut continuous columns into this many levels, at quantiles of the whole study. For one
        column, a list gives the points at which to cut.
    tolerant : bool
        Go on where the sites disagree, and only list it in the result's `findings`.
    hide_names : bool
        Show the coordinator only the alphabetical ranks of the column names.
    audit_dir : path, optional
        A folder in which each site appends to its own audit log, and counts its answers.
    key_bits : int
        The size of the Paillier key.
    n_jobs : int, optional
        The most threads to use. By default, one for each core.
    without : list of str
        Sites to leave out.
    all_columns : bool
        Use the union of the sites' columns. One that a site lacks is missing in all its rows.
    encoding : str or dict by site name, optional
        Of the files, such as "cp1251". By default UTF, or else Windows-1252 with a warning.
    sheet : str, int or dict by site name, optional
        The sheet of a workbook, by name or from 0. By default, the only visible one with data.
    site_column : str, optional
        Split one pooled table into a site for each value of this column, which is no variable.
    accept_new_data : bool
        Let guarded sites answer from other rows than those that `audit_dir` remembers.
    cluster : str, optional
        The column whose equal values, within a site, mark one patient's visits or one group's rows.
    weights : str, optional
        The column of sampling weights. Only their ratios matter.
    survival : dict, optional
        For each time to an event, its name and its columns: (time, event) or (start, stop, event).

    Examples
    --------
    >>> import pandas as pd
    >>> north = pd.DataFrame({"smoker": ["yes", "no"], "cough": [1, 0]})
    >>> south = pd.DataFrame({"cough": [0, 0], "smoker": ["no", "no"]})
    >>> federate({"north": north, "south": south}).levels
    {'smoker': ['no', 'yes'], 'cough': [0, 1]}
    """
    roles = named(cluster, weights, survival)
    preparation = Preparation(
        types, exclude, common_columns, codebook, missing, bins, tolerant, all_columns, roles
    )
    options.one_of("aggregation", aggregation, AGGREGATIONS)
    key_bits = options.whole_number(
        "key_bits", key_bits, paillier.MIN_KEY_BITS, paillier.MAX_KEY_BITS
    )
    pooled = site_column is not None
    sources = _by_site([tables] if pooled and is_one_table(tables) else tables)
    encodings, sheets = _for_each(sources, "encoding", encoding), _for_each(sources, "sheet", sheet)
    for name, source in sources.items():
        if isinstance(source, str | os.PathLike):
            sources[name] = TableFile(source, encodings.get(name), sheets.get(name))
    if pooled:
        sources = _split(sources, site_column)
    policies = _for_each(sources, "policy", policy or {})
    if not all(isinstance(own, Policy) for own in policies.values()):
        raise OptionError(f"policy must be a Policy, or a dict of them by site; got {policy!r}.")
    sources = options.all_but(sources, without)
    threads = thread_count(n_jobs)
    keyrings = {}
    if aggregation != "plain":
        keyrings = deal_keyrings(list(sources), key_bits if aggregation == "paillier" else None)
    sites = {}
    for name, source in sources.items():
        audit_log = _audit_log(audit_dir, name)
        _review_past(audit_dir, name, policies.get(name))
        state = _state(audit_dir, name, policies)
        try:
            sites[name] = Site(
                source,
                policies.get(name),
                keyring=keyrings.get(name),
                audit_log=audit_log,
                hide_names=hide_names,
                threads=max(1, threads // len(sources)),
                state=state,
            )
        except FedExtendError as error:
            raise Failure.of(error).as_error(name) from None
        accept = accept_new_data, "accept_new_data=True"
        if state and (changed := settle_changed_rows(name, sites[name], state, *accept)):
            warn(changed)
        if unread := [str(found) for found in sites[name].misfits if found.unread]:
            warn(f"Site {name!r}: {' '.join(unread)}")
    if hide_names:
        ranks = ranks_of(next(iter(sites.values())).real_names)
        preparation = preparation.renamed(lambda name: ranks[study_name(name, ranks, "An option")])
    federation = open_federation(InProcessTransport(sites, threads), aggregation, preparation)
    federation.channel.rows_in_process = sum(site.rows for site in sites.values())
    federation.integer_names = integer_names(sources.values())
    return federation


def as_federation(source: Federation | Tables) -> Federation:
    return source if isinstance(source, Federation) else federate(source)


def _by_site(tables: Any) -> dict[str, TableSource]:
    if is_one_table(tables) or not isinstance(tables, Iterable):
        raise SchemaError(
            f"Give a list or a dict of tables, one for each site; got one {type(tables).__name__}. "
            "To split a pooled table, name its column of sites in site_column=."
        )
    sources = list(tables.values() if isinstance(tables, Mapping) else tables)
    names = [str(name) for name in tables] if isinstance(tables, Mapping) else _names_for(sources)
    if not sources:
        raise SchemaError("There are no sites. Give at least one table.")
    if len(sources) > MAX_SITES:
        raise LimitError(f"There are {len(sources):,} sites; the limit is {MAX_SITES:,}.")
    files = [os.path.realpath(s) for s in sources if isinstance(s, str | os.PathLike)]
    for given in (names, files):
        if repeated := [item for item, count in Counter(given).items() if count > 1]:
            raise SchemaError(
                f"Site {Path(repeated[0]).name!r} is given twice. Give each site once."
            )
    return dict(zip(names, sources, strict=True))


def _for_each(sites: Collection[str], option: str, choice: Any) -> dict[str, Any]:
    """An option that is given for all sites, or by site."""
    if not isinstance(choice, Mapping):
        return dict.fromkeys(sites, choice)
    if unknown := [name for name in map(str, choice) if name not in sites]:
        raise OptionError(f"{option} names site {listed(unknown)}; the sites are {listed(sites)}.")
    return {str(name): own for name, own in choice.items()}


def _split(sources: dict[str, TableSource], column: Any) -> dict[str, TableSource]:
    if len(sources) > 1:
        raise OptionError(f"site_column splits one pooled table; got {len(sources)} tables.")
    try:
        return dict(split_by_site(next(iter(sources.values())), column))
    except FedExtendError as error:
        raise type(error)(f"The pooled table cannot be split: {error}") from None


def _names_for(sources: list[TableSource]) -> list[str]:
    """A file's site is named after the file, or after its path where file names repeat."""
    files = {n: own for n, own in enumerate(sources) if isinstance(own, str | os.PathLike)}
    names = [site_name_of(files[n]) if n in files else f"site{n + 1}" for n in range(len(sources))]
    repeated = {n for n in files if names.count(names[n]) > 1}
    return [os.fspath(files[n]) if n in repeated else name for n, name in enumerate(names)]


def site_name_of(path: FilePath) -> str:
    name = Path(path).name
    for ending in _FILE_ENDINGS + _STATISTICAL_ENDINGS:
        name = name[: -len(ending)] if name.lower().endswith(ending) else name
    return name


def _state(folder: FilePath | None, site: str, policies: Mapping[str, Policy]) -> State | None:
    """Keys are fresh in every process, so only a cap or a ledger has to outlast one.

    If any site has a budget, all keep a ledger.
    """
    has_cap = site in policies and policies[site].has_caps
    if folder is None or not (has_cap or any(own.epsilon for own in policies.values())):
        return None
    return State(state_path(folder, site))


def _audit_log(folder: FilePath | None, site: str) -> AuditLog | None:
    if folder is None:
        return None
    make_folder(folder)
    return AuditLog(_log_path(folder, site))


def _log_path(folder: FilePath, site: str) -> Path:
    return Path(folder, f"{quote(site, safe='')}.jsonl")


def _review_past(folder: FilePath | None, site: str, policy: Policy | None) -> None:
    if folder is not None and policy and policy.epsilon:
        past = Past(site, policy, state_path(folder, site), _log_path(folder, site))
        past.require_whole_ledger()
        if outside := past.outside_budget():
            warn(outside)
