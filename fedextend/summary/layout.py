"""Turns each variable into a block of terms, after one round on the columns' margins."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.caveats import about_column
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.quality.shapes import sum_with_shapes
from fedextend.federation.spreads import wide_root
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import WIDE_LIMBS, from_wide
from fedextend.protocol.schema import Column
from fedextend.summary.scales import bends_for
from fedextend.summary.sizes import Masses, masses_of

# The row of an indicator is the total of the records that have its level.
RAREST_LEVEL = 10
_DEGREES = (1, 2, 3)

# The level or the degree, the centre and the scale.
Term = tuple[int, float, float]


class Layout(NamedTuple):
    """One row for each term, as in the query."""

    columns: Indices
    terms: Indices
    centres: Reals
    scales: Reals
    curved: Flags
    bends: tuple[tuple[int, float, float], ...] = ()

    def keeping(self, kept: Flags) -> "Layout":
        return Layout._make([*(field[kept] for field in self[:5]), self.bends])

    def signs(self, columns: tuple[Column, ...]) -> Integers:
        """For each variable, 1 if its first term rises with it, -1 if it falls, and else 0.

        A column of two levels rises from its first level to its second.
        """
        signs = np.array([len(c.levels) <= 2 or c.ordered for c in columns], np.int64)
        signs[self.columns[self.terms == 0]] *= -1
        return signs

    def starts(self, n_variables: int) -> Integers:
        return np.searchsorted(self.columns[:, 0], np.arange(n_variables + 1))


class Presence(NamedTuple):
    """For each variable: the rows with a value, and the sites with any."""

    rows: int
    present: Integers
    sites: Integers
    # With clusters or weights.
    masses: Masses | None = None


def lay_out(federation: Federation) -> tuple[Layout, Presence]:
    """Notes the levels that are too rare to have a term, and the columns that are skewed."""
    columns = federation.schema.columns
    usable = [index for index, column in enumerate(columns) if column.kind != "unusable"]
    heads = np.zeros((len(columns), queries.MARGIN_HEAD), np.int64)
    blocks: dict[int, list[Term]] = {}
    items, schema = queries.padded([[index] for index in usable]), federation.schema
    asked, masses = queries.Margins(items), None
    margins, shapes = sum_with_shapes(federation, asked, usable)
    ends = np.cumsum(asked.item_sizes(schema, 1)).astype(int)
    for index, total in zip(usable, np.split(margins, ends[:-1]), strict=True):
        heads[index], rest = np.split(total, [queries.MARGIN_HEAD])
        blocks[index] = (
            _level_terms(columns[index], rest, federation)
            if columns[index].levels
            else _number_terms(int(heads[index, 1]), rest)
        )
    if schema.is_clustered or schema.is_weighted:
        masses = masses_of(federation.sum(queries.Masses(items))[0], usable, len(columns))
    bends = bends_for(federation, shapes)
    for index, bend in bends.items():
        blocks[index] = [(degree, *shapes[index].centre_and_scale(bend)) for degree in _DEGREES]
    for index in schema.outcomes:
        # A censored time enters as a residual, in which a curve means nothing.
        blocks[index] = blocks[index][:1]
    presence = Presence(int(heads[:, 0].max()), heads[:, 1], heads[:, 2], masses)
    bent = tuple((index, *bend) for index, bend in bends.items())
    return layout_of(blocks, columns)._replace(bends=bent), presence


def layout_of(blocks: dict[int, list[Term]], columns: tuple[Column, ...]) -> Layout:
    rows = np.array([(index, *term) for index in sorted(blocks) for term in blocks[index]])
    owners, terms, centres, scales = rows.reshape(-1, 4).T[:, :, None]
    continuous = np.array([not column.levels for column in columns])
    curved = continuous[owners[:, 0].astype(int)] & (terms[:, 0] > 1)
    return Layout(owners.astype(np.int32), terms.astype(np.int32), centres, scales, curved)


def _number_terms(rows: int, limbs: Integers) -> list[Term]:
    total, squares = map(from_wide, limbs.reshape(2, WIDE_LIMBS))
    mean = total / max(rows, 1)
    spread = wide_root(max(squares / max(rows, 1) - mean**2, Fraction(0)))
    return [(degree, float(mean), spread) for degree in _DEGREES] if spread else []


def _level_terms(column: Column, counts: Array, federation: Federation) -> list[Term]:
    """The commonest level has no term, so a rare level that has none is read as that one."""
    shares = counts / max(counts.sum(), 1)
    commonest = int(counts.argmax())
    others = [level for level in np.flatnonzero(counts).tolist() if level != commonest]
    rare = [level for level in others if counts[level] < RAREST_LEVEL]
    if column.ordered and counts[others].sum() >= RAREST_LEVEL:
        return [ordinal_term(shares)]
    if rare:
        fate = "so the column gets no edge" if rare == others else "and is read as its commonest"
        text = (
            f"In column {column.name!r}, level {listed(column.levels[level] for level in rare)} "
            f"has fewer than {RAREST_LEVEL} rows in the whole study. It stays out of the summary, "
            f"which would show those records, {fate}. Merge it with a like level in a codebook."
        )
        federation.note(about_column("rare_levels", column.name, text))
    return [indicator_term(level, shares) for level in others if level not in rare]


def ordinal_term(shares: Reals, least_scale: float = 0.0) -> Term:
    places = np.arange(len(shares))
    centre = float(shares @ places)
    return 1, centre, max(float(np.sqrt(shares @ (places - centre) ** 2)), least_scale)


def indicator_term(level: int, shares: Reals, least_scale: float = 0.0) -> Term:
    return level, shares[level], max(np.sqrt(shares[level] * (1 - shares[level])), least_scale)
