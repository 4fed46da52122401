"""How often each test rejects a true null that is made from the columns of a real study.

X and Z are real, at their real sites. Y is a real column, dealt out again so that it keeps its
margin and its dependence on Z, and knows nothing else of X.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.common import Run, repeat_in_parallel
from fedextend.citests.base import PVALUE, tells_nothing
from fedextend.citests.registry import TESTS, make_test, parameters_of, test_named
from fedextend.citests.sparse import SPARSE, TableTest
from fedextend.protocol.queries import padded

STUDIES = ("stroke", "heart", "sachs")
DEPTHS = range(4)
AIMS = {0.01: 0.025, 0.05: 0.08}
# For one study and depth: the columns that are dealt out again, and the X that each is tested with.
NULL_COLUMNS, PARTNERS = 200, 5
# Shared equally among the entries of the table. A slow test gets through fewer nulls.
CPU_SECONDS = 480


class Form(NamedTuple):
    name: str
    settings: dict[str, object]
    # Whether the null must hold on the pooled rows, and not just given the site.
    pooled: bool

    def __str__(self) -> str:
        return ", ".join([self.name, *filter(None, [str(self.settings.get("sites", ""))])])


def forms_of(name: str) -> Iterator[Form]:
    parameters = parameters_of(test_named(name))
    if "sites" in parameters:
        yield Form(name, {"sites": "pooled"}, True)
        yield Form(name, {"sites": "stratified"}, False)
    else:
        settings = {"n_permutations": 199} if "n_permutations" in parameters else {}
        yield Form(name, settings, name == "fuit")


def load(run: Run, study: str, suits: str) -> tuple[pd.DataFrame, np.ndarray, set[str]]:
    """The columns that suit a test, as numbers; each row's site; the categorical columns."""
    files = sorted(run.shared_file(f"data/{study}").glob("*.csv"))
    table = pd.concat(map(pd.read_csv, files), keys=range(len(files)))
    sites, table = table.index.get_level_values(0).to_numpy(), table.reset_index(drop=True)
    if study == "sachs" and suits == "categorical":
        table = table.apply(pd.qcut, q=3, labels=False)
    categorical = {name for name in table if table[name].nunique() <= 10}
    for name in categorical:
        table[name] = pd.Series(pd.factorize(table[name], sort=True)[0]).replace(-1, np.nan)
    if suits != "any":
        table = table[[name for name in table if (name in categorical) == (suits == "categorical")]]
    return table.astype(float), sites, categorical


def shuffled(y: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    dealt = np.empty_like(y)
    dealt[np.argsort(groups, kind="stable")] = y[np.argsort(groups + rng.random(len(y)))]
    return dealt


def regressed(
    y: np.ndarray, design: np.ndarray, groups: np.ndarray, linear: bool, rng: np.random.Generator
) -> np.ndarray:
    """Y's fit on Z plus shuffled residuals. Unless `linear`, Y's own values in that order."""
    dealt = np.empty_like(y)
    for rows in map(np.flatnonzero, groups == np.unique(groups)[:, None]):
        fit = design[rows] @ np.linalg.lstsq(design[rows], y[rows])[0]
        made = fit + rng.permutation(y[rows] - fit)
        order = np.lexsort((rng.random(len(rows)), made))
        dealt[rows[order]] = made[order] if linear else np.sort(y[rows])
    return dealt


def null_column(
    table: pd.DataFrame,
    y: str,
    given: list[str],
    groups: np.ndarray,
    categorical: set[str],
    linear: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """A column like `y` that is independent of all others, given `given` and the group."""
    complete = table[[y, *given]].notna().all(axis=1).to_numpy()
    values, z = table[y].to_numpy()[complete], table.loc[complete, given]
    column = np.full(len(table), np.nan)
    if categorical.issuperset(given):
        strata = groups[complete] * 10**3 + z.to_numpy() @ 10 ** np.arange(len(given))
        column[complete] = shuffled(values, strata, rng)
    else:
        terms = pd.get_dummies(z, columns=[name for name in given if name in categorical])
        design = np.column_stack([np.ones(len(z)), terms.to_numpy(float)])
        column[complete] = regressed(values, design, groups[complete], linear, rng)
    return column


def true_nulls(
    run: Run, study: str, depth: int, suits: str, pooled: bool
) -> tuple[fx.Federation, np.ndarray]:
    """One federation, and its true nulls as rows of column indices."""
    table, sites, categorical = load(run, study, suits)
    rng = np.random.default_rng([run.seed, depth])
    groups = sites * (not pooled)
    made, hypotheses = {}, []
    # Stroke has just three numeric columns.
    for number in range((10 if run.quick else NULL_COLUMNS) * (table.shape[1] > depth)):
        y, *others = rng.permutation(table.columns).tolist()
        given, name = others[:depth], f"null{number}"
        made[name] = null_column(table, y, given, groups, categorical, suits == "numeric", rng)
        categorical |= {name} if y in categorical else set()
        hypotheses += [(x, name, *given) for x in [*others[depth:], y][:PARTNERS]]
    table = table.join(pd.DataFrame(made, index=table.index))
    types = {name: "categorical" if name in categorical else "continuous" for name in table}
    # The level is measured on the values as they stand.
    tables = [rows for _, rows in table.groupby(sites)]
    federation = fx.federate(tables, types, n_jobs=1, checked=list(table))
    items = padded([list(map(federation.index_of, names)) for names in hypotheses], depth + 2)
    return federation, rng.permutation(items)


def pvalues_of(form: Form, federation: fx.Federation, items: np.ndarray, seconds: float) -> dict:
    """By the label of a line: all p-values, and for a test that warns, those that it stands by."""
    test = make_test(form.name, federation, form.settings)
    found, done, started = [test.evaluate(items[:1])], 1, time.process_time()
    while done < len(items) and (spent := time.process_time() - started) < seconds:
        batch = max(1, min(done, int(done * (seconds - spent) / max(spent, 1e-3))))
        found.append(test.evaluate(items[done : done + batch]))
        done += batch
    outcomes = np.concatenate(found)
    outcomes = outcomes[~tells_nothing(items[: len(outcomes)], outcomes)]
    lines = {str(form): outcomes[:, PVALUE]}
    if isinstance(test, TableTest) and form.settings.get("sites") != "stratified":
        lines[f"{form}, without a warning"] = outcomes[outcomes[:, SPARSE] == 0, PVALUE]
    return lines


def summary(pvalues: np.ndarray | None) -> str:
    if pvalues is None or not len(pvalues):
        return ""
    rates = {alpha: np.mean(pvalues <= alpha) for alpha in AIMS}
    text = " / ".join(f"{rate:.3f}" for rate in rates.values())
    missed = any(rates[alpha] > aim for alpha, aim in AIMS.items())
    return f"{f'**{text}**' if missed else text} ({len(pvalues)})"


def main(run: Run, names: Sequence[str] = tuple(TESTS)) -> None:
    forms = [form for name in names for form in forms_of(name)]
    cases = [(study, depth) for study in STUDIES for depth in DEPTHS]
    seconds = 0.05 if run.quick else CPU_SECONDS / len(cases) / len(forms)
    for study in STUDIES:
        run.shared_file(f"data/{study}")

    def measure(case: int) -> dict[str, np.ndarray]:
        study, depth = cases[case]
        alike, lines = defaultdict(list), {}
        for form in forms:
            if (test := test_named(form.name)).conditional or not depth:
                alike[test.suits, form.pooled].append(form)
        for needs, sharing in alike.items():
            federation, items = true_nulls(run, study, depth, *needs)
            for form in sharing if len(items) else ():
                lines |= pvalues_of(form, federation, items, seconds)
        return lines

    found = dict(zip(cases, repeat_in_parallel(measure, range(len(cases))), strict=True))
    aims = " / ".join(map(str, AIMS.values()))
    for study in STUDIES:
        run.table(
            f"{study.title()}: true nulls rejected at 0.01 / 0.05 (tests). Bold is above {aims}.",
            ["Test", *(f"Given {depth}" for depth in DEPTHS)],
            [
                [line, *(summary(found[study, depth].get(line)) for depth in DEPTHS)]
                for line in sorted(found[study, 0])
            ],
        )
