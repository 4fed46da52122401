"""An exposure's straight-line slope under any adjustment set, from the summary."""

import functools
from collections.abc import Collection

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.effects.parts import Names
from fedextend.errors import LimitError, PolicyError
from fedextend.federation.federation import Federation
from fedextend.models.model import Model
from fedextend.protocol.queries import level_numbers
from fedextend.protocol.schema import Column
from fedextend.stats.blocks import RIDGE
from fedextend.summary.fetching import summary_of

# An exposure with less of its variance within sites than this is set by site.
_WITHIN_SHARE = 1e-6


class Slopes:
    """For the effect's first comparison, in the columns' units."""

    def __init__(self, federation: Federation, model: Model, curved: Collection[str]) -> None:
        summary, self._federation = summary_of(federation), federation
        x, y = self._pair = model.predictors[0], model.outcome
        bent = np.array([name in curved for name in federation.schema.names])
        bent[[x, y]] = False
        kept = ~summary.scatter.curved | bent[summary.scatter.owners()]
        self._scatter, self._layout = summary.scatter.keeping(kept), summary.layout.keeping(kept)
        first = self._compared(x, model.references.get(x, 0))
        # The effect's first comparison, and then each term of the exposure.
        self._comparisons = np.vstack([first, np.eye(len(first))])
        self._outcome = self._as_number(y)
        self.in_column_units = not {x, y} & {column for column, *_ in summary.layout.bends}
        self.is_usable = first.any() and self._outcome.any()
        self._all_given = functools.cache(self._slopes)

    def given(self, names: Names) -> Reals:
        """The slope and its standard error."""
        return self._all_given(names)[:, 0]

    def moves(self, start: Names, names: Names) -> bool:
        """Whether a change of set moves the slope of any level by more than its error."""
        slopes, errors = self._all_given(start)
        return bool((abs(self._all_given(names)[0] - slopes) > errors).any())

    def _slopes(self, names: Names) -> Reals:
        """The least-squares slope cᵀ S⁻¹ s, and its error √(residual variance cᵀ S⁻¹ c / dof).

        S is the covariance of the terms, s that with the outcome, and c each comparison.
        """
        scatter, (x, y) = self._scatter, self._pair
        terms = scatter.columns([x, *map(self._federation.index_of, names)])
        of_outcome = scatter.columns([y])
        by_site = scatter.within[terms[0], terms[0]] <= _WITHIN_SHARE * scatter.rows
        matrix = (scatter.total if by_site else scatter.within) / scatter.rows
        inverse = np.linalg.inv(matrix[np.ix_(terms, terms)] + RIDGE * np.eye(len(terms)))
        with_outcome = matrix[:, of_outcome] @ self._outcome
        shared = with_outcome[terms]
        noise = self._outcome @ with_outcome[of_outcome] - shared @ inverse @ shared
        compared = self._comparisons @ np.eye(len(self._comparisons) - 1, len(terms))
        variances = max(float(noise), RIDGE) * np.diag(compared @ inverse @ compared.T)
        rows = max(scatter.rows_of_pairs()[x, y] - len(terms), 1)
        return np.array([compared @ inverse @ shared, np.sqrt(variances / rows)])

    def _terms_of(self, variable: int) -> tuple[Column, Integers, Reals]:
        """The column, and the level and the scale of each of its terms."""
        terms = self._scatter.columns([variable])
        column = self._federation.schema.columns[variable]
        return column, self._layout.terms[terms, 0].astype(int), self._layout.scales[terms, 0]

    def _compared(self, x: int, reference: int) -> Reals:
        column, levels, scales = self._terms_of(x)
        first = int(reference == 0)
        if column.levels and not column.ordered:
            return ((levels == first) * 1.0 - (levels == reference)) / scales
        return (first - reference if column.levels else 1) / scales

    def _as_number(self, y: int) -> Reals:
        """The outcome as a combination of its terms."""
        column, levels, scales = self._terms_of(y)
        if not column.levels or column.ordered or not len(levels):
            return scales
        values = np.array(level_numbers(column.levels) if len(column.levels) > 2 else [0, 1])
        if not len(values):
            return 0 * scales
        without_term = np.delete(values, levels).mean()
        return (values[levels] - without_term) * scales


def slopes_of(federation: Federation, model: Model, curved: Collection[str]) -> Slopes | None:
    """None unless the sites give their summary, and it has the exposure and the outcome."""
    policies = federation.policies
    if policies.bar_small_cells or not (policies.are_private or policies.offer("summary")):
        return None
    try:
        slopes = Slopes(federation, model, curved)
    except (PolicyError, LimitError):
        return None
    return slopes if slopes.is_usable else None
