"""What a federation holds once it has fetched its summary."""

from typing import NamedTuple

import msgspec

from fedextend.arrays import Reals
from fedextend.caveats import Caveat
from fedextend.stats.blocks import Scatter
from fedextend.summary.layout import Layout, Presence
from fedextend.summary.private.margins import Histogram


class Privacy(NamedTuple):
    epsilon: float
    delta: float
    # Of the noise on a sum of products off the diagonal. On it, it is 7/5 of that.
    deviation: float
    # Noisy counts. The scatter's own are the fewer rows that they are worth.
    pair_rows: Reals
    # Of each column. A summary of the first version has none.
    histograms: tuple[Histogram, ...] = ()


class Summary(msgspec.Struct, frozen=True, eq=False):
    """`settled` is false if the gaps are so many that EM was still moving when it stopped."""

    scatter: Scatter
    means: Reals
    layout: Layout
    presence: Presence = msgspec.field(name="margins")  # as saved summaries call it
    settled: bool
    caveats: tuple[Caveat, ...]
    privacy: Privacy | None = None
    # The pairs of variables whose covariance differs by site.
    uneven: tuple[tuple[int, int], ...] = ()
