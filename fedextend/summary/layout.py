"""Turns each variable into a block of terms, after one round on the columns' margins.

Each variable becomes a block of terms: an indicator for each level but the commonest; an ordinal
column's position; or a number's z-score, and the Legendre polynomials P₂ and P₃ of tanh(z / 2).
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Array, Flags, Indices, Integers, Reals
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.quality.shapes import fetch_shapes
from fedextend.federation.rounds import in_batches, together
from fedextend.federation.spreads import wide_root
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import WIDE_LIMBS, from_wides
from fedextend.protocol.schema import Column
from fedextend.summary.scales import bends_for
from fedextend.summary.sizes import MASSES_LENGTH, Masses, masses_of

# The row of an indicator is the total of the records that have its level.
RAREST_LEVEL = 10
_DEGREES = (1, 2, 3)

# The level or the degree, the centre and the scale.
Term = tuple[int, float, float]


class Layout(NamedTuple):
    """One row for each term: its column, its level or degree, its centre and its scale."""

    columns: Indices
    terms: Indices
    centres: Reals
    scales: Reals
    curved: Flags
    bends: tuple[tuple[int, float, float], ...] = ()

    def keeping(self, kept: Flags) -> "Layout":
        return Layout._make([*(field[kept] for field in self[:5]), self.bends])

    def rows(self, columns: tuple[Column, ...]) -> queries.Rows:
        """As a query describes them."""
        terms = []
        fields = (field[:, 0].tolist() for field in self[:4])
        for column, term, centre, scale in zip(*fields, strict=True):
            is_level = columns[column].levels and not columns[column].ordered
            terms.append(queries.Term(column, term if is_level else -term, centre, scale))
        return queries.Rows(tuple(terms), tuple(queries.Bend(*bend) for bend in self.bends))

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
    schema, masses, variances = federation.schema, None, {}
    asked = queries.Margins(queries.one_each(usable), schema.is_clustered or schema.is_weighted)
    totals, shapes = together([in_batches(federation, asked), fetch_shapes(federation, usable)])
    of_columns = np.concatenate([t[: len(t) - MASSES_LENGTH * asked.people] for t in totals])
    ends = np.cumsum(asked.item_sizes(schema, 1)).astype(int)
    for index, total in zip(usable, np.split(of_columns, ends[:-1]), strict=True):
        length = queries.MARGIN_HEAD + (len(columns[index].levels) or 2 * WIDE_LIMBS)
        heads[index], sums, variances[index] = np.split(total, [queries.MARGIN_HEAD, length])
        blocks[index] = (
            _level_terms(columns[index], sums, federation)
            if columns[index].levels
            else _number_terms(int(heads[index, 1]), sums)
        )
    if asked.people:
        masses = masses_of(totals[0][-MASSES_LENGTH:], variances, len(columns))
    bends = bends_for(federation, shapes)
    for index, bend in bends.items():
        centre, scale = shapes[index].centre_and_scale(bend)
        blocks[index] = [(degree, centre, scale) for degree in _DEGREES]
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
    total, squares = from_wides(limbs)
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
        federation.notes.add(catalogue.RARE_LEVELS.of(column.name, text))
    return [indicator_term(level, shares) for level in others if level not in rare]


def ordinal_term(shares: Reals, least_scale: float = 0.0) -> Term:
    places = np.arange(len(shares))
    centre = float(shares @ places)
    return 1, centre, max(float(np.sqrt(shares @ (places - centre) ** 2)), least_scale)


def indicator_term(level: int, shares: Reals, least_scale: float = 0.0) -> Term:
    return level, shares[level], max(np.sqrt(shares[level] * (1 - shares[level])), least_scale)
