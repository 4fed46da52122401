"""An exposure's straight-line slope under any adjustment set, from the summary."""

from collections.abc import Collection

import numpy as np

from fedextend.arrays import Reals
from fedextend.federation.federation import Federation
from fedextend.protocol.queries import level_numbers
from fedextend.stats.blocks import RIDGE
from fedextend.summary.fetching import summary_of

# An exposure with less of its variance within sites than this is set by site.
_WITHIN_SHARE = 1e-6


class Slopes:
    """For the effect's first comparison, in the columns' own units."""

    def __init__(
        self,
        federation: Federation,
        exposure: str,
        outcome: str,
        reference: int | None,
        curved: Collection[str] | None,
    ) -> None:
        summary, self._federation = summary_of(federation), federation
        x, y = self._pair = federation.index_of(exposure), federation.index_of(outcome)
        bent = [name in (curved or ()) for name in federation.schema.names]
        bent[x] = bent[y] = False
        kept = ~summary.scatter.curved | np.array(bent)[summary.scatter.owners()]
        self._scatter, self._layout = summary.scatter.keeping(kept), summary.layout.keeping(kept)
        self._known: dict[tuple[str, ...] | None, tuple[float, float]] = {None: (0.0, 0.0)}
        self._comparison, self._outcome = self._compared(x, reference or 0), self._as_number(y)
        self.in_own_units = not {x, y} & {column for column, *_ in summary.layout.bends}
        self.is_usable = bool(self._comparison.any() and self._outcome.any())

    def given(self, names: tuple[str, ...] | None) -> tuple[float, float]:
        """The slope and its standard error. Both are zero for None."""
        if names not in self._known:
            self._known[names] = self._slope(names or ())
        return self._known[names]

    def _slope(self, names: tuple[str, ...]) -> tuple[float, float]:
        scatter, (x, y) = self._scatter, self._pair
        terms, own = (
            scatter.columns([x, *map(self._federation.index_of, names)]),
            scatter.columns([y]),
        )
        by_site = scatter.within[terms[0], terms[0]] <= _WITHIN_SHARE * scatter.rows
        matrix = (scatter.total if by_site else scatter.within) / scatter.rows
        inverse = np.linalg.inv(matrix[np.ix_(terms, terms)] + RIDGE * np.eye(len(terms)))
        shared = matrix[np.ix_(terms, own)] @ self._outcome
        noise = self._outcome @ matrix[np.ix_(own, own)] @ self._outcome - shared @ inverse @ shared
        compared = np.pad(self._comparison, (0, len(terms) - len(self._comparison)))
        variance = max(float(noise), RIDGE) * (compared @ inverse @ compared)
        rows = max(scatter.rows_of_pairs()[x, y] - len(terms), 1)
        return float(compared @ inverse @ shared), float(np.sqrt(variance / rows))

    def _terms_of(self, variable: int) -> tuple[Reals, Reals]:
        """Each term's level, and its scale."""
        own = self._scatter.columns([variable])
        return self._layout.terms[own, 0] * 1.0, self._layout.scales[own, 0]

    def _compared(self, x: int, reference: int) -> Reals:
        column, (levels, scales) = self._federation.schema.columns[x], self._terms_of(x)
        first = int(reference == 0)
        if column.levels and not column.ordered:
            return ((levels == first) * 1.0 - (levels == reference)) / scales
        return (first - reference if column.levels else 1) / scales

    def _as_number(self, y: int) -> Reals:
        """The outcome as a combination of its terms."""
        column, (levels, scales) = self._federation.schema.columns[y], self._terms_of(y)
        if not column.levels or column.ordered or not len(levels):
            return scales
        values = np.array(level_numbers(column.levels) if len(column.levels) > 2 else [0, 1])
        if not len(values):
            return 0 * scales
        without_term = np.delete(values, levels.astype(int)).mean()
        return np.asarray((values[levels.astype(int)] - without_term) * scales)
