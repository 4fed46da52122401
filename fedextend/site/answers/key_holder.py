"""What the holder of the Paillier key opens. It uses none of the site's rows."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import LimitError, SiteError
from fedextend.protocol import messages as wire
from fedextend.protocol.fixed_point import from_fixed
from fedextend.protocol.queries import MOMENTS
from fedextend.secure import paillier
from fedextend.secure.keyring import Keyring
from fedextend.stats.stacking import correlation


def opened(request: wire.Decrypt | wire.Correlate, keyring: Keyring | None) -> Integers:
    if keyring is None or keyring.paillier_key is None:
        raise SiteError("it does not hold the study's Paillier key.")
    packing = keyring.packings[keyring.name]
    if len(request.ciphertexts) > paillier.MAX_CIPHERTEXTS * packing.ciphertext_bytes:
        raise LimitError("there are too many ciphertexts. Ask for less at once.")
    totals = packing.decrypt(request.ciphertexts, keyring.paillier_key)
    return (
        totals
        if isinstance(request, wire.Decrypt)
        else _correlations(totals, request, packing.slots)
    )


def _correlations(totals: Integers, request: wire.Correlate, slots: int) -> Integers:
    """Each correlation goes as the bits of its double, so that no mode rounds differently."""
    width = MOMENTS * request.draws + 1
    size = request.items * width
    padded = size + -size % slots
    if not len(totals) or len(totals) % padded:
        raise SiteError("the request is malformed.")
    items = totals.reshape(-1, padded)[:, :size].reshape(-1, width)
    moments = from_fixed(items[:, :-1]).reshape(len(items), request.draws, MOMENTS)
    bits = correlation(moments).view(np.int64)
    return (np.hstack([bits, items[:, -1:]]) if request.with_rows else bits).ravel()
