"""The figures of each arc: what it gains, its test, and its sign."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fedextend.discovery.boss.learning import BestDag
from fedextend.scores.gaussian import family_score
from fedextend.stats.blocks import RIDGE, Scatter, likelihood_ratio, plus_diagonal

# A curved effect has a sign if its linear term carries this share of it, and is this many
# standard errors from zero.
_LINEAR_SHARE = 0.9
_LEAST_ERRORS = 3


class WeighedArc(NamedTuple):
    """An arc of the DAG, and the evidence for it given the child's other parents.

    `gain` is what the score would lose without it. `pvalue` takes no account of the search, and
    is NaN if the other parents determine either end. `sign` is 1, -1, or 0 where there is none.
    """

    parent: int
    child: int
    gain: float
    pvalue: float
    rows: float
    sign: int


def weighed_arcs(found: BestDag, scatter: Scatter) -> Iterator[WeighedArc]:
    """`scatter` is the one that was searched, before it was whitened."""
    is_single = np.bincount(scatter.owners()[~scatter.curved], minlength=scatter.n_variables) == 1
    families: dict[int, list[int]] = {}
    for parent, child in found.dag:
        families.setdefault(child, []).append(parent)
    for child, parents in families.items():
        members, by_site = [*parents, child], found.by_site[child]
        family, whole = found.white.of(members), family_score(found.block_score, child, parents)
        signs = _signs(family, is_single[members].tolist(), by_site)
        for place, parent in enumerate(parents):
            others = [other for other in range(len(parents)) if other != place]
            gain = whole - family_score(found.block_score, child, [parents[at] for at in others])
            test = likelihood_ratio(family, place, len(parents), others, by_site=by_site)
            yield WeighedArc(parent, child, gain, test.pvalue, test.rows, signs[place])


def _signs(white: Scatter, single: Sequence[bool], by_site: bool) -> list[int]:
    """For each parent, 1 or -1 if the child's linear column rises or falls with its own, else 0.

    The child comes last. `single` marks the variables that have one linear column.
    """
    widths, given = np.diff(white.starts), white.starts[-2]
    if not (single[-1] and widths[-1]):
        return [0] * (len(single) - 1)
    matrix = white.about(by_site)
    inverse = np.linalg.inv(plus_diagonal(matrix[:given, :given], RIDGE))
    slopes = inverse @ matrix[:given, given]
    noise = (matrix[given, given] - slopes @ matrix[:given, given]) / white.rows

    def sign(parent: int) -> int:
        start = white.starts[parent]
        if not (single[parent] and widths[parent]) or matrix[start, start] < RIDGE:
            return 0
        squares = slopes[start : start + widths[parent]] ** 2
        least = max(_LINEAR_SHARE * squares.sum(), _LEAST_ERRORS**2 * noise * inverse[start, start])
        straight = widths[parent] == widths[-1] == 1
        return int(np.sign(slopes[start])) if straight or squares[0] > least else 0

    return [sign(parent) for parent in range(len(single) - 1)]
