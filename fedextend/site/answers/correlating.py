"""What the key holder answers to `Correlate`. It uses none of the site's rows."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import SiteError
from fedextend.protocol.fixed_point import from_fixed
from fedextend.protocol.messages import Correlate
from fedextend.protocol.queries import MOMENTS
from fedextend.stats.stacking import correlation


def correlations_of(opened: Integers, request: Correlate, slots: int) -> Integers:
    """Each correlation goes as the bits of its double, so that no mode rounds differently."""
    width = MOMENTS * request.draws + 1
    size = request.items * width
    padded = size + -size % slots
    if not len(opened) or len(opened) % padded:
        raise SiteError("the request is malformed.")
    items = opened.reshape(-1, padded)[:, :size].reshape(-1, width)
    moments = from_fixed(items[:, :-1]).reshape(len(items), request.draws, MOMENTS)
    bits = correlation(moments).view(np.int64)
    return (np.hstack([bits, items[:, -1:]]) if request.with_rows else bits).ravel()
