"""A site's rows as the terms that a query describes."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedextend.arrays import Reals
from fedextend.protocol.queries import GAP, Rows, Term
from fedextend.stats import curves


def standardised(values: Reals, centre: float, scale: float) -> Reals:
    # In halves, so that the difference of two huge numbers cannot overflow.
    with np.errstate(over="ignore"):
        return (values / 2 - centre / 2) / scale * 2


def bent(columns: dict[int, Reals], rows: Rows) -> dict[int, Reals]:
    return columns | {c: curves.bent(columns[c], origin, unit) for c, origin, unit in rows.bends}


def terms_of(
    terms: Sequence[Term], columns: Mapping[int, Reals], chosen: slice = slice(None)
) -> Reals:
    """As [row, term], from each column's numbers or codes. A missing value stays NaN."""
    found = []
    for term in terms:
        values = columns[term.column][chosen]
        if term.code == GAP:
            values = np.isnan(values) * 1.0
        elif term.is_level:
            values = np.where(np.isnan(values), np.nan, values == term.code)
        z = standardised(values, term.centre, term.scale)
        found.append(curves.term_of(z, -term.code) if term.is_curved else z)
    return np.array(found).T
