"""The information of a private model, from its noisy totals and from what the summary expects."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Reals
from fedextend.models.private.asking import ON_DIAGONAL, Asker, Noisy, matrix_of


class Information(NamedTuple):
    """Over the intercepts and the slopes. `doubts` has the variance of each entry's error."""

    matrix: Reals
    doubts: Reals


def shrunk(observed: Reals, expected: Reals | float, deviation: float) -> tuple[Reals, float]:
    """James and Stein's estimate, and the variance of each entry's error."""
    excess = float(np.mean((observed - expected) ** 2))
    kept = max(1 - deviation**2 / excess, 0) if excess else 0.0
    # A difference that the noise hides may still be there.
    doubt = max(kept, 1 / np.sqrt(observed.size)) * deviation**2
    return expected + kept * (observed - expected), doubt


def floored(matrix: Reals, least: float) -> Reals:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, least)) @ vectors.T


def information_of(asker: Asker, total: Noisy) -> Information:
    """It is built from each site's mass m and means a, and the information W within sites.

    The slopes then have W + Σ m a aᵀ, an intercept has m, and together they have m a.
    """
    start, slots, noise = asker.start, asker.slots, total.deviation
    width = len(start.slopes)
    of_sites, upper = np.split(total.value, [slots * (width + 1)])
    of_sites, products = of_sites.reshape(slots, -1) / asker.site_term, matrix_of(upper)
    expected = 0.85 * start.people * start.variance
    weight = (0.4 * expected) ** 2 / ((0.4 * expected) ** 2 + (ON_DIAGONAL * noise) ** 2 / width)
    mass = max(expected + weight * (np.trace(products) / width - expected), expected / 20)

    of_mass, of_sum = ON_DIAGONAL * noise / asker.site_term**2, noise / asker.site_term
    masses = shrunk(ON_DIAGONAL * of_sites[:, 0] / asker.site_term, mass / slots, of_mass)[0]
    masses = np.maximum(masses, min(of_mass, mass / slots) / 2)[:, None]
    between = start.between * (slots > 1)
    # A fit weights the rows by their variance, and that moves the means too.
    spreads = between + 0.01 + 0.3 * start.slopes**2 * (not asker.model.family.is_least_squares)
    unsure = 1 / (1 / spreads + (masses / of_sum) ** 2)
    means = unsure * masses * of_sites[:, 1:] / of_sum**2
    of_means = means.T @ (masses * means)
    within = products - of_means - np.diag((masses * unsure).sum(axis=0))
    within, doubt = shrunk(within, mass * np.diag(1 - between), noise)
    within = floored(within, min(0.02 * mass + np.sqrt(doubt * width) / 2, mass / 3))

    across, across_doubts = masses * means, masses**2 * unsure
    return Information(
        np.block([[np.diag(masses[:, 0]), across], [across.T, within + of_means]]),
        np.block(
            [
                [np.eye(slots) * np.minimum(of_mass, masses) ** 2, across_doubts],
                [across_doubts.T, np.full((width, width), min(doubt, (0.15 * mass) ** 2))],
            ]
        ),
    )
