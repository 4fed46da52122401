"""What a federation holds once it has fetched its summary."""

from dataclasses import dataclass
from typing import NamedTuple

from fedextend.arrays import Reals
from fedextend.caveats import Caveat
from fedextend.stats.blocks import Scatter
from fedextend.summary.layout import Layout, Margins


class Privacy(NamedTuple):
    epsilon: float
    delta: float
    # Of the noise on a sum of products off the diagonal. On it, it is 7/5 of that.
    deviation: float
    # Noisy counts. The scatter's own are the fewer rows that they are worth.
    pair_rows: Reals


@dataclass(frozen=True, eq=False)
class Summary:
    """`settled` is false if the gaps are so many that EM was still moving when it stopped."""

    scatter: Scatter
    means: Reals
    layout: Layout
    margins: Margins
    settled: bool
    caveats: tuple[Caveat, ...]
    privacy: Privacy | None = None
