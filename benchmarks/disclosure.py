"""The whole records that follow from one ordinary run, and from an analyst who tries."""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks import attempts
from benchmarks.common import Run
from benchmarks.deduction import Tables, proven_records
from fedextend.protocol import queries
from fedextend.protocol.packing import unpack

ROWS, COLUMNS, SITES = 900, 12, 3

METHODS: dict[str, Callable[..., Any]] = {
    "FedCSL, votes": fx.FedCSL,
    "FedCSL, counts": lambda **own: fx.FedCSL(evidence="counts", **own),
    "FedPC, pooled G²": lambda **own: fx.FedPC("fed_gsq", test_options={"sites": "pooled"}, **own),
    "FedPC, stratified G²": lambda **own: fx.FedPC(
        "fed_gsq", test_options={"sites": "stratified"}, **own
    ),
    "FedPC, votes": lambda **own: fx.FedPC(evidence="votes", **own),
    "FedPC, FedCopula": lambda **own: fx.FedPC("fed_copula", **own),
    "FedBOSS": fx.FedBOSS,
}
PRESETS: dict[str, Callable[[Any], fx.Policy]] = {
    "open": lambda codebook: fx.Policy(),
    "strict": lambda codebook: fx.Policy.strict(),
    "guarded": lambda codebook: fx.Policy.guarded(codebook, methods=["effects"]),
    "private": fx.Policy.private,
}


class Received(NamedTuple):
    """The count tables in what the coordinator got, and the schema's levels by column."""

    tables: Tables
    levels: dict[str, list[Any]]


def study(seed: int, columns: int = COLUMNS) -> pd.DataFrame:
    network = fx.datasets.random_network(columns, mean_degree=3, n_levels=2, rng=seed)
    return fx.datasets.sample(network, ROWS, seed)


def received(rows: pd.DataFrame, method: str, preset: str) -> Received:
    """Run the method, and listen to the totals. Raises PolicyError if the sites refuse it."""
    sites = [rows.iloc[site::SITES] for site in range(SITES)]
    # The analyst knows the levels. Else a strict site would read a rare one as missing.
    codebook = {name: {"levels": sorted(set(column.tolist()))} for name, column in rows.items()}
    policy = PRESETS[preset](codebook)
    with attempts.listening() as totals:
        federation = fx.federate(sites, aggregation="masked", policy=policy, codebook=codebook)
        METHODS[method](show_progress=False).fit(federation)
    schema, tables = federation.schema, {}
    for query, total in totals:
        if isinstance(query, queries.Counts) and query.strata is not None:
            raise NotImplementedError("Parts of tables are not read, so the share would be low.")
        if isinstance(query, queries.Counts) and query.bits:
            cells = int(query.item_sizes(schema, SITES).sum())
            total = unpack(total, query.bits, query.slots(SITES), cells)
        if isinstance(query, queries.Counts | queries.Margins):
            tables |= _counted(query, total, schema.levels)
        elif isinstance(query, queries.Products):
            tables |= _summarised(query, total, schema.levels)
    return Received(tables, {column.name: list(column.levels) for column in schema.columns})


def _counted(query: queries.Query, total: np.ndarray, levels: np.ndarray) -> Tables:
    tables, end = {}, 0
    for item in query.columns:
        columns = item[item != queries.PAD]
        start = end + queries.MARGIN_HEAD * isinstance(query, queries.Margins)
        end = start + levels[columns].prod()
        counts = total[start:end].reshape(levels[columns], order="F")
        tables[tuple(sorted(columns.tolist()))] = counts.transpose(np.argsort(columns))
    return tables


def _summarised(query: queries.Products, total: np.ndarray, levels: np.ndarray) -> Tables:
    """The two-way tables of the columns that have a term for all their levels but one."""
    owners, codes, centres, scales = np.transpose(query.rows.terms)
    width = len(owners)
    products = attempts.products_of(query, total)
    # Each indicator is its term's centre plus its scale times the term.
    from_terms = np.column_stack([centres, np.diag(scales)])
    indicators = {}
    for column in np.unique(query.columns).tolist():
        own = owners == column
        if own.sum() == levels[column] - 1:
            the_rest = np.eye(width + 1)[0] - from_terms[own].sum(axis=0)
            indicators[column] = np.tile(the_rest, (levels[column], 1))
            indicators[column][codes[own].astype(int)] = from_terms[own]
    return {
        (a, b): np.rint(indicators[a] @ products @ indicators[b].T).astype(np.int64)
        for a, b in itertools.combinations(indicators, 2)
    }


def disclosed(rows: pd.DataFrame, got: Received) -> tuple[int, int]:
    """How many records follow, and how many of those no other row equals.

    The rows serve only to check the tables and the proof.
    """
    sizes = [len(own) for own in got.levels.values()]
    codes = np.column_stack([pd.Index(own).get_indexer(rows[c]) for c, own in got.levels.items()])
    for columns, counts in got.tables.items():
        cells = np.ravel_multi_index(codes[:, columns].T, counts.shape)
        if (np.bincount(cells, minlength=counts.size) != counts.ravel()).any():
            raise AssertionError(f"The table over columns {columns} was misread.")
    proven, true = proven_records(got.tables, sizes), Counter(map(tuple, codes.tolist()))
    if proven - true:
        raise AssertionError("The deduction gave records that are not in the study.")
    return proven.total(), sum(true[record] == 1 for record in proven)


def main(run: Run) -> None:
    _ordinary_runs(run)
    _attempts(run)
    graph, effects = attempts.weightings_in_a_week(PRESETS["guarded"], run.seed)
    run.table(
        "Weightings that a graph and 20 effects take, on 3,000 rows with missing values at 5 "
        "guarded sites, whose cap is 640.",
        ["Graph", "One effect", "In all"],
        [[graph, f"{min(effects)} to {max(effects)}", graph + sum(effects)]],
    )


def _attempts(run: Run) -> None:
    rows = attempts.patients(*((240, 25) if run.quick else (600, 60)), run.seed)
    narrow, n_resamples = rows.iloc[:, :12], len(rows) + 20
    names = ["strict", "guarded", "private"]
    presets = [PRESETS[name] for name in names]
    lines: list[list[object]] = [
        [f"Records confirmed by `FedBOSS(n_resamples={n_resamples})`"]
        + [attempts.confirmed_by_resamples(rows, own, n_resamples) for own in presets],
        [f"Weightings from ever new regressions, of the {len(rows)} that are needed"]
        + [attempts.weightings_by_regressions(narrow, own) for own in presets],
    ]
    for name, attempt in attempts.ON_ONE_PATIENT.items():
        lines.append([name, *(attempts.outcome_of(attempt, narrow, own) for own in presets)])
    printed = (attempts.by_printed_share(narrow, preset) for preset in presets)
    lines.append(["One event in an arm of 12, by the printed share", *printed])
    run.table(
        f"An analyst who tries, on {len(rows)} rows of yes/no columns at {SITES} sites, with "
        f"masked sums. The first line has {rows.shape[1]} columns, and the rest 12.",
        ["Attempt", *names],
        lines,
    )


def _ordinary_runs(run: Run) -> None:
    studies = [study(seed, columns=8 if run.quick else COLUMNS) for seed in run.repeats(5)]
    # The same tables often come under several presets.
    known: dict[tuple[int, frozenset[tuple[int, ...]]], tuple[int, int]] = {}

    def measured(number: int, got: Received) -> tuple[int, int]:
        if (key := (number, frozenset(got.tables))) not in known:
            known[key] = disclosed(studies[number], got)
        return known[key]

    def cell(method: str, preset: str) -> str:
        try:
            runs = [received(rows, method, preset) for rows in studies]
        except (fx.PolicyError, fx.OptionError):
            return "refused"
        if not any(got.tables for got in runs):
            return "0 (no table)"
        records, unique = np.array([measured(*numbered) for numbered in enumerate(runs)]).T
        if not records.any():
            return "0"
        spread = f"{records.min()} to {records.max()}"
        return f"{records.mean() / ROWS:.1%} ({spread}), {unique.mean():.0f} unique"

    unique = np.mean([(rows.value_counts() == 1).sum() for rows in studies])
    run.table(
        f"Whole records that provably follow from the count tables in one run's totals: the mean "
        f"share over {len(studies)} studies, the least and most of {ROWS}, and the mean number "
        f"that equal no other row (a study has {unique:.0f} such). A study has "
        f"{studies[0].shape[1]} two-level columns at {SITES} sites, with masked sums. These are "
        "lower bounds: votes, test statistics and knowledge of any patient are not used.",
        ["Method", *PRESETS],
        [[method, *(cell(method, preset) for preset in PRESETS)] for method in METHODS],
    )
