"""Random Fourier features, and FUIT's sums of them."""

import numpy as np

from fedextend.arrays import Array, Integers, Reals
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.site.table.sample import Sample, columns_of, complete

_BANDWIDTH_POINTS = 500


def fourier_features(points: Reals, count: int, rng: np.random.Generator) -> Reals:
    """cos(wᵀx + b) for standard normal w, of points given as [dimension, row]."""
    frequencies = rng.standard_normal((count, len(points)))
    return np.cos(frequencies @ points + rng.uniform(-np.pi, np.pi, (count, 1)))


def sides_of(item: Array, side: int) -> tuple[list[int], list[int], list[int]]:
    """The columns of X, of Y and of Z."""
    return columns_of(item[:side]), columns_of(item[side : 2 * side]), columns_of(item[2 * side :])


def bandwidths(sample: Sample, query: queries.Bandwidths) -> Integers:
    found = np.zeros((len(query.columns), 2), np.int64)
    for answer, item in zip(found, query.columns, strict=True):
        numbers = sample.numbers(item[0])
        ordered = np.sort(numbers[np.isfinite(numbers)])
        spaced = ordered[:: -(-len(ordered) // _BANDWIDTH_POINTS) or 1]
        distances = np.abs(spaced[:, None] - spaced)[np.triu_indices(len(spaced), 1)]
        if distances.any():
            typical = np.median(distances[distances > 0])
            answer[:] = to_fixed(len(ordered) * np.log(typical)), len(ordered)
    return found


def feature_covariances(sample: Sample, query: queries.FeatureCovariances) -> Integers:
    found = np.zeros((len(query.columns), query.item_size(1)), np.int64)
    for answer, item, widths in zip(found, query.columns, query.bandwidths, strict=True):
        x, y, _ = sides_of(item, query.side)
        numbers = complete([sample.finite_numbers(column) for column in x + y])
        if not numbers.size:
            continue
        points = numbers / widths[item != queries.PAD][: len(numbers), None]
        rng = np.random.default_rng(query.seed)
        features = np.vstack(
            [
                fourier_features(side / np.sqrt(len(side)), query.n_features, rng)
                for side in (points[: len(x)], points[len(x) :])
            ]
        )
        features -= features.mean(axis=1, keepdims=True)
        answer[:-1] = to_fixed(2 / query.n_features * features @ features.T).ravel()
        answer[-1] = features.shape[1]
    return found
