"""Finds columns that are a weighted sum of others, or a rescaled copy of one, up to rounding."""

import math
from collections.abc import Iterator

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.limits import MAX_INFERRED_LEVELS
from fedextend.protocol.oddities import Relation
from fedextend.runtime import one_blas_thread
from fedextend.site.quality.cells import Cells
from fedextend.site.table.sample import complete

MOST_COLUMNS = 300
# The rows, beyond one for each column, without which a perfect fit means nothing.
_SPARE_ROWS = 15
# Rounding is never taken to explain more than this share of a column's variance.
_MOST_UNEXPLAINED = 0.02
_NEIGHBOURS = 12


def linear_relations(cells: Cells) -> list[Relation]:
    usable = np.flatnonzero((cells.distinct == 2) | (~cells.worded & (cells.distinct > 2)))
    if len(usable) > MOST_COLUMNS:
        usable = usable[cells.distinct[usable] > MAX_INFERRED_LEVELS]
    if not 2 <= len(usable) <= MOST_COLUMNS:
        return []
    with one_blas_thread():
        candidates = {found for block in _blocks(cells, usable) for found in _screen(cells, block)}
        confirmed = {tuple(sorted(found)) for found in candidates if _holds(cells, found)}
    return [
        cells.relation(
            "dummies" if len(found) > 2 and max(cells.distinct[list(found)]) == 2 else "linear",
            found,
        )
        for found in sorted(confirmed)
    ]


def _blocks(cells: Cells, usable: Integers) -> Iterator[Integers]:
    """All the columns if enough rows have them all, else each with its nearest neighbours."""
    lines = cells.sample[usable]
    gaps = np.isnan(lines)
    shared_by_all = np.count_nonzero(~gaps.any(axis=0))
    if shared_by_all >= len(usable) + _SPARE_ROWS:
        yield usable
    if shared_by_all >= max(len(usable) + _SPARE_ROWS, lines.shape[1] / 2):
        return
    scores, _ = _standardised(np.where(gaps, np.nanmean(lines, axis=1, keepdims=True), lines))
    precision = np.linalg.inv(scores @ scores.T + 0.05 * np.eye(len(usable)))
    inflation = precision.diagonal()
    closeness = np.abs(precision) / np.sqrt(inflation)
    # With few rows every column is well predicted, so only the best are tried.
    for column in np.argsort(-inflation, kind="stable")[:32]:
        nearest = np.argsort(-closeness[column], kind="stable")[: _NEIGHBOURS + 1]
        shared = np.count_nonzero(~np.logical_or.accumulate(gaps[nearest]), axis=1)
        block = nearest[shared >= np.arange(len(nearest)) + 2 * _SPARE_ROWS]
        if len(block) > 1 and inflation[column] > 1.3:
            yield np.sort(usable[block])


def _screen(cells: Cells, block: Integers) -> Iterator[tuple[int, ...]]:
    """Regress each column on the unexplained ones before it. The explained column comes last."""
    scores, scales = _standardised(complete(cells.sample[block]))
    correlations, spare = scores @ scores.T, scores.shape[1] - len(block)
    # Each line holds the weights of one unit residual, as in Gram-Schmidt.
    basis = np.zeros_like(correlations)
    for at in np.flatnonzero(scales):
        earlier = basis[:at, :at]
        loadings = earlier @ correlations[at, :at]
        weights, left = loadings @ earlier, max(1 - float(loadings @ loadings), 1e-13)
        if left < _MOST_UNEXPLAINED:
            # The terms are those more than five standard errors from zero.
            terms = np.flatnonzero(weights**2 * spare > 25 * left * (earlier**2).sum(axis=0))
            members = [*terms, at]
            steps = np.array([_step(cells, column) for column in block[members]])
            slack = steps * np.append(weights[terms], 1) / scales[members]
            if left <= slack @ slack / 4 + 1e-11:
                if len(terms):
                    yield tuple(block[members].tolist())
                continue
        basis[at, :at], basis[at, at] = -weights / math.sqrt(left), 1 / math.sqrt(left)


def _holds(cells: Cells, members: tuple[int, ...]) -> bool:
    """Whether rounding explains what the other columns leave of the last, in every row.

    With least-squares weights w and rounding steps h, a residual is at most sum(|w| h) / 2, and
    its variance is sum((w h)²) / 12. The bounds allow 1.5 times the first and twice the second.
    """
    scores, scales = _standardised(cells.complete(members))
    rows = scores.shape[1]
    surprise = (rows - len(members)) * cells.entropy[list(members)].max()
    if not scales.all() or surprise < cells.beyond_chance + 2 * len(members):
        return False
    products = scores @ scores.T
    weights = np.append(-np.linalg.lstsq(products[:-1, :-1], products[-1, :-1])[0], 1)
    residuals = weights @ scores
    slack = np.abs(weights) * [_step(cells, column) for column in members] / scales
    return bool(
        residuals @ residuals <= min(slack @ slack / 6, _MOST_UNEXPLAINED)
        and np.abs(residuals).max() * math.sqrt(rows) <= 0.75 * slack.sum()
    )


def _standardised(lines: Reals) -> tuple[Reals, Reals]:
    """Centred lines of length one, and their standard deviations. Constant lines are zero."""
    sizes = np.maximum(np.abs(lines).max(axis=1, keepdims=True), 1e-300)
    centred = lines / sizes
    centred -= centred.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    centred /= np.where(lengths > 0, lengths, 1)[:, None]
    return centred, lengths / math.sqrt(lines.shape[1]) * sizes[:, 0]


def _step(cells: Cells, column: int) -> float:
    """The unit to which a column may have been rounded. Codes and small counts are exact."""
    values = cells.sample[column, cells.order[column, : cells.filled[column]]]
    spread = float(_standardised(values[None])[1][0])
    single_precision = min(1e-6 * np.abs(values).max(), 1e-3 * spread)
    # The smallest gap between values, if all the gaps are multiples of it.
    gaps = np.diff(values)
    unit = gaps[gaps > 0].min()
    for step in (unit, *(10.0**-digits for digits in range(7))):
        if single_precision < step <= min(spread / 3, unit * 1.01):
            multiples = gaps / step
            if np.abs(multiples - np.rint(multiples)).max() < 0.02:
                return float(step)
    return float(single_precision)
