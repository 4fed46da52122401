"""The one description of a site's rows, which the summary and every model share."""

from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from fedextend.arrays import Reals
from fedextend.protocol.queries.base import Count, Finite, Positive
from fedextend.protocol.schema import Schema

# The codes of a term that is no level's indicator. A curved term has minus its degree.
NUMBER = -1
GAP = -4


class Term(NamedTuple):
    """(x − centre) / scale, where x is a column's number or the indicator of its level `code`.

    With the code `GAP`, x is 1 where the column has no value.
    """

    column: Count
    code: Annotated[int, Meta(ge=GAP)]
    centre: Finite
    scale: Positive

    @property
    def is_level(self) -> bool:
        return self.code >= 0

    @property
    def is_curved(self) -> bool:
        return GAP < self.code < NUMBER


class Bend(NamedTuple):
    """A column to take on a log-like scale first, as `curves.bent` does."""

    column: Count
    origin: Finite
    unit: Positive


class Filling(NamedTuple):
    """The normal model of the terms from which missing values are filled in.

    The mean of a column that a site lacks is predicted from `means` and `covariance_of_means`.
    """

    covariance: Reals
    means: Reals
    covariance_of_means: Reals

    def fits(self, n_terms: int) -> bool:
        shapes = [(n_terms, n_terms), (n_terms, 1), (n_terms, n_terms)]
        return [array.shape for array in self] == shapes and all(np.isfinite(a).all() for a in self)


class Rows(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Which rows count, how much each weighs, and the terms by which they enter a statistic."""

    terms: tuple[Term, ...] = ()
    bends: tuple[Bend, ...] = ()
    # A column and a level, if only the rows with that level count.
    subgroup: tuple[Count, Count] | None = None
    # What the weights are divided by, so that in the whole study they add up to the rows.
    weight_unit: Positive = 1.0
    filling: Filling | None = None

    def are_sound(self, schema: Schema, columns: list[int], *allowed: str) -> bool:
        """Whether they rest on these columns alone, and set only the `allowed` fields.

        A statistic takes only the fields that its rules and its words allow for.
        """
        plain = Rows(self.terms, **{field: getattr(self, field) for field in allowed})
        named = [*self.terms, *self.bends, *filter(None, [self.subgroup])]
        return (
            (self.filling is None or ("filling" in allowed and self.filling.fits(len(self.terms))))
            and self.without_filling() == plain.without_filling()
            and {entry[0] for entry in named} <= set(columns)
            and all(schema.columns[column].kind != "unusable" for column in columns)
            and all(term.code < schema.levels[term.column] for term in self.terms)
            and not any(schema.levels[bend.column] for bend in self.bends)
            and (self.subgroup is None or self.subgroup[1] < schema.levels[self.subgroup[0]])
        )

    def without_filling(self) -> "Rows":
        """What is left can be compared and hashed."""
        return msgspec.structs.replace(self, filling=None)
