"""FedCSL's accuracy on benchmark networks: 5,000 rows, shuffled names, uneven sites."""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import fedextend as fx
from benchmarks.adjustment import adjustment_distance
from benchmarks.common import Run, repeat_in_parallel, shuffled_sample
from benchmarks.published import categorical_networks
from fedextend.discovery.fedcsl.fetching import Fetcher
from fedextend.protocol.queries import padded
from fedextend.stats.bdeu import GROWING, pooled_edge_prior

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
    networks = list(categorical_networks(run).values())[: 2 if run.quick else None]
    errors = [
        np.mean(repeat_in_parallel(partial(_errors, networks, ess), run.repeats(4)))
        for ess in (None, 2)
    ]
    title = f"Counts: CPDAG SHD summed over {len(networks)} published networks, at 3,000 rows"
    run.table(title, ["The default score", "BDeu at 2"], [errors])


def _errors(networks: list[Any], ess: float | None, seed: int) -> int:
    model, total = fx.FedCSL(evidence="counts", equivalent_sample_size=ess, show_progress=False), 0
    for network in networks:
        table, truth = shuffled_sample(network, seed, 3000)
        sites = fx.datasets.split_uneven(table.loc[:, table.nunique() > 1], 3)
        found = model.fit(sites).causal_graph_
        found.add_nodes_from(truth)
        total += fx.compare(found, truth).cpdag_shd
    return total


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
    federation = fx.federate([table])
    fetcher, prior = (
        Fetcher(federation, len(table), GROWING),
        pooled_edge_prior(GROWING, table.shape[1]),
    )

    def score(child: str, parents: Collection[str]) -> float:
        family = padded([[federation.index_of(name) for name in (child, *parents)]])
        fetcher.fetch(family)
        return float(fetcher.known.scores(family)[0]) + prior * len(parents)

    return score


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
