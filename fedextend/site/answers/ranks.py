"""The tests on random features: FedIT-CS and FUIT."""

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.protocol import queries
from fedextend.site.answers.registry import answers
from fedextend.site.compute import canonical, fourier
from fedextend.site.gate.query_rules import ON_COLUMNS, ON_ROWS, enough_rows_in_each_part
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_disguised_table
from fedextend.site.table.sample import Sample
from fedextend.stats.stacking import replay_weight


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
    return fourier.bandwidths(sample, query)


@answers(queries.FeatureCovariances, "features", *ON_ROWS, no_disguised_table)
def feature_covariances(sample: Sample, query: queries.FeatureCovariances, seat: Seat) -> Integers:
    return fourier.feature_covariances(sample, query)
