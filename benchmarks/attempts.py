"""What a curious analyst gets by trying, on simulated rows and through the public functions."""

import contextlib
import itertools
import json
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
    with listening() as totals, contextlib.suppress(fx.PolicyError, fx.OptionError):
        model.fit(federated(rows, preset))
    if not totals:
        return 0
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
    with listening() as totals, contextlib.suppress(fx.PolicyError, fx.OptionError):
        for outcome, *predictors in itertools.permutations(rows, 3):
            fx.regress(federation, outcome, predictors)
            if len(totals) > 2 * len(rows):
                break
    return min(sum({encode(query): query.weightings for query, _ in totals}.values()), len(rows))


def weightings_in_a_week(
    preset: Preset, seed: int = 0, exposures: str = "bcdef"
) -> tuple[int, list[int]]:
    """The cost of a graph, and of four effects of each exposure, on 3,000 rows with gaps."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(3000, 10)), columns=list("abcdefghij"))
    for place, name in list(enumerate(table))[1:]:
        causes = table.iloc[:, rng.choice(place, min(place, 2), replace=False)]
        table[name] += (causes / causes.std()).sum(axis=1) / 2
        if place % 3:
            table[name] = np.digitize(
                table[name], np.quantile(table[name], [0.6, 0.8][: place % 3])
            )
    codebook = {
        name: {"range": [-9, 9]} if place % 3 == 0 else {"levels": sorted(set(table[name]))}
        for place, name in enumerate(table)
    }
    table = table.mask(rng.random(table.shape) < [0, 0, 0.05, 0.1, 0.004, 0, 0.2, 0, 0.02, 0.1])
    sites = [table.iloc[site::5] for site in range(5)]
    with tempfile.TemporaryDirectory() as folder:
        policy = preset(codebook)
        federation = fx.federate(sites, aggregation="masked", policy=policy, audit_dir=folder)

        def spent() -> int:
            last = Path(folder, "site1.jsonl").read_text().splitlines()[-1]
            return int(json.loads(last)["caps"]["max_weightings"][0])

        graph = fx.FedBOSS(show_progress=False).fit(federation)
        so_far = [spent()]
        for exposure, outcome in itertools.product(exposures, "ghij"):
            fx.estimate_effect(federation, exposure, outcome, graph)
            so_far.append(spent())
    return so_far[0], np.diff(so_far).tolist()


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


def _totals_by_arm(table: pd.DataFrame, preset: Preset, name: str, **options: Any) -> pd.Series:
    """Each group's total of a column, from the arms that an effect prints."""
    plain = {"adjust_for": [], "doubly_robust": False, "complete_rows": True, "family": "linear"}
    effect = fx.estimate_effect(federated(table, preset), "group", name, **plain | options)
    # A private effect has no observed figure where the noise would swamp it.
    return pd.Series({arm.level: arm.n * (arm.observed or 0) for arm in effect.estimates[0].arms})


def _with_gaps(rows: pd.DataFrame, shared: int) -> pd.DataFrame:
    """Some patients lack both of two columns, and the first patient lacks only the second."""
    first, second = np.random.default_rng(2).integers(2, size=(2, len(rows)))
    table = _with_group(rows, "A").assign(first=first, second=second)
    return table.assign(
        first=table["first"].mask(table.index.isin(range(1, shared + 1))),
        second=table["second"].mask(table.index <= shared),
    )


def by_two_models(rows: pd.DataFrame, preset: Preset, shared: int = 0) -> np.ndarray:
    table = _with_gaps(rows, shared)
    totals = [
        [_totals_by_arm(table, preset, name, adjust_for=[other]).sum() for name in rows]
        for other in ("first", "second")
    ]
    return np.subtract(*totals)


def by_columns_missing_together(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    return by_two_models(rows, preset, shared=60)


def by_described_gaps(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    federation, found = federated(_with_gaps(rows, 60), preset), []
    for name in rows:
        counts = fx.describe(federation, name).query("group == 1").groupby("variable").n.sum()
        found.append(counts["first"] - counts["second"])
    return np.array(found)


def by_another_reference(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    table = _with_group(rows, "Z")
    totals = [
        [_totals_by_arm(table, preset, name, reference=level)["A"] for name in rows]
        for level in "AB"
    ]
    return np.subtract(*totals)


def _with_one_extreme(rows: pd.DataFrame, preset: Preset, **entry: Any) -> Federation:
    numbers = np.append(1e7, np.random.default_rng(1).uniform(1, 2, len(rows) - 1))
    codebook = {name: {"levels": [0, 1]} for name in rows}
    codebook["far"] = {"range": [1, 1e7], "checked": True, **entry}
    return federated(rows.assign(far=numbers), preset, codebook)


def by_heavy_weight(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    table = fx.describe(_with_one_extreme(rows, preset, role="weights"))
    return table.query("level == 1").share.to_numpy()


def by_extreme_value(rows: pd.DataFrame, preset: Preset) -> np.ndarray:
    """The line goes through the far patient."""
    federation = _with_one_extreme(rows, preset)
    options: dict[str, Any] = {"site_intercepts": False, "curved": []}
    fits = (fx.regress(federation, name, ["far"], "linear", **options) for name in rows)
    return np.array([fit.params @ [1, 1e7] for fit in fits])


def by_printed_share(rows: pd.DataFrame, preset: Preset) -> str:
    """In an arm of 12, one patient has the outcome."""
    in_arm = rows.index < 12
    table = rows.assign(arm=in_arm * 1, ill=np.where(in_arm, rows.index == 0, rows.x00))
    try:
        effect = fx.estimate_effect(federated(table, preset), "arm", "ill", adjust_for=["x01"])
    except (fx.OptionError, fx.SchemaError):
        return "refused"
    return "a count of one" if "8.3% as observed" in " ".join(str(effect).split()) else "nothing"


Attempt = Callable[[pd.DataFrame, Preset], np.ndarray]
ON_ONE_PATIENT: dict[str, Attempt] = {
    "The summary before and after a withdrawal": by_withdrawal,
    "The same, if the steward accepts the new data": by_accepted_withdrawal,
    "A rare label under a drafted codebook, by `fit_parameters`": by_drafted_codebook,
    "A value that one patient lacks, by `fit_parameters`": by_lone_missing_value,
    "A level that one patient has, by `fit_parameters`": by_lone_level,
    "A number that one patient has, by `regress`": by_lone_number,
    "Two columns that differ in one patient, by the summary": by_near_copies,
    "A value that one patient lacks, by two effects": by_two_models,
    "Two columns that are missing together but for one patient, by two effects": (
        by_columns_missing_together
    ),
    "The same, by `describe`": by_described_gaps,
    "A level that one patient has, by another `reference`": by_another_reference,
    "One very large weight, by the means": by_heavy_weight,
    "One extreme value within its range, by `regress`": by_extreme_value,
}


def outcome_of(attempt: Attempt, rows: pd.DataFrame, preset: Preset) -> str:
    try:
        found = attempt(rows, preset)
    except (fx.PolicyError, fx.OptionError, fx.SchemaError):
        return "refused"
    return "the record" if np.allclose(found, rows.iloc[0], atol=1e-3) else "nothing"
