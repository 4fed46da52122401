"""The E-step of EM at a site: the scatter that its rows are expected to have, gaps filled.

Rows with the same gaps enter only through their sums and cross-products. So whatever covariance is
sent, nothing finer than those can come back, and it is enough to keep every such group large.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Array, Flags, Integers, Reals, row_blocks
from fedextend.runtime import until_halted
from fedextend.site.table.people import count_people, people_with_each

_RIDGE = 1e-6
_LOCAL_STEPS = 20
_PRIOR_ROWS_PER_TERM = 0.25
_BLOCK_NUMBERS = 2**21


class Groups(NamedTuple):
    """Rows grouped by their gaps. A large group is held as a few rows with the same products."""

    values: Reals  # zero where missing
    # What each row has in place of a 1, and how many real rows it stands for.
    ones: Reals
    mass: Reals
    pattern: Integers
    missing: Flags  # [pattern, column]
    # The uncertainty of the values that the site filled in itself.
    doubt: Reals


class Incomplete(NamedTuple):
    """Rows with gaps. A large site cannot hold all their terms, so `at` gives those of some."""

    at: Callable[[Integers], Reals]  # as [row, term], with NaN where missing
    missing: Flags  # [pattern, term]
    pattern: Integers

    @classmethod
    def of(cls, at: Callable[[Integers], Reals], rows: int, width: int) -> "Incomplete":
        blocks = (np.arange(*block.indices(rows)) for block in row_blocks(rows, width))
        packed = np.vstack([np.packbits(np.isnan(at(block)), axis=1) for block in blocks])
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        return cls(at, np.unpackbits(packed[first], axis=1, count=width).astype(bool), pattern)

    def keeping(self, terms: Flags) -> "Incomplete":
        """Without terms that every row lacks."""
        return Incomplete(
            lambda rows: self.at(rows)[:, terms], self.missing[:, terms], self.pattern
        )

    def by_pattern(self, wanted: Flags) -> Iterator[tuple[int, Integers]]:
        """The rows of each wanted pattern, a block at a time."""
        rows = np.flatnonzero(wanted[self.pattern])
        rows = rows[np.argsort(self.pattern[rows], kind="stable")]
        for group in np.split(rows, np.flatnonzero(np.diff(self.pattern[rows])) + 1):
            for block in until_halted(row_blocks(len(group), self.missing.shape[1])):
                yield int(self.pattern[group[0]]), group[block]


def grouped(rows: Incomplete, fewest: int, weights: Reals, clusters: Integers | None) -> Groups:
    """No term may be missing in all the rows. No group has under `fewest` people."""
    _, missing, pattern = rows
    counts = people_with_each(pattern, len(missing), clusters)
    rare, groups = counts[pattern] < fewest, _compressed(rows, weights)
    if not rare.any():
        return groups
    mean, precision = _local_fit(groups)
    places, roots = np.flatnonzero(rare), np.sqrt(weights[rare, None])
    scaled = roots * np.nan_to_num(rows.at(places))
    few = Groups(scaled, roots[:, 0], weights[rare], pattern[rare], missing, groups.doubt)
    deviations, doubt = _filled(few, mean, precision)
    filled = deviations / roots + mean
    if count_people(clusters, rare | (missing.sum(axis=1) == 0)[pattern]) < fewest:
        # Too few to stand alone as the complete rows, they join the largest group.
        lacked = missing[counts.argmax()]
        filled[:, lacked] = np.nan
        doubt *= np.outer(~lacked, ~lacked)

    def mended(chosen: Integers) -> Reals:
        values = rows.at(chosen)
        values[rare[chosen]] = filled[places.searchsorted(chosen[rare[chosen]])]
        return values

    return _compressed(Incomplete.of(mended, len(rare), len(mean)), weights)._replace(doubt=doubt)


def expected(groups: Groups, covariance: Reals) -> tuple[Reals, Reals]:
    """The site's likeliest mean under this covariance, and its expected scatter about that."""
    rows, precision = groups.mass.sum(), precision_of(covariance)
    mean = groups.ones @ groups.values / (groups.mass @ ~groups.missing[groups.pattern])
    deviations, doubt = _filled(groups, mean, precision)
    if groups.missing.any():
        # The filled mean is linear in the mean that it was filled about, so one step solves for it.
        slope = rows * np.eye(len(mean)) - doubt @ precision
        mean = mean + np.linalg.solve(slope, groups.ones @ deviations)
        deviations, _ = _filled(groups, mean, precision, with_doubt=False)
    return mean, deviations.T @ deviations + doubt + groups.doubt


def local_model(rows: Incomplete, weights: Reals) -> tuple[Reals, Reals]:
    """The mean and covariance of these rows, which no query can steer."""
    mean, precision = _local_fit(_compressed(rows, weights))
    return mean, np.linalg.inv(precision).astype(float)


def precision_of(covariance: Reals) -> Reals:
    return np.linalg.inv(covariance + _RIDGE * np.eye(len(covariance))).astype(float)


def _compressed(rows: Incomplete, weights: Reals) -> Groups:
    def design(chosen: Integers) -> Reals:
        values = np.insert(rows.at(chosen), 0, 1, axis=1)
        return np.nan_to_num(values, copy=False) * np.sqrt(weights[chosen, None])

    _, missing, pattern = rows
    width = missing.shape[1]
    large = np.bincount(pattern) > 2 * (width + 1)
    triangles: dict[int, Reals] = {}
    for group, chosen in rows.by_pattern(large):
        so_far = triangles.get(group, np.empty((0, width + 1)))
        triangles[group] = np.asarray(np.linalg.qr(np.vstack([so_far, design(chosen)]), mode="r"))
    single = np.flatnonzero(~large[pattern])
    stacked = np.vstack([design(single), *triangles.values()])
    owner = np.append(pattern[single], np.flatnonzero(large).repeat(width + 1))
    mass = (np.bincount(pattern, weights) / np.bincount(owner))[owner]
    return Groups(stacked[:, 1:], stacked[:, 0], mass, owner, missing, np.zeros((width, width)))


def _local_fit(groups: Groups) -> tuple[Reals, Reals]:
    """EM on the site's rows alone, shrunk towards independence to suit a small site too."""
    width = groups.values.shape[1]
    _, scatter = expected(groups, np.eye(width))
    rows, prior = groups.mass.sum(), 1 + width * _PRIOR_ROWS_PER_TERM
    covariance = np.diag(np.diag(scatter)) / rows
    for _ in range(_LOCAL_STEPS):
        mean, scatter = expected(groups, covariance)
        covariance = (scatter + prior / rows * np.diag(np.diag(scatter))) / (rows + prior)
    return mean, precision_of(covariance)


def _filled(
    groups: Groups, mean: Reals, precision: Reals, with_doubt: bool = True
) -> tuple[Reals, Reals]:
    """Deviations from `mean` with conditional means in the gaps; the conditional covariances.

    With the precision P and a row's observed deviations d, its missing terms m have the mean
    −(Pₘₘ)⁻¹ Pₘₒ d and the covariance (Pₘₘ)⁻¹.
    """
    gaps, width = groups.missing[groups.pattern], len(mean)
    deviations = np.where(gaps, 0, groups.values - np.outer(groups.ones, mean))
    pulls, doubt = deviations @ precision, np.zeros(width * width)
    for rows, count in _by_number_of_gaps(gaps.sum(axis=1)):
        patterns, of_row = np.unique(groups.pattern[rows], return_inverse=True)
        places = np.nonzero(groups.missing[patterns])[1].reshape(-1, count)
        cells = places[:, :, None] * width + places[:, None, :]
        blocks, where = precision.ravel().take(cells), (rows[:, None], places[of_row])
        if not with_doubt and 2 * len(patterns) > len(rows):
            deviations[where] = -np.linalg.solve(blocks[of_row], pulls[where][:, :, None])[:, :, 0]
            continue
        conditional = np.linalg.inv(blocks)
        deviations[where] = -np.einsum("rij,rj->ri", conditional[of_row], pulls[where])
        weighted = conditional * np.bincount(of_row, groups.mass[rows])[:, None, None]
        doubt += np.bincount(cells.ravel(), weighted.ravel(), len(doubt))
    return deviations, doubt.reshape(width, width)


def _by_number_of_gaps(counts: Integers) -> Iterator[tuple[Array, int]]:
    for count in np.unique(counts[counts > 0]).tolist():
        rows, step = np.flatnonzero(counts == count), max(1, _BLOCK_NUMBERS // count**2)
        for start in until_halted(range(0, len(rows), step)):
            yield rows[start : start + step], count
