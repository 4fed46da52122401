"""The bound that keeps a sum of shares from wrapping."""

from fedextend.arrays import Integers
from fedextend.errors import LimitError


def check_headroom(vector: Integers, n_sites: int) -> None:
    """Refuse a share that, with others like it, could take the total out of int64."""
    bound = (2**63 - 1) // n_sites
    if vector.size and (vector.max() > bound or vector.min() < -bound):
        raise LimitError(
            f"a number in the answer would overflow a 64-bit sum over {n_sites} sites. "
            "Rescale the columns or use fewer rows."
        )
