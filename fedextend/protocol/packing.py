"""Several narrow counts in one int64. Packed vectors add up as their counts do."""

import numpy as np

from fedextend.arrays import Integers


def pack(counts: Integers, bits: int, slots: int) -> Integers:
    """The counts are cut into `slots` runs, and each run has its own `bits` of every number."""
    size = -(-len(counts) // slots)
    packed = counts[:size].copy()
    for slot in range(1, slots):
        run = counts[slot * size : (slot + 1) * size]
        packed[: len(run)] |= run << slot * bits
    return packed


def unpack(packed: Integers, bits: int, slots: int, cells: int) -> Integers:
    runs = packed >> bits * np.arange(slots)[:, None]
    runs &= (1 << bits) - 1
    return runs.ravel()[:cells]
