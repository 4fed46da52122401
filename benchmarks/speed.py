"""Time against the centralised tools, on the same rows, with compiled kernels warm.

Like the peers, which are timed with their rows loaded, fedextend is timed from a federation that
has agreed its schema. A second column adds the time to load the tables and agree it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT
from pgmpy.causal_discovery import PC

import fedextend as fx
from benchmarks import peers
from benchmarks.common import Run, seconds, shuffled_sample, timed_on_fresh_sites

HEADER = ["Work", "Peer", "Peer, s", "Ours, s", "Times faster", "With set-up"]


def main(run: Run) -> None:
    rows = [
        *_fedcsl(run),
        *_fedpc(run, "Alarm"),
        *_fedpc(run, "Hepar2"),
        _drop_in(run),
        *_tests(run),
    ]
    run.table("Speed, 5,000 rows unless stated", HEADER, rows)


def _row(work: str, peer: str, theirs: float | None, ours: tuple[float, float]) -> list[object]:
    set_up, fit = ours
    if theirs is None:
        return [work, peer, "not installed", fit, "", ""]
    return [work, peer, theirs, fit, theirs / fit, theirs / (set_up + fit)]


def _fedcsl(run: Run) -> list[list[object]]:
    table, truth = shuffled_sample(run.network("Pigs"), run.seed)
    sites = fx.datasets.split_uneven(table, 12)
    peer = peers.bnlearn("rsmax2", table, 1 if run.quick else 3, run.time_cap)
    name = (
        f"bnlearn rsmax2 (F1 {fx.compare(peer.graph, truth).f1:.3f})"
        if peer and peer.graph
        else "bnlearn rsmax2"
    )
    rows = []
    for evidence in ("votes", "counts"):
        model = fx.FedCSL(evidence=evidence, show_progress=False)
        ours = timed_on_fresh_sites(sites, model.fit, 1 if run.quick else 3)
        work = f"FedCSL, {evidence}, Pigs, 12 sites (F1 {fx.compare(model, truth).f1:.3f})"
        rows.append(_row(work, name, peer and peer.seconds, ours))
    return rows


def _fedpc(run: Run, name: str) -> list[list[object]]:
    table, _ = shuffled_sample(run.network(name), run.seed)
    ours = timed_on_fresh_sites(
        fx.datasets.split_uneven(table, 5), fx.FedPC(show_progress=False).fit, 9
    )
    codes = peers.codes_of(table)
    in_python: dict[str, Callable[[], Any]] = {
        "causal-learn pc": lambda: pc(codes, 0.01, "gsq", show_progress=False),
        "pgmpy PC": lambda: PC("stable", "g_sq", show_progress=False).fit(table),
    }
    peer = peers.bnlearn("pc.stable", table, 5, run.time_cap)
    times = {"bnlearn pc.stable": peer and peer.seconds}
    times |= {
        peer: seconds(work, 1, warm=False) for peer, work in in_python.items() if not run.quick
    }
    return [_row(f"FedPC, {name}, 5 sites", peer, time, ours) for peer, time in times.items()]


def _drop_in(run: Run) -> list[object]:
    table, _ = shuffled_sample(run.network("Alarm"), run.seed)
    codes = peers.codes_of(table)
    theirs = seconds(lambda: pc(codes, 0.01, "gsq", show_progress=False), 3)
    ours = timed_on_fresh_sites(fx.datasets.split_uneven(table, 5), drop_in_pc, 3)
    return _row('causal-learn pc, "fed_gsq", Alarm, 5 sites', 'its own "gsq"', theirs, ours)


def drop_in_pc(federation: Any, **settings: Any) -> Any:
    return pc(
        fx.placeholder(federation),
        0.01,
        "fed_gsq",
        federation=federation,
        show_progress=False,
        **settings,
    )


def _tests(run: Run) -> list[list[object]]:
    sites = list(np.random.default_rng(run.seed).normal(size=(3, 1000, 4)))
    pooled = np.vstack(sites)
    direct = seconds(lambda: peers.direct_fedit_cs(sites, 100))
    itcs = timed_on_fresh_sites(sites, lambda fed: fx.FedITCS(fed, "S", 100).test(0, 1), 21)
    rcit = seconds(lambda: CIT(pooled, "rcit")(0, 1, [2, 3]), 21)
    copula = timed_on_fresh_sites(sites, lambda fed: fx.FedCopula(fed).test(0, 1, [2, 3]), 21)
    return [
        _row("FedITCS S, 3 × 1,000 rows, 100 permutations", "direct NumPy", direct, itcs),
        _row("FedCopula given 2, 3 × 1,000 rows", "causal-learn RCIT", rcit, copula),
    ]
