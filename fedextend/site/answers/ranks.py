"""The tests on ranks: FedCopula and FedIT-CS."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries
from fedextend.protocol.queries import COPULA_ORDERS
from fedextend.site.answers.registry import answers
from fedextend.site.compute import canonical, copula
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS, ON_ROWS, enough_rows_in_each_part
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample
from fedextend.stats.stacking import replay_weight

_RULES = (*ON_COLUMNS, enough_rows_in_each_part)


@answers(queries.CopulaTests, "statistics", *ON_ROWS)
def copula_tests(sample: Sample, query: queries.CopulaTests, seat: Seat) -> Integers:
    statistics, counts = np.hsplit(copula.copula_tests(sample, query), [len(COPULA_ORDERS)])
    return np.hstack([rounding.coarse(statistics, seat), counts.astype(np.int64)])


@answers(queries.CanonicalMoments, "ranks", *_RULES)
@answers(queries.SubsetMoments, "per_site", *_RULES)
def plain_moments(sample: Sample, query: queries.CanonicalMoments, seat: Seat) -> Integers:
    return canonical.canonical_moments(sample, query, np.ones(len(query.columns)))


@answers(queries.LearnedMoments, "ranks", *_RULES)
def learned_moments(sample: Sample, query: queries.LearnedMoments, seat: Seat) -> Integers:
    """The weights stay at the site, which derives them again from the history in each query."""
    weights = [
        replay_weight(
            canonical.item_moments(sample, query, item, "train", 0)[0], history, query.step_size
        )
        for item, history in zip(query.columns, query.history, strict=True)
    ]
    return canonical.canonical_moments(sample, query, np.array(weights))


@answers(queries.WeightedMoments, "per_site", *_RULES)
def weighted_moments(sample: Sample, query: queries.WeightedMoments, seat: Seat) -> Integers:
    return canonical.canonical_moments(sample, query, query.weights[:, seat.position])


@answers(queries.SiteMoments, "per_site", *_RULES)
def site_moments(sample: Sample, query: queries.SiteMoments, seat: Seat) -> Integers:
    own = plain_moments(sample, query, seat)
    slots = np.zeros((len(own), seat.n_sites, own.shape[1]), np.int64)
    slots[:, seat.position] = own
    return slots
