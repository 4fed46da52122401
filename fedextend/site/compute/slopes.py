"""What a site adds to the comparison of covariances and slopes between sites."""

import numpy as np

from fedextend.arrays import Reals
from fedextend.protocol import queries
from fedextend.runtime import until_halted
from fedextend.site.compute.terms import bent, terms_of
from fedextend.site.table.sample import complete

# In the study's standard deviations. No one row then decides a comparison, or shows in it.
_CLIP = 3
# A regression needs so many rows more than its terms for its slope's precision to be near right.
_SPARE_ROWS = 10
# A term with less than this share of its variance left is as good as fixed by the others.
_LEAST_LEFT = 1e-4
_RIDGE = 1e-8


def product_moments(rows: queries.Rows, columns: dict[int, Reals], fewest: int) -> Reals:
    """For each pair of straight terms: n, Σp, (Σp)² / n and Σp², or zeros under `fewest` rows."""
    terms = terms_of([term for term in rows.terms if not term.is_curved], columns)
    seen = ~np.isnan(terms) * 1.0
    terms -= np.nansum(terms, axis=0) / np.maximum(seen.sum(axis=0), 1)
    terms = np.nan_to_num(terms.clip(-_CLIP, _CLIP))
    counts, sums, squares = (part.T @ part for part in (seen, terms, terms**2))
    moments = np.array([counts, sums, sums**2 / np.maximum(counts, 1), squares])
    return (moments * (counts >= fewest))[:, *np.triu_indices(len(counts))]


def site_slopes(query: queries.SiteSlopes, columns: dict[int, Reals], fewest: int) -> Reals:
    terms = terms_of(query.rows.terms, bent(columns, query.rows)).T
    owners = np.array([term.column for term in query.rows.terms])
    is_straight = np.array([not term.is_curved for term in query.rows.terms])
    # Only the items with gaps need a covariance of their own.
    covariance = np.atleast_2d(np.cov(terms, bias=True))
    found = np.zeros((len(query.columns), query.item_length))
    for answer, (x, y, *given) in until_halted(zip(found, query.columns.tolist(), strict=True)):
        blocks = [np.flatnonzero((owners == end) & is_straight) for end in (x, y)]
        used = np.concatenate([*blocks, *(np.flatnonzero(owners == other) for other in given)])
        matrix, rows = covariance[used][:, used], terms.shape[1]
        values = complete(terms[used]) if np.isnan(matrix).any() else None
        rows = rows if values is None else values.shape[1]
        if rows >= max(fewest, len(used) + _SPARE_ROWS) and all(map(len, blocks)):
            matrix = matrix if values is None else np.cov(values, bias=True)
            answer[:] = _regression(matrix, len(blocks[0]), len(blocks[1]), rows)
    return found


def _regression(matrix: Reals, p: int, q: int, rows: int) -> Reals:
    """From the covariance of x's p terms, y's q terms and the given ones.

    With S that of x and y given the rest, the statistic is f log(|Sxx| |Syy| / |S|) on f free rows.
    """
    matrix, ends, answer = matrix + _RIDGE * np.eye(len(matrix)), p + q, np.zeros(7)
    shared, free = matrix[ends:, :ends], rows - len(matrix)
    left = matrix[:ends, :ends] - shared.T @ np.linalg.solve(matrix[ends:, ends:], shared)
    varies = left.diagonal() > _LEAST_LEFT
    if dof := varies[:p].sum() * varies[p:].sum():
        of_x, of_y, of_both = (
            np.linalg.slogdet(part)[1] for part in (left[:p, :p], left[p:, p:], left)
        )
        answer[:3] = free * max(of_x + of_y - of_both, 0), dof, rows
        slope = left[0, p] / left[0, 0]
        noise = left[p, p] - slope * left[0, p]
        if varies[0] and noise > _LEAST_LEFT:
            answer[3:] = 1, *(free * left[0, 0] / noise * slope ** np.arange(3))
    return answer
