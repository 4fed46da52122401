"""From noisy sums to a scatter, with the number of rows that it is worth.

Each covariance comes from the rows that have both columns. Eigenvalues below the noise are raised
to it, and each pair is scored by the number of exact rows that it is worth.
"""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.protocol.sensitivity import BINS
from fedextend.stats.blocks import Scatter
from fedextend.summary.rounds import completed

# A noisy count under so many of its standard deviations may be nothing.
CLEAR = 3.0
# Of the variance of a variable's commonest term.
_FAINT = 0.2


class Noisy(NamedTuple):
    """Sums over the value terms, and the standard deviation of a product off the diagonal."""

    within: Reals
    between: Reals
    rows: float
    pair_rows: Reals  # of variables
    deviation: float

    def keeping(self, kept: Flags) -> "Noisy":
        square = np.ix_(kept, kept)
        return self._replace(within=self.within[square], between=self.between[square])


def zoomed(counts: Reals, window: Reals, deviation: float) -> Reals:
    """The part of a window in which a histogram clearly has rows, and a bin more on each side."""
    edges = np.linspace(window[0], window[1], BINS + 1)
    held = np.flatnonzero(counts[:BINS] > CLEAR * deviation)
    if not len(held):
        return window
    return edges[[max(held[0] - 1, 0), min(held[-1] + 2, BINS)]]


def centre_and_scale(counts: Reals, window: Reals, deviation: float) -> tuple[float, float]:
    """From the bins that stand above the noise. Those outside the window count as next to it."""
    width = (window[1] - window[0]) / BINS
    places = window[0] + width * np.append(np.arange(BINS) + 0.5, [-1, BINS + 1])
    weights = counts[: BINS + 2] * (counts[: BINS + 2] > 2 * deviation)
    if not weights.any():
        return float(window.mean()), float(BINS * width / 4)
    centre = np.average(places, weights=weights)
    spread = np.sqrt(np.average(((places - centre) / width) ** 2, weights=weights) + 1 / 12)
    return float(centre), float(spread * width)


def drowned_terms(noisy: Noisy, owners: Indices) -> Flags:
    """The levels so rare that their noise would hide every edge of their variable."""
    variances = np.diag(noisy.within) / noisy.rows
    largest = np.full(len(noisy.pair_rows), -np.inf)
    np.maximum.at(largest, owners, variances)
    faint = variances < np.minimum(_FAINT * largest[owners], largest[owners])
    # Against a partner of variance a half, the noise of the product outweighs its sampling error.
    return faint & (variances * noisy.rows / 2 < noisy.deviation**2)


def scatter_from(noisy: Noisy, starts: Integers, n_sites: int) -> Scatter:
    """Each covariance comes from the rows that have both terms, and its noise costs rows."""
    width = len(noisy.within)
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    rows = noisy.pair_rows[np.ix_(owners, owners)]
    covariance = completed(noisy.within / np.maximum(rows, 1) * (rows > 0), rows > 0)
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, noisy.deviation * np.sqrt(width) / noisy.rows)
    covariance = (vectors * values) @ vectors.T
    # Noise counts against what is left of a variable once the others are known.
    left = np.ones(len(starts) - 1)
    np.minimum.at(left, owners, 1 / (vectors**2 / values).sum(axis=1))
    seen = np.maximum(noisy.pair_rows, 1)
    variances = 1 / seen + (noisy.deviation / seen) ** 2 / np.outer(left, left)
    worth = (noisy.pair_rows > 0) / variances
    effective = max(float(worth.max()), 2.0)
    within = effective * covariance
    total = within + effective * noisy.between / noisy.rows
    return Scatter(total, within, starts, np.zeros(width, bool), effective, n_sites, worth)
