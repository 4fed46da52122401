"""A site's rows as the terms that a query describes."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np

from fedextend.arrays import Array, Reals, row_blocks
from fedextend.protocol.queries import NUMBER, Rows, Term
from fedextend.stats import curves


def standardised(values: Reals, centre: Reals | float, scale: Reals | float) -> Reals:
    # In halves, so that the difference of two huge numbers cannot overflow.
    halves = values * 0.5
    with np.errstate(over="ignore"):
        halves -= centre / 2
        halves /= scale
        halves *= 2
    return halves


def bent(columns: dict[int, Reals], rows: Rows) -> dict[int, Reals]:
    return columns | {c: curves.bent(columns[c], origin, unit) for c, origin, unit in rows.bends}


class Terms:
    """From each column's numbers or codes. All terms are worked out together, as one block."""

    def __init__(self, terms: Sequence[Term], columns: Mapping[int, Reals]) -> None:
        # A curved term starts from a straight one, which it mostly shares with two others.
        starts = [Term(t.column, NUMBER, t.centre, t.scale) if t.is_curved else t for t in terms]
        # Levels come last, so that they are one slice.
        place = {term: at for at, term in enumerate(sorted(set(starts), key=attrgetter("code")))}
        owners, self._codes, centres, scales = np.array(list(place)).T
        self._scaling = centres[:, None], scales[:, None]
        used, self._owners = np.unique(owners.astype(int), return_inverse=True)
        self._columns = [columns[column] for column in used.tolist()]
        self.rows = len(self._columns[0])
        # Each term's line among the straight ones, and then those of each curved degree.
        self._lines = np.array([place[term] for term in starts])
        degrees = np.array([-term.code * term.is_curved for term in terms])
        self._curving, at = np.unique(self._lines[degrees > 0], return_inverse=True)
        self._lines[degrees > 0] = len(place) + (degrees[degrees > 0] - 2) * len(self._curving) + at

    def at(self, rows: Array | slice) -> Reals:
        """As [row, term]. A missing value stays NaN."""
        cells = np.array([column[rows] for column in self._columns])
        values, gaps = cells[self._owners], np.isnan(cells)
        of_gaps, numbers = self._codes.searchsorted([NUMBER, 0])
        values[:of_gaps], levels = gaps[self._owners[:of_gaps]], values[numbers:]
        np.equal(levels, self._codes[numbers:, None], out=levels)
        levels[gaps[self._owners[numbers:]]] = np.nan
        z = standardised(values, *self._scaling)
        return np.concatenate([z, *curves.curved_terms(z[self._curving])])[self._lines].T


def terms_of(terms: Sequence[Term], columns: Mapping[int, Reals]) -> Reals:
    """As [row, term], for all rows."""
    of_rows = Terms(terms, columns)
    found = np.empty((of_rows.rows, len(terms)), order="F")
    for rows in row_blocks(*found.shape):
        found[rows] = of_rows.at(rows)
    return found
