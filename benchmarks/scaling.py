"""Growth of time and memory with the rows and with the sites, on Alarm."""

from benchmarks import footprint
from benchmarks.common import Run


def main(run: Run) -> None:
    sizes = [(10_000, 5), (100_000, 5), (100_000, 50), (1_000_000, 5)]
    rows = []
    for estimator in ("FedCSL", "FedPC"):
        for n_rows, n_sites in sizes[: 1 if run.quick else None]:
            used = footprint.measure(run.network("Alarm"), estimator, n_rows, n_sites, run.seed)
            rows.append([estimator, n_rows, n_sites, used.seconds, used.peak_mib])
    run.table("Scaling on Alarm", ["Estimator", "Rows", "Sites", "Seconds", "Peak MiB"], rows)
