"""The one thing that every search, and the sampler of graphs, asks of a score."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from fedextend.arrays import Indices
from fedextend.runtime import Function, kernel, part_of_kernel


class Scorer(NamedTuple):
    """`family(data, child, parents, candidates, gains)` is the local score of `child`.

    `gains[k]` comes as minus infinity, and gets the change in that score if `candidates[k]` joined
    the parents, or left them. No search makes a change whose gain was not written. Only the tabu
    search has a use for losses, so a score for the others may save the work of those.

    The answer must depend on the arguments alone.
    """

    family: Callable[..., float]
    data: Any


def scoring_kernel(function: Function) -> Function:
    """A kernel that can be the `family` of a `Scorer`."""
    return kernel(function, no_cfunc_wrapper=False)


def scorer(family: Any, data: Any) -> Scorer:
    """Hands the kernel over by its address. By name, each caller would compile its own copy."""
    variables = np.zeros(1, np.int32)
    signature = tuple(map(numba.typeof, (data, 0, variables, variables, np.zeros(1))))
    family.compile(signature)
    return Scorer(numba.types.CompileResultWAP(family.overloads[signature]), data)


@part_of_kernel
def toggled(parents: Indices, candidate: int, room: Indices) -> int:
    """Write the parents to `room`, with the candidate added or removed. Gives their number."""
    count = 0
    for parent in parents:
        room[count] = parent
        count += parent != candidate
    room[count] = candidate
    return count + (count == len(parents))
