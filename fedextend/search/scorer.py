"""The one thing that the order search, and the sampler of graphs, ask of a score."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from fedextend.runtime import Function, kernel


class Scorer(NamedTuple):
    """`family(data, child, parents, free, gains)` is the local score of `child`.

    For each variable marked `free`, if adding or removing it as a parent would raise the score,
    the rise is written to `gains`, which comes filled with zeros. The answer must depend on the
    arguments alone, and `data` is shared by threads.
    """

    family: Callable[..., float]
    data: Any


def scoring_kernel(function: Function) -> Function:
    """A kernel that can be the `family` of a `Scorer`."""
    return kernel(function, no_cfunc_wrapper=False)


def scorer(family: Any, data: Any) -> Scorer:
    """Hands the kernel over by its address. By name, each caller would compile its own copy."""
    flags = np.zeros(1, bool)
    signature = tuple(map(numba.typeof, (data, 0, flags, flags, np.zeros(1, np.float32))))
    family.compile(signature)
    return Scorer(numba.types.CompileResultWAP(family.overloads[signature]), data)
