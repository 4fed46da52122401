"""FedCSL's accuracy on benchmark networks: 5,000 rows, shuffled names, uneven sites."""

import time
from collections.abc import Callable, Collection
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.adjustment import adjustment_distance
from benchmarks.common import Run, shuffled_sample
from fedextend.stats.bdeu import pooled_edge_prior

SITES = (2, 5, 12)
# For counts, how the rows are split hardly matters, so there is one split and more networks.
COUNTED_SAMPLES = {"Child": 10, "Insurance": 10, "Alarm": 10, "Hepar2": 10, "Andes": 5, "Pigs": 1}

Score = Callable[[str, Collection[str]], float]


def main(run: Run) -> None:
    header = ["Network", *(f"{count} sites" for count in SITES), "Most rounds", "Seconds a fit"]
    rows = [_votes_row(run, name) for name in ("Child", "Insurance", "Alarm")]
    run.table("Votes: mean F1 of directed edges", header, rows)
    header = ["Network", "CPDAG SHD", "Of the pruned truth", "Score above it", "Lowest", "SID"]
    header += ["MB", "Most rounds", "Seconds a fit"]
    rows = [_counts_row(run, name, samples) for name, samples in COUNTED_SAMPLES.items()]
    run.table(f"Counts at {SITES[-1]} sites: means", header, rows)


def _fit(table: pd.DataFrame, sites: int, evidence: str) -> tuple[Any, list[float]]:
    """The model, and its megabytes, rounds and seconds."""
    started = time.perf_counter()
    federation = fx.federate(fx.datasets.split_uneven(table, sites))
    traffic, before = federation.traffic, federation.traffic.rounds
    model = fx.FedCSL(evidence=evidence, show_progress=False).fit(federation)
    return model, [traffic.bytes / 1e6, traffic.rounds - before, time.perf_counter() - started]


def _votes_row(run: Run, name: str) -> list[object]:
    network, outcomes = run.network(name), []
    for seed in run.repeats(10):
        table, truth = shuffled_sample(network, seed)
        for count in SITES:
            model, costs = _fit(table, count, "votes")
            outcomes.append([fx.compare(model, truth).f1, *costs])
    scores, _, rounds, times = np.transpose(outcomes)
    means = scores.reshape(-1, len(SITES)).mean(axis=0)
    return [name, *means.tolist(), int(rounds.max()), float(np.median(times))]


def _counts_row(run: Run, name: str, samples: int) -> list[object]:
    network, outcomes = run.network(name), []
    for seed in run.repeats(samples):
        table, truth = shuffled_sample(network, seed)
        model, costs = _fit(table, SITES[-1], "counts")
        score, found = family_score(table), model.causal_graph_
        best = pruned(truth, score)
        lead = sum(score(v, found.pred[v]) - score(v, best.pred[v]) for v in table)
        distances = [fx.compare(graph, truth).cpdag_shd for graph in (model, best)]
        outcomes.append([*distances, round(lead, 1), adjustment_distance(found, truth), *costs])
    shd, least_shd, leads, sids, megabytes, rounds, times = np.transpose(outcomes)
    sid = "gadjid is not installed" if np.isnan(sids).any() else sids.mean()
    row = [name, shd.mean(), least_shd.mean(), leads.mean(), leads.min(), sid, megabytes.mean()]
    return [*row, int(rounds.max()), np.median(times)]


def family_score(table: pd.DataFrame) -> Score:
    """The score that the search on counts raises, from the pooled rows."""
    bdeu, prior = fx.FedBDeu(fx.federate([table]), 2), pooled_edge_prior(2, table.shape[1])
    return lambda child, parents: bdeu.local_score(child, parents) + prior * len(parents)


def pruned(truth: nx.DiGraph, score: Score) -> nx.DiGraph:
    """The true graph, less the edges that the score rejects. A search should score no lower."""
    graph = truth.copy()
    for child in graph:
        while parents := set(graph.pred[child]):
            without, weakest = max((score(child, parents - {one}), one) for one in parents)
            if without <= score(child, parents):
                break
            graph.remove_edge(weakest, child)
    return graph
