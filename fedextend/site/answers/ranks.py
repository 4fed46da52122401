"""The tests on ranks: FedCopula and FedIT-CS."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.limits import MAX_ITERATIONS
from fedextend.protocol import queries
from fedextend.protocol.queries import COPULA_ORDERS, MOMENTS
from fedextend.protocol.schema import Schema
from fedextend.site.answers.registry import answers
from fedextend.site.answers.validation import any_columns, two_sides
from fedextend.site.compute import canonical, copula
from fedextend.site.gate import query_rules, rounding
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample
from fedextend.stats.stacking import replay_weight

_RULES = (*query_rules.ON_COLUMNS, query_rules.enough_rows_in_each_part)


@answers(queries.CopulaTests, "statistics", (any_columns,), query_rules.ON_ROWS)
def copula_tests(sample: Sample, query: queries.CopulaTests, seat: Seat) -> Integers:
    statistics, counts = np.hsplit(copula.copula_tests(sample, query), [len(COPULA_ORDERS)])
    return np.hstack([rounding.coarse(statistics, seat), counts.astype(np.int64)])


def _has_whole_steps(query: queries.LearnedMoments, schema: Schema, n_sites: int) -> bool:
    steps, rest = divmod(query.history.shape[1], MOMENTS)
    return not rest and steps <= MAX_ITERATIONS


def _has_weights(query: queries.WeightedMoments, schema: Schema, n_sites: int) -> bool:
    return query.weights.shape[1] == n_sites


@answers(queries.CanonicalMoments, "ranks", (two_sides,), _RULES)
def plain_moments(sample: Sample, query: queries.CanonicalMoments, seat: Seat) -> Integers:
    return canonical.canonical_moments(sample, query, np.ones(len(query.columns)))


@answers(queries.LearnedMoments, "ranks", (two_sides, _has_whole_steps), _RULES)
def learned_moments(sample: Sample, query: queries.LearnedMoments, seat: Seat) -> Integers:
    """The weights stay at the site, which derives them again from the history in each query."""
    weights = [
        replay_weight(
            canonical.item_moments(sample, query, item, "train", 0)[0], history, query.step_size
        )
        for item, history in zip(query.columns, query.history, strict=True)
    ]
    return canonical.canonical_moments(sample, query, np.array(weights))


@answers(queries.WeightedMoments, "per_site", (two_sides, _has_weights), _RULES)
def weighted_moments(sample: Sample, query: queries.WeightedMoments, seat: Seat) -> Integers:
    return canonical.canonical_moments(sample, query, query.weights[:, seat.position])


@answers(queries.SiteMoments, "per_site", (two_sides,), _RULES)
def site_moments(sample: Sample, query: queries.SiteMoments, seat: Seat) -> Integers:
    own = plain_moments(sample, query, seat)
    slots = np.zeros((len(own), seat.n_sites, own.shape[1]), np.int64)
    slots[:, seat.position] = own
    return slots


@answers(queries.SubsetMoments, "per_site", (two_sides,), _RULES)
def subset_moments(sample: Sample, query: queries.SubsetMoments, seat: Seat) -> Integers:
    return plain_moments(sample, query, seat)
