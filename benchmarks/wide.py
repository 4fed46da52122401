"""FedCSL on 5,000 variables, against bnlearn under the time cap."""

import fedextend as fx
from benchmarks import footprint, peers
from benchmarks.common import Run, shuffled_sample


def main(run: Run) -> None:
    network = run.network("300" if run.quick else "5000")
    ours = footprint.measure(network, "FedCSL", 5000, 12, run.seed)
    table, truth = shuffled_sample(network, run.seed)
    peer = peers.bnlearn("rsmax2", table, 1, run.time_cap)
    if peer is None:
        theirs = ["not installed", "", ""]
    elif peer.graph is None:
        # A lower bound, so it is rounded down.
        theirs = [f"stopped at {peer.seconds:,.0f}", "", f"over {peer.seconds // ours.seconds:.0f}"]
    else:
        theirs = [peer.seconds, fx.compare(peer.graph, truth).f1, peer.seconds / ours.seconds]
    run.table(
        f"FedCSL, {table.shape[1]:,} variables, 5,000 rows, 12 sites, set-up included",
        ["Ours, s", "Peak MiB", "F1", "Rounds", "bnlearn, s", "Its F1", "Times faster"],
        [[*ours, *theirs]],
    )
