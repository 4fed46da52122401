"""The noise of differential privacy, which the ledger pays for."""

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.protocol import sensitivity
from fedextend.protocol.sensitivity import UNIT
from fedextend.secure.noise import part_scale, with_noise
from fedextend.site.gate.seat import Seat

# How far a site's mean is expected to lie from the study's, as a variance.
_SITE_VARIANCE = 0.3


def with_site_part(vector: Integers, moved: float, rho: float, seat: Seat) -> Integers:
    """With the site's part of the noise for a total that one person can move so far."""
    scale = part_scale(moved, rho, sensitivity.noisy_parts(seat.n_sites))
    # Clipped rather than refused, since a refusal would depend on the rows.
    most = (2**63 - 1) // seat.n_sites
    return with_noise(vector, scale).clip(-most, most)


def noisy_mean(
    sums: Integers, weight: int, moved: float, is_value: Flags, gap_of: Integers, rho: float
) -> tuple[Reals, float]:
    """The site's mean of each value term and its people, private at `rho` on their own.

    The first three are what `clipping.mean_sums` gives. `gap_of` has, for each term, the term that
    marks its gaps, or -1. A mean that is mostly noise is shrunk to the study's, which is zero.
    """
    scale = part_scale(moved, rho, 1)
    noisy = with_noise(sums, scale)
    count, totals = max(noisy[-1] / weight, 0), noisy[:-1] / UNIT
    present = np.maximum(count - np.append(totals, 0)[gap_of], 0)
    return is_value * totals * present / (present**2 + (scale / UNIT) ** 2 / _SITE_VARIANCE), count
