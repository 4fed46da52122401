"""The tests on random features: FedIT-CS and FUIT."""

import numpy as np
from scipy.spatial.distance import pdist

from fedextend.arrays import Integers, Reals
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.site.answers.registry import answers
from fedextend.site.compute import canonical
from fedextend.site.compute.fourier import fourier_features, sides_of
from fedextend.site.gate.query_rules import ON_COLUMNS, ON_ROWS, enough_rows_in_each_part
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_disguised_table
from fedextend.site.table.sample import Sample, complete
from fedextend.stats.stacking import replay_weight

_BANDWIDTH_POINTS = 500


@answers(queries.RankMoments, "ranks", *ON_COLUMNS, enough_rows_in_each_part)
@answers(queries.RankMoments, "per_site", *ON_COLUMNS, enough_rows_in_each_part)
def rank_moments(sample: Sample, query: queries.RankMoments, seat: Seat) -> Integers:
    moments = canonical.canonical_moments(sample, query, _weights(sample, query, seat))
    if query.by != "site":
        return moments
    slots = np.zeros((len(moments), seat.n_sites, moments.shape[1]), np.int64)
    slots[:, seat.position] = moments
    return slots


def _weights(sample: Sample, query: queries.RankMoments, seat: Seat) -> Reals:
    """A learned weight stays at the site, which derives it again from the history in each query."""
    if query.weights is not None:
        return query.weights[:, seat.position]
    if query.history is None:
        return np.ones(len(query.columns))
    weights = []
    for item, history in zip(query.columns, query.history, strict=True):
        training = canonical.item_moments(sample, query, item, "train", 0)[0]
        weights.append(replay_weight(training, history, query.step_size))
    return np.array(weights)


@answers(queries.Bandwidths, "features", *ON_ROWS)
def bandwidths(sample: Sample, query: queries.Bandwidths, seat: Seat) -> Integers:
    """n log(median |xᵢ − xⱼ|) over unequal values, evenly spaced in rank; and n."""
    found = np.zeros((len(query.columns), 2), np.int64)
    for answer, item in zip(found, query.columns, strict=True):
        numbers = sample.numbers(item[0])
        ordered = np.sort(numbers[np.isfinite(numbers)])
        spaced = ordered[:: -(-len(ordered) // _BANDWIDTH_POINTS) or 1]
        distances = pdist(spaced[:, None], "cityblock")
        if distances.any():
            typical = np.median(distances[distances > 0])
            answer[:] = to_fixed(len(ordered) * np.log(typical)), len(ordered)
    return found


@answers(queries.FeatureCovariances, "features", *ON_ROWS, no_disguised_table)
def feature_covariances(sample: Sample, query: queries.FeatureCovariances, seat: Seat) -> Integers:
    """(2 / features) ΦΦᵀ, where Φ stacks the centred features of X and of Y; and the rows."""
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
