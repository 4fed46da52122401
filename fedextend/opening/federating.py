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
from fedextend.federation.schema.preparation import Preparation
from fedextend.federation.schema.study_options import StudyOptions, Types
from fedextend.federation.setup import open_federation
from fedextend.flags import taking
from fedextend.limits import MAX_SITES
from fedextend.opening.changed_rows import settle_changed_rows
from fedextend.opening.served_site import named_site
from fedextend.opening.spent import review_spending
from fedextend.runtime import thread_count
from fedextend.secure import paillier
from fedextend.secure.keyring import deal_keyrings
from fedextend.site.gate.audit import AuditLog
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State, state_path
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

_FILE_ENDINGS = (
    ".gz",
    ".zip",
    ".csv",
    ".tsv",
    ".txt",
    ".xlsx",
    ".parquet",
    ".feather",
    ".dta",
    ".sav",
    ".zsav",
    ".sas7bdat",
    ".xpt",
)


@taking(StudyOptions)
def federate(
    tables: Tables | TableSource,
    types: Types = None,
    aggregation: str | None = None,
    policy: Policy | Mapping[str, Policy] | None = None,
    *,
    hide_names: bool = False,
    audit_dir: FilePath | None = None,
    key_bits: int = paillier.MIN_KEY_BITS,
    n_jobs: int | None = None,
    encoding: str | Mapping[str, str] | None = None,
    sheet: str | int | Mapping[str, str | int] | None = None,
    site_column: Any = None,
    accept_new_data: bool = False,
    **study_options: Any,
) -> Federation:
    """Make a site of each table, in this process, and have the sites agree a schema.

    Parameters
    ----------
    tables : list, or dict by site name
        DataFrames (pandas, Polars or Arrow), 2-D arrays or file paths. With `site_column`, one.
    types : "categorical", "ordinal", "continuous" or dict by column, optional
        By default, text and whole numbers with at most 20 distinct values are categorical.
    aggregation : "plain", "masked" or "paillier", optional
        How each site's share of a sum is protected. The results are identical. By default it is
        masked if a policy pins a codebook, and else plain.
    policy : Policy or dict by site name, optional
        What the sites will release. By default, everything.
    hide_names : bool
        Show the coordinator only the alphabetical ranks of the column names.
    audit_dir : path, optional
        A folder in which each site appends to its own audit log, and counts its answers.
    key_bits : int
        The size of the Paillier key.
    n_jobs : int, optional
        The most threads to use. By default, one for each core.
    encoding : str or dict by site name, optional
        Of the files, such as "cp1251". By default UTF, or else Windows-1252 with a warning.
    sheet : str, int or dict by site name, optional
        The sheet of a workbook, by name or from 0. By default, the only visible one with data.
    site_column : str, optional
        Split one pooled table into a site for each value of this column, which is no variable.
    accept_new_data : bool
        Let guarded sites answer from other rows than those that `audit_dir` remembers.

    Examples
    --------
    >>> import pandas as pd
    >>> north = pd.DataFrame({"smoker": ["yes", "no"], "cough": [1, 0]})
    >>> south = pd.DataFrame({"cough": [0, 0], "smoker": ["no", "no"]})
    >>> federate({"north": north, "south": south}).levels
    {'smoker': ['no', 'yes'], 'cough': [0, 1]}
    """
    preparation = Preparation(types=types, **study_options)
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
    if not all(isinstance(rules, Policy) for rules in policies.values()):
        raise OptionError(f"policy must be a Policy, or a dict of them by site; got {policy!r}.")
    if aggregation is None:
        aggregation = "masked" if any(rules.codebook for rules in policies.values()) else "plain"
    options.one_of("aggregation", aggregation, AGGREGATIONS)
    sources = options.all_but(sources, preparation.without)
    threads = thread_count(n_jobs)
    keyrings = {}
    if aggregation != "plain":
        keyrings = deal_keyrings(list(sources), key_bits if aggregation == "paillier" else None)
    has_budget = any(rules.epsilon for rules in policies.values())
    sites = {}
    for name, source in sources.items():
        rules = policies.get(name, Policy())
        audit_log, state = None, None
        if audit_dir is not None:
            audit_log, state = _records_in(audit_dir, name, rules, has_budget)
        site = sites[name] = named_site(
            name,
            source,
            rules,
            keyring=keyrings.get(name),
            audit_log=audit_log,
            hide_names=hide_names,
            threads=max(1, threads // len(sources)),
            state=state,
        )
        if state:
            settle_changed_rows(name, site, state, accept_new_data, "accept_new_data=True", warn)
        unread = [str(misfit) for misfit in site.misfits if misfit.unread]
        if unread:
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
    return {str(name): value for name, value in choice.items()}


def _split(sources: dict[str, TableSource], column: Any) -> dict[str, TableSource]:
    if len(sources) > 1:
        raise OptionError(f"site_column splits one pooled table; got {len(sources)} tables.")
    try:
        return dict(split_by_site(next(iter(sources.values())), column))
    except FedExtendError as error:
        raise type(error)(f"The pooled table cannot be split: {error}") from None


def _names_for(sources: list[TableSource]) -> list[str]:
    """A file's site is named after the file, or after its path where file names repeat."""
    files = {
        place: source
        for place, source in enumerate(sources)
        if isinstance(source, str | os.PathLike)
    }
    names = [
        site_name_of(files[place]) if place in files else f"site{place + 1}"
        for place in range(len(sources))
    ]
    return [
        os.fspath(files[place]) if place in files and names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def site_name_of(path: FilePath) -> str:
    name = Path(path).name
    for ending in _FILE_ENDINGS:
        name = name[: -len(ending)] if name.lower().endswith(ending) else name
    return name


def _records_in(
    folder: FilePath, site: str, policy: Policy, study_has_budget: bool
) -> tuple[AuditLog, State | None]:
    """A site's audit log, and its state if it needs one.

    Keys are fresh in every process, so only a cap or a ledger has to outlast one. If any site has
    a budget, all keep a ledger.
    """
    make_folder(folder)
    log_file = Path(folder, f"{quote(site, safe='')}.jsonl")
    state_file = state_path(folder, site)
    audit_log = AuditLog(log_file)
    if policy.epsilon:
        review_spending(site, policy, state_file, log_file, warn)
    return audit_log, State(state_file) if policy.has_caps or study_has_budget else None
