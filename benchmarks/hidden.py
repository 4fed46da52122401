"""With hidden causes: FedBOSS's PAG beside FedFCI's. And effects over the graphs that fit."""

import itertools
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

import fedextend as fx
from benchmarks.common import Run, repeat_in_parallel
from benchmarks.generators import weak_linear_study
from fedextend.graphs.marked import ARROW, TAIL, as_marked


def main(run: Run) -> None:
    found = np.mean(repeat_in_parallel(both_methods, run.repeats(60)), axis=0)
    rows = [
        [name, *(f"{figure:.2f}" for figure in own)]
        for name, own in zip(("FedBOSS", "FedFCI"), found, strict=True)
    ]
    header = ["Method", "Wrong adjacencies", "Heads right", "Wrong", "Tails right", "Wrong"]
    run.table("16 variables, 4 hidden causes, 5,000 rows", header, rows)
    rows = []
    for size in (300, 600, 3000):
        each = repeat_in_parallel(partial(intervals, size), run.repeats(40))
        one, over, widths, backwards = np.concatenate(each).T
        # A question takes its exposure to come first, so no interval allows for the reverse.
        fair = backwards == 0
        shares = [f"{own.mean():.1%}" for own in (backwards, one[fair], over[fair])]
        rows.append([size, *shares, f"{np.median(widths[fair]):.2f}"])
    header = ["Rows", "Backwards", "Of the rest: ci covers", "ci_over_graphs", "Ratio of widths"]
    run.table("Effects along learned arrows", header, rows)


def adjacent_in_mag(truth: nx.DiGraph, seen: list[str]) -> set[frozenset[str]]:
    """Two variables are apart only if their measured ancestors separate them."""

    def is_apart(a: str, b: str) -> bool:
        given = (nx.ancestors(truth, a) | nx.ancestors(truth, b)) & set(seen) - {a, b}
        return nx.is_d_separator(truth, a, b, given)

    return {frozenset(pair) for pair in itertools.combinations(seen, 2) if not is_apart(*pair)}


def errors(model: Any, truth: nx.DiGraph) -> list[int]:
    """A head says "is not a cause of", and a tail "is a cause of"."""
    pag = as_marked(model)
    wrong = adjacent_in_mag(truth, model.variables_) ^ {edge.pair for edge in pag.edges}
    marks = [
        (mark, nx.has_path(truth, b, a)) for a in pag.marks for b, mark in pag.marks[a].items()
    ]
    claims = [(ARROW, False), (ARROW, True), (TAIL, True), (TAIL, False)]
    return [len(wrong), *map(marks.count, claims)]


def both_methods(seed: int) -> list[list[int]]:
    sites, truth = weak_linear_study(5000, seed, n_hidden=4)
    federation = fx.federate(sites, n_jobs=1)
    boss = fx.FedBOSS(hidden_causes=True, show_progress=False, n_jobs=1)
    fci = fx.FedFCI("fed_fisherz", show_progress=False)
    return [errors(model.fit(federation), truth) for model in (boss, fci)]


def intervals(rows: int, seed: int) -> np.ndarray:
    """For each arrow: whether each interval covers, their widths' ratio, if it is backwards."""
    sites, truth = weak_linear_study(rows, seed)
    federation, weights = fx.federate(sites, n_jobs=1), nx.to_pandas_adjacency(truth)
    weights[:] = np.linalg.inv(np.eye(len(weights)) - weights)
    model, found = fx.FedBOSS(show_progress=False, n_jobs=1).fit(federation), []
    for edge in model.edges_.query("kind == 'directed'").itertuples():
        effect = fx.estimate_effect(federation, edge.source, edge.target, model, per_site=False)
        if effect.status == "estimated":
            true, both = (
                round(weights.loc[edge.source, edge.target], 12),
                (effect.ci, effect.ci_over_graphs),
            )
            covers = [low <= true <= high for low, high in both]
            is_backwards = nx.has_path(truth, edge.target, edge.source)
            found.append([*covers, np.ptp(both[1]) / np.ptp(both[0]), is_backwards])
    return np.reshape(found, (-1, 4))
