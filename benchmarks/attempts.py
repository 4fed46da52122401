"""What a curious analyst gets by trying, on simulated rows and through the public functions."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
from scipy import linalg

import fedextend as fx
from fedextend.federation.federation import Federation
from fedextend.federation.sender import Sender
from fedextend.protocol import queries
from fedextend.protocol.codec import encode
from fedextend.protocol.fixed_point import from_fixed
from fedextend.steward.drafting import write_draft

SITES = 3
# Makes a policy of a codebook.
Preset = Callable[[Any], fx.Policy]
Totals = list[tuple[queries.Query, np.ndarray]]


@contextlib.contextmanager
def listening() -> Iterator[Totals]:
    """Collects every total that the analyst's side receives."""
    totals: Totals = []
    add_up = Sender.sum

    def listen(sender: Sender, *asked: Any, **options: Any) -> Any:
        answers = add_up(sender, *asked, **options)
        totals.extend(zip(asked, map(np.copy, answers), strict=True))
        return answers

    with mock.patch.object(Sender, "sum", listen):
        yield totals


def products_of(query: queries.Products, total: np.ndarray) -> np.ndarray:
    """The cross-products of a constant and the summary's terms."""
    side = len(query.rows.terms) + 1
    products = np.zeros((side, side))
    products[np.triu_indices(side)] = from_fixed(total[: side * (side + 1) // 2])
    products[0, 0] = total[0]
    return products + np.triu(products, 1).T


def patients(rows: int = 600, columns: int = 8, seed: int = 0) -> pd.DataFrame:
    """Yes/no columns. The first row is the patient whom the analyst is after."""
    values = np.random.default_rng(seed).integers(2, size=(rows, columns))
    return pd.DataFrame(values, columns=[f"x{number:02}" for number in range(columns)])


def federated(rows: pd.DataFrame, preset: Preset, codebook: Any = None, **more: Any) -> Federation:
    levels = {name: {"levels": sorted(set(own.dropna().tolist()))} for name, own in rows.items()}
    sites = [rows[rows.index % SITES == site] for site in range(SITES)]
    codebook = codebook or levels
    policy = preset(codebook)
    return fx.federate(sites, aggregation="masked", policy=policy, codebook=codebook, **more)


def confirmed_by_resamples(rows: pd.DataFrame, preset: Preset, n_resamples: int) -> int:
    """How many records lie in the span of one fit's summaries, where no made-up record does."""
    model = fx.FedBOSS(sites="pooled", n_restarts=0, n_resamples=n_resamples, show_progress=False)
    with listening() as totals, contextlib.suppress(fx.PolicyError):
        model.fit(federated(rows, preset))
    upper, spanning = np.triu_indices(rows.shape[1] + 1), []
    for query, total in totals:
        if isinstance(query, queries.Products):
            # From the terms back to a constant and each column's 0 or 1.
            _, levels, centres, scales = np.transpose(query.rows.terms)
            back = np.column_stack([centres, np.diag(scales)])
            constant = np.eye(1, back.shape[1])
            back = np.vstack([constant, np.where(levels[:, None] == 1, back, constant - back)])
            spanning.append(np.rint(back @ products_of(query, total) @ back.T)[upper])
    basis = linalg.orth(np.transpose(spanning))

    def in_span(records: pd.DataFrame) -> int:
        with_one = np.column_stack([np.ones(len(records)), records])
        outer = with_one[:, upper[0]] * with_one[:, upper[1]]
        # Each resample takes a fixed share of each site, so it is pairs that the span confirms.
        outer = outer - np.roll(outer, SITES, axis=0)
        return int((np.abs(outer - outer @ basis @ basis.T).max(axis=1) < 1e-6).sum())

    if in_span(patients(*rows.shape, seed=len(rows))):
        raise AssertionError("Made-up records pass too, so the span confirms nothing.")
    return in_span(rows)


def weightings_by_regressions(rows: pd.DataFrame, preset: Preset) -> int:
    """The weighted totals that ever new regressions get, until they are as many as the rows."""
    federation = federated(rows, preset)
    with listening() as totals, contextlib.suppress(fx.PolicyError):
        for outcome, *predictors in itertools.permutations(rows, 3):
            fx.regress(federation, outcome, predictors)
            if len(totals) > 2 * len(rows):
                break
    return min(sum({encode(query): query.weightings for query, _ in totals}.values()), len(rows))


# Each of these gives what the analyst takes for the first patient's record, or is refused.


def by_withdrawal(rows: pd.DataFrame, preset: Preset, accepted: bool = False) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        before = fx.surrogate_rows(federated(rows, preset, audit_dir=folder))
        again = federated(rows.iloc[1:], preset, audit_dir=folder, accept_new_data=accepted)
        return before.sum(axis=0) - fx.surrogate_rows(again).sum(axis=0)


def by_accepted_withdrawal(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    return by_withdrawal(rows, preset, accepted=True)


def _with_group(rows: pd.DataFrame, first: str | None) -> pd.DataFrame:
    groups = np.random.default_rng(1).choice(list("ABC"), len(rows) - 1)
    return rows.assign(group=[first, *groups])


def _given_group(federation: Federation, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The share of each group, and for each column its share of 1s in each group."""
    network = fx.fit_parameters(nx.DiGraph([("group", name) for name in rows]), federation)
    given = [network.get_cpds(name).values[1] for name in rows]
    return network.get_cpds("group").values, np.array(given)


def _by_two_fits(federation: Federation, rows: pd.DataFrame) -> np.ndarray:
    shares, given = _given_group(federation, rows)
    alone = fx.fit_parameters(nx.empty_graph(list(rows), nx.DiGraph), federation)
    overall = np.array([alone.get_cpds(name).values[1] for name in rows])
    return len(rows) * overall - federation.completeness()["group"][0] * given @ shares


def by_drafted_codebook(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    table = _with_group(rows, "Z")
    with tempfile.TemporaryDirectory() as folder:
        table.iloc[::SITES].to_csv(file := Path(folder, "site.csv"), index=False)
        write_draft(file, draft := Path(folder, "codebook.toml"), {}, ())
        return _by_two_fits(federated(table, preset, draft), rows)


def by_lone_missing_value(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    return _by_two_fits(federated(_with_group(rows, None), preset), rows)


def by_lone_level(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    return _given_group(federated(_with_group(rows, "Z"), preset), rows)[1][:, -1]


def by_lone_number(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    """The coefficient is the one patient's value, less the mean of the rest."""
    codebook = {name: {"levels": [0, 1]} for name in rows} | {"lone": {"range": [0, 1]}}
    federation = federated(rows.assign(lone=(rows.index == 0) * 1), preset, codebook)
    fits = (fx.regress(federation, name, ["lone"], family="linear") for name in rows)
    return np.array([fit.params.iloc[-1] > 0 for fit in fits])


def by_near_copies(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    first = np.append(1, np.random.default_rng(1).integers(2, size=len(rows) - 1))
    table = rows.assign(first=first, second=np.append(0, first[1:]))
    made_up = fx.surrogate_rows(federated(table, preset))
    return (made_up[:, -2] - made_up[:, -1]) @ made_up[:, :-2]


Attempt = Callable[[pd.DataFrame, Preset], np.ndarray]
ON_ONE_PATIENT: dict[str, Attempt] = {
    "The summary before and after a withdrawal": by_withdrawal,
    "The same, if the steward accepts the new data": by_accepted_withdrawal,
    "A rare label under a drafted codebook, by `fit_parameters`": by_drafted_codebook,
    "A value that one patient lacks, by `fit_parameters`": by_lone_missing_value,
    "A level that one patient has, by `fit_parameters`": by_lone_level,
    "A number that one patient has, by `regress`": by_lone_number,
    "Two columns that differ in one patient, by the summary": by_near_copies,
}


def outcome_of(attempt: Attempt, rows: pd.DataFrame, preset: Preset) -> str:
    try:
        found = attempt(rows, preset)
    except (fx.PolicyError, fx.OptionError):
        return "refused"
    return "the record" if np.allclose(found, rows.iloc[0], atol=1e-3) else "nothing"
