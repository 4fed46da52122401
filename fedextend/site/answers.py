"""Routes each query to the statistic that answers it."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.runtime import one_blas_thread
from fedextend.site.enforcement import allowed_items
from fedextend.site.policy import Policy
from fedextend.site.statistics import canonical, copula, counts, fourier, moments, votes
from fedextend.site.table import Table


class Seat(NamedTuple):
    """What a site knows of its own place in a round."""

    position: int
    n_sites: int
    policy: Policy
    threads: int


def answer(table: Table, query: queries.AnyQuery, size: int, seat: Seat) -> Integers:
    match query:
        case queries.Counts():
            return counts.counts(table, query, size)
        case queries.StratumCounts():
            return counts.stratum_counts(table, query, size)
        case queries.TableTests():
            return counts.table_tests(table, query)
        case queries.Likelihoods():
            return counts.likelihoods(table, query)
        case queries.Completeness():
            return counts.completeness(table, query)
        case queries.Thresholds():
            return counts.thresholds(table, query)
        case queries.NeighbourVotes():
            return votes.neighbour_votes(table, query, size, seat.threads)
        case queries.OrientationVotes():
            return votes.orientation_votes(table, query, seat.threads)
        case queries.SeparationVotes():
            return votes.separation_votes(table, query, allowed_items(seat.policy, table, query))
    with one_blas_thread():
        return _answer_from_numbers(table, query, seat)


def _answer_from_numbers(table: Table, query: queries.Query, seat: Seat) -> Integers:
    match query:
        case queries.Spreads():
            return moments.spreads(table, query)
        case queries.Moments():
            return moments.moments(table, query)
        case queries.CorrelationTests():
            return moments.correlation_tests(table, query)
        case queries.CopulaTests():
            return copula.copula_tests(table, query)
        case queries.Bandwidths():
            return fourier.bandwidths(table, query)
        case queries.FeatureCovariances():
            return fourier.feature_covariances(table, query)
        case queries.LearnedMoments():
            return canonical.canonical_moments(
                table, query, canonical.learned_weights(table, query)
            )
        case queries.WeightedMoments():
            return canonical.canonical_moments(table, query, query.weights[:, seat.position])
        case queries.SiteMoments():
            own = canonical.canonical_moments(table, query, np.ones(len(query.columns)))
            slots = np.zeros((len(own), seat.n_sites, own.shape[1]), np.int64)
            slots[:, seat.position] = own
            return slots
        case queries.CanonicalMoments():
            return canonical.canonical_moments(table, query, np.ones(len(query.columns)))
    raise TypeError(f"No statistic answers {type(query).__name__}.")
