"""The one description of a site's rows, which the summary and every model share."""

from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from fedextend.arrays import Reals
from fedextend.protocol.queries.base import Count, Finite, Positive
from fedextend.protocol.queries.bounds import Edges
from fedextend.protocol.schema import Schema

# The codes of a term that is no level's indicator. A curved term has minus its degree.
NUMBER = -1
GAP = -4

# Whose effect is meant.
Target = Literal["all", "exposed", "overlap"]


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


class Baseline(NamedTuple):
    """A survival outcome's public hazard: the events to expect of a row between two `edges`."""

    column: Count
    edges: Edges
    hazards: tuple[Finite, ...]

    def is_sound(self) -> bool:
        return len(self.edges) - 1 == len(self.hazards) > 0 and all(np.diff(self.edges) > 0)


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


class Imputation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Missing values are drawn from a normal `model`, which has the summary's terms and filling."""

    model: "Rows"
    # The columns that a row may lack and still count, each with the share of rows that have it.
    shares: dict[Count, Annotated[float, Meta(ge=0.01, le=1)]]
    # A site that lacks one of these altogether has no row that counts.
    needed: tuple[Count, ...]
    # For each column with indicators, the level that is drawn if none of theirs is.
    bases: dict[Count, Count]

    @property
    def columns(self) -> list[int]:
        return sorted({term.column for term in self.model.terms})

    def is_sound(self, schema: Schema) -> bool:
        model, columns = self.model, self.columns
        return bool(
            model.filling
            and set(self.shares) <= set(columns) <= set(range(len(schema.columns)))
            and not any(map(schema.is_survival, self.shares))
            and all(self.bases.get(c, 0) < max(schema.levels[c], 1) for c in columns)
            and all(term.code != GAP for term in model.terms)
            and model.are_sound(schema, columns, "bends", "weight_unit", "filling")
        )


class Propensity(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Weights that make the levels of an exposure alike, and like the `target`.

    Each row of `slopes` gives the log odds of one of the later `levels` against the first, to which
    a site adds its own intercept. A level that is not listed counts as the first.
    """

    levels: tuple[Count, ...]
    slopes: Reals
    target: Target
    # The place among the levels of those who are not exposed.
    reference: Count

    def fits(self, n_slopes: int) -> bool:
        shape = len(self.levels) - 1, n_slopes
        is_finite = bool((np.abs(self.slopes) < 1e30).all())
        return self.slopes.shape == shape and max(self.reference, 1) <= shape[0] and is_finite


class Rows(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Which rows count, how much each weighs, and the terms by which they enter a statistic."""

    terms: tuple[Term, ...] = ()
    bends: tuple[Bend, ...] = ()
    # A column and a level, if only the rows with that level count.
    subgroup: tuple[Count, Count] | None = None
    # What the weights are divided by, so that in the whole study they add up to the rows.
    weight_unit: Positive = 1.0
    filling: Filling | None = None
    imputation: Imputation | None = None
    propensity: Propensity | None = None
    baselines: tuple[Baseline, ...] = ()
    # A column, a level that is too rare for a term, and the level that it is counted with.
    merged: tuple[tuple[Count, Count, Count], ...] = ()

    def are_sound(self, schema: Schema, columns: list[int], *allowed: str) -> bool:
        """Whether they rest on these columns alone, and set only the `allowed` fields.

        A statistic takes only the fields that its rules and its words allow for.
        """
        others = set(self.__struct_fields__) - {"terms", *allowed}
        named = [*self.terms, *self.bends, *self.merged, *filter(None, [self.subgroup])]
        return (
            all(getattr(self, field) == getattr(Rows(), field) for field in others)
            and (self.filling is None or self.filling.fits(len(self.terms)))
            and (self.imputation is None or self.imputation.is_sound(schema))
            and {entry[0] for entry in named} <= set(columns)
            and all(schema.columns[column].kind != "unusable" for column in columns)
            and all(term.code < schema.levels[term.column] for term in self.terms)
            and all(max(levels) < schema.levels[column] for column, *levels in self.merged)
            and not any(schema.levels[bend.column] for bend in self.bends)
            and (self.subgroup is None or self.subgroup[1] < schema.levels[self.subgroup[0]])
        )

    def without_filling(self) -> "Rows":
        """What is left can be compared and hashed."""
        return msgspec.structs.replace(self, filling=None)
