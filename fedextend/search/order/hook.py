"""The one thing that the order search, and the sampler of graphs, ask of a score."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba.extending import overload

from fedextend.arrays import Array, Flags

Hook = TypeVar("Hook", bound=Callable[..., float])


def score_family(score: Any, child: int, parents: Flags, free: Flags, gains: Array) -> float:
    """The local score of `child` with the marked `parents`. Only kernels can call this.

    For each variable marked `free`, if adding or removing it as a parent would raise the score,
    the rise is written to `gains`, which comes filled with zeros. The answer must depend on the
    arguments alone, and `score` is shared by threads.
    """
    raise TypeError("score_family can be called only from a kernel.")


def scores(kind: type) -> Callable[[Hook], Hook]:
    """Make a kernel the `score_family` of a NamedTuple class.

    The choice goes by type because numba cannot cache a kernel that is passed a function.
    """

    def register(function: Hook) -> Hook:
        def call(score, child, parents, free, gains):  # type: ignore[no-untyped-def]
            return function(score, child, parents, free, gains)

        @overload(score_family)
        def choose(score, child, parents, free, gains):  # type: ignore[no-untyped-def]
            return call if getattr(score, "instance_class", None) is kind else None

        return function

    return register
