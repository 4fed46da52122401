"""FedCSL on 5,000 variables, against bnlearn under the time cap."""

import networkx as nx

import fedextend as fx
from benchmarks import footprint, peers
from benchmarks.common import Run, shuffled_sample


def main(run: Run) -> None:
    network = run.network("300" if run.quick else "5000")
    ours = {
        evidence: footprint.measure(network, "FedCSL", 5000, 12, run.seed, evidence=evidence)
        for evidence in ("votes", "counts")
    }
    table, truth = shuffled_sample(network, run.seed)
    peer = peers.bnlearn("rsmax2", table, 1, run.time_cap)
    run.table(
        f"FedCSL, {table.shape[1]:,} variables, 5,000 rows, 12 sites, set-up included",
        ["Evidence", "Ours, s", "Peak MiB", "F1", "Rounds", "bnlearn, s", "Its F1", "Times faster"],
        [[name, *own, *_against(peer, truth, own.seconds)] for name, own in ours.items()],
    )


def _against(peer: peers.PeerRun | None, truth: nx.DiGraph, ours: float) -> list[object]:
    if peer is None:
        return ["not installed", "", ""]
    if peer.graph is None:
        # A lower bound, so it is rounded down.
        return [f"stopped at {peer.seconds:,.0f}", "", f"over {peer.seconds // ours:.0f}"]
    return [peer.seconds, fx.compare(peer.graph, truth).f1, peer.seconds / ours]
