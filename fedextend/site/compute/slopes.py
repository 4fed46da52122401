"""What a site adds to the comparison of covariances and slopes between sites."""

import numpy as np

from fedextend.arrays import Reals, row_blocks, upper_triangle
from fedextend.protocol import queries
from fedextend.runtime import until_halted
from fedextend.site.compute.terms import Terms, bent, terms_of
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
    straight = [term for term in rows.terms if not term.is_curved]
    terms, width = Terms(straight, columns), len(straight)
    blocks = list(row_blocks(terms.rows, width))
    totals, present = np.zeros((2, width))
    for block in map(terms.at, blocks):
        totals += np.nansum(block, axis=0)
        present += np.count_nonzero(~np.isnan(block), axis=0)
    has_gaps, means = present.min() < terms.rows, totals / np.maximum(present, 1)
    counts, sums, squares = np.zeros((3, width, width))
    for block in until_halted(map(terms.at, blocks)):
        seen, clipped = ~np.isnan(block), (block - means).clip(-_CLIP, _CLIP)
        clipped[~seen] = 0
        counts += seen.T @ (seen * 1.0) if has_gaps else len(block)
        sums += clipped.T @ clipped
        clipped *= clipped
        squares += clipped.T @ clipped
    counts, sums, squares = (part[upper_triangle(width)] for part in (counts, sums, squares))
    return np.array([counts, sums, sums**2 / np.maximum(counts, 1), squares]) * (counts >= fewest)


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
