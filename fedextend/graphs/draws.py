"""Graphs drawn from the posterior, as a result keeps them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from fedextend.arrays import Flags

# The probability from which a link or an arrow counts as well supported.
SURE = 0.9


class DrawnArrow(msgspec.Struct, frozen=True):
    """`probability` comes from more draws than are kept. `drawn_in` has a bit for each kept one."""

    source: str
    target: str
    probability: float
    drawn_in: bytes


class Draws(msgspec.Struct, frozen=True):
    """So many equally likely DAGs. An arrow that is not listed has a probability near zero."""

    count: Annotated[int, msgspec.Meta(gt=0, le=2**20)]
    arrows: tuple[DrawnArrow, ...]

    def graphs(self) -> Iterator[tuple[list[tuple[str, str]], float]]:
        """The arrows of each distinct DAG, and its weight. The heaviest is first; all sum to 1."""
        arcs = [(arrow.source, arrow.target) for arrow in self.arrows]
        repeats = Counter(tuple(np.flatnonzero(row).tolist()) for row in self.marks())
        for held, times in repeats.most_common():
            yield [arcs[index] for index in held], times / self.count

    def marks(self) -> Flags:
        """At `[draw, arrow]`, whether the draw has the arrow."""
        packed = np.frombuffer(b"".join(arrow.drawn_in for arrow in self.arrows), np.uint8)
        rows = packed.reshape(len(self.arrows), self._bytes_per_arrow)
        return np.unpackbits(rows, axis=1, count=self.count).T.astype(bool)

    def probabilities(self) -> dict[tuple[str, str], float]:
        return {(arrow.source, arrow.target): arrow.probability for arrow in self.arrows}

    def fits(self, variables: set[str]) -> bool:
        """Whether what was read from a file can be used."""
        return all(
            {arrow.source, arrow.target} <= variables
            and arrow.source != arrow.target
            and 0 <= arrow.probability <= 1
            and len(arrow.drawn_in) == self._bytes_per_arrow
            for arrow in self.arrows
        )

    def renamed(self, names: Mapping[str, str]) -> "Draws":
        arrows = (
            replace(arrow, source=names[arrow.source], target=names[arrow.target])
            for arrow in self.arrows
        )
        return Draws(self.count, tuple(arrows))

    @property
    def _bytes_per_arrow(self) -> int:
        return -(-self.count // 8)
